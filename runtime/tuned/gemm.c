#include "runtime/tuned/gemm.h"

#define MOST_PIXELS 8
#define FEW_PIXELS 2

#define FETCH_AHEAD 8 /* blocks */

/* The sums that stay in registers. Floats are kept as their bits. */
typedef vi tile[MOST_PIXELS][PANEL];

#define FOR_TILE(m, v)                                                                             \
    UNROLL                                                                                         \
    for (int m = 0; m < pixels; m++)                                                               \
        UNROLL                                                                                     \
    for (int v = 0; v < vectors; v++)

#ifdef vi_half_twice
#define SHARED(v) (kind == SHARED_QUADS && (v) == vectors - 1)
#define SHARED_KERNELS(F)                                                                          \
    F(shared, SHARED_QUADS, 1) F(shared, SHARED_QUADS, 2) F(shared, SHARED_QUADS, 3)
#else
#define SHARED(v) false
#define SHARED_KERNELS(F)
#define vi_half_twice vi_load
#define vi_join_halves(a, b) (a)
#define vi_upper_half(v) (v)
#endif

RT_INLINE vi accumulate(gemm_kind kind, vi sum, vi x, vi w)
{
    switch (kind) {
    case QUADS:
    case SHARED_QUADS:
    case BIASED_QUADS: return vi_dot_word(sum, x, w);
    case FLOATS: return vf_bits(vf_from_bits(sum) + vf_of_word(x) * vf_from_bits(w));
    case FUSED_FLOATS: return vf_bits(vf_fused(vf_of_word(x), vf_from_bits(w), vf_from_bits(sum)));
    default: return vi_dot_pair(sum, x, w);
    }
}

/* Branches here would cost the sums their registers. */
RT_INLINE void start_tile(const gemm *g, tile sums, int count, gemm_kind kind, int vectors,
                          int pixels)
{
    FOR_TILE(m, v)
    {
        sums[m][v] = kind < FLOATS ? vi_load(g->start + v * LANES) : vi_set(0);
        if (SHARED(v))
            sums[m][v] = vi_half_twice(g->start + v * LANES);
        if (kind == BIASED_QUADS)
            sums[m][v] = vi_add(sums[m][v], vi_multiply(vi_load(g->weight_bias + v * LANES),
                                                        vi_set(g->totals[m < count ? m : 0])));
    }
}

RT_INLINE void add_step(tile sums, const rt_u8 *const *in, ptrdiff_t at, const rt_u8 *weights,
                        ptrdiff_t block_bytes, gemm_kind kind, int vectors, int pixels)
{
    /* An in-order core needs each word a pixel early. */
    const bool early = VBYTES == 16 && VREGISTERS == 32;
    vi w[PANEL], next = vi_load_word(in[0] + at), before = next;
    UNROLL
    for (int v = 0; v < vectors; v++) {
        w[v] = vi_load(weights + v / BLOCK_VECTORS * block_bytes + v % BLOCK_VECTORS * VBYTES);
        if (SHARED(v))
            w[v] = vi_half_twice(weights + v * block_bytes);
        w[v] = kind == PAIRS || kind == PAIRS_IN_BLOCKS ? vi_pairs(w[v]) : w[v];
    }
    UNROLL
    for (int m = 0; m < pixels; m++) {
        vi word = early ? next : vi_load_word(in[m] + at);
        if (early && m + 1 < pixels)
            next = vi_load_word(in[m + 1] + at);
        UNROLL
        for (int v = 0; v < vectors; v++) {
            if (!SHARED(v))
                sums[m][v] = accumulate(kind, sums[m][v], word, w[v]);
            else if (m % 2)
                sums[m - 1][v] =
                    accumulate(kind, sums[m - 1][v], vi_join_halves(before, word), w[v]);
        }
        before = word;
    }
}

/* Adds a block's exact sums to the floats, which the first block sets. */
RT_INLINE void flush(tile sums, vi *reals, bool first, int vectors, int pixels)
{
    if (first) {
        FOR_TILE(m, v)
        reals[m * vectors + v] = vf_bits(vf_from_int(sums[m][v]));
    } else {
        FOR_TILE(m, v)
        reals[m * vectors + v] =
            vf_bits(vf_from_bits(reals[m * vectors + v]) + vf_from_int(sums[m][v]));
    }
    FOR_TILE(m, v)
    sums[m][v] = vi_set(0);
}

