/* Finds how long each buffer lives, and packs the arena. */
#include "compile/plan.h"

#include <stdlib.h>
#include <string.h>

#define MOST_ROUNDS 200
#define MOST_EFFORT 40000 /* placements, over all rounds */

/* The input that a kernel reads element for element, and may overwrite; or -1. See kernel.h. */
static int input_in_step(const layer *l)
{
    const rt_conv *p = l->params;
    switch (l->record.kernel) {
    case RT_LOOKUP:
    case RT_MULTIPLY:
    case RT_ELEMENTWISE: return 0;
    case RT_CONV:
    case RT_DEPTHWISE: return p->residual && p->requant.kind != RT_REAL ? 1 : -1;
    default: return -1;
    }
}

static bool is_same_view(const rt_tensor *a, const rt_tensor *b)
{
    return a->offset == b->offset && a->type == b->type && !memcmp(a->dim, b->dim, sizeof a->dim) &&
           !memcmp(a->stride, b->stride, sizeof a->stride);
}

const buffer *overwritable_input(const compiler *c, int index)
{
    const layer *l = &c->layers[index];
    int input = input_in_step(l);
    if (input < 0)
        return NULL;
    const buffer *from = l->buffers[input], *to = layer_target(l);
    for (int i = 0; i < l->record.input_count; i++)
        if (i != input && l->buffers[i] == from)
            return NULL;
    return from->region == RT_REGION_ARENA && to->region == RT_REGION_ARENA && from != to &&
                   from->last == index && to->first == index && from->bytes == to->bytes &&
                   from->stays_in_ddr == to->stays_in_ddr &&
                   is_same_view(&l->tensors[input], layer_output(l))
               ? from
               : NULL;
}

void find_users(compiler *c)
{
    for (int i = 0; i < c->buffer_count; i++)
        c->buffers[i]->first = c->buffers[i]->last = -1;
    for (int index = 0; index < c->layer_count; index++) {
        const layer *l = &c->layers[index];
        for (int i = 0; l->buffers && i < layer_operands(l); i++) {
            buffer *b = l->buffers[i];
            b->first = b->first < 0 ? index : b->first;
            b->last = index;
        }
    }
}

void find_places(plan *p)
{
    const compiler *c = p->c;
    int *chain_of = POOL_NEW(p->pool, int, c->layer_count);
    for (int i = 0; i < p->chain_count; i++)
        for (int k = 0; k < p->chains[i].count; k++)
            chain_of[p->chains[i].first + k] = i;
    p->place_count = c->buffer_count + p->chain_count;
    p->places = POOL_NEW(p->pool, place, p->place_count);
    for (int i = 0; i < c->buffer_count; i++) {
        const buffer *b = c->buffers[i];
        if (b->first >= 0)
            p->places[i] = (place){b->region,          b->offset,         b->bytes,
                                   chain_of[b->first], chain_of[b->last], .host = i};
    }
    for (int i = 0; i < p->chain_count; i++) {
        const chain *ch = &p->chains[i];
        *ring_place(p, i) =
            (place){RT_REGION_ARENA, 0, ch->ring_bytes, i, i, .host = c->buffer_count + i};
        for (int k = 0; k < ch->ring_count; k++) {
            const ring *r = &ch->rings[k];
            int id = r->buffer->id;
            p->places[id] = (place){RT_REGION_RINGS, r->offset, r->bytes, i, i, r->rows, id};
        }
        const buffer *input = ch->count == 1 ? overwritable_input(c, ch->first) : NULL;
        if (input) {
            place *guest = &p->places[layer_target(&c->layers[ch->first])->id];
            guest->host = p->places[input->id].host;
            guest->bytes = 0;
            p->places[guest->host].last = guest->last;
        }
    }
}

typedef struct {
    place *place;
    double priority;
    size_t best_offset;
} request;

static int by_priority(const void *a, const void *b)
{
    const request *x = a, *y = b;
    return x->priority != y->priority ? (x->priority < y->priority ? 1 : -1)
                                      : (x->place > y->place) - (x->place < y->place);
}

/* The most bytes alive during one chain: no packing can do with fewer. */
static size_t least_bytes(const plan *p, const request *requests, int count)
{
    size_t *change = POOL_NEW(p->pool, size_t, p->chain_count + 1), live = 0, most = 0;
    for (const request *r = requests; r < requests + count; r++) {
        change[r->place->first] += RT_ROUND_UP(r->place->bytes, RT_ALIGN);
        change[r->place->last + 1] -= RT_ROUND_UP(r->place->bytes, RT_ALIGN);
    }
    for (int i = 0; i < p->chain_count; i++) {
        live += change[i];
        most = MAX(most, live);
    }
    return most;
}

/* Each takes the lowest gap that fits. Those that end past the goal go earlier the next time, by an
 * uneven amount, so that no orders repeat. */
static size_t pack_once(const plan *p, request *requests, int count, size_t goal, uint32_t *seed)
{
    pool *scratch = pool_new(p->pool);
    space *s = space_new(scratch, p->chain_count);
    size_t top = 0;
    qsort(requests, (size_t)count, sizeof *requests, by_priority);
    for (request *r = requests; r < requests + count; r++) {
        r->place->offset = space_find(s, r->place);
        space_take(s, r->place, false);
        size_t end = RT_ROUND_UP(r->place->offset + r->place->bytes, RT_ALIGN);
        top = MAX(top, end);
        *seed = *seed * 1664525 + 1013904223;
        if (end > goal)
            r->priority += (double)goal * (*seed >> 24) / 512;
    }
    pool_free(scratch);
    return top;
}

void pack_arena(plan *p)
{
    request *requests = POOL_NEW(p->pool, request, p->place_count);
    int count = 0;
    for (place *at = p->places; at < p->places + p->place_count; at++)
        if (at->region == RT_REGION_ARENA && at->bytes)
            requests[count++] = (request){at, (double)at->bytes};
    size_t goal = least_bytes(p, requests, count), best = SIZE_MAX;
    int rounds = p->c->options->transient ? 1 : RT_CLAMP(MOST_EFFORT / (count + 1), 1, MOST_ROUNDS);
    for (uint32_t seed = 1; rounds-- && best > goal;) {
        size_t top = pack_once(p, requests, count, goal, &seed);
        for (int i = 0; top < best && i < count; i++)
            requests[i].best_offset = requests[i].place->offset;
        best = MIN(best, top);
    }
    for (int i = 0; i < count; i++)
        requests[i].place->offset = requests[i].best_offset;
    p->bytes[TIDLC_LEVEL_DDR] = best;
    p->live_bytes = goal;
}
