/* The options of one import, whichever way they came. */
#ifndef TIDLC_BASE_OPTIONS_H
#define TIDLC_BASE_OPTIONS_H

#include "base/pool.h"

typedef struct options options;

/* OPT_ followed by the key as users write it: OPT_inWidth, OPT_calibrationOption. */
typedef enum {
#define OPTION(key, ...) OPT_##key,
#include "base/option_table.h"
#undef OPTION
    OPT_COUNT
} option_key;

options *options_new(pool *p);

/* Fails for an unknown key or a bad value. NULL unsets the key. */
void options_set(options *o, const char *key, const char *value);

/* Sets the keys of a config file. Fails with all of its mistakes, and then changes nothing. */
void options_read(options *o, const char *path);

/* A line in that grammar without its comment and outer blanks. It is changed in place. */
char *config_clean_line(char *line);

/* Fails with all the keys that contradict or lack each other. */
void options_check(const options *o, pool *scratch);

/* Fails with the keys that have neither one value nor one for each of the inputs or outputs. */
void options_require_counts(const options *o, int direction, int ports);

/* A copy that changes independently. It shares memory with `o`, which must outlive it. */
options *options_copy(pool *p, const options *o);
void options_replace(options *o, const options *with); /* whose pool must live as long */

pool *options_pool(const options *o);

/* The number of values given; 0 when the key is unset. A name list has one value for each name. */
int opt_count(const options *o, option_key key);

/* Value number `index`, or `unset` when the key is unset. A single value serves every index;
 * an index past a longer list fails. */
int opt_int(const options *o, option_key key, int index, int unset);
double opt_real(const options *o, option_key key, int index, double unset);
const char *opt_text(const options *o, option_key key, int index); /* NULL when unset */

/* The file that a key names for reading, resolved; NULL when unset. */
const char *opt_path(const options *o, option_key key);

/* The same for a file that is written, or need not exist. */
const char *opt_output_path(const options *o, option_key key);

/* Whether a key's path may mean this existing file. It never fails. */
bool opt_names_file(const options *o, option_key key, const char *path);

/* Fails with "<file>:<line>: <key>: <message>", for a value that the model contradicts. */
_Noreturn void opt_fail(const options *o, option_key key, const char *format, ...)
    PRINTF_LIKE(3, 4);

#endif
