/* The rows of the option table, and what the parser and the checks share. */
#ifndef TIDLC_BASE_OPTION_INFO_H
#define TIDLC_BASE_OPTION_INFO_H

#include "base/options.h"

typedef enum { KIND_INT, KIND_REAL, KIND_NAMES, KIND_PATH, KIND_UNUSED, KIND_REFUSED } option_kind;
typedef enum { PER_NET, PER_INPUT, PER_OUTPUT, PER_CHANNEL, PER_LIST } option_arity;

typedef struct {
    const char *name;
    option_kind kind;
    option_arity arity;
    double low, high;
    const char *unset;   /* KIND_REFUSED: the one value that is accepted, or NULL */
    const char *meaning; /* KIND_UNUSED: why it is; KIND_REFUSED: the remedy */
    const char *words;   /* for the values from 0, between blanks; "-" marks one that is invalid */
    const char *alias;
    const char *group; /* the heading that starts here */
    bool offload;      /* only the delegate and the provider take it */
    const char *sets;  /* the import key that gets its value, or NULL */
} option_info;

extern const option_info option_table[OPT_COUNT];

typedef struct {
    const char *file; /* NULL: not from a config */
    int line;
} option_origin;

/* In any letter case; OPT_COUNT if there is none. */
option_key option_find(const char *name);
option_key option_require(pool *p, const char *name); /* fails instead */

/* The word for a value, or NULL. */
const char *option_word(pool *p, option_key key, int value);

/* "one of 0 (bgr), 1 (rgb)", for a key that takes numbers. */
const char *option_allowed_values(pool *p, option_key key);

/* Sets a key, or leaves it as it is and adds a line to `problems`. A path comes without quotes. */
void options_assign(options *o, const char *name, const char *value, option_origin origin,
                    text *problems);

/* Adds "<file>:<line>: <key>: <message>" to `problems`. */
void opt_problem(const options *o, option_key key, text *problems, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Fails with the problems, if there are any. */
void problems_raise(const text *problems);

/* Keys that contradict each other. */
void options_find_conflicts(const options *o, text *problems);

#endif
