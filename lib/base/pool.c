#include "base/pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Precedes each allocation, and links it into its pool's ring. */
typedef struct block {
    _Alignas(max_align_t) struct block *prev;
    struct block *next;
    void *start;
    size_t size;
    void (*finish)(void *payload);
} block;

struct pool {
    block ring;
    context *ctx;
};

typedef struct {
    void (*release)(void *);
    void *object;
} deferred;

static block *block_of(const void *payload)
{
    return (block *)(uintptr_t)payload - 1;
}

/* Returns NULL when memory runs out. Without an owner the block is a ring of its own. */
static void *try_alloc(pool *owner, size_t size)
{
    size_t slack = size >= 256 ? 63 : 0;
    char *start = size < SIZE_MAX / 2 ? calloc(1, sizeof(block) + slack + size) : NULL;
    if (!start)
        return NULL;
    char *payload = start + sizeof(block);
    payload += -(uintptr_t)payload & slack;
    block *b = block_of(payload);
    block *ring = owner ? &owner->ring : b;
    *b = (block){.prev = ring, .next = owner ? ring->next : b, .start = start, .size = size};
    b->next->prev = ring->next = b;
    return payload;
}

static _Noreturn void out_of_memory(context *ctx)
{
    ctx_fail(ctx, TIDLC_ERROR_MEMORY, "out of memory");
}

static void finish_pool(void *payload)
{
    pool *p = payload;
    while (p->ring.next != &p->ring)
        pool_release(p->ring.next + 1); // NOLINT(clang-analyzer-unix.Malloc): it unlinks itself
}

static pool *make_pool(context *ctx, pool *parent)
{
    pool *p = try_alloc(parent, sizeof *p);
    if (!p)
        out_of_memory(ctx);
    p->ring.prev = p->ring.next = &p->ring;
    p->ctx = ctx;
    block_of(p)->finish = finish_pool;
    return p;
}

pool *pool_root(context *ctx)
{
    return make_pool(ctx, NULL);
}

pool *pool_new(pool *parent)
{
    return make_pool(parent->ctx, parent);
}

void pool_free(pool *p)
{
    pool_release(p);
}

void pool_adopt(pool *parent, pool *p)
{
    block *b = block_of(p);
    b->prev->next = b->next;
    b->next->prev = b->prev;
    b->prev = &parent->ring;
    b->next = parent->ring.next;
    b->next->prev = parent->ring.next = b;
}

context *pool_context(const pool *p)
{
    return p->ctx;
}

static void finish_deferred(void *payload)
{
    deferred *d = payload;
    d->release(d->object);
}

void pool_defer(pool *p, void (*release)(void *), void *object)
{
    deferred *d = try_alloc(p, sizeof *d);
    if (!d) {
        release(object);
        out_of_memory(p->ctx);
    }
    *d = (deferred){release, object};
    block_of(d)->finish = finish_deferred;
}

void *pool_alloc(pool *p, size_t count, size_t size)
{
    size_t bytes;
    void *payload = __builtin_mul_overflow(count, size, &bytes) ? NULL : try_alloc(p, bytes);
    if (!payload)
        out_of_memory(p->ctx);
    return payload;
}

/* Only advice: large pages miss less, and pages cost less together than fault by fault. */
void *pool_alloc_resident(pool *p, size_t size)
{
    enum { PAGE = 64 << 10, LARGE_PAGE = 2 << 20, POPULATE_WRITE = 23 };
    char *start = pool_alloc(p, size < 256 ? 256 : size, 1);
    size_t skipped = -(uintptr_t)start % PAGE;
    if (size >= LARGE_PAGE)
        madvise(start + skipped, (size - skipped) / PAGE * PAGE, MADV_HUGEPAGE);
    if (size >= 2 * PAGE)
        madvise(start + skipped, (size - skipped) / PAGE * PAGE, POPULATE_WRITE);
    return start;
}

void *pool_copy(pool *p, const void *data, size_t count, size_t size)
{
    void *copy = pool_alloc(p, count, size);
    return count ? memcpy(copy, data, count * size) : copy;
}

void pool_release(const void *payload)
{
    if (!payload)
        return;
    block *b = block_of(payload);
    b->prev->next = b->next;
    b->next->prev = b->prev;
    if (b->finish)
        b->finish(b + 1);
    free(b->start);
}

void *pool_grow(pool *p, void *payload, size_t count, size_t size)
{
    size_t held = payload ? block_of(payload)->size : 0;
    if (payload && count <= held / size)
        return payload;
    void *grown = pool_alloc(p, MAX(count, 2 * (held / size)), size);
    if (payload)
        memcpy(grown, payload, held);
    pool_release(payload);
    return grown;
}

char *pool_text(pool *p, const void *chars, size_t length)
{
    text t = {.pool = p};
    text_append(&t, chars, length);
    return t.chars;
}

void text_append(text *t, const void *chars, size_t length)
{
    t->chars = pool_grow(t->pool, t->chars, t->length + length + 1, 1);
    if (length)
        memcpy(t->chars + t->length, chars, length);
    t->length += length;
    t->chars[t->length] = 0;
}

PRINTF_LIKE(2, 0) static void append_formatted(text *t, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    int needed = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t length = (size_t)MAX(needed, 0);
    t->chars = pool_grow(t->pool, t->chars, t->length + length + 1, 1);
    vsnprintf(t->chars + t->length, length + 1, format, args);
    t->length += length;
}

void text_printf(text *t, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append_formatted(t, format, args);
    va_end(args);
}

char *pool_printf(pool *p, const char *format, ...)
{
    text t = {.pool = p};
    va_list args;
    va_start(args, format);
    append_formatted(&t, format, args);
    va_end(args);
    return t.chars;
}

span text_bytes(const char *chars)
{
    return (span){(const uint8_t *)chars, strlen(chars)};
}

char *dims_text(pool *p, const int *dims, int count)
{
    text t = {.pool = p};
    text_printf(&t, "[");
    for (int i = 0; i < count; i++)
        text_printf(&t, "%s%d", i ? ", " : "", dims[i]);
    text_printf(&t, "]");
    return t.chars;
}
