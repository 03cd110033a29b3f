/* A pattern counts if undoing it removes nearly all of the error. */
#include "analyze/patterns.h"

#include "data/values.h"

#include <math.h>
#include <stdlib.h>

#define LEFT_OVER 0.1     /* of the error, at most */
#define ROUNDED_GAIN 0.2  /* what coarse weights can do to a whole tensor */
#define MOST_SHIFT 2      /* pixels */
#define MOST_BORDER 3     /* pixels */
#define MOST_LISTED 6     /* channels */
#define SWAP_SAMPLES 256  /* pixels that choose a channel's twin */
#define MOST_SWAPPED 2048 /* channels that look for one */

/* Sums over the pixels of a channel, or of all channels. */
typedef struct {
    double n, w, g, ww, gg, wg, noise;
    double negative, both_zero; /* counts */
} moments;

typedef struct {
    pool *pool;
    const tensor_pair *t;
    bool rounded;
    size_t pixels;
    moments *channels, all;
} search;

tensor_pair pair_of(pool *p, const float *want, const float *got, const ir_shape *s, bool planar)
{
    size_t count = ir_elements(s);
    int channels = s->rank ? s->dim[s->rank - 1] : 1;
    if (s->rank != 4)
        return (tensor_pair){want, got, (int)(count / (size_t)MAX(channels, 1)), 1, 1, channels};
    if (!planar)
        return (tensor_pair){want, got, s->dim[0], s->dim[1], s->dim[2], channels};
    float *copies = POOL_NEW(p, float, 2 * count);
    size_t pixels = ir_elements_between(s, 2, 4), image = pixels * (size_t)s->dim[1];
    for (size_t at = 0; at < 2 * count; at += image)
        values_transpose(at < count ? want + at : got + (at - count), copies + at,
                         (size_t)s->dim[1], pixels, sizeof(float));
    return (tensor_pair){copies, copies + count, s->dim[0], s->dim[2], s->dim[3], s->dim[1]};
}

static void add_pair(moments *m, double w, double g)
{
    m->n++;
    m->w += w;
    m->g += g;
    m->ww += w * w;
    m->gg += g * g;
    m->wg += w * g;
    m->noise += (g - w) * (g - w);
    m->negative += w < 0 || g < 0;
    m->both_zero += w == 0 && g == 0;
}

/* The error that is left if got = factor * want. */
static double left_by_factor(const moments *m, double factor)
{
    return m->gg - 2 * factor * m->wg + factor * factor * m->ww;
}

/* Few values match by chance. */
static double tolerance(const search *s)
{
    return s->pixels < 8 ? 1e-4 : LEFT_OVER / 4;
}

static bool is_wrong(const search *s, int c)
{
    const moments *m = &s->channels[c];
    return m->noise > 1e-3 * m->ww && m->noise > 1e-3 * s->all.noise / s->t->channels;
}

/* "channel 3 is", "channels 3 and 5 are", "channels 1, 2, 3 and 9 more are" */
static char *channels_text(pool *p, const int *channels, int count)
{
    text t = {p};
    text_printf(&t, "channel%s", count > 1 ? "s" : "");
    for (int i = 0; i < MIN(count, MOST_LISTED); i++)
        text_printf(&t, "%s %d", !i ? "" : i == count - 1 ? " and" : ",", channels[i]);
    if (count > MOST_LISTED)
        text_printf(&t, " and %d more", count - MOST_LISTED);
    text_printf(&t, count > 1 ? " are" : " is");
    return t.chars;
}

/* Behind a ReLU, a negated channel is active exactly where it should not be. */
static bool is_complement(const moments *m)
{
    return m->n >= 16 && !m->negative && m->ww > 0 && m->gg > 0 && m->both_zero < 0.1 * m->n &&
           m->wg < 1e-3 * sqrt(m->ww * m->gg);
}

