/* Ranges from the way that extremes vary between frames.
 *
 * A frame's largest value follows a Gumbel law, with a place u and a spread b that the frames give.
 * A limit r is then passed exp((u - r) / b) times a frame, by 2 b^2 in the mean square, while
 * rounding costs each of the frame's n nonzero values (width / steps)^2 / 12. The sum is least at
 *
 *     r = u + b ln(12 steps^2 b / (n width)).
 *
 * So a channel with many values is clipped below what was seen, and one with few gets room above
 * it. No percentile does both. */
#include "quantize/observe.h"

#include <math.h>
#include <string.h>

/* Clipping hits neighbours together, and the very values that a net responds to. Its square error
 * counts this many times that of rounding. */
#define CLIPPING_WEIGHT KNOB("KAPPA", 10)
#define PRIOR_SPREAD KNOB("PRIOR", 0.2) /* relative to the extreme; worth one frame */
#define PIXEL_STEPS 255

typedef struct {
    double sum, squares;
    float most;
} side;

typedef struct {
    side below, above; /* magnitudes */
    double nonzero;
    int awake; /* frames with a value that is not 0 */
    float gap; /* the least difference between neighbours; 0 in a deep tensor */
    range now; /* of the frame in hand */
} tally;

typedef struct extremes {
    const quantizer *q;
    tensor_list tensors;
    const channel_sets *sets[2]; /* the channels and the groups */
    tally *tallies[2];
} extremes;

/* A frame of one tensor. Narrow tensors are scanned several pixels abreast. */
typedef struct {
    float *low, *high, *nonzero, *gap;
    int width;
} summary;

static int scan_width(const ir_tensor *t)
{
    int channels = ir_channels(t);
    return channels < 8 * LANES && channels % LANES ? channels * LANES : channels;
}

static size_t summary_size(const ir_tensor *t)
{
    return 4 * sizeof(float) * (size_t)scan_width(t);
}

static summary summary_in(void *digest, const ir_tensor *t)
{
    float *f = digest;
    size_t width = (size_t)scan_width(t);
    return (summary){f, f + width, f + 2 * width, f + 3 * width, (int)width};
}

VECTOR_CLONES static void scan_values(summary s, const float *values, size_t count)
{
    for (size_t i = 0; i < count; i += (size_t)s.width) {
        const float *row = values + i;
        int width = (int)MIN((size_t)s.width, count - i);
#pragma omp simd
        for (int c = 0; c < width; c++) {
            float x = row[c], low = s.low[c], high = s.high[c];
            s.low[c] = MIN(x, low);
            s.high[c] = MAX(x, high);
            s.nonzero[c] += x != 0 ? 1.0F : 0.0F;
        }
    }
}

VECTOR_CLONES static void scan_gaps(summary s, const float *values, size_t count, size_t channels)
{
    for (int c = 0; c < s.width; c++)
        s.gap[c] = INFINITY;
    for (size_t i = channels; i < count; i += (size_t)s.width) {
        const float *row = values + i, *before = row - channels;
        int width = (int)MIN((size_t)s.width, count - i);
#pragma omp simd
        for (int c = 0; c < width; c++) {
            float gap = fabsf(row[c] - before[c]), least = s.gap[c];
            gap = gap > 0 ? gap : INFINITY;
            s.gap[c] = MIN(gap, least);
        }
    }
}

static void scan(void *user, int index, const void *values, void *digest)
{
    const extremes *e = user;
    const ir_tensor *t = e->tensors.items[index];
    summary s = summary_in(digest, t);
    int channels = ir_channels(t);
    scan_values(s, values, ir_elements(&t->shape));
    if (!e->q->plans[t->id].deep)
        scan_gaps(s, values, ir_elements(&t->shape), (size_t)channels);
    range whole = {0, 0};
    for (int i = 0; i < s.width; i++)
        whole = range_union(whole, (range){s.low[i], s.high[i]});
    whole = telling_range(e->q, t, values, whole);
    for (int i = 0, c = 0; i < s.width; i++, c = c + 1 < channels ? c + 1 : 0) {
        s.low[c] = MAX(MIN(s.low[c], s.low[i]), whole.low);
        s.high[c] = MIN(MAX(s.high[c], s.high[i]), whole.high);
        s.nonzero[c] += i == c ? 0 : s.nonzero[i];
        s.gap[c] = MIN(s.gap[c], s.gap[i]);
    }
}

static void add_extreme(side *s, float magnitude)
{
    s->sum += magnitude;
    s->squares += (double)magnitude * magnitude;
    s->most = MAX(s->most, magnitude);
}

static void merge(void *user, int frame, void *const *digests)
{
    const extremes *e = user;
    for (int k = 0; k < 2; k++) {
        for (int i = 0; i < e->tensors.count; i++) {
            const ir_tensor *t = e->tensors.items[i];
            summary s = summary_in(digests[i], t);
            for (int c = 0, channels = ir_channels(t); c < channels; c++) {
                tally *y = &e->tallies[k][channel_set(e->sets[k], t, c)];
                y->now = range_union(y->now, (range){s.low[c], s.high[c]});
                y->nonzero += s.nonzero[c];
                y->gap = MIN(y->gap, s.gap[c]);
                require_finite(e->q, t, y->now, frame);
            }
        }
        for (tally *y = e->tallies[k]; y < e->tallies[k] + e->sets[k]->count; y++) {
            add_extreme(&y->below, -y->now.low);
            add_extreme(&y->above, y->now.high);
            y->awake += y->now.high > y->now.low;
            y->now = (range){0, 0};
        }
    }
}