RT_INLINE void add_runs(const gemm *g, tile sums, const rt_u8 *const *in, gemm_kind kind,
                        int vectors, int pixels)
{
    const rt_u8 *w = g->weights;
    ptrdiff_t block_bytes = g->block_bytes, left = (ptrdiff_t)g->block_steps * 4;
    uintptr_t ahead = (uintptr_t)(RT_DIVIDE_UP(vectors, BLOCK_VECTORS) + g->fetched) * block_bytes;
    int run = 0;
    bool first = true;
    do {
        ptrdiff_t at = g->offsets[run], end = at + (ptrdiff_t)g->run_steps * 4;
        do {
            ptrdiff_t stop = kind == PAIRS_IN_BLOCKS ? RT_MIN(end, at + left) : end;
            left -= stop - at;
            do {
                if (vectors > 1)
                    __builtin_prefetch((const void *)((uintptr_t)w + ahead), 0, 2);
                add_step(sums, in, at, w, block_bytes, kind, vectors, pixels);
                w += STEP_BYTES;
            } while ((at += 4) != stop);
            if (kind == PAIRS_IN_BLOCKS && (!left || (at == end && run == g->runs - 1))) {
                flush(sums, g->sums, first, vectors, pixels);
                first = false;
                left = (ptrdiff_t)g->block_steps * 4;
            }
        } while (kind == PAIRS_IN_BLOCKS && at != end);
    } while (++run < g->runs);
}

/* Pixels that fill their parts and follow each other are one vector. */
RT_INLINE bool are_one_vector(ptrdiff_t apart, int parts, int n)
{
    return parts > 1 && apart == VBYTES / parts && n == VBYTES / parts;
}

RT_INLINE vi load_pixels(const rt_u8 *in, ptrdiff_t apart, int parts, int n)
{
    return vb_as_packed(are_one_vector(apart, parts, n) ? vi_load(in)
                                                        : vb_gather(in, apart, parts, n));
}

RT_INLINE void store_pixels(rt_u8 *out, ptrdiff_t apart, vi bytes, int parts, int n)
{
    if (are_one_vector(apart, parts, n))
        vi_store(out, vb_in_order(bytes));
    else
        vb_scatter(out, apart, vb_in_order(bytes), parts, n);
}

/* The epilogue takes four vectors: those of `parts` pixels, or in a small tile, one pixel's again
 * and again. */
RT_INLINE void store_bytes(const gemm *g, tile sums, int count, int vectors, int pixels)
{
    const epilogue *e = g->e;
    int parts = gemm_parts(vectors), each = 4 / parts, n = g->channels;
    int together = pixels == FEW_PIXELS ? 1 : parts;
    ptrdiff_t step = g->out_step, apart = together > 1 ? step : 0;
    rt_u8 *out = g->out;
    vi halves[MOST_PIXELS][2], residuals[MOST_PIXELS];
#define SUM(m, q) sums[(m) + (q) / each % together][RT_MIN((q) % each, vectors - 1)]
#define HALF(m, i) narrow(e, i, SUM(m, 2 * (i)), SUM(m, 2 * (i) + 1))
    if (e->kind == RT_PLAIN) {
        UNROLL
        for (int m = 0; m < pixels; m += together)
            if (m < count)
                store_pixels(out + m * step, apart, to_bytes(e, HALF(m, 0), HALF(m, 1)), parts, n);
        return;
    }
    if (e->kind == RT_LINEAR && g->residual && count == pixels) { /* short enough to unroll */
        UNROLL
        for (int m = 0; m < pixels; m += together)
            residuals[m] = load_pixels(g->residual + m * g->residual_step,
                                       together > 1 ? g->residual_step : 0, parts, n);
        UNROLL
        for (int m = 0; m < pixels; m += together) {
            vi v[2] = {HALF(m, 0), HALF(m, 1)};
            finish_linear(e, v, &residuals[m], 2);
            store_pixels(out + m * step, apart, v[0], parts, n);
        }
        return;
    }
    UNROLL
    for (int m = 0; m < pixels; m += together) {
        halves[m][0] = HALF(m, 0);
        halves[m][1] = HALF(m, 1);
    }
    /* A load would wait for a partial store just before it, and the residual may be the output. */
    for (int m = 0; g->residual && m < count; m += together)
        residuals[m] = load_pixels(g->residual + m * g->residual_step,
                                   together > 1 ? g->residual_step : 0, parts, n);
    _Pragma("GCC unroll 1") for (int m = 0; m < count; m += 2 * together)
    {
        int next = m + together < count ? m + together : m;
        vi v[4] = {halves[m][0], halves[m][1], halves[next][0], halves[next][1]};
        finish_halves(e, v, g->residual ? (vi[]){residuals[m], residuals[next]} : NULL, 4);
        store_pixels(out + m * step, apart, v[0], parts, n);
        store_pixels(out + next * step, apart, v[1], parts, n);
    }
}

