#include "runtime/dsp.h"

#include "runtime/reference/requant.h"

#include <string.h>

#define POINTER_ROOM 8

rt_u32 rt_dsp_scratch(const rt_job *job, int kernel)
{
    const rt_conv *p = (const rt_conv *)job->params;
    rt_conv_sizes s;
    if (kernel > RT_DEPTHWISE || p->requant.kind == RT_REAL)
        return 0;
    if (kernel == RT_DEPTHWISE)
        return rt_times((rt_u32)(p->window.size[0] * p->window.size[1]) + 1,
                        RT_DSP_TAP_ROOM + 2 * POINTER_ROOM);
    rt_measure_conv(p, job->in->channels, job->out->channels, &s);
    return rt_times(s.block_bytes / RT_BLOCK, RT_DSP_PIXELS);
}

#if defined(RT_HAVE_CORTEX_M) || defined(RT_HAVE_HVX)

static void start_row(const rt_job *job, int y, rt_dsp_pixel *at)
{
    at->out = rt_row(job->out, y);
    at->residual = ((const rt_conv *)job->params)->residual ? rt_row(job->in + 1, y) : NULL;
    at->y = y;
    at->x = 0;
}

RT_INLINE void advance(const rt_job *job, rt_dsp_pixel *at)
{
    at->out += job->out->step;
    if (at->residual)
        at->residual += job->in[1].step;
    at->x++;
}

RT_INLINE int is_inside(int index, int size)
{
    return (unsigned)index < (unsigned)size;
}

/* Copies the window of a pixel, in the order and with the zeros of the weights. */
static void gather(const rt_dsp_tile *t, const rt_dsp_pixel *at, ptrdiff_t first, rt_u8 *to)
{
    const rt_conv *p = (const rt_conv *)t->job->params;
    const rt_plane *in = t->job->in;
    int inputs = t->sizes.inputs, left = rt_tap(&p->window, 1, at->x, 0), ky, kx;
    int zeros = 4 * t->sizes.run_steps - p->run_taps * inputs;
    int whole =
        p->run_taps > 1 && in->step == inputs && left >= 0 && left + p->run_taps <= in->width;
    int taps = whole ? p->run_taps : 1;
    for (ky = 0; ky < p->window.size[0]; ky++) {
        int y = rt_tap(&p->window, 0, at->y, ky);
        const rt_u8 *row = is_inside(y, in->height) ? rt_row(in, y) : NULL;
        for (kx = 0; kx < p->window.size[1];) {
            int x = left + kx * p->window.dilation[1], count = row ? taps : 1, i;
            const rt_u8 *from = row && is_inside(x, in->width) ? row + x * in->step
                                                               : RT_ITEMS(t->job, rt_u8, p->pad);
            memcpy(to, from + first, (size_t)(count * inputs));
            to += count * inputs;
            kx += count;
            for (i = 0; i < zeros && (p->run_taps == 1 || kx == p->run_taps); i++)
                *to++ = 0;
        }
    }
}

/* `row` is the input's, if each pixel reads one pixel of it in whole words. */
static void add_pixel(rt_dsp_tile *t, const rt_dsp_pixel *at, const rt_u8 *row, ptrdiff_t first)
{
    const rt_conv *p = (const rt_conv *)t->job->params;
    const rt_u8 *patch = row ? row + at->x * p->window.stride[1] * t->job->in->step + first : NULL;
    int i;
    if (!patch || (size_t)patch % 4) {
        rt_u8 *room = (rt_u8 *)t->job->scratch + (ptrdiff_t)t->count * 4 * t->steps;
        gather(t, at, first, room);
        patch = room;
    }
    t->totals[t->count] = 0;
    for (i = 0; p->weight_bias && i < 4 * t->steps; i++)
        t->totals[t->count] += patch[i];
    t->pixels[t->count] = *at;
    t->patches[t->count++] = patch;
}

static void run_tiles(rt_dsp_tile *t, int group, int channels, void (*run)(const rt_dsp_tile *t))
{
    const rt_job *job = t->job;
    const rt_u8 *weights = rt_conv_weights(job, &t->sizes);
    const rt_s32 *bias = rt_conv_bias(job, &t->sizes);
    int start = group * t->sizes.outputs, end = RT_MIN(start + t->sizes.outputs, job->c1), i;
    /* A block belongs to the job in which it starts. */
    int within = RT_ROUND_UP(RT_MAX(job->c0 - start, 0), RT_BLOCK);
    end = RT_MIN(start + RT_ROUND_UP(end - start, RT_BLOCK), start + t->sizes.outputs);
    for (i = t->count; i < RT_DSP_PIXELS; i++)
        t->patches[i] = t->patches[0];
    for (; start + within < end; within += channels) {
        t->c = start + within;
        t->index = group * t->sizes.blocks * RT_BLOCK + within;
        t->channels = RT_MIN(channels, end - t->c);
        t->weights = weights + (size_t)t->index / RT_BLOCK * t->sizes.block_bytes;
        t->bias = bias + t->index;
        run(t);
    }
    t->count = 0;
}

