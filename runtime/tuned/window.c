/* Depthwise convolutions of floats and of 16-bit values. A tile of pixels has a table of the input
 * pixels under its taps, in which padding is a pixel like any other; then its channels go by. */
#include "runtime/tuned/finish.h"

#define AT_ONCE 4 /* pixels */
#define MOST_CHANNELS (MOST_SUMS / AT_ONCE)

/* Both kinds of parameters start with the window. */
#define WINDOW(job) ((const rt_window *)(job)->params)

typedef const rt_u8 *tap_pixels[AT_ONCE];

/* 16-bit taps go in pairs. */
static int count_taps(const rt_job *job)
{
    return RT_ROUND_UP(WINDOW(job)->size[0] * WINDOW(job)->size[1], 4 / job->in->size);
}

/* Returns whether no tap reads padding. */
static bool find_taps(const rt_job *job, int y, int x, const rt_u8 *pad, tap_pixels *table)
{
    const rt_window w = *WINDOW(job);
    ptrdiff_t step = job->in->step;
    unsigned width = (unsigned)job->in->width;
    bool clear = rt_tap(&w, 1, x, 0) >= 0;
    for (int ky = 0; ky < w.size[0]; ky++) {
        int top = rt_tap(&w, 0, y, ky);
        bool inside = top >= 0 && top < job->in->height;
        const rt_u8 *row = inside ? rt_row(job->in, top) : pad;
        clear &= inside;
        for (int kx = 0; kx < w.size[1]; kx++, table++) {
            UNROLL
            for (int m = 0; m < AT_ONCE; m++) {
                int column = rt_tap(&w, 1, x + m, kx);
                (*table)[m] = (unsigned)column < (inside ? width : 0) ? row + column * step : pad;
            }
        }
    }
    memcpy(table, table - 1, sizeof *table);
    return clear;
}

/* The vector of channels from c, whose bytes are at `at` in each pixel of the table. */
RT_INLINE void add_floats(const rt_job *job, tap_pixels *table, int taps, int c, ptrdiff_t at,
                          int n, float *sums, ptrdiff_t stride)
{
    const rt_sliding *p = job->params;
    const float *weights = RT_ITEMS(job, float, p->weights) + c;
    ptrdiff_t channels = job->in->channels;
    vf total[AT_ONCE];
    UNROLL
    for (int m = 0; m < AT_ONCE; m++)
        total[m] = vf_load(RT_ITEMS(job, float, p->bias) + c, n / 4);
    do {
        vf w = vf_load(weights, n / 4);
        UNROLL
        for (int m = 0; m < AT_ONCE; m++)
            total[m] = total[m] + vf_from_bits(vb_load((*table)[m] + at, n)) * w;
        table++;
        weights += channels;
    } while (--taps);
    UNROLL
    for (int m = 0; m < AT_ONCE; m++)
        vf_store(sums + m * stride, total[m], LANES);
}

RT_INLINE void add_halves(const rt_job *job, tap_pixels *table, int taps, int c, ptrdiff_t at,
                          int n, float *sums, ptrdiff_t stride)
{
    const vi *w = (const vi *)job->prepared + (ptrdiff_t)(c / (2 * LANES)) * taps;
    vi total[AT_ONCE][2] = {{vi_set(0)}};
    do {
        UNROLL
        for (int m = 0; m < AT_ONCE; m++) {
            vi a = vb_load(table[0][m] + at, n), b = vb_load(table[1][m] + at, n);
            total[m][0] = vi_dot_pairs(total[m][0], vs_interleave(a, b, 0), w[0]);
            total[m][1] = vi_dot_pairs(total[m][1], vs_interleave(a, b, 1), w[1]);
        }
        table += 2;
        w += 2;
    } while (taps -= 2);
    UNROLL
    for (int i = 0; i < AT_ONCE * 2; i++)
        vi_store(sums + i / 2 * stride + i % 2 * LANES,
                 vi_zip16(total[i / 2][0], total[i / 2][1], i % 2));
}

/* Tiles that read no padding share one table, `shift` bytes further on. */
typedef struct {
    tap_pixels *table;
    const rt_u8 *pad;
    int taps;
    int x, clear_end; /* of the table's tile; and of the tiles that can share it */
} walker;

