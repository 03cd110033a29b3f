/* Ranges from the way that extremes vary between frames. Rounding costs each of a frame's n nonzero
 * values (width / steps)^2 / 12, and clipping the square of what the frame's peak passes the limit
 * by; tails.c finds the least sum. So a channel with many values is clipped below what was seen,
 * and one with few gets room above it. No percentile does both. */
#include "quantize/observe.h"
#include "quantize/tails.h"

#include <math.h>
#include <string.h>

/* Clipping hits neighbours together, and the very values that a net responds to. Its square error
 * counts this many times that of rounding. */
#define CLIPPING_WEIGHT KNOB("KAPPA", 3)
#define ODD_RATIO ((float)KNOB("ODD", 3))
#define FRAMES_TO_TELL 4
#define PIXEL_STEPS 255

typedef struct {
    peaks sides[2]; /* below 0, and above */
    double nonzero;
    bool varies; /* within a frame */
    int awake;   /* frames with a value that is not 0 */
    float gap;   /* the least difference between neighbours; 0 in a deep tensor */
    range now;   /* of the frame in hand */
} tally;

typedef struct extremes {
    const quantizer *q;
    tensor_list tensors;
    const channel_sets *sets[2]; /* the channels and the groups */
    tally *tallies[2];
    int *groups[2]; /* by tally */
    float *most;    /* by group: the widest range that a frame may claim */
    float excess;   /* the most that one passed it by, as a ratio; where, and on which frame */
    int odd_group, odd_frame;
} extremes;

/* A frame of one tensor. Narrow tensors are scanned several pixels abreast. */
typedef struct {
    float *low, *high, *nonzero, *gap;
    float *sum, *squares, *jumps; /* the last of squared differences between neighbours */
    int width;
} summary;

static int scan_width(const ir_tensor *t)
{
    int channels = ir_channels(t);
    return channels < 8 * LANES && channels % LANES ? channels * LANES : channels;
}

static size_t summary_size(const ir_tensor *t)
{
    return 7 * sizeof(float) * (size_t)scan_width(t);
}

static summary summary_in(void *digest, const ir_tensor *t)
{
    float *f = digest;
    size_t width = (size_t)scan_width(t);
    return (summary){f,
                     f + width,
                     f + 2 * width,
                     f + 3 * width,
                     f + 4 * width,
                     f + 5 * width,
                     f + 6 * width,
                     (int)width};
}

