/* Plans for a device: keeps tensors and weights in L2 and MSMC, so that little passes through DDR,
 * and brings the rest there in tiles. */
#include "compile/tiles.h"

#include "runtime/kernel.h"

#include <math.h>
#include <stdlib.h>

#define TRAFFIC_TIME 10     /* the cost of a byte of DDR traffic: it outweighs all else */
#define IN_PLACE_COST 1e3   /* of a byte that finds no room on the chip, in bytes of traffic */
#define LEVEL_MARGIN 128    /* what a level's buffer needs beyond its tensors */
#define WEIGHT_TILE_SHARE 2 /* of L2 */

/* What a chain has on the chip besides whole tensors. */
typedef struct {
    tiles tiles;
    struct weights {
        place place;
        size_t bytes; /* of all */
        int blocks;
        bool resident;
        double cost;
    } * weights; /* by layer */
    double cost;
} workspace;

typedef struct {
    plan plan;
    size_t capacity[TIDLC_LEVEL_COUNT];
    space *spaces[TIDLC_LEVEL_COUNT];
    workspace *workspaces; /* by chain */
    double share;          /* of the room for tensors that the choice of chains counts on */
} planner;

static double tile_traffic(const tile *t)
{
    return (double)t->place.bytes / t->place.ring * t->copied * rt_image_count(t->layer->tensors);
}

static double likely_cost(const candidate *k, const void *arg)
{
    const planner *s = arg;
    size_t l2 = s->capacity[TIDLC_LEVEL_L2], msmc = s->capacity[TIDLC_LEVEL_MSMC];
    size_t work = k->ring_bytes + (k->count > 1 ? k->weight_bytes : MIN(k->weight_bytes, l2 / 2));
    if (k->count > 1 && (work > (l2 + msmc) / 8 * 7 || k->ring_bytes > MAX(l2, msmc) / 8 * 7))
        return INFINITY;
    /* A tensor lies in one level, so a large one gains nothing from the other. */
    size_t room = k->live_bytes + work <= l2 ? l2 : msmc - MIN(msmc, work - MIN(work, l2));
    return k->time * (k->ring_bytes > l2 ? 1.5 : 1) +
           ((double)k->live_bytes > s->share * (double)room ? TRAFFIC_TIME * (double)k->used_bytes
                                                            : 0);
}

/* In the first level of the two that has room. */
static bool take(const planner *s, place *at, int first_level, bool on_loan)
{
    for (int i = 0, level = first_level; i < 2; i++) {
        size_t offset = space_find(s->spaces[level], at);
        if (offset + at->bytes <= s->capacity[level]) {
            at->region = RT_REGION_ARENA + level;
            at->offset = offset;
            space_take(s->spaces[level], at, on_loan);
            return true;
        }
        level = level == TIDLC_LEVEL_L2 ? TIDLC_LEVEL_MSMC : TIDLC_LEVEL_L2;
    }
    return false;
}

/* A dense convolution's weights: whole, or else as many blocks as fit, from a share of L2 down. */
static double take_weights(const planner *s, int index, const chain *ch, int k, bool whole,
                           struct weights *w)
{
    const layer *l = &s->plan.c->layers[ch->first + k];
    const rt_conv *p = l->params;
    rt_conv_sizes z = {0};
    if (l->record.kernel == RT_CONV && p->weights)
        rt_measure_conv(p, l->tensors->dim[RT_C], layer_output(l)->dim[RT_C], &z);
    *w = (struct weights){{RT_REGION_ARENA, 0, z.bytes, index, index}, z.bytes};
    size_t share = MAX(s->capacity[TIDLC_LEVEL_L2] / WEIGHT_TILE_SHARE, z.block_bytes);
    if (!z.bytes || ((whole || ch->count > 1 || p->groups > 1 || z.bytes <= share) &&
                     take(s, &w->place, TIDLC_LEVEL_L2, true)))
        return 0;
    double passes = -1; /* beyond the one that cannot be avoided */
    for (int i = 0; i < ch->step_count; i++)
        passes += (int)(ch->steps[i] >> 16) == k ? rt_image_count(l->tensors) : 0;
    for (w->blocks = p->groups > 1 ? 0 : (int)(MIN(share, z.bytes) / z.block_bytes); w->blocks;
         w->blocks /= 2) {
        w->place.bytes = (size_t)w->blocks * z.block_bytes;
        if (take(s, &w->place, TIDLC_LEVEL_L2, true))
            return passes * z.bytes;
    }
    return IN_PLACE_COST * (passes + 1) * z.bytes;
}

