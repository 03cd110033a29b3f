/* Memory owned by a parent. Freeing a pool frees its blocks and its child pools and runs its
 * deferred calls, newest first. Nothing here returns NULL: running out of memory fails the
 * context. A pool serves one thread. */
#ifndef TIDLC_BASE_POOL_H
#define TIDLC_BASE_POOL_H

#include "base/context.h"

typedef struct pool pool;

typedef struct {
    const uint8_t *data;
    size_t size;
} span;

pool *pool_root(context *ctx);
pool *pool_new(pool *parent);
void pool_free(pool *p);                /* takes NULL */
void pool_adopt(pool *parent, pool *p); /* from its former parent, of the same context */
context *pool_context(const pool *p);

/* Calls release(object) when the pool is freed, or at once if that cannot be arranged. */
void pool_defer(pool *p, void (*release)(void *), void *object);

/* Zeroed. Blocks of 256 bytes or more are aligned to 64. */
void *pool_alloc(pool *p, size_t count, size_t size);
/* For a large block that will be filled at once and read often. It is aligned to 64 bytes. */
void *pool_alloc_resident(pool *p, size_t size);
void *pool_copy(pool *p, const void *data, size_t count, size_t size);
void pool_release(const void *payload); /* frees one block early; takes NULL */
#define POOL_NEW(p, type, count) ((type *)pool_alloc(p, (size_t)(count), sizeof(type)))
#define POOL_COPY(p, type, data, count) ((type *)pool_copy(p, data, (size_t)(count), sizeof(type)))

/* Returns the block (which may be NULL) with room for `count` items, growing geometrically. It
 * keeps its contents, and new room is zero. */
void *pool_grow(pool *p, void *payload, size_t count, size_t size);

/* Appends a zeroed item to a growing array and yields its address. Earlier addresses go stale. */
#define POOL_PUSH(p, array, count)                                                                 \
    ((array) = pool_grow(p, array, (size_t)(count) + 1, sizeof *(array)), &(array)[(count)++])

char *pool_text(pool *p, const void *chars, size_t length); /* adds the terminator */
char *pool_printf(pool *p, const char *format, ...) PRINTF_LIKE(2, 3);
char *dims_text(pool *p, const int *dims, int count); /* "[1, 3, 224, 224]" */
span text_bytes(const char *chars);                   /* without the terminator */

/* Growing text. Start from (text){.pool = p}; chars is NULL until something is appended. */
typedef struct {
    pool *pool;
    char *chars;
    size_t length;
} text;

void text_append(text *t, const void *chars, size_t length);
void text_printf(text *t, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