void rt_dsp_convolve(const rt_job *job, int pixels, int channels, void (*run)(const rt_dsp_tile *t))
{
    const rt_conv *p = (const rt_conv *)job->params;
    rt_dsp_tile t;
    rt_dsp_pixel at;
    int direct, group, y;
    t.job = job;
    rt_measure_conv(p, job->in->channels, job->out->channels, &t.sizes);
    t.steps = t.sizes.runs * t.sizes.run_steps;
    t.count = 0;
    direct = p->window.size[0] * p->window.size[1] == 1 && !p->pad && t.sizes.inputs % 4 == 0;
    for (group = 0; group * t.sizes.outputs < job->c1; group++) {
        for (y = job->y0; y < job->y1; y++) {
            const rt_u8 *row = direct ? rt_row(job->in, y * p->window.stride[0]) : NULL;
            for (start_row(job, y, &at); at.x < job->out->width; advance(job, &at)) {
                add_pixel(&t, &at, row, (ptrdiff_t)group * t.sizes.inputs);
                if (t.count == pixels)
                    run_tiles(&t, group, channels, run);
            }
        }
        if (t.count)
            run_tiles(&t, group, channels, run);
    }
}

void rt_dsp_correct(const rt_dsp_tile *t, int pixel, rt_s32 *sums)
{
    const rt_job *job = t->job;
    const rt_conv *p = (const rt_conv *)job->params;
    const rt_u32 *edge = RT_ITEMS(job, rt_u32, p->edge);
    rt_u32 *wrapping = (rt_u32 *)sums;
    int ky, kx, n;
    for (n = 0; p->weight_bias && n < t->channels; n++)
        wrapping[n] += t->totals[pixel] * RT_ITEMS(job, rt_u32, p->weight_bias)[t->index + n];
    for (ky = 0; edge && ky < p->window.size[0]; ky++) {
        int inside = is_inside(rt_tap(&p->window, 0, t->pixels[pixel].y, ky), job->in->height);
        for (kx = 0; kx < p->window.size[1]; kx++, edge += t->sizes.blocks * p->groups * RT_BLOCK)
            if (!inside ||
                !is_inside(rt_tap(&p->window, 1, t->pixels[pixel].x, kx), job->in->width))
                for (n = 0; n < t->channels; n++)
                    wrapping[n] += edge[t->index + n];
    }
}

void rt_dsp_slide(const rt_job *job, rt_dsp_window_fn *run, const void *state)
{
    const rt_conv *p = (const rt_conv *)job->params;
    const rt_window *w = &p->window;
    const rt_plane *in = job->in;
    const rt_u8 *pad = RT_ITEMS(job, rt_u8, p->pad);
    int height = w->size[0], width = w->size[1], y, ky, kx;
    const rt_u8 **rows =
        (const rt_u8 **)((rt_u8 *)job->scratch + RT_DSP_TAP_ROOM * (height * width + 1));
    const rt_u8 **taps = rows + height;
    rt_dsp_pixel at;
    for (y = job->y0; y < job->y1; y++) {
        for (ky = 0; ky < height; ky++)
            rows[ky] =
                is_inside(rt_tap(w, 0, y, ky), in->height) ? rt_row(in, rt_tap(w, 0, y, ky)) : NULL;
        for (start_row(job, y, &at); at.x < job->out->width; advance(job, &at)) {
            for (kx = 0; kx < width; kx++) {
                int x = rt_tap(w, 1, at.x, kx), inside = is_inside(x, in->width);
                ptrdiff_t offset = x * in->step;
                for (ky = 0; ky < height; ky++)
                    taps[ky * width + kx] = inside && rows[ky] ? rows[ky] + offset : pad;
            }
            run(state, taps, &at);
        }
    }
}

void rt_dsp_finish(const rt_job *job, const rt_s32 *sums, const rt_dsp_pixel *at, int c, int index,
                   int channels)
{
    const rt_requant *r = &((const rt_conv *)job->params)->requant;
    int n;
    for (n = 0; n < channels; n++)
        at->out[c + n] =
            rt_requantize(job, r, index + n, sums[n], at->residual ? at->residual[c + n] : 0);
}

#endif