VECTOR_CLONES static void scan_values(summary s, const float *values, size_t count, size_t channels)
{
    for (size_t i = 0; i < count; i += (size_t)s.width) {
        const float *row = values + i, *before = i ? row - channels : row;
        int width = (int)MIN((size_t)s.width, count - i);
#pragma omp simd
        for (int c = 0; c < width; c++) {
            float x = row[c], low = s.low[c], high = s.high[c];
            s.low[c] = MIN(x, low);
            s.high[c] = MAX(x, high);
            s.nonzero[c] += x != 0 ? 1.0F : 0.0F;
            s.sum[c] += x;
            s.squares[c] += x * x;
            s.jumps[c] += (x - before[c]) * (x - before[c]);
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
    scan_values(s, values, ir_elements(&t->shape), (size_t)channels);
    if (!e->q->plans[t->id].deep)
        scan_gaps(s, values, ir_elements(&t->shape), (size_t)channels);
    range whole = {0, 0};
    for (int i = 0; i < s.width; i++)
        whole = range_union(whole, (range){s.low[i], s.high[i]});
    whole = telling_range(e->q, t, values, whole);
    for (int i = 0, c = 0; i < s.width; i++, c = c + 1 < channels ? c + 1 : 0) {
        s.low[c] = MAX(MIN(s.low[c], s.low[i]), whole.low);
        s.high[c] = MIN(MAX(s.high[c], s.high[i]), whole.high);
        s.gap[c] = MIN(s.gap[c], s.gap[i]);
        if (i != c) {
            s.nonzero[c] += s.nonzero[i];
            s.sum[c] += s.sum[i];
            s.squares[c] += s.squares[i];
            s.jumps[c] += s.jumps[i];
        }
    }
    /* Neighbours that are alike are clipped together, so they count as fewer values. */
    float pixels = (float)ir_elements(&t->shape) / (float)channels;
    for (int c = 0; c < channels; c++) {
        float scatter = MAX(s.squares[c] - s.sum[c] / pixels * s.sum[c], 1e-4F * s.squares[c]);
        float unlike = s.jumps[c] < 2 * scatter ? s.jumps[c] / (2 * scatter) : 1;
        s.nonzero[c] = MIN(s.nonzero[c], 1 + s.nonzero[c] * powf(unlike, KNOB("BLOB", 1)));
    }
}

static void add_frame(extremes *e, int frame)
{
    for (int k = 0; k < 2; k++)
        for (int i = 0; i < e->sets[k]->count; i++) {
            tally *y = &e->tallies[k][i];
            int group = e->groups[k][i];
            range all = e->tallies[1][group].now;
            float excess = MAX((all.high - all.low) / e->most[group], 1);
            peaks_add(&y->sides[0], -y->now.low / excess);
            peaks_add(&y->sides[1], y->now.high / excess);
            y->awake += y->now.high > y->now.low;
            y->now = (range){0, 0};
            if (excess > e->excess) {
                e->excess = excess;
                e->odd_group = group;
                e->odd_frame = frame;
            }
        }
}

/* One frame can drive a net far beyond all others. Room for it would coarsen every other frame, so
 * it counts only up to a multiple of what nine in ten reach. The first frames set that limit. */
static void add_first_frames(extremes *e, int frames)
{
    for (int i = 0; i < e->tensors.count; i++) {
        const ir_tensor *t = e->tensors.items[i];
        const peaks *sides = e->tallies[1][group_of(e->q, t)].sides;
        float widths[KEPT_PEAKS];
        for (int f = 0; f < frames; f++)
            widths[f] = sides[0].kept[f] + sides[1].kept[f];
        float usual = ranked(widths, frames, frames - 1 - (frames + 4) / 10);
        if (e->q->plans[t->id].deep && usual > 0)
            e->most[group_of(e->q, t)] = ODD_RATIO * usual;
    }
    for (int f = 0; f < frames; f++) {
        for (int k = 0; k < 2; k++)
            for (tally *y = e->tallies[k]; y < e->tallies[k] + e->sets[k]->count; y++)
                y->now = (range){-y->sides[0].kept[f], y->sides[1].kept[f]};
        add_frame(e, spread_frame(e->q, f));
    }
}

static void merge(void *user, int turn, void *const *digests)
{
    extremes *e = user;
    int frame = spread_frame(e->q, turn), first = MIN(e->q->fitted, KEPT_PEAKS);
    for (int k = 0; k < 2; k++) {
        for (int i = 0; i < e->tensors.count; i++) {
            const ir_tensor *t = e->tensors.items[i];
            summary s = summary_in(digests[i], t);
            for (int c = 0, channels = ir_channels(t); c < channels; c++) {
                int set = channel_set(e->sets[k], t, c);
                tally *y = &e->tallies[k][set];
                y->now = range_union(y->now, (range){s.low[c], s.high[c]});
                y->nonzero += s.nonzero[c];
                y->varies |= s.jumps[c] > 0;
                y->gap = MIN(y->gap, s.gap[c]);
                e->groups[k][set] = group_of(e->q, t);
                require_finite(e->q, t, y->now, frame);
            }
        }
        for (tally *y = e->tallies[k]; turn < first && y < e->tallies[k] + e->sets[k]->count; y++) {
            y->sides[0].kept[turn] = -y->now.low;
            y->sides[1].kept[turn] = y->now.high;
            y->now = (range){0, 0};
        }
    }
    if (turn == first - 1)
        add_first_frames(e, first);
    else if (turn >= first)
        add_frame(e, frame);
}

void extremes_measure(quantizer *q)
{
    pool *p = q->pool;
    extremes *e = q->extremes = POOL_NEW(p, extremes, 1);
    *e = (extremes){q,
                    tensors_where(q, p, plan_is_measured),
                    {q->channels, q->groups},
                    .most = POOL_NEW(p, float, q->groups->count),
                    .excess = 1};
    for (int i = 0; i < q->groups->count; i++)
        e->most[i] = INFINITY;
    for (int k = 0; k < 2; k++) {
        e->groups[k] = POOL_NEW(p, int, e->sets[k]->count);
        e->tallies[k] = POOL_NEW(p, tally, e->sets[k]->count);
        for (int i = 0; i < e->sets[k]->count; i++)
            e->tallies[k][i].gap = INFINITY;
    }
    observe(q,
            &(observer){e->tensors, true, q->fitted, "ranges", summary_size, scan, merge, e, true});
    for (int i = 0; e->excess > 1 && i < e->tensors.count; i++)
        if (group_of(q, e->tensors.items[i]) == e->odd_group) {
            text_printf(
                &q->notes,
                "calibration frame %d drives \"%s\" %.0f times as far as the others do; such "
                "frames will saturate, unless quantRangeExpansionFactor makes room\n",
                e->odd_frame, ir_node_name(e->tensors.items[i]->producer), e->excess * ODD_RATIO);
            break;
        }
}

static range seen(const tally *y)
{
    return (range){-y->sides[0].most, y->sides[1].most};
}

bool extremes_are_still(const quantizer *q, const ir_tensor *t, int channel)
{
    if (!is_chosen(q, t) || q->fitted < FRAMES_TO_TELL)
        return false;
    const tally *y = &q->extremes->tallies[0][channel_set(q->channels, t, channel)];
    range r = seen(y);
    return y->sides->frames && !y->varies &&
           y->sides[0].sum + y->sides[1].sum >= (r.high - r.low) * 0.9999 * y->sides->frames;
}

/* Inputs often were 8-bit pixels, and then their own steps hold them without loss. Spare steps go
 * to a side that is in use. */
static bool on_pixel_steps(const tally *y, range *r)
{
    double width = (double)r->high - r->low, steps = width / y->gap;
    if (!(steps > PIXEL_STEPS / 2.0 && steps < PIXEL_STEPS + 0.1) ||
        fabs(steps - rint(steps)) > 0.1)
        return false;
    double step = width / rint(steps), spare = PIXEL_STEPS - rint(steps), room[2];
    for (int k = 0; k < 2; k++)
        room[k] = y->sides[k].most * 1.01 - y->sides[k].sum / y->sides[k].frames;
    double low = r->low - rint(spare * room[0] / (room[0] + room[1])) * step;
    *r = (range){(float)low, (float)(low + PIXEL_STEPS * step)};
    return true;
}

static range best_range(const tally *y, const tail *tails, double steps)
{
    range r = seen(y);
    if (steps == PIXEL_STEPS && on_pixel_steps(y, &r))
        return r;
    double values = MAX(y->nonzero / y->sides->frames, 1);
    double weight = CLIPPING_WEIGHT * 12 * steps * steps / values;
    double width = MAX((double)r.high - r.low, 1e-30);
    for (int round = 0; round < 3; round++) {
        r = (range){(float)-tail_limit(&tails[0], &y->sides[0], weight, width),
                    (float)tail_limit(&tails[1], &y->sides[1], weight, width)};
        width = MAX((double)r.high - r.low, 1e-30);
    }
    return r;
}

static range within(range r, range limits)
{
    return (range){MAX(r.low, limits.low), MIN(r.high, limits.high)};
}

/* Of a tensor's channels (k = 0), or of its whole group. */
static void find_tails(const extremes *e, const ir_tensor *t, int k, tail *tails)
{
    pool *p = e->q->pool;
    const peaks **sides = POOL_NEW(p, const peaks *, ir_channels(t));
    for (int side = 0; side < 2; side++) {
        int count = 0;
        for (int c = 0; c < ir_channels(t); c++) {
            const peaks *next = &e->tallies[k][channel_set(e->sets[k], t, c)].sides[side];
            if (!count || next != sides[0])
                sides[count++] = next;
        }
        tails[side] = tail_of(p, sides, count);
    }
    pool_release(sides);
}

/* No channel needs more than the whole group would get. */
static range outer_limits(const extremes *e, const ir_tensor *t)
{
    const quantizer *q = e->q;
    if (!q->plans[t->id].deep)
        return q->plans[t->id].bounds;
    const tally *all = &e->tallies[1][group_of(q, t)];
    tail tails[2];
    find_tails(e, t, 1, tails);
    range r = best_range(all, tails, grid_steps(q, t));
    float k = KNOB("CAP", 1);
    return within(q->settings.per_channel
                      ? range_union(r, (range){seen(all).low * k, seen(all).high * k})
                      : r,
                  q->plans[t->id].bounds);
}

/* What share of its tensor's range each channel could claim, by the weights that make it. */
static float *strengths(const extremes *e, pool *p, const ir_tensor *t, const range *ranges)
{
    const quantizer *q = e->q;
    const ir_node *n = t->producer;
    int channels = ir_channels(t);
    float *shares = POOL_NEW(p, float, channels);
    double mean = 0;
    if (n->op == OP_CONV && n->in_count == 3) {
        const ir_tensor *x = n->in[0];
        int length = sizes_of(n).length;
        float *widths = POOL_NEW(p, float, ir_channels(x)), *row = POOL_NEW(p, float, length);
        for (int c = 0; c < ir_channels(x); c++) {
            range r = is_chosen(q, x) ? ranges[channel_set(q->channels, x, c)] : (range){0, 1};
            widths[c] = r.high - r.low;
        }
        for (int o = 0; o < channels; o++) {
            shares[o] =
                weights_row(n, &(ir_quant){.count = ir_channels(x), .scale = widths}, o, row);
            mean += shares[o] / (float)channels;
        }
    }
    for (int c = 0; c < channels; c++)
        shares[c] = mean > 0 ? (float)MIN(KNOB("STRONG", 4) * shares[c] / mean, 1) : 1;
    return shares;
}

/* Moves a magnitude up towards another, by that share of the octaves between them. */
static float towards(float own, float other, float share)
{
    return other > own ? powf(own, 1 - share) * powf(other, share) : own;
}

static void tensor_ranges(const extremes *e, const ir_tensor *t, range *ranges)
{
    const quantizer *q = e->q;
    pool *p = pool_new(q->pool);
    int channels = ir_channels(t);
    range limits = outer_limits(e, t), usual = {0, 0};
    const float *shares = strengths(e, p, t, ranges);
    tail tails[2];
    find_tails(e, t, 0, tails);
    for (int c = 0; c < channels; c++) {
        range r = seen(&e->tallies[0][channel_set(e->sets[0], t, c)]);
        usual.low += r.low / (float)channels;
        usual.high += r.high / (float)channels;
    }
    for (int c = 0; c < channels; c++) {
        int set = channel_set(e->sets[0], t, c);
        const tally *y = &e->tallies[0][set];
        range r = best_range(y, tails, grid_steps(q, t));
        if (q->plans[t->id].deep) {
            /* A channel that was seldom awake may yet be as strong as the others. */
            float frames = (float)q->fitted, awake = (float)y->awake;
            float doubt = shares[c] * (1 - awake / frames) / (1 + awake);
            r = range_union(r, (range){usual.low * doubt, usual.high * doubt});
            /* So may any, after few frames. */
            float share = expf((1 - frames) / (float)KNOB("TAU", 5));
            r = (range){-towards(-r.low, -limits.low * shares[c], share),
                        towards(r.high, limits.high * shares[c], share)};
        }
        ranges[set] = range_union(ranges[set], within(r, limits));
    }
    pool_free(p);
}

range *extremes_ranges(const quantizer *q, pool *p)
{
    range *ranges = POOL_NEW(p, range, q->channels->count);
    for (int i = 0; i < q->extremes->tensors.count; i++)
        tensor_ranges(q->extremes, q->extremes->tensors.items[i], ranges);
    return ranges;
}

void extremes_apply(quantizer *q)
{
    const range *ranges = extremes_ranges(q, q->pool);
    memset(q->ranges, 0, sizeof *q->ranges * (size_t)q->grids->count);
    for (int i = 0; i < q->extremes->tensors.count; i++) {
        const ir_tensor *t = q->extremes->tensors.items[i];
        bool clips = q->settings.p2_activations && grid_steps(q, t) < 256;
        float clipping = clips && !q->plans[t->id].tail ? P2_CLIPPING : 1;
        for (int c = 0; c < ir_channels(t); c++) {
            int set = channel_set(q->channels, t, c);
            float gain = clipping / (q->factors ? q->factors[set] : 1);
            range *r = &q->ranges[channel_set(q->grids, t, c)];
            *r = range_union(*r, (range){ranges[set].low * gain, ranges[set].high * gain});
        }
    }
    pool_release(ranges);
}