RT_INLINE void find_pixels(gemm *g, const rt_u8 **in, int count, int pixels)
{
    const rt_u8 *next = g->in;
    int x = g->x;
    if (x + pixels < g->width && count == pixels) {
        UNROLL
        for (int m = 0; m < pixels; m++, x++, next += g->step)
            in[m] = next;
    } else {
        UNROLL
        for (int m = 0; m < pixels; m++) {
            in[m] = m < count ? next : in[0];
            bool wraps = m < count && ++x == g->width;
            next += m < count ? g->step + (g->gap & -(ptrdiff_t)wraps) : 0;
            x &= wraps - 1;
        }
    }
    g->in = next;
    g->x = x;
}

/* Computes `count` pixels, in a tile with room for `pixels`. */
RT_INLINE void run_tile(gemm *g, int count, gemm_kind kind, int vectors, int pixels)
{
    const rt_u8 *in[MOST_PIXELS];
    tile sums;
    find_pixels(g, in, count, pixels);
    start_tile(g, sums, count, kind, vectors, pixels);

    add_runs(g, sums, in, kind, vectors, pixels);
    UNROLL
    for (int m = 1; SHARED(vectors - 1) && m < pixels; m += 2)
        sums[m][vectors - 1] = vi_upper_half(sums[m - 1][vectors - 1]);
    g->fetched += g->fetched < FETCH_AHEAD;
    if (kind == BIASED_QUADS)
        g->totals += count;
    if (kind <= PAIRS && g->e) {
        store_bytes(g, sums, count, vectors, pixels);
        g->out += count * g->out_step;
        if (g->residual)
            g->residual += count * g->residual_step;
        return;
    }
    vi *results = g->sums;
    if (kind != PAIRS_IN_BLOCKS) {
        FOR_TILE(m, v)
        results[m * vectors + v] = sums[m][v];
    }
    g->sums += count * vectors;
}

RT_INLINE void run_tiles(gemm *g, int count, gemm_kind kind, int vectors)
{
    const int pixels = vectors == PANEL ? 6 : 8;
    for (; count >= pixels; count -= pixels)
        run_tile(g, pixels, kind, vectors, pixels);
    for (; count > 0; count -= FEW_PIXELS)
        run_tile(g, RT_MIN(count, FEW_PIXELS), kind, vectors, FEW_PIXELS);
}

#define DEFINE(name, kind, vectors)                                                                \
    static void name##vectors(gemm *g, int count)                                                  \
    {                                                                                              \
        run_tiles(g, count, kind, vectors);                                                        \
    }
#define ENTRY(name, kind, vectors) [kind][vectors - 1] = name##vectors,

#if PANEL == 4
#define EACH_WIDTH(F, name, kind)                                                                  \
    F(name, kind, 1) F(name, kind, 2) F(name, kind, 3) F(name, kind, 4)
#else
#define EACH_WIDTH(F, name, kind) F(name, kind, 1) F(name, kind, 2)
#endif
#if DOT_TAPS == 4
#define BYTE_KERNELS(F)                                                                            \
    EACH_WIDTH(F, quads, QUADS) EACH_WIDTH(F, biased, BIASED_QUADS) SHARED_KERNELS(F)
#else
#define BYTE_KERNELS(F) EACH_WIDTH(F, pairs, PAIRS)
#endif
#define EACH_KERNEL(F)                                                                             \
    BYTE_KERNELS(F)                                                                                \
    EACH_WIDTH(F, blocks, PAIRS_IN_BLOCKS)                                                         \
    EACH_WIDTH(F, floats, FLOATS)                                                                  \
    EACH_WIDTH(F, fused, FUSED_FLOATS)

EACH_KERNEL(DEFINE)

void rt_gemm(gemm *g, int pixels)
{
    static void (*const kernels[][PANEL])(gemm *, int) = {EACH_KERNEL(ENTRY)};
    kernels[g->kind][g->vectors - 1](g, pixels);
}