/* Borrows room for a chain's tiles and weights, in place of what it had. */
static workspace borrow(const planner *s, int index, const chain *ch, bool whole, bool with_arena)
{
    for (int level = TIDLC_LEVEL_MSMC; level <= TIDLC_LEVEL_L2; level++)
        space_end_loans(s->spaces[level], index);
    workspace w = {find_tiles(&s->plan, index, ch, with_arena),
                   POOL_NEW(s->plan.pool, struct weights, ch->count)};
    for (tile *t = w.tiles.items; t && t < w.tiles.items + w.tiles.count; t++)
        if (!take(s, &t->place, TIDLC_LEVEL_L2, true))
            w.cost += IN_PLACE_COST * tile_traffic(t);
    for (int k = 0; k < ch->count; k++)
        w.cost += w.weights[k].cost = take_weights(s, index, ch, k, whole, &w.weights[k]);
    return w;
}

static chain lone_layer(const planner *s, int index, int step_bytes)
{
    return schedule_chain(s->plan.c, s->plan.pool, s->plan.chains[index].first, 1, step_bytes);
}

/* Before tensors take the chip, each chain gets the least that it could work in. */
static void reserve(planner *s, int index)
{
    chain *ch = &s->plan.chains[index];
    if (ch->count == 1)
        *ch = lone_layer(s, index, STEP_ROW);
    if (ch->ring_bytes)
        take(s, ring_place(&s->plan, index), TIDLC_LEVEL_L2, false);
    borrow(s, index, ch, false, false);
}

typedef struct {
    place *place;
    double gain; /* traffic saved for each byte and chain that it occupies */
} tenant;

static int by_gain(const void *a, const void *b)
{
    const tenant *x = a, *y = b;
    return x->gain != y->gain                   ? (x->gain < y->gain ? 1 : -1)
           : x->place->bytes != y->place->bytes ? (x->place->bytes < y->place->bytes ? 1 : -1)
                                                : (x->place > y->place) - (x->place < y->place);
}

static void place_tensors(const planner *s)
{
    const plan *p = &s->plan;
    tenant *tenants = POOL_NEW(p->pool, tenant, p->c->buffer_count);
    for (const layer *l = p->c->layers; l < p->c->layers + p->c->layer_count; l++)
        for (int i = 0; i < layer_operands(l); i++)
            tenants[p->places[l->buffers[i]->id].host].gain++;
    int count = 0;
    for (int i = 0; i < p->c->buffer_count; i++) {
        place *at = &p->places[i];
        if (at->region == RT_REGION_ARENA && at->bytes && !p->c->buffers[i]->stays_in_ddr)
            tenants[count++] = (tenant){at, tenants[i].gain / (at->last - at->first + 1)};
    }
    qsort(tenants, (size_t)count, sizeof *tenants, by_gain);
    /* Small ones go to L2, which keeps MSMC whole for large ones and for weights that stay. */
    for (int i = 0; i < count; i++)
        take(s, tenants[i].place, TIDLC_LEVEL_L2, false);
}

/* A lone layer takes the first size of step that moves its weights least. */
static void choose_workspace(planner *s, int index)
{
    static const int sizes[] = {16 << 10,  STEP_ROW,  32 << 10, 64 << 10,
                                128 << 10, 256 << 10, 1 << 20,  STEP_ALL};
    chain *ch = &s->plan.chains[index];
    bool lone = ch->count == 1, tiled = find_tiles(&s->plan, index, ch, true).count, whole = false;
    double least = INFINITY;
    for (int i = 0; lone && i < 2 * COUNT_OF(sizes); i++) {
        chain trial = lone_layer(s, index, tiled ? sizes[i / 2] : STEP_ALL);
        double cost = borrow(s, index, &trial, i % 2, true).cost;
        if (cost < least) {
            least = cost;
            *ch = trial;
            whole = i % 2;
        }
        if (cost == 0)
            break;
    }
    s->workspaces[index] = borrow(s, index, ch, whole, true);
}

