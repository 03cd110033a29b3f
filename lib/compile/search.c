/* Lists the chains that could save memory, and picks the cheapest set that covers the layers. */
#include "compile/plan.h"

#include <math.h>

static const int step_sizes[] = {16 << 10, 1, STEP_ROW};

typedef struct {
    compiler *c;
    size_t *born, *dead; /* by layer: the arena's bytes that are first, or last, used before it */
    candidates found;
} lister;

static size_t arena_bytes(const buffer *b)
{
    return b->region == RT_REGION_ARENA ? RT_ROUND_UP(b->bytes, RT_ALIGN) : 0;
}

static size_t live_between(const lister *s, int first, int end)
{
    return s->born[end] - s->dead[first];
}

static void add_candidate(lister *s, const chain *ch, int step_bytes)
{
    candidate k = {ch->first,
                   ch->count,
                   step_bytes,
                   .live_bytes = live_between(s, ch->first, ch->first + ch->count),
                   .ring_bytes = ch->ring_bytes,
                   .time = chain_time(s->c, ch)};
    for (int index = ch->first; index < ch->first + ch->count; index++) {
        const layer *l = &s->c->layers[index];
        k.planes += layer_operands(l);
        k.weight_bytes += l->weight_bytes;
        for (int i = 0; i < layer_operands(l); i++) {
            const buffer *b = l->buffers[i];
            if (i < l->record.input_count ? b->first < ch->first : b->last >= k.first + k.count)
                k.used_bytes += arena_bytes(b);
        }
    }
    for (int i = 0; i < ch->ring_count; i++)
        k.live_bytes -= arena_bytes(ch->rings[i].buffer);
    const buffer *overwritten = ch->count == 1 ? overwritable_input(s->c, ch->first) : NULL;
    k.live_bytes -= overwritten ? arena_bytes(overwritten) : 0;
    *POOL_PUSH(s->c->pool, s->found.items, s->found.count) = k;
}

static void add_chains_from(lister *s, int first)
{
    size_t narrowest = SIZE_MAX;
    add_candidate(s, &(chain){first, 1}, STEP_ALL);
    for (int end = first + 2; can_extend(s->c, first, end - first - 1); end++) {
        /* Where less passes inside it than at either end, two chains need less than one. */
        narrowest = MIN(narrowest, live_between(s, end - 1, end - 1));
        if (narrowest < MIN(live_between(s, first, first), live_between(s, end, end)))
            continue;
        pool *scratch = pool_new(s->c->pool);
        for (int i = 0; i < COUNT_OF(step_sizes); i++) {
            chain ch = schedule_chain(s->c, scratch, first, end - first, step_sizes[i]);
            if (!ch.ring_count)
                break;
            add_candidate(s, &ch, step_sizes[i]);
        }
        pool_free(scratch);
    }
}

candidates find_candidates(compiler *c)
{
    lister s = {c, POOL_NEW(c->pool, size_t, c->layer_count + 1),
                POOL_NEW(c->pool, size_t, c->layer_count + 1)};
    for (int i = 0; i < c->buffer_count; i++) {
        s.born[c->buffers[i]->first + 1] += arena_bytes(c->buffers[i]);
        s.dead[c->buffers[i]->last + 1] += arena_bytes(c->buffers[i]);
    }
    for (int i = 0; i < c->layer_count; i++) {
        s.born[i + 1] += s.born[i];
        s.dead[i + 1] += s.dead[i];
    }
    for (int first = 0; first < c->layer_count; first++)
        add_chains_from(&s, first);
    return s.found;
}

bool find_cheapest(const compiler *c, candidates all, cost_fn *cost, const void *arg,
                   candidates *chosen)
{
    /* By layer: the best way from there to the end. */
    struct way {
        double cost;
        const candidate *first;
    } *ways = POOL_NEW(c->pool, struct way, c->layer_count + 1);
    for (int i = 0; i < c->layer_count; i++)
        ways[i].cost = INFINITY;
    for (int i = all.count - 1; i >= 0; i--) {
        const candidate *k = &all.items[i];
        double total = cost(k, arg) + ways[k->first + k->count].cost;
        if (total <= ways[k->first].cost)
            ways[k->first] = (struct way){total, k};
    }
    bool found = isfinite(ways->cost);
    chosen->count = 0;
    for (int i = 0; found && i < c->layer_count; i += ways[i].first->count)
        chosen->items[chosen->count++] = *ways[i].first;
    pool_release(ways);
    return found;
}

plan plan_candidates(compiler *c, pool *p, candidates chosen)
{
    plan result = {c, p, POOL_NEW(p, chain, chosen.count), chosen.count};
    for (int i = 0; i < chosen.count; i++) {
        const candidate *k = &chosen.items[i];
        result.chains[i] = k->count > 1 ? schedule_chain(c, p, k->first, k->count, k->step_bytes)
                                        : (chain){k->first, 1};
    }
    find_places(&result);
    return result;
}
