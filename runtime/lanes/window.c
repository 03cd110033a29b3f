/* Pools and depthwise convolutions on real values. A strip of columns and channels goes down the
 * image, with its input rows converted and padded once, in a ring. */
#include "runtime/lanes/maths.h"

#include <string.h>

#define STRIP_CHANNELS 64
#define AT_ONCE 4 /* pixels */

typedef struct {
    int channels, pixels; /* of a strip's output, at most */
    int span;             /* of its input row, in pixels */
    rt_u32 row_floats;
    int rows; /* in the ring */
} strips;

static void measure(const rt_job *job, strips *s)
{
    const rt_window *w = &((const rt_sliding *)job->params)->window;
    s->channels = RT_MIN(job->in->channels, STRIP_CHANNELS);
    s->pixels = RT_MIN(RT_TILE / s->channels, job->out->width);
    s->span = (RT_ROUND_UP(s->pixels, AT_ONCE) - 1) * w->stride[1] +
              (w->size[1] - 1) * w->dilation[1] + 1;
    s->row_floats = rt_times((rt_u32)s->span, (rt_u32)s->channels);
    s->rows = (w->size[0] - 1) * w->dilation[0] + 1;
}

/* The input pixels that tile `t` reads from row y, which may lie in the padding. */
static void stage_row(const rt_job *job, const rt_tile *t, int y, int span, float *to)
{
    const rt_sliding *p = (const rt_sliding *)job->params;
    vf fill = vf_set(p->kind == RT_WINDOW_MAX ? -RT_INFINITY : 0);
    int left = rt_tap(&p->window, 1, t->x, 0), begin = 0, end = 0, i;
    rt_tile in = *t;
    in.y = y;
    in.x = RT_MAX(left, 0);
    in.pixels = RT_MIN(left + span, job->in->width) - in.x;
    if (y >= 0 && y < job->in->height && in.pixels > 0) {
        const float *values;
        begin = (in.x - left) * t->channels;
        end = begin + in.pixels * t->channels;
        values = rt_load(job->in, &in, to + begin);
        if (values != to + begin)
            memcpy(to + begin, values, (size_t)(end - begin) * 4);
    }
    for (i = 0; i < begin; i += LANES)
        vf_store(to + i, fill, begin - i);
    for (i = end; i < span * t->channels; i += LANES)
        vf_store(to + i, fill, span * t->channels - i);
}

RT_INLINE vf add_tap(int kind, vf total, vf x, vf weight)
{
    return kind == RT_WINDOW_MAX ? vf_max(x, total)
                                 : total + (kind == RT_WINDOW_MEAN ? x : x * weight);
}

/* `rows` has the staged row of each vertical tap. `out` has room for whole groups of pixels. */
RT_INLINE void slide(const rt_job *job, const rt_tile *t, const float *const *rows, float *out,
                     int kind)
{
    const rt_sliding *p = (const rt_sliding *)job->params;
    const float *weights = RT_ITEMS(job, float, kind == RT_WINDOW_WEIGHTED ? p->weights : 0);
    ptrdiff_t channels = t->channels, next = channels * p->window.stride[1];
    ptrdiff_t tap_step = channels * p->window.dilation[1], all = job->in->channels;
    int height = p->window.size[0], width = p->window.size[1], c, x, ky, kx;
    for (c = 0; c < channels; c += LANES) {
        int n = t->channels - c;
        vf start = weights ? vf_load(RT_ITEMS(job, float, p->bias) + t->c + c, n)
                           : vf_set(kind == RT_WINDOW_MAX ? -RT_INFINITY : 0);
        for (x = 0; x < t->pixels; x += AT_ONCE) {
            vf a = start, b = start, d = start, e = start;
            ptrdiff_t at = t->c + c;
            float *to = out + x * channels + c;
            for (ky = 0; ky < height; ky++) {
                const float *in = rows[ky] + x * next + c;
                for (kx = 0; kx < width; kx++, in += tap_step, at += all) {
                    vf weight = kind == RT_WINDOW_WEIGHTED ? vf_load(weights + at, n) : start;
                    a = add_tap(kind, a, vf_load(in, LANES), weight);
                    b = add_tap(kind, b, vf_load(in + next, LANES), weight);
                    d = add_tap(kind, d, vf_load(in + 2 * next, LANES), weight);
                    e = add_tap(kind, e, vf_load(in + 3 * next, LANES), weight);
                }
            }
            vf_store(to, a, n);
            vf_store(to + channels, b, n);
            vf_store(to + 2 * channels, d, n);
            vf_store(to + 3 * channels, e, n);
        }
    }
}