void extremes_measure(quantizer *q)
{
    pool *p = q->pool;
    extremes *e = q->extremes = POOL_NEW(p, extremes, 1);
    *e = (extremes){q, tensors_where(q, p, plan_is_measured), {q->channels, q->groups}};
    for (int k = 0; k < 2; k++) {
        e->tallies[k] = POOL_NEW(p, tally, e->sets[k]->count);
        for (int i = 0; i < e->sets[k]->count; i++)
            e->tallies[k][i].gap = INFINITY;
    }
    observe(q, &(observer){e->tensors, true, q->fitted, "ranges", summary_size, scan, merge, e});
}

static double spread(const side *s, int frames)
{
    double mean = s->sum / frames, scatter = MAX(s->squares - s->sum * mean, 0);
    double prior = PRIOR_SPREAD * mean;
    return sqrt((scatter * 6 / (M_PI * M_PI) + prior * prior) / frames);
}

/* `odds` is the logarithm's argument, without b. */
static float best_limit(const side *s, int frames, double odds)
{
    double b = spread(s, frames), place = s->sum / frames - 0.5772 * b;
    return (float)(place + b * log(MAX(odds * b, KNOB("FLOOR", 2))));
}

/* Inputs often were 8-bit pixels, and then their own steps hold them without loss. */
static bool on_pixel_steps(const tally *y, int frames, range *r)
{
    double width = (double)y->below.most + y->above.most, steps = width / y->gap;
    if (!(steps > PIXEL_STEPS / 2.0 && steps < PIXEL_STEPS + 0.1) ||
        fabs(steps - rint(steps)) > 0.1)
        return false;
    double step = width / rint(steps), spare = PIXEL_STEPS - rint(steps);
    double below = spread(&y->below, frames), above = spread(&y->above, frames);
    double low = -y->below.most - rint(spare * below / (below + above)) * step;
    *r = (range){(float)low, (float)(low + PIXEL_STEPS * step)};
    return true;
}

static range best_range(const quantizer *q, const tally *y, double steps)
{
    int frames = q->fitted;
    range r = {-y->below.most, y->above.most};
    if (!y->awake || (steps == PIXEL_STEPS && on_pixel_steps(y, frames, &r)))
        return r;
    double values = MAX(y->nonzero, 1) / frames;
    double odds = CLIPPING_WEIGHT * 12 * steps * steps / (values * ((double)r.high - r.low));
    return (range){-best_limit(&y->below, frames, odds), best_limit(&y->above, frames, odds)};
}

static range within(range r, range limits)
{
    return (range){MAX(r.low, limits.low), MIN(r.high, limits.high)};
}

range *extremes_ranges(const quantizer *q, pool *p)
{
    const extremes *e = q->extremes;
    range *ranges = POOL_NEW(p, range, q->channels->count);
    for (int i = 0; i < e->tensors.count; i++) {
        const ir_tensor *t = e->tensors.items[i];
        double steps = grid_steps(q, t);
        int channels = ir_channels(t);
        range limits = q->plans[t->id].bounds, usual = {0, 0};
        if (q->plans[t->id].deep)
            limits = within(best_range(q, &e->tallies[1][group_of(q, t)], steps), limits);
        for (int c = 0; c < channels; c++) {
            const tally *y = &e->tallies[0][channel_set(e->sets[0], t, c)];
            usual.low -= y->below.most / (float)channels;
            usual.high += y->above.most / (float)channels;
        }
        for (int c = 0; c < channels; c++) {
            int set = channel_set(e->sets[0], t, c);
            const tally *y = &e->tallies[0][set];
            range r = best_range(q, y, steps);
            /* A channel that was seldom seen awake may yet be as strong as the others. */
            float doubt = (float)KNOB("DOUBT", 1) / (float)(1 + y->awake);
            if (q->plans[t->id].deep)
                r = range_union(r, (range){usual.low * doubt, usual.high * doubt});
            ranges[set] = range_union(ranges[set], within(r, limits));
        }
    }
    return ranges;
}

void extremes_apply(quantizer *q)
{
    const range *ranges = extremes_ranges(q, q->pool);
    memset(q->ranges, 0, sizeof *q->ranges * (size_t)q->grids->count);
    for (int i = 0; i < q->extremes->tensors.count; i++) {
        const ir_tensor *t = q->extremes->tensors.items[i];
        float clipping = q->settings.p2_activations && grid_steps(q, t) < 256 ? P2_CLIPPING : 1;
        for (int c = 0; c < ir_channels(t); c++) {
            int set = channel_set(q->channels, t, c);
            float gain = clipping / (q->factors ? q->factors[set] : 1);
            range *r = &q->ranges[channel_set(q->grids, t, c)];
            *r = range_union(*r, (range){ranges[set].low * gain, ranges[set].high * gain});
        }
    }
    pool_release(ranges);
}
