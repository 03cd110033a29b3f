/* What the commands of `tidlc` share. */
#ifndef TIDLC_CLI_H
#define TIDLC_CLI_H

#include <stdbool.h>
#include <tidlc/tidlc.h>

enum { EXIT_REFUSED = 1, EXIT_USAGE = 2 };

/* An option that is not the command line's own: a config key, with its values between blanks. */
typedef struct {
    const char *key;
    char *value;
} override;

typedef struct {
    const char *subject; /* the one argument that is not an option, or NULL */
    int format;
    int threads; /* -1 if not given */
    bool force, layers;
    const char *isa, *output, *output_dir, *model, *traces, *trace_base;
    const char *net;  /* the second such argument, for compare */
    const char *kind; /* of --format */
    int write_trace_level, debug_trace_level;
    double seconds;
    const char **inputs;
    int input_count;
    override *overrides;
    int override_count;
} arguments;

typedef struct {
    const char *name;
    int (*run)(const arguments *);
    /* It also says which options are taken, and that those outside brackets are needed. */
    const char *usage;
    const char *meaning;
} command;

extern const command commands[]; /* the last has no name */

/* Each returns the exit status. */
int command_import(const arguments *a);
int command_check(const arguments *a);
int command_compare(const arguments *a);
int command_options(const arguments *a);
int command_manual(const arguments *a);
int command_run(const arguments *a);
int command_eval(const arguments *a);
int command_dump(const arguments *a);
int command_export(const arguments *a);
int command_bench(const arguments *a);

/* Handles that report to the terminal. `*session` and `*importer` need destroying either way. */
tidlc_status open_session(const arguments *a, int threads, tidlc_session **session);
tidlc_status open_importer(const arguments *a, tidlc_importer **importer);

/* Prints the result, or else the handle's message, destroys the handle and gives the exit status.
 */
int finish_session(tidlc_session *session, tidlc_status status, const char *result);
int finish_importer(tidlc_importer *importer, tidlc_status status, const char *result);

/* console.c: messages and progress on standard error. An interrupt cancels through the progress. */
void console_start(void);
tidlc_log_fn console_log;
tidlc_progress_fn console_progress;
int console_finish(tidlc_status status, const char *message, const char *result);

#endif