RT_INLINE void add_tiles(const rt_job *job, walker *k, const rt_tile *t, float *sums,
                         ptrdiff_t stride, int size)
{
    const rt_window *w = WINDOW(job);
    for (int x = t->x; x < t->x + t->pixels; x += AT_ONCE, sums += AT_ONCE * stride) {
        if (k->x < 0 || x >= k->clear_end)
            k->x = find_taps(job, t->y, x, k->pad, k->table) && x < k->clear_end ? x : -1;
        ptrdiff_t shift = k->x < 0 ? 0 : (x - k->x) * w->stride[1] * job->in->step;
        for (int c = 0; c < t->channels; c += VBYTES / size) {
            ptrdiff_t at = shift + (t->c + c) * size;
            int n = (t->channels - c) * size;
#define ADD(n)                                                                                     \
    (size == 4 ? add_floats(job, k->table, k->taps, t->c + c, at, n, sums + c, stride)             \
               : add_halves(job, k->table, k->taps, t->c + c, at, n, sums + c, stride))
            n >= VBYTES ? ADD(VBYTES) : ADD(n);
        }
    }
}

RT_INLINE void run(const rt_job *job, const rt_u8 *pad, int size)
{
    const rt_window *w = WINDOW(job);
    const rt_sliding *p = job->params;
    _Alignas(VBYTES) float sums[MOST_SUMS];
    int room = job->in->width - 1 - rt_tap(w, 1, AT_ONCE - 1, w->size[1] - 1);
    walker k = {job->scratch, pad, count_taps(job), -1, room < 0 ? 0 : room / w->stride[1] + 1};
    for (rt_tile t = {job->y0}; t.y < job->y1; t.y++) {
        for (t.c = 0; t.c < job->out->channels; t.c += MOST_CHANNELS) {
            t.channels = RT_MIN(MOST_CHANNELS, job->out->channels - t.c);
            int stride = RT_ROUND_UP(t.channels, VBYTES / size);
            int most = MOST_CHANNELS / stride * AT_ONCE;
            real_sums s = size == 2
                              ? conv_sums(job, sums, stride, true, t.c)
                              : (real_sums){sums, stride, .finish = &p->finish,
                                            .residual = job->input_count > 1 ? job->in + 1 : NULL};
            for (t.x = 0, k.x = -1; t.x < job->out->width; t.x += most) {
                t.pixels = RT_MIN(most, job->out->width - t.x);
                add_tiles(job, &k, &t, sums, stride, size);
                rt_finish_sums(job, &t, &s);
            }
        }
    }
}

static void run_floats(const rt_job *job)
{
    run(job, job->prepared, 4);
}

static void run_halves(const rt_job *job)
{
    run(job, rt_items(job->net, ((const rt_conv *)job->params)->pad, 2), 2);
}

static void prepare_zeros(const rt_job *job, void *prepared)
{
    memset(prepared, 0, (size_t)job->in->channels * 4);
}

static void prepare_pairs(const rt_job *job, void *prepared)
{
    const rt_u8 *weights = rt_items(job->net, ((const rt_conv *)job->params)->weights, 2);
    int taps = WINDOW(job)->size[0] * WINDOW(job)->size[1], length = 2 * job->in->channels;
    vi *to = prepared;
    for (int at = 0; at < length; at += VBYTES) {
        for (ptrdiff_t tap = 0; tap < taps; tap += 2) {
            vi a = vb_load(weights + tap * length + at, length - at), b = vi_set(0);
            if (tap + 1 < taps)
                b = vb_load(weights + (tap + 1) * length + at, length - at);
            *to++ = vs_interleave(a, b, 0);
            *to++ = vs_interleave(a, b, 1);
        }
    }
}

static rt_u32 table_bytes(const rt_job *job)
{
    return rt_times((rt_u32)count_taps(job) + 1, sizeof(tap_pixels));
}

void RT_NAME(rt_choose_depthwise16)(const rt_job *job, rt_choice *choice)
{
    rt_u32 bytes = RT_ROUND_UP((rt_u32)job->in->channels * 2, VBYTES);
    *choice = (rt_choice){run_halves, prepare_pairs, rt_times(bytes, (rt_u32)count_taps(job)),
                          table_bytes(job)};
}

void RT_NAME(rt_choose_float_window)(const rt_job *job, rt_choice *choice)
{
    if (((const rt_sliding *)job->params)->kind == RT_WINDOW_WEIGHTED &&
        job->in->type == TIDLC_F32 && job->in->channel_step == 4)
        *choice = (rt_choice){run_floats, prepare_zeros, rt_times((rt_u32)job->in->channels, 4),
                              table_bytes(job)};
    else
        RT_NAME(rt_choose_window)(job, choice);
}
