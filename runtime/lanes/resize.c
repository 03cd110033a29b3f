/* Every interpolating resize: a weighted sum of input rows, then of that row's pixels. */
#include "runtime/lanes/maths.h"

#include <limits.h>

/* `blend` has a pixel for each input column, after one for the fill. */
static void blend_rows(const rt_job *job, int y, float *blend, float *buffer)
{
    const rt_resize *p = (const rt_resize *)job->params;
    const rt_s32 *index = RT_ITEMS(job, rt_s32, p->index[0]) + (ptrdiff_t)y * p->taps[0];
    const float *weight = RT_ITEMS(job, float, p->weight[0]) + (ptrdiff_t)y * p->taps[0];
    int count = job->in->width * job->in->channels, i, k;
    rt_tile row;
    row.x = row.c = 0;
    row.pixels = job->in->width;
    row.channels = job->in->channels;
    for (i = 0; i < row.channels; i++)
        *blend++ = p->fill;
    for (k = 0; k < p->taps[0]; k++) {
        const float *values = buffer;
        float share = weight[k];
        row.y = index[k];
        if (row.y >= 0)
            values = rt_load(job->in, &row, buffer);
        for (i = 0; row.y < 0 && i < count; i++)
            buffer[i] = p->fill;
        if (k)
            RT_MAP(blend, values, count, vf_load(blend + i, count - i) + x * share)
        else
            RT_MAP(blend, values, count, x * share)
    }
}

RT_INLINE void blend_columns(const rt_job *job, const rt_tile *t, const float *blend, float *out,
                             int taps)
{
    const rt_resize *p = (const rt_resize *)job->params;
    const rt_s32 *index = RT_ITEMS(job, rt_s32, p->index[1]) + (ptrdiff_t)t->x * taps;
    const float *weight = RT_ITEMS(job, float, p->weight[1]) + (ptrdiff_t)t->x * taps;
    ptrdiff_t channels = t->channels;
    int x, i, k;
    for (x = 0; x < t->pixels; x++, index += taps, weight += taps, out += channels) {
        for (i = 0; i < channels; i += LANES) {
            vf sum = vf_load(blend + index[0] * channels + i, LANES) * weight[0];
            for (k = 1; k < taps; k++)
                sum = sum + vf_load(blend + index[k] * channels + i, LANES) * weight[k];
            vf_store(out + i, sum, (int)channels - i);
        }
    }
}

static rt_u32 row_floats(const rt_plane *in)
{
    return RT_MAX(rt_times((rt_u32)in->width + 1, (rt_u32)in->channels), RT_TILE);
}

static void run_resize(const rt_job *job)
{
    int taps = ((const rt_resize *)job->params)->taps[1], channels = job->in->channels;
    float *blend = (float *)job->scratch, *buffer = blend + row_floats(job->in);
    rt_tile t;
    t.pixels = 0;
    while (rt_next_tile(job, job->out, channels, &t)) {
        float *out = rt_target(job->out, &t, buffer);
        if (!t.x)
            blend_rows(job, t.y, blend, buffer);
        if (taps == 2)
            blend_columns(job, &t, blend + channels, out, 2);
        else
            blend_columns(job, &t, blend + channels, out, taps);
        rt_store(job->out, &t, out);
    }
}

#if LANES > 1
/* With few channels, a vector spans several output pixels. When the image grows, each tap's values
 * for it lie within one vector of the blended row. */
typedef struct {
    vi lanes;
    vf weights;
} spread;

/* Fills a spread and its place in the row for each vector and tap, unless `spreads` is NULL.
 * Returns whether all fit. */
static int plan_spreads(const rt_job *job, spread *spreads, int *places)
{
    const rt_resize *p = (const rt_resize *)job->params;
    int channels = job->out->channels, count = job->out->width * channels, taps = p->taps[1], first,
        k, i;
    for (first = 0; first < count; first += LANES) {
        for (k = 0; k < taps; k++) {
            int least = INT_MAX, most = 0;
            spread s;
            for (i = 0; i < LANES; i++) {
                int at = RT_MIN(first + i, count - 1), tap = at / channels * taps + k;
                s.lanes[i] =
                    (RT_ITEMS(job, rt_s32, p->index[1])[tap] + 1) * channels + at % channels;
                s.weights[i] = RT_ITEMS(job, float, p->weight[1])[tap];
                least = RT_MIN(least, s.lanes[i]);
                most = RT_MAX(most, s.lanes[i]);
            }
            if (most - least >= LANES)
                return 0;
            s.lanes -= least;
            if (spreads) {
                *spreads++ = s;
                *places++ = least;
            }
        }
    }
    return 1;
}

static rt_u32 count_spreads(const rt_job *job)
{
    rt_u32 count = rt_times((rt_u32)job->out->width, (rt_u32)job->out->channels);
    return rt_times(RT_DIVIDE_UP(count, LANES), (rt_u32)((const rt_resize *)job->params)->taps[1]);
}

static void prepare_spreads(const rt_job *job, void *prepared)
{
    plan_spreads(job, (spread *)prepared, (int *)((spread *)prepared + count_spreads(job)));
}

static void run_spreads(const rt_job *job)
{
    int taps = ((const rt_resize *)job->params)->taps[1], channels = job->in->channels, i, k;
    float *blend = (float *)job->scratch, *buffer = blend + row_floats(job->in);
    int most = RT_TILE / channels / LANES * LANES; /* pixels that are whole vectors */
    rt_tile t;
    t.c = 0;
    t.channels = channels;
    for (t.y = job->y0; t.y < job->y1; t.y++) {
        const spread *s = (const spread *)job->prepared;
        const int *place = (const int *)(s + count_spreads(job));
        blend_rows(job, t.y, blend, buffer);
        for (t.x = 0; t.x < job->out->width; t.x += most) {
            float *out;
            t.pixels = RT_MIN(most, job->out->width - t.x);
            out = rt_target(job->out, &t, buffer);
            for (i = 0; i < t.pixels * channels; i += LANES, s += taps, place += taps) {
                vf sum = vf_permute(vf_load(blend + *place, LANES), s->lanes) * s->weights;
                for (k = 1; k < taps; k++)
                    sum = sum +
                          vf_permute(vf_load(blend + place[k], LANES), s[k].lanes) * s[k].weights;
                vf_store(out + i, sum, t.pixels * channels - i);
            }
            rt_store(job->out, &t, out);
        }
    }
}
#endif

void RT_NAME(rt_choose_resize)(const rt_job *job, rt_choice *choice)
{
    choice->run = run_resize;
    choice->scratch_bytes = rt_times(row_floats(job->in), 8);
#if LANES > 1
    if (job->in->channels <= LANES / 2 && count_spreads(job) < 1 << 16 &&
        plan_spreads(job, NULL, NULL)) {
        choice->run = run_spreads;
        choice->prepare = prepare_spreads;
        choice->prepared_bytes = count_spreads(job) * (rt_u32)(sizeof(spread) + sizeof(int));
    }
#endif
}
