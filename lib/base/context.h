/* What one handle's work shares: its error message, its log and its threads.
 *
 * Errors unwind. ctx_fail jumps to the innermost ctx_try, so code in between checks nothing and
 * cleans up nothing: whatever it holds belongs to a pool (pool.h), which the catcher frees. Never
 * fail on a worker thread, and never across a caller's frames. */
#ifndef TIDLC_BASE_CONTEXT_H
#define TIDLC_BASE_CONTEXT_H

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tidlc/runtime.h>

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef enum { LOG_WARNING = 0, LOG_NOTE = 1, LOG_DEBUG = 2 } log_level;

typedef struct context {
    tidlc_status status;
    char message[8192]; /* of the last failure: file or node, cause, remedy */
    jmp_buf *handler;
    void (*log)(void *user, int level, const char *text);
    void *log_user;
    int (*progress)(void *user, const char *stage, double fraction); /* non-zero cancels */
    void *progress_user;
    struct workers *workers; /* NULL: one thread */
} context;

/* Runs body(arg). Returns TIDLC_OK, or the status that it failed with. */
tidlc_status ctx_try(context *ctx, void (*body)(void *), void *arg);

/* The arguments may include ctx->message, to fail again with more said. */
_Noreturn void ctx_fail(context *ctx, tidlc_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

void ctx_log(context *ctx, log_level level, const char *format, ...) PRINTF_LIKE(3, 4);

/* Fails with TIDLC_ERROR_CANCELLED if the caller says so. */
void ctx_progress(context *ctx, const char *stage, double fraction);

#endif
