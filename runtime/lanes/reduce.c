/* Reductions, softmax and normalization. */
#include "runtime/lanes/maths.h"

#include <string.h>

#define PARTS 16 /* a long sum is this many partial sums, whatever the lanes */

RT_INLINE vf fold(int reduction, vf total, vf x)
{
    return reduction <= REDUCE_MEAN  ? total + x
           : reduction == REDUCE_MAX ? vf_max(x, total)
           : reduction == REDUCE_MIN ? vf_min(x, total)
                                     : total * x;
}

RT_INLINE float fold_one(int reduction, float total, float x)
{
    return reduction <= REDUCE_MEAN  ? total + x
           : reduction == REDUCE_MAX ? RT_MAX(x, total)
           : reduction == REDUCE_MIN ? RT_MIN(x, total)
                                     : total * x;
}

RT_INLINE float fold_all(int reduction, const float *values, int count)
{
    float parts[PARTS], total = values[0];
    int whole = count / PARTS * PARTS, i, k;
    if (whole) {
        for (k = 0; k < PARTS; k += LANES) {
            vf part = vf_load(values + k, LANES);
            for (i = PARTS; i < whole; i += PARTS)
                part = fold(reduction, part, vf_load(values + i + k, LANES));
            vf_store(parts + k, part, LANES);
        }
        for (k = 0; k < 4; k++)
            parts[k] = fold_one(reduction, fold_one(reduction, parts[k], parts[k + 8]),
                                fold_one(reduction, parts[k + 4], parts[k + 12]));
        total = fold_one(reduction, fold_one(reduction, parts[0], parts[2]),
                         fold_one(reduction, parts[1], parts[3]));
    }
    for (i = RT_MAX(whole, 1); i < count; i++)
        total = fold_one(reduction, total, values[i]);
    return total;
}

static float reduce_pixel(int reduction, const float *values, int count)
{
    float extreme;
    int i = 0;
    switch (reduction) {
    case REDUCE_SUM: return fold_all(REDUCE_SUM, values, count);
    case REDUCE_MEAN: return fold_all(REDUCE_SUM, values, count) / (float)count;
    case REDUCE_PRODUCT: return fold_all(REDUCE_PRODUCT, values, count);
    case REDUCE_MAX:
    case REDUCE_ARG_MAX: extreme = fold_all(REDUCE_MAX, values, count); break;
    default: extreme = fold_all(REDUCE_MIN, values, count);
    }
    if (reduction < REDUCE_ARG_MAX)
        return extreme;
    while (i < count && values[i] != extreme)
        i++;
    return (float)(i % count);
}

/* Room for two tiles of whole pixels. */
static rt_u32 pixel_scratch(const rt_job *job)
{
    return rt_times((rt_u32)RT_MAX(job->in->channels, RT_TILE), 8);
}

static void reduce_channels(const rt_job *job)
{
    const rt_reduce *p = (const rt_reduce *)job->params;
    float *results = (float *)job->scratch;
    rt_tile t, out;
    int k;
    t.pixels = 0;
    while (rt_next_tile(job, job->in, job->in->channels, &t)) {
        const float *values = rt_load(job->in, &t, results + RT_TILE);
        for (k = 0; k < t.pixels; k++, values += t.channels)
            results[k] = reduce_pixel(p->reduction, values, t.channels);
        out = t;
        out.channels = 1;
        rt_store(job->out, &out, results);
    }
}

/* Folds one more pixel into the totals, and for the index kinds into `best`. */
static void fold_pixel(int reduction, const float *values, float *totals, float *best, int count,
                       int index)
{
    int i;
    if (!index) {
        memcpy(totals, values, (size_t)count * 4);
        memset(best, 0, (size_t)count * 4);
    } else if (reduction < REDUCE_ARG_MAX) {
        RT_MAP(totals, values, count, fold(reduction, vf_load(totals + i, count - i), x))
    } else {
        for (i = 0; i < count; i += LANES) {
            vf x = vf_load(values + i, count - i), old = vf_load(totals + i, count - i);
            vf less = reduction == REDUCE_ARG_MAX ? old : x,
               more = reduction == REDUCE_ARG_MAX ? x : old;
            vf_store(totals + i, vf_if_less(less, more, x, old), count - i);
            vf_store(best + i,
                     vf_if_less(less, more, vf_set((float)index), vf_load(best + i, count - i)),
                     count - i);
        }
    }
}

static void reduce_pixels(const rt_job *job)
{
    const rt_reduce *p = (const rt_reduce *)job->params;
    const rt_plane *in = job->in;
    float *totals = (float *)job->scratch, *best = totals + RT_TILE;
    float pixels = (float)(in->height * in->width);
    rt_tile out, t;
    int i, k;
    out.pixels = 0;
    while (rt_next_tile(job, job->out, RT_TILE, &out)) {
        for (t = out; t.y < in->height; t.y++) {
            for (t.x = 0; t.x < in->width; t.x += t.pixels) {
                const float *values;
                t.pixels = RT_MIN(RT_TILE / t.channels, in->width - t.x);
                values = rt_load(in, &t, best + RT_TILE);
                for (k = 0; k < t.pixels; k++, values += t.channels)
                    fold_pixel(p->reduction, values, totals, best, t.channels,
                               t.y * in->width + t.x + k);
            }
        }
        if (p->reduction == REDUCE_MEAN)
            RT_MAP(totals, totals, out.channels, x / pixels)
        rt_store(job->out, &out, p->reduction < REDUCE_ARG_MAX ? totals : best);
    }
}

