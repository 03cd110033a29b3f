/* The last step of the integer kernels, on four vectors of sums at a time: see reference/requant.h.
 * Packing reorders lanes; the parameters are packed in the same way, so the order does not matter.
 */
#ifndef TIDLC_RUNTIME_TUNED_EPILOGUE_H
#define TIDLC_RUNTIME_TUNED_EPILOGUE_H

#include "runtime/tuned/tuned.h"

typedef struct {
    int kind, clamps;
    vi shift[4], multiplier[2], low, high;
    vi residual[2], last[2], lift[2], gain[2], negative_gain[2];
    vi bound, negative_bound, up, down;
    vs_table curve[3];
} epilogue;

/* Which of a layer's channels each lane of the four vectors holds. */
typedef struct {
    int first[4];
    int count; /* 0 if a vector's channels are neighbours; else those of the slab that they are */
    int parts;
} lane_map;

/* The lanes' words of an array that is by channel. */
void RT_NAME(rt_load_lanes)(const lane_map *map, const rt_s32 *array, vi *words);
void RT_NAME(rt_load_epilogue)(const rt_job *job, const rt_requant *r, const lane_map *map,
                               epilogue *e);

#define rt_load_lanes RT_NAME(rt_load_lanes)
#define rt_load_epilogue RT_NAME(rt_load_epilogue)

/* Two of the four vectors, as one of 16-bit lanes. */
RT_INLINE vi narrow(const epilogue *e, int half, vi a, vi b)
{
    vi t = vi_pack(vi_shift(a, e->shift[2 * half]), vi_shift(b, e->shift[2 * half + 1]));
    return vs_multiply15(t, e->multiplier[half]);
}

RT_INLINE vi to_bytes(const epilogue *e, vi a, vi b)
{
    vi bytes = vs_pack(a, b);
    return e->clamps ? vb_min(vb_max(bytes, e->low), e->high) : bytes;
}

RT_INLINE vi curve(const epilogue *e, vi x)
{
    vi u = vs_min(vs_abs(x), e->bound), segment = vs_right_by(u, e->down);
    vi w = vs_left_by(u, e->up) & vs_set(0x7fff);
    vi slope = vs_add_wrapping(vs_lookup(e->curve[1], segment),
                               vs_multiply15(w, vs_lookup(e->curve[2], segment)));
    return vs_add_wrapping(vs_lookup(e->curve[0], segment), vs_multiply15(w, slope));
}

RT_INLINE vi gated(const epilogue *e, vi x)
{
    vi within = vs_min(vs_max(x, e->negative_bound), e->bound);
    return vs_multiply15(x, vs_left_by(vs_subtract(e->negative_bound, within), e->up));
}

#define BOTH(value, gain)                                                                          \
    UNROLL                                                                                         \
    for (int i = 0; i < 2; i++)                                                                    \
    v[i] = vs_add(vs_multiply15(value, gain), e->lift[i])

/* From narrow's two results to bytes, for any kind but RT_PLAIN. `residual` may be NULL. */
RT_INLINE vi finish_halves(const epilogue *e, vi a, vi b, const vi *residual)
{
    vi v[2] = {a, b};
    if (e->kind == RT_EVEN) {
        BOTH(vs_add(curve(e, v[i]), vs_max(v[i], vi_set(0))), e->gain[i]);
    } else if (e->kind == RT_GATED) {
        BOTH(gated(e, v[i]), e->gain[i]);
    } else if (e->kind != RT_LINEAR) {
        BOTH(e->kind == RT_ODD ? curve(e, v[i]) : v[i],
             vs_if_negative(v[i], e->negative_gain[i], e->gain[i]));
    }
    if (residual) {
        UNROLL
        for (int i = 0; i < 2; i++)
            v[i] = vs_add(v[i], vs_multiply15(vs_left(vb_widen(*residual, i), 7), e->residual[i]));
    }
    return to_bytes(e, vs_multiply15(v[0], e->last[0]), vs_multiply15(v[1], e->last[1]));
}

#endif
