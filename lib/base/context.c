#include "base/context.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

tidlc_status ctx_try(context *ctx, void (*body)(void *), void *arg)
{
    jmp_buf *const outer = ctx->handler;
    jmp_buf handler;
    ctx->handler = &handler;
    if (!setjmp(handler)) {
        body(arg);
        ctx->status = TIDLC_OK;
    }
    ctx->handler = outer;
    return ctx->status;
}

void ctx_fail(context *ctx, tidlc_status status, const char *format, ...)
{
    char text[sizeof ctx->message];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (length >= (int)sizeof text)
        memcpy(text + sizeof text - sizeof "...", "...", sizeof "...");
    memcpy(ctx->message, text, strlen(text) + 1);
    ctx->status = status;
    assert(ctx->handler && status != TIDLC_OK);
    longjmp(*ctx->handler, 1);
}

void ctx_log(context *ctx, log_level level, const char *format, ...)
{
    if (!ctx->log)
        return;
    char text[sizeof ctx->message];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    ctx->log(ctx->log_user, (int)level, text);
}

void ctx_progress(context *ctx, const char *stage, double fraction)
{
    if (ctx->progress && ctx->progress(ctx->progress_user, stage, fraction))
        ctx_fail(ctx, TIDLC_ERROR_CANCELLED, "cancelled during %s", stage);
}
