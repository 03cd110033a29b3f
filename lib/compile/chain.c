/* Chains for speed: large tensors between neighbouring layers become rings of a few rows, which
 * stay in cache. */
#include "compile/plan.h"

#define LONGEST 16
#define WORTH_A_RING (96 << 10) /* bytes of a tensor */
#define STEP_BYTES (40 << 10)   /* a layer writes about this much at a time */
#define MOST_WEIGHTS (192 << 10)
#define MOST_OVERLAP 0.04  /* the work that two bands may repeat */
#define WORTH_A_WORKER 300 /* nanoseconds, as are the rest */
#define STEP_TIME 60
#define REREAD_TIME 0.015 /* for each byte of weights, at each step */
#define MISS_TIME 0.02    /* for each byte of a tensor that would be worth a ring */

static double chain_work(const compiler *c, const chain *ch)
{
    double work = 0;
    for (int i = ch->first; i < ch->first + ch->count; i++)
        work += c->layers[i].work;
    return work;
}

int chain_workers(const compiler *c, const chain *ch)
{
    return (int)RT_CLAMP(chain_work(c, ch) / WORTH_A_WORKER, 1, 1024);
}

double chain_time(const compiler *c, const chain *ch)
{
    const layer *layers = &c->layers[ch->first];
    double time = 0;
    for (int i = 0; i < MAX(ch->step_count, 1); i++)
        time += STEP_TIME +
                REREAD_TIME * (double)layers[ch->steps ? ch->steps[i] >> 16 : 0].weight_bytes;
    time *= rt_image_count(layers->tensors);
    for (int i = 0; i < ch->ring_count; i++)
        if (ch->rings[i].buffer->bytes >= WORTH_A_RING)
            time -= MISS_TIME * (double)ch->rings[i].buffer->bytes;
    return time + chain_work(c, ch);
}

/* Whether two workers can share it at little cost, and its weights stay in cache. */
static bool is_fast(const compiler *c, int first, int count)
{
    const layer *layers = &c->layers[first];
    for (int i = 0; i < count - 1; i++)
        if (!can_ring(c, first, count, layer_target(&layers[i])))
            return false;
    rows cuts[LONGEST_CHAIN];
    find_cuts(layers, count, layer_height(&layers[count - 1]) / 2, cuts);
    double work = 0, repeated = 0;
    size_t weights = 0;
    for (int i = 0; i < count; i++) {
        const layer *l = &layers[i];
        weights += l->weight_bytes;
        work += l->work;
        repeated += l->work * MAX(cuts[i].end - cuts[i].first, 0) / layer_height(l);
    }
    return c->options->chains == CHAINS_LONGEST ||
           (weights <= MOST_WEIGHTS && repeated <= MOST_OVERLAP * work);
}

/* The length of the longest such chain from a layer, whose rings all replace large tensors. */
static int find_length(const compiler *c, int first)
{
    size_t worth = c->options->chains == CHAINS_LONGEST ? 0 : WORTH_A_RING;
    size_t images = (size_t)rt_image_count(c->layers[first].tensors);
    int best = 1;
    for (int count = 1;
         c->options->chains != CHAINS_NONE && count < LONGEST && can_extend(c, first, count) &&
         layer_target(&c->layers[first + count - 1])->bytes / images >= worth;
         count++)
        best = is_fast(c, first, count + 1) ? count + 1 : best;
    return best;
}

plan form_chains(compiler *c, pool *p)
{
    plan result = {c, p};
    int step_bytes = c->options->chains == CHAINS_LONGEST ? STEP_ROW : STEP_BYTES;
    for (int first = 0, count; first < c->layer_count; first += count) {
        count = find_length(c, first);
        chain ch = count > 1 ? schedule_chain(c, p, first, count, step_bytes) : (chain){first, 1};
        *POOL_PUSH(p, result.chains, result.chain_count) = ch;
    }
    find_places(&result);
    return result;
}