static pattern find_negated(const search *s)
{
    int *found = POOL_NEW(s->pool, int, s->t->channels), count = 0, rectified = 0;
    double explained = 0;
    for (int c = 0; c < s->t->channels; c++) {
        const moments *m = &s->channels[c];
        if (is_wrong(s, c) && (left_by_factor(m, -1) < tolerance(s) * m->ww || is_complement(m))) {
            found[count++] = c;
            rectified += is_complement(m);
            explained += m->noise;
        }
    }
    if (explained < s->all.noise / 2)
        return (pattern){0};
    return (pattern){"negated",
                     pool_printf(s->pool, "%s negated%s", channels_text(s->pool, found, count),
                                 rectified ? " before the ReLU" : ""),
                     "check the signs of the weights, and of a BatchNorm or Scale after them"};
}

static double distance(const search *s, int wanted, int given, size_t step)
{
    double sum = 0;
    for (size_t i = 0; i < s->pixels; i += step) {
        size_t at = i * (size_t)s->t->channels;
        double d = s->t->got[at + (size_t)given] - s->t->want[at + (size_t)wanted];
        sum += d * d;
    }
    return sum;
}

static pattern find_swapped(const search *s)
{
    int *wrong = POOL_NEW(s->pool, int, s->t->channels), wrong_count = 0;
    int *found = POOL_NEW(s->pool, int, s->t->channels), count = 0;
    for (int c = 0; c < s->t->channels && wrong_count < MOST_SWAPPED; c++)
        if (is_wrong(s, c))
            wrong[wrong_count++] = c;
    bool *taken = POOL_NEW(s->pool, bool, s->t->channels);
    double explained = 0;
    for (int i = 0; i < wrong_count; i++) {
        int c = wrong[i], twin = c;
        double least = INFINITY;
        for (int k = 0; k < wrong_count; k++) {
            double d = distance(s, wrong[k], c, (s->pixels / SWAP_SAMPLES) | 1);
            twin = d < least ? wrong[k] : twin;
            least = MIN(least, d);
        }
        double size = MIN(s->channels[twin].ww, s->channels[c].noise);
        if (!taken[twin] && distance(s, twin, c, 1) < tolerance(s) * size) {
            taken[twin] = true;
            found[count++] = c;
            explained += s->channels[c].noise;
        }
    }
    if (count < 2 || explained < s->all.noise / 2)
        return (pattern){0};
    bool colours = s->t->channels == 3 && count == 2 && found[0] == 0 && found[1] == 2;
    return (pattern){"swapped",
                     pool_printf(s->pool, "%s swapped", channels_text(s->pool, found, count)),
                     colours ? "these are the colours, RGB against BGR; change inDataFormat"
                             : "check the order of the weights, or of a concatenation or shuffle"};
}

static pattern find_factor(const search *s)
{
    double factor = s->all.wg / s->all.ww;
    if (s->all.n < 8 || (s->rounded && fabs(factor - 1) < ROUNDED_GAIN) ||
        !(left_by_factor(&s->all, factor) < LEFT_OVER / 4 * MIN(s->all.noise, s->all.gg)))
        return (pattern){0};
    return (pattern){"factor",
                     pool_printf(s->pool, "all values are off by a factor of %.4g", factor),
                     "check inScale and inQuantFactor, or the layer's own scale"};
}

static pattern find_affine(const search *s)
{
    double left = 0, gain = 0, offset = 0;
    int worst = 0;
    for (int c = 0; c < s->t->channels; c++) {
        const moments *m = &s->channels[c];
        double spread = m->ww - m->w * m->w / m->n, joint = m->wg - m->w * m->g / m->n;
        double slope = spread > 1e-9 * m->ww ? joint / spread : 1;
        left += m->gg - m->g * m->g / m->n - slope * joint;
        if (m->noise >= s->channels[worst].noise) {
            worst = c;
            gain = slope;
            offset = (m->g - slope * m->w) / m->n;
        }
    }
    if (s->rounded || s->pixels < 16 || !(left < LEFT_OVER / 4 * s->all.noise))
        return (pattern){0};
    return (pattern){"affine",
                     pool_printf(s->pool,
                                 "channels are off by a factor or an offset of their own, most of "
                                 "all channel %d: times %.4g, plus %.4g",
                                 worst, gain, fabs(offset) < 1e-6 * fabs(gain) ? 0 : offset),
                     "check inMean and inScale, or the layer's bias and BatchNorm"};
}

