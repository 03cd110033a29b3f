/* Places buffers in the arena and among the rings, so that those alive in the same chain never
 * overlap. The largest go first, each into the lowest gap that fits. */
#include "compile/lower.h"

#include <stdlib.h>

typedef struct {
    buffer *buffer;
    int first, last; /* chains */
    int order;
} lifetime;

typedef struct {
    const buffer **placed;
    int count;
} moment;

static int by_size(const void *a, const void *b)
{
    const lifetime *x = a, *y = b;
    return x->buffer->bytes != y->buffer->bytes ? (x->buffer->bytes < y->buffer->bytes ? 1 : -1)
                                                : x->order - y->order;
}

static int by_offset(const void *a, const void *b)
{
    size_t x = (*(const buffer *const *)a)->offset, y = (*(const buffer *const *)b)->offset;
    return (x > y) - (x < y);
}

static size_t end_of(const buffer *b)
{
    return RT_ROUND_UP(b->offset + b->bytes, RT_ALIGN);
}

static rt_u32 place_region(compiler *c, int region, const int *chain_of)
{
    lifetime *lives = POOL_NEW(c->pool, lifetime, c->buffer_count);
    moment *moments = POOL_NEW(c->pool, moment, c->chain_count);
    const buffer **others = POOL_NEW(c->pool, const buffer *, c->buffer_count);
    int count = 0;
    for (int i = 0; i < c->buffer_count; i++) {
        buffer *b = c->buffers[i];
        if (b->region == region && b->first >= 0)
            lives[count++] = (lifetime){b, chain_of[b->first], chain_of[b->last], i};
    }
    qsort(lives, (size_t)count, sizeof *lives, by_size);
    size_t total = 0;
    for (const lifetime *l = lives; l < lives + count; l++) {
        size_t other_count = 0;
        for (int t = l->first; t <= l->last; t++) {
            for (int i = 0; i < moments[t].count; i++)
                if (t == l->first || t == chain_of[moments[t].placed[i]->first])
                    others[other_count++] = moments[t].placed[i];
            *POOL_PUSH(c->pool, moments[t].placed, moments[t].count) = l->buffer;
        }
        qsort((void *)others, other_count, sizeof(buffer *), by_offset);
        for (size_t i = 0; i < other_count && end_of(l->buffer) > others[i]->offset; i++)
            l->buffer->offset = MAX(l->buffer->offset, end_of(others[i]));
        total = MAX(total, end_of(l->buffer));
    }
    if (total >= RT_TOO_LARGE / 2)
        ctx_fail(
            c->g->ctx, TIDLC_ERROR_UNSUPPORTED,
            "the net needs %zu MB of working memory, and the limit is 1 GB; use a smaller input",
            total >> 20);
    return (rt_u32)total;
}

void plan_memory(compiler *c)
{
    int *chain_of = POOL_NEW(c->pool, int, c->layer_count);
    for (int i = 0; i < c->chain_count; i++)
        for (int k = 0; k < c->chains[i].count; k++)
            chain_of[c->chains[i].first + k] = i;
    c->writer.header->arena_bytes = place_region(c, RT_REGION_ARENA, chain_of);
    c->writer.header->ring_bytes = place_region(c, RT_REGION_RINGS, chain_of);
    for (const layer *l = c->layers; l < c->layers + c->layer_count; l++) {
        for (int i = 0; i < l->record.input_count + l->record.output_count; i++) {
            rt_tensor *t = &l->tensors[i];
            const buffer *b = l->buffers[i];
            t->region = b->region;
            t->offset += (rt_u32)b->offset;
            t->ring = b->ring;
            for (int axis = 0; b->ring && axis < RT_Y; axis++)
                t->stride[axis] = 0; /* every image passes through the same ring */
        }
    }
}