void RT_NAME(rt_choose_reduce)(const rt_job *job, rt_choice *choice)
{
    int channels = ((const rt_reduce *)job->params)->channels;
    choice->run = channels ? reduce_channels : reduce_pixels;
    choice->scratch_bytes = channels ? pixel_scratch(job) : 3 * RT_TILE * 4;
}

/* With few channels the lanes go across the pixels instead, in the same order of operations. */
static void softmax_across(const rt_job *job)
{
    int channels = job->in->channels, i, k, c;
    float *buffer = (float *)job->scratch, *planes = buffer + RT_TILE;
    rt_tile t;
    t.pixels = 0;
    while (rt_next_tile(job, job->in, channels, &t)) {
        const float *values = rt_load(job->in, &t, buffer);
        float *out = rt_target(job->out, &t, buffer),
              *end = planes + (ptrdiff_t)channels * t.pixels, *p;
        for (c = 0, p = planes; c < channels; c++)
            for (k = 0; k < t.pixels; k++)
                *p++ = values[(ptrdiff_t)k * channels + c];
        for (i = 0; i < t.pixels; i += LANES) {
            int n = t.pixels - i;
            vf most = vf_load(planes + i, n), total = vf_set(0);
            for (p = planes; p < end; p += t.pixels)
                most = vf_max(vf_load(p + i, n), most);
            for (p = planes; p < end; p += t.pixels) {
                vf power = vf_exp(vf_load(p + i, n) - most);
                total = total + power;
                vf_store(p + i, power, n);
            }
            for (p = planes, total = 1.0F / total; p < end; p += t.pixels)
                vf_store(p + i, vf_load(p + i, n) * total, n);
        }
        for (c = 0, p = planes; c < channels; c++)
            for (k = 0; k < t.pixels; k++)
                out[(ptrdiff_t)k * channels + c] = *p++;
        rt_store(job->out, &t, out);
    }
}

static void run_softmax(const rt_job *job)
{
    int logarithm = ((const rt_softmax *)job->params)->log, channels = job->in->channels, i, k;
    float *shifted = (float *)job->scratch, *powers = shifted + RT_MAX(channels, RT_TILE);
    rt_tile t;
    t.pixels = 0;
    while (rt_next_tile(job, job->in, channels, &t)) {
        const float *values = rt_load(job->in, &t, powers);
        float *out = rt_target(job->out, &t, shifted);
        int count = t.pixels * channels;
        for (k = 0; k < count; k += channels) {
            float most = fold_all(REDUCE_MAX, values + k, channels);
            RT_MAP(shifted + k, values + k, channels, x - most)
        }
        RT_MAP_LONG(powers, shifted, count, vf_exp(x))
        for (k = 0; k < count; k += channels) {
            float total = fold_all(REDUCE_SUM, powers + k, channels), share = 1 / total;
            if (logarithm) {
                vf offset = vf_log(vf_set(total));
                RT_MAP(out + k, shifted + k, channels, x - offset)
            } else {
                RT_MAP(out + k, powers + k, channels, x * share)
            }
        }
        rt_store(job->out, &t, out);
    }
}

void RT_NAME(rt_choose_softmax)(const rt_job *job, rt_choice *choice)
{
    choice->run = LANES > 1 && job->in->channels < PARTS && job->in->width >= LANES &&
                          !((const rt_softmax *)job->params)->log
                      ? softmax_across
                      : run_softmax;
    choice->scratch_bytes = pixel_scratch(job);
}

static void run_normalize(const rt_job *job)
{
    const rt_normalize *p = (const rt_normalize *)job->params;
    const float *gain = RT_ITEMS(job, float, p->gain), *offset = RT_ITEMS(job, float, p->offset);
    int channels = job->in->channels, i, k;
    float *buffer = (float *)job->scratch, *squares = buffer + RT_MAX(channels, RT_TILE);
    rt_tile t;
    t.pixels = 0;
    while (rt_next_tile(job, job->in, channels, &t)) {
        const float *values = rt_load(job->in, &t, buffer);
        float *out = rt_target(job->out, &t, buffer);
        for (k = 0; k < t.pixels * channels; k += channels) {
            float mean = fold_all(REDUCE_SUM, values + k, channels) / (float)channels;
            vf factor;
            RT_MAP(squares, values + k, channels, (x - mean) * (x - mean))
            factor =
                1.0F / vf_sqrt(vf_set(fold_all(REDUCE_SUM, squares, channels) / (float)channels +
                                      p->epsilon));
            RT_MAP(out + k, values + k, channels,
                   (x - mean) * factor * vf_load(gain + i, channels - i) +
                       vf_load(offset + i, channels - i))
        }
        rt_store(job->out, &t, out);
    }
}

void RT_NAME(rt_choose_normalize)(const rt_job *job, rt_choice *choice)
{
    choice->run = run_normalize;
    choice->scratch_bytes = pixel_scratch(job);
}