/* What is never used takes weights for good: those that were moved most often, or not at all. */
static void keep_weights(const planner *s)
{
    const plan *p = &s->plan;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < p->chain_count; i++) {
            for (int k = 0; k < p->chains[i].count; k++) {
                struct weights *w = &s->workspaces[i].weights[k];
                place home = {.bytes = w->bytes, .last = p->chain_count - 1};
                if (home.bytes && !w->resident && (pass || w->cost > 0) &&
                    take(s, &home, TIDLC_LEVEL_MSMC, false))
                    *w = (struct weights){home, w->bytes, 0, true, w->cost};
            }
        }
    }
}

static void write_staging(compiler *c, const chain *ch, const workspace *work)
{
    for (int k = 0; k < ch->count; k++) {
        const struct weights *w = &work->weights[k];
        rt_staging staging = {w->place.region, (rt_u32)w->place.offset, w->blocks, w->resident};
        if (staging.region != RT_REGION_ARENA)
            c->layers[ch->first + k].record.staging =
                writer_copy(&c->writer, &staging, 1, sizeof staging);
    }
}

/* The traffic that a plan adds to the ports' and the weights' one pass. */
static double extra_traffic(const planner *s)
{
    const plan *p = &s->plan;
    double bytes = 0;
    for (int i = 0; i < p->chain_count; i++) {
        const workspace *w = &s->workspaces[i];
        bytes += w->cost;
        for (const tile *t = w->tiles.items; t && t < w->tiles.items + w->tiles.count; t++)
            bytes += tile_traffic(t);
        for (int k = 0; k < p->chains[i].count; k++)
            bytes -= w->weights[k].resident ? (double)w->weights[k].bytes + w->weights[k].cost : 0;
        if (ring_place(p, i)->region == RT_REGION_ARENA)
            bytes += IN_PLACE_COST * (double)ring_place(p, i)->bytes;
    }
    return bytes;
}

static planner try_share(compiler *c, candidates all, double share)
{
    const device *d = c->options->device;
    pool *p = pool_new(c->pool);
    planner s = {.share = share};
    for (int level = TIDLC_LEVEL_MSMC; level <= TIDLC_LEVEL_L2; level++)
        s.capacity[level] = (size_t)MAX((int64_t)d->kilobytes[level] * 1024 - LEVEL_MARGIN, 0);
    candidates chosen = {POOL_NEW(p, candidate, c->layer_count)};
    find_cheapest(c, all, likely_cost, &s, &chosen);
    s.plan = plan_candidates(c, p, chosen);
    s.workspaces = POOL_NEW(p, workspace, chosen.count);
    for (int level = TIDLC_LEVEL_MSMC; level <= TIDLC_LEVEL_L2; level++)
        s.spaces[level] = space_new(p, chosen.count);
    for (int i = 0; i < chosen.count; i++)
        reserve(&s, i);
    place_tensors(&s);
    for (int i = 0; i < chosen.count; i++)
        choose_workspace(&s, i);
    if (d->keeps_weights)
        keep_weights(&s);
    return s;
}

plan plan_levels(compiler *c)
{
    /* Longer chains than the tensors need can avoid a spill, or leave room for weights to stay. */
    static const double shares[] = {1, 0.8, 0.6, 0.4, 0.2, 0.1};
    candidates all = find_candidates(c);
    planner s = try_share(c, all, shares[0]);
    for (int i = 1; i < COUNT_OF(shares); i++) {
        planner other = try_share(c, all, shares[i]);
        bool better = extra_traffic(&other) < extra_traffic(&s);
        pool_free((better ? s : other).plan.pool);
        s = better ? other : s;
    }
    plan *p = &s.plan;
    pack_arena(p);
    for (int level = TIDLC_LEVEL_MSMC; level <= TIDLC_LEVEL_L2; level++)
        p->bytes[level] = space_top(s.spaces[level]);

    layer *layers = NULL;
    int count = 0;
    for (int i = 0; i < p->chain_count; i++) {
        write_staging(c, &p->chains[i], &s.workspaces[i]);
        add_transfers(p, i, s.workspaces[i].tiles, &layers, &count);
    }
    c->layers = layers;
    c->layer_count = count;
    return *p;
}
