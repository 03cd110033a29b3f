/* Elementwise layers that only change the storage, or also add one pixel to all, as at a net's
 * inputs and outputs. */
#include "runtime/lanes/maths.h"
#include "runtime/tuned/tuned.h"

#define MOST_PERIOD 1024

/* The grids are spread over a period, which is whole pixels and whole vectors. */
enum { IN_SCALE, IN_ZERO, OUT_INVERSE, OUT_ZERO, ARRAYS };

static int period(const rt_job *job)
{
    int channels = job->in->grid_axis || job->out->grid_axis || job->input_count > 1
                       ? job->out->channels
                       : 1,
        length = channels;
    while (length % LANES && length <= MOST_PERIOD)
        length += channels;
    return length;
}

static float grid_value(const rt_plane *p, int part, int channel)
{
    if (p->type == TIDLC_F32)
        return 0;
    return p->grid_axis ? p->grid[part * p->channels + channel % p->channels] : p->grid[part];
}

static void prepare(const rt_job *job, void *prepared)
{
    for (int i = 0, length = period(job); i < length; i++) {
        float *to = (float *)prepared + i / LANES * ARRAYS * LANES + i % LANES;
        to[IN_SCALE * LANES] = grid_value(job->in, 0, i);
        to[IN_ZERO * LANES] = grid_value(job->in, 2, i);
        to[OUT_INVERSE * LANES] = grid_value(job->out, 1, i);
        to[OUT_ZERO * LANES] = grid_value(job->out, 2, i);
    }
}

RT_INLINE int size_of(int type)
{
    return type == TIDLC_U8 ? 1 : type == TIDLC_S16 ? 2 : 4;
}

/* Each vector of the period goes along the whole row, so that its grid stays in registers. */
RT_INLINE void convert_row(const vf *grids, const float *added, int length, const rt_u8 *in,
                           rt_u8 *out, int count, int from, int to)
{
    for (int first = 0; first < length; first += LANES, grids += ARRAYS) {
        vf scale = grids[IN_SCALE], zero = grids[IN_ZERO];
        vf inverse = grids[OUT_INVERSE], out_zero = grids[OUT_ZERO];
        vf offset = added ? vf_load(added + first, LANES) : vf_set(-0.0F);
        for (ptrdiff_t i = first; i < count; i += length) {
            int n = count - (int)i;
            __builtin_prefetch((const void *)((uintptr_t)in + i * size_of(from) + 2048));
            vf x = vf_load_stored(in + i * size_of(from), from, scale, zero, n);
            vf_store_stored(out + i * size_of(to), to, x + offset, inverse, out_zero, n);
        }
    }
}

RT_INLINE void convert_rows(const rt_job *job, int from, int to)
{
    bool dense = rt_is_dense(job->in) && rt_is_dense(job->out); /* a pitch may part the pixels */
    int length = period(job), count = job->out->channels * (dense ? job->out->width : 1);
    int most = RT_MAX(2048 / length, 8) * length; /* these stay in cache */
    float *added = job->input_count > 1 ? job->scratch : NULL;
    for (int i = 0, channels = job->out->channels; added && i < length; i++)
        added[i] = i < channels ? *(const float *)(job->in[1].base + i * job->in[1].channel_step)
                                : added[i - channels];
    for (int y = job->y0; y < job->y1; y++)
        for (int x = 0; x < (dense ? 1 : job->out->width); x++)
            for (ptrdiff_t i = 0; i < count; i += most)
                convert_row(job->prepared, added, length,
                            rt_pixel(job->in, y, x) + i * size_of(from),
                            rt_pixel(job->out, y, x) + i * size_of(to),
                            (int)RT_MIN(most, count - i), from, to);
}

RT_INLINE void convert_from(const rt_job *job, int from)
{
    BY_TYPE(job->out->type, convert_rows, job, from);
}

static void convert_dense(const rt_job *job)
{
    BY_TYPE(job->in->type, convert_from, job);
}

/* Three planes of floats to pixels of bytes: each pixel is first a word. */
static void convert_planes(const rt_job *job)
{
    ptrdiff_t plane = job->in->channel_step, width = job->out->width;
    vf inverse[3], zero[3];
    UNROLL
    for (int c = 0; c < 3; c++) {
        inverse[c] = vf_set(grid_value(job->out, 1, c));
        zero[c] = vf_set(grid_value(job->out, 2, c));
    }
    for (int y = job->y0; y < job->y1; y++) {
        const rt_u8 *in = rt_row(job->in, y);
        rt_u8 *out = rt_row(job->out, y);
        for (ptrdiff_t x = 0; x < width; x += LANES) {
            int n = (int)RT_MIN(width - x, LANES);
            vi words = vi_set(0);
            UNROLL
            for (int c = 0; c < 3; c++) {
                const float *from = (const float *)(in + c * plane) + x;
                __builtin_prefetch((const void *)((uintptr_t)from + 1024));
                /* As vi_quantize; but the upper clamp, of integers, leaves the multipliers free. */
                vi x8 = vf_bits(vf_max(vf_load(from, n) * inverse[c], -zero[c]) + RT_ROUNDER) -
                        vf_bits(RT_ROUNDER - zero[c]);
                words |= vi_min(x8, vi_set(255)) << 8 * c;
            }
            store_triples(out + 3 * x, words, n);
        }
    }
}

void RT_NAME(rt_choose_convert)(const rt_job *job, rt_choice *choice)
{
    const rt_finish *f = &((const rt_elementwise *)job->params)->finish;
    const rt_plane *in = job->in, *out = job->out;
    RT_NAME(rt_choose_elementwise)(job, choice);
    const rt_plane *other = in + 1;
    bool adds = job->input_count == 2 &&
                ((const rt_elementwise *)job->params)->binary == BINARY_ADD &&
                other->type == TIDLC_F32 && !other->step && !other->pitch;
    if ((job->input_count > 1 && !adds) || f->function || f->slopes || f->highs ||
        f->low > -RT_INFINITY || f->high < RT_INFINITY || job->net->header->gain_count ||
        !has_simple_grid(in) || !has_simple_grid(out) || !rt_is_dense(out))
        return;
    if (rt_is_dense(in) && period(job) <= MOST_PERIOD)
        *choice = (rt_choice){convert_dense, prepare, (rt_u32)period(job) * ARRAYS * 4,
                              adds ? (rt_u32)period(job) * 4 : 0};
    else if (!adds && in->type == TIDLC_F32 && in->step == 4 && out->type == TIDLC_U8 &&
             out->channels == 3)
        *choice = (rt_choice){convert_planes};
}
