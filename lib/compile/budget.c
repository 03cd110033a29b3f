/* Finds the fastest plan whose instance, for one worker, stays within a budget. */
#include "compile/plan.h"

#include "runtime/dsp.h"
#include "runtime/objects.h"

#include <math.h>

/* Tuned kernels are passed over when their scratch does not fit, so some is always set aside. */
#define SCRATCH_SHARE 16
#define AMPLE_SCRATCH (24 << 10)

typedef struct {
    compiler *c;
    size_t scratch_bytes; /* the least that runs the net */
    candidates all, chosen;
    size_t target; /* the most that a chain may need */
} search;

uint32_t net_portable_scratch(const tidlc_net *net)
{
    const rt_isa *reference = rt_isas;
    while (reference->is_present)
        reference++;
    uint32_t most = 0;
    for (const rt_layer *l = net->layers; l < net->layers + net->header->layer_count; l++) {
        rt_plane planes[RT_MAX_TENSORS];
        rt_job job;
        rt_choice choice = {0};
        rt_describe_job(net, l, planes, &job);
        reference->choosers[l->kernel](&job, &choice);
        most = MAX(most, MAX(choice.scratch_bytes, rt_dsp_scratch(&job, l->kernel)));
    }
    return most;
}

static size_t scratch_for(const search *s, size_t arena)
{
    size_t bytes = MAX(s->scratch_bytes, MIN(arena / SCRATCH_SHARE, AMPLE_SCRATCH));
    return RT_ROUND_UP(bytes, RT_ALIGN);
}

static size_t instance_bytes(const search *s, size_t arena, int planes)
{
    rt_header h = *s->c->writer.header;
    h.arena_bytes = 0;
    return arena + RT_ALIGN + scratch_for(s, arena) + rt_instance_bytes(&h, planes, 0) +
           RT_BARE_WEIGHTS_BYTES(s->c->layer_count);
}

static size_t candidate_bytes(const search *s, const candidate *k)
{
    return instance_bytes(s, k->live_bytes + k->ring_bytes, k->planes);
}

static double time_within_target(const candidate *k, const void *arg)
{
    return candidate_bytes(arg, k) <= ((const search *)arg)->target ? k->time : INFINITY;
}

static size_t pack(const search *s, plan *p)
{
    int most = 0;
    for (const chain *ch = p->chains; ch < p->chains + p->chain_count; ch++) {
        int planes = 0;
        for (int i = 0; i < ch->count; i++)
            planes += layer_operands(&s->c->layers[ch->first + i]);
        most = MAX(most, planes);
    }
    pack_arena(p);
    return instance_bytes(s, p->bytes[TIDLC_LEVEL_DDR], most);
}

static bool choose(search *s, size_t target)
{
    s->target = target;
    return find_cheapest(s->c, s->all, time_within_target, s, &s->chosen);
}

/* Packing can waste bytes, so this tries ever smaller plans, from `target` down, until one needs no
 * more than `enough`. Returns the least that any needed. */
static size_t descend(search *s, size_t target, size_t enough, plan *result)
{
    size_t least = SIZE_MAX;
    while (choose(s, target)) {
        *result = plan_candidates(s->c, pool_new(s->c->pool), s->chosen);
        size_t bytes = pack(s, result);
        if (bytes <= enough)
            return bytes;
        least = MIN(least, bytes);
        pool_free(result->pool);
        target = 0;
        for (int i = 0; i < s->chosen.count; i++)
            target = MAX(target, candidate_bytes(s, &s->chosen.items[i]) - 1);
    }
    return least;
}

/* What the best plan needs. `known` is met by some plan. */
static size_t smallest_budget(search *s, size_t known)
{
    size_t low = 0, high = SIZE_MAX / 2;
    while (low + 1 < high) {
        size_t middle = (low + high) / 2;
        *(choose(s, middle) ? &high : &low) = middle;
    }
    plan unused;
    size_t tightest = descend(s, high, 0, &unused);
    size_t least = descend(s, tightest, 0, &unused);
    return MIN(known, least);
}

plan plan_within_budget(compiler *c, size_t scratch_bytes)
{
    search s = {c, scratch_bytes};
    size_t budget = c->options->budget;
    plan p = form_chains(c, c->pool);
    size_t fastest = pack(&s, &p), bytes = fastest;
    if (bytes > budget) {
        s.all = find_candidates(c);
        s.chosen.items = POOL_NEW(c->pool, candidate, c->layer_count);
        bytes = c->layer_count ? descend(&s, budget, budget, &p) : bytes;
    }
    if (bytes > budget)
        ctx_fail(
            c->g->ctx, TIDLC_ERROR_UNSUPPORTED,
            "maxArenaKB: the net cannot run in %zu KB; the smallest budget that it meets is %zu "
            "KB. Raise it, or use a smaller input or fewer bits",
            budget >> 10,
            RT_DIVIDE_UP(c->layer_count ? smallest_budget(&s, fastest) : fastest, 1024));
    size_t spare = (budget - bytes) / RT_ALIGN * RT_ALIGN;
    c->writer.header->scratch_limit =
        (rt_u32)RT_CLAMP(scratch_for(&s, p.bytes[TIDLC_LEVEL_DDR]) + spare, 1, RT_TOO_LARGE);
    return p;
}