/* The mean error if got[y][x] = want[y - dy][x - dx], leaving out a margin. */
static double error_inside(const tensor_pair *t, int margin, int dy, int dx)
{
    ptrdiff_t row = (ptrdiff_t)t->width * t->channels, edge = (ptrdiff_t)margin * t->channels;
    ptrdiff_t moved = dy * row + (ptrdiff_t)dx * t->channels;
    double sum = 0, count = 0;
    for (int y = 0; y < t->images * t->height; y++) {
        if (y % t->height < margin || y % t->height >= t->height - margin)
            continue;
        for (ptrdiff_t at = y * row + edge; at < (y + 1) * row - edge; at++) {
            double d = t->got[at] - t->want[at - moved];
            count++;
            sum += d * d;
        }
    }
    return count > 0 ? sum / count : NAN;
}

static pattern find_borders(const search *s)
{
    int deepest = s->rounded ? 0 : MIN(MOST_BORDER, MIN(s->t->height, s->t->width) / 3);
    for (int margin = 1; margin <= deepest; margin++)
        if (error_inside(s->t, margin, 0, 0) < LEFT_OVER / 4 * s->all.noise / s->all.n)
            return (pattern){"borders",
                             pool_printf(s->pool, "only the borders differ, %d pixel%s deep",
                                         margin, margin > 1 ? "s" : ""),
                             "check what the padding holds, and whether a pool counts it"};
    return (pattern){0};
}

static pattern shift_pattern(const search *s, const char *amount, int dy, int dx)
{
    const char *down = dy > 0 ? " down"
                       : dy   ? " up"
                              : "",
               *across = dx > 0 ? " right"
                         : dx   ? " left"
                                : "";
    return (pattern){"shifted",
                     pool_printf(s->pool, "the image is shifted %s%s%s%s", amount, down,
                                 dy && dx ? " and" : "", across),
                     "check on which side the padding lies, or a resize's corner rule"};
}

/* Behind a stride of 2, one pixel becomes half of one: the image then lies as near to its neighbour
 * on one side as to its own place, and far from that on the other side. */
static pattern find_shift(const search *s)
{
    int reach = MIN(MOST_SHIFT, MIN(s->t->height, s->t->width) / 4), side = 2 * reach + 1;
    int cells = side * side, centre = cells / 2, best = 0;
    double errors[(2 * MOST_SHIFT + 1) * (2 * MOST_SHIFT + 1)] = {0};
    for (int k = 0; reach && k < cells; k++) {
        errors[k] = error_inside(s->t, reach, k / side - reach, k % side - reach);
        best = k != centre && errors[k] < errors[best] ? k : best;
    }
    int dy = best / side - reach, dx = best % side - reach, far = MAX(abs(dy), abs(dx));
    if (errors[best] < LEFT_OVER * errors[centre])
        return shift_pattern(s, far > 1 ? "two pixels" : "one pixel", dy, dx);
    for (int k = 0; reach && k < 9; k++) {
        int at = centre + (k / 3 - 1) * side + k % 3 - 1, opposite = cells - 1 - at;
        bool diagonal = k % 2 == 0 && at != centre;
        if (diagonal && fabs(errors[at] - errors[centre]) < 0.15 * errors[centre] &&
            errors[opposite] > 1.3 * errors[centre])
            return shift_pattern(s, "half a pixel", k / 3 - 1, k % 3 - 1);
    }
    return (pattern){0};
}

pattern pattern_find(pool *p, const tensor_pair *t, bool rounded)
{
    search s = {p, t, rounded, (size_t)t->images * (size_t)t->height * (size_t)t->width,
                POOL_NEW(p, moments, t->channels)};
    for (size_t i = 0, at = 0; i < s.pixels; i++) {
        for (int c = 0; c < t->channels; c++, at++) {
            add_pair(&s.channels[c], t->want[at], t->got[at]);
            add_pair(&s.all, t->want[at], t->got[at]);
        }
    }
    pattern (*const finders[])(const search *) = {find_negated, find_swapped, find_factor,
                                                  find_borders, find_shift,   find_affine};
    pattern found = {0};
    bool differs = s.all.noise > 0 && isfinite(s.all.noise);
    for (int i = 0; differs && !found.kind && i < COUNT_OF(finders); i++)
        found = finders[i](&s);
    return found;
}