static int counted_taps(const rt_sliding *p, int axis, int output, int size)
{
    int count = 0, k;
    for (k = 0; k < p->window.size[axis]; k++) {
        int at = rt_tap(&p->window, axis, output, k);
        count += at >= -p->counted[axis][0] && at < size + p->counted[axis][1];
    }
    return RT_MAX(count, 1);
}

static void divide(const rt_job *job, const rt_tile *t, float *sums)
{
    const rt_sliding *p = (const rt_sliding *)job->params;
    int rows = counted_taps(p, 0, t->y, job->in->height), i, k;
    for (k = 0; k < t->pixels; k++, sums += t->channels) {
        float taps = (float)(rows * counted_taps(p, 1, t->x + k, job->in->width));
        RT_MAP(sums, sums, t->channels, x / taps)
    }
}

#define SUM_FLOATS (RT_TILE + AT_ONCE * STRIP_CHANNELS)

static void run_strip(const rt_job *job, const strips *s, rt_tile *t)
{
    const rt_sliding *p = (const rt_sliding *)job->params;
    const float **rows = (const float **)job->scratch;
    float *sums = (float *)rt_align((void *)(rows + p->window.size[0])), *spare = sums + SUM_FLOATS;
    float *ring = spare + RT_TILE;
    int staged = -p->window.pad[0], k;
    for (t->y = job->y0; t->y < job->y1; t->y++) {
        int top = rt_tap(&p->window, 0, t->y, 0);
        for (staged = RT_MAX(staged, top); staged < top + s->rows; staged++)
            stage_row(job, t, staged, s->span,
                      ring + (size_t)((staged + p->window.pad[0]) % s->rows) * s->row_floats);
        for (k = 0; k < p->window.size[0]; k++)
            rows[k] =
                ring + (size_t)((rt_tap(&p->window, 0, t->y, k) + p->window.pad[0]) % s->rows) *
                           s->row_floats;
        if (p->kind == RT_WINDOW_WEIGHTED) {
            slide(job, t, rows, sums, RT_WINDOW_WEIGHTED);
        } else if (p->kind == RT_WINDOW_MAX) {
            slide(job, t, rows, sums, RT_WINDOW_MAX);
        } else {
            slide(job, t, rows, sums, RT_WINDOW_MEAN);
            divide(job, t, sums);
        }
        rt_finish_tile(job, &p->finish, job->input_count > 1 ? job->in + 1 : NULL, t, sums, sums,
                       spare);
    }
}

static void run_window(const rt_job *job)
{
    strips s;
    rt_tile t;
    measure(job, &s);
    for (t.c = 0; t.c < job->out->channels; t.c += s.channels) {
        t.channels = RT_MIN(s.channels, job->out->channels - t.c);
        for (t.x = 0; t.x < job->out->width; t.x += s.pixels) {
            t.pixels = RT_MIN(s.pixels, job->out->width - t.x);
            run_strip(job, &s, &t);
        }
    }
}

void RT_NAME(rt_choose_window)(const rt_job *job, rt_choice *choice)
{
    strips s;
    measure(job, &s);
    choice->run = run_window;
    choice->scratch_bytes = rt_plus(
        rt_times(rt_plus(rt_times(s.row_floats, (rt_u32)s.rows), SUM_FLOATS + RT_TILE + LANES), 4),
        (rt_u32)((size_t)s.rows * sizeof(float *)) + RT_ALIGN);
}
