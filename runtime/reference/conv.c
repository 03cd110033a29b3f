/* Convolutions. Sums are unsigned, so that even a hostile net's overflow is defined. */
#include "runtime/reference/reference.h"
#include "runtime/reference/requant.h"

#if RT_REALS
#include "runtime/lanes/lanes.h"
#endif

#include <string.h>

/* One pixel's sums for a block of channels. */
typedef struct {
    rt_tile tile;
    int index; /* of its first channel in the arrays */
    rt_u32 whole[RT_BLOCK];
    float real[RT_BLOCK];
} block;

/* The input pixel under a tap, or NULL in the padding. */
static const rt_u8 *tap_pixel(const rt_job *job, const rt_window *w, const rt_tile *t, int tap)
{
    int y = rt_tap(w, 0, t->y, tap / w->size[1]), x = rt_tap(w, 1, t->x, tap % w->size[1]);
    return y >= 0 && y < job->in->height && x >= 0 && x < job->in->width ? rt_pixel(job->in, y, x)
                                                                         : NULL;
}

#if RT_REALS
static void flush(block *b)
{
    int n;
    for (n = 0; n < RT_BLOCK; n++) {
        b->real[n] += (float)(rt_s32)b->whole[n];
        b->whole[n] = 0;
    }
}

static void finish_reals(const rt_job *job, block *b)
{
    const rt_conv *p = (const rt_conv *)job->params;
    float spare[RT_BLOCK];
    int n;
    if (p->arithmetic <= RT_Q16)
        flush(b);
    for (n = 0; n < b->tile.channels; n++) {
        if (p->unit)
            b->real[n] *= RT_ITEMS(job, float, p->unit)[b->index + n] *
                          (job->in->gain ? job->in->gain->value : 1);
        b->real[n] += RT_ITEMS(job, float, p->offset)[b->index + n];
    }
    rt_finish_tile(job, &p->finish, p->residual ? job->in + 1 : NULL, &b->tile, b->real, b->real,
                   spare);
}
#else
#define flush(b) (void)(b)
#define finish_reals(job, b) (void)(b)
#endif

static void finish(const rt_job *job, block *b)
{
    const rt_conv *p = (const rt_conv *)job->params;
    const rt_tile *t = &b->tile;
    const rt_u8 *other = p->residual ? rt_pixel(job->in + 1, t->y, t->x) + t->c : NULL;
    rt_u8 *out = rt_pixel(job->out, t->y, t->x) + t->c;
    int n;
    if (p->requant.kind == RT_REAL) {
        finish_reals(job, b);
        return;
    }
    for (n = 0; n < t->channels; n++)
        out[n] = rt_requantize(job, &p->requant, b->index + n, (rt_s32)b->whole[n],
                               other ? other[n] : 0);
}

static void start(block *b, const rt_s32 *bias)
{
    int n;
    for (n = 0; n < RT_BLOCK; n++) {
        b->whole[n] = bias ? (rt_u32)bias[b->index + n] : 0;
        b->real[n] = 0;
    }
}

static void add_edges(const rt_job *job, const rt_conv_sizes *s, block *b)
{
    const rt_conv *p = (const rt_conv *)job->params;
    const rt_s32 *edge = RT_ITEMS(job, rt_s32, p->edge) + b->index;
    int tap, n;
    for (tap = 0; tap < s->runs * p->run_taps;
         tap++, edge += (ptrdiff_t)s->blocks * p->groups * RT_BLOCK)
        if (!tap_pixel(job, &p->window, &b->tile, tap))
            for (n = 0; n < RT_BLOCK; n++)
                b->whole[n] += (rt_u32)edge[n];
}

/* Adds one tap's channels, which are weights k and on of the run at `w`. Returns their sum. */
static rt_u32 add_tap(const rt_job *job, const rt_conv_sizes *s, const rt_u8 *x, const rt_u8 *w,
                      int k, int first_step, block *b)
{
    const rt_conv *p = (const rt_conv *)job->params;
    rt_u32 total = 0;
    int c, n;
    for (c = 0; c < s->inputs; c++, k++) {
        if (!RT_REALS || p->arithmetic == RT_Q8) {
            const rt_s8 *row = (const rt_s8 *)w + (ptrdiff_t)(k / 4) * 4 * RT_BLOCK + k % 4;
            int value = x[c];
            for (n = 0; n < RT_BLOCK; n++, row += 4)
                b->whole[n] += (rt_u32)(value * *row);
            total += (rt_u32)value;
        } else if (p->arithmetic == RT_Q16) {
            const rt_s16 *row = (const rt_s16 *)w + (ptrdiff_t)(k / 2) * 2 * RT_BLOCK + k % 2;
            int value = job->in->size == 1 ? x[c] : ((const rt_s16 *)x)[c],
                step = first_step + k / 2;
            if (k % 2 == 0 && step && step % p->block_steps == 0)
                flush(b);
            for (n = 0; n < RT_BLOCK; n++, row += 2)
                b->whole[n] += (rt_u32)(value * *row);
        } else {
            const float *row = (const float *)w + (ptrdiff_t)k * RT_BLOCK;
            float value = ((const float *)x)[c];
            for (n = 0; n < RT_BLOCK; n++)
                b->real[n] += value * row[n];
        }
    }
    return total;
}

static void convolve_block(const rt_job *job, const rt_conv_sizes *s, int group, block *b)
{
    const rt_conv *p = (const rt_conv *)job->params;
    const rt_u8 *w = rt_conv_weights(job, s) + (size_t)(b->index / RT_BLOCK) * s->block_bytes;
    rt_u32 total = 0;
    int tap, n;
    start(b, rt_conv_bias(job, s));
    if (p->edge)
        add_edges(job, s, b);
    for (tap = 0; tap < s->runs * p->run_taps; tap++) {
        const rt_u8 *x = tap_pixel(job, &p->window, &b->tile, tap);
        int step = tap / p->run_taps * s->run_steps;
        if (!x)
            x = (const rt_u8 *)rt_items(job->net, p->pad, (rt_u32)job->in->size);
        total +=
            add_tap(job, s, x + (ptrdiff_t)group * s->inputs * job->in->size,
                    w + (ptrdiff_t)step * 4 * RT_BLOCK, tap % p->run_taps * s->inputs, step, b);
    }
    for (n = 0; p->weight_bias && n < RT_BLOCK; n++)
        b->whole[n] += total * RT_ITEMS(job, rt_u32, p->weight_bias)[b->index + n];
    finish(job, b);
}

static void run_conv(const rt_job *job)
{
    rt_conv_sizes s;
    block b;
    rt_tile *t = &b.tile;
    rt_measure_conv((const rt_conv *)job->params, job->in->channels, job->out->channels, &s);
    t->pixels = 1;
    for (t->c = 0; t->c < job->c1; t->c += t->channels) {
        int group = t->c / s.outputs, within = t->c % s.outputs;
        t->channels = RT_MIN(RT_BLOCK, s.outputs - within);
        b.index = group * s.blocks * RT_BLOCK + within;
        for (t->y = job->y0; t->c >= job->c0 && t->y < job->y1; t->y++)
            for (t->x = 0; t->x < job->out->width; t->x++)
                convolve_block(job, &s, group, &b);
    }
}

RT_ALWAYS(rt_choose_conv_reference, run_conv)

static void depthwise_block(const rt_job *job, block *b)
{
    const rt_conv *p = (const rt_conv *)job->params;
    const rt_u32 *extra = RT_ITEMS(job, rt_u32, p->weight_bias);
    rt_u32 size = (rt_u32)job->in->size;
    const rt_u8 *w = (const rt_u8 *)rt_items(job->net, p->weights, size) + (size_t)b->index * size;
    int tap, n;
    start(b, size == 1 ? RT_ITEMS(job, rt_s32, p->requant.bias) : NULL);
    for (tap = 0; tap < p->window.size[0] * p->window.size[1];
         tap++, w += (size_t)job->in->channels * size) {
        const rt_u8 *x = tap_pixel(job, &p->window, &b->tile, tap);
        x = (x ? x : (const rt_u8 *)rt_items(job->net, p->pad, size)) + (size_t)b->index * size;
        for (n = 0; size == 1 && n < b->tile.channels; n++)
            b->whole[n] += x[n] * ((rt_u32)(rt_s8)w[n] + (extra ? extra[b->index + n] : 0));
        for (n = 0; RT_REALS && size == 2 && n < b->tile.channels; n++)
            b->whole[n] += (rt_u32)(((const rt_s16 *)x)[n] * ((const rt_s16 *)w)[n]);
    }
    finish(job, b);
}

static void run_depthwise(const rt_job *job)
{
    block b;
    rt_tile *t = &b.tile;
    t->pixels = 1;
    for (t->y = job->y0; t->y < job->y1; t->y++) {
        for (t->x = 0; t->x < job->out->width; t->x++) {
            for (t->c = 0; t->c < job->c1; t->c += RT_BLOCK) {
                t->channels = RT_MIN(RT_BLOCK, job->c1 - t->c);
                b.index = t->c;
                depthwise_block(job, &b);
            }
        }
    }
}

RT_ALWAYS(rt_choose_depthwise_reference, run_depthwise)

static void run_pack(const rt_job *job)
{
    const rt_pack *p = (const rt_pack *)job->params;
    const rt_plane *in = job->in;
    int columns = RT_ROUND_UP(in->channels, RT_BLOCK), n, k;
    size_t steps = (size_t)RT_DIVIDE_UP(in->width, 4 / in->size);
    rt_u32 *words = (rt_u32 *)job->out->base, *bias = words + steps * (size_t)columns;
    memset(words, 0, (steps + 1) * (size_t)columns * 4);
    for (n = 0; n < in->channels; n++) {
        const rt_u8 *from = in->base + n * in->channel_step;
        rt_u32 *to = words + (size_t)(n / RT_BLOCK) * steps * RT_BLOCK + n % RT_BLOCK, total = 0;
        for (k = 0; in->size == 4 && k < in->width; k++)
            memcpy(to + (ptrdiff_t)k * RT_BLOCK, from + k * in->step, 4);
        for (k = 0; in->size == 1 && k < in->width; k++) {
            ((rt_u8 *)(to + (ptrdiff_t)(k / 4) * RT_BLOCK))[k % 4] = from[k * in->step] ^ 0x80;
            total += from[k * in->step] - 128U;
        }
        if (in->size == 1)
            bias[n] = RT_ITEMS(job, rt_u32, p->bias)[n] - (rt_u32)p->zero * total;
    }
}

RT_ALWAYS(rt_choose_pack_reference, run_pack)
