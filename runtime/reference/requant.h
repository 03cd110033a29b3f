/* From a 32-bit sum to a U8 value. After one shift, all is 16-bit arithmetic, whose rounding
 * product is one instruction on x86, Arm and Hexagon. Functions and the residual add work on values
 * that still have fraction bits, so a layer rounds to 8 bits once. */
#ifndef TIDLC_RUNTIME_REFERENCE_REQUANT_H
#define TIDLC_RUNTIME_REFERENCE_REQUANT_H

#include "runtime/kernel.h"

#define RT_HIGH(word) ((rt_s32)(word) >> 16)
#define RT_LOW(word) ((rt_s32)(rt_s16)(word))

RT_INLINE rt_s32 rt_saturate16(rt_s32 x)
{
    return RT_CLAMP(x, -32768, 32767);
}

/* Nets never multiply -32768 by itself, where processors differ. */
RT_INLINE rt_s32 rt_multiply15(rt_s32 a, rt_s32 b)
{
    return (a * b + 0x4000) >> 15;
}

/* A quadratic in each of RT_SEGMENTS segments of |x|; past the last, its end. */
RT_INLINE rt_s32 rt_curve(const rt_s16 *terms, int segment_bits, rt_s32 x)
{
    rt_s32 u = RT_MIN(x < 0 ? -x : x, (RT_SEGMENTS << segment_bits) - 1);
    rt_s32 w = (u << (15 - segment_bits)) & 0x7fff, slope;
    terms += u >> segment_bits;
    slope = (rt_s16)(terms[RT_SEGMENTS] + rt_multiply15(w, terms[RT_SEGMENTS + RT_SEGMENTS]));
    return (rt_s16)(terms[0] + rt_multiply15(w, slope));
}

/* `sum` includes the bias, and `c` indexes the arrays. */
RT_INLINE rt_u8 rt_requantize(const rt_job *job, const rt_requant *r, int c, rt_s32 sum,
                              int residual)
{
    rt_s32 scale = RT_ITEMS(job, rt_s32, r->scale)[c];
    rt_s32 limits = r->limits ? RT_ITEMS(job, rt_s32, r->limits)[c] : 0;
    rt_s32 v = rt_multiply15(rt_saturate16(sum >> (scale & 31)), RT_HIGH(scale));
    if (r->kind >= RT_SLOPES) {
        rt_s32 gains = RT_ITEMS(job, rt_s32, r->gains)[c];
        rt_s32 gain = r->kind != RT_GATED && v < 0 ? RT_LOW(gains) : RT_HIGH(gains);
        int bits = RT_MIN(scale >> 8 & 15, 14), knee = 1 << bits;
        rt_s32 y = r->kind >= RT_EVEN ? rt_curve(RT_ITEMS(job, rt_s16, r->curve), bits, v) : v;
        if (r->kind == RT_GATED)
            y = rt_multiply15(v, (-knee - RT_CLAMP(v, -knee, knee)) * (1 << (14 - bits)));
        if (r->kind == RT_EVEN)
            v = (rt_s16)(rt_multiply15(RT_MAX(v, 0), gain) + rt_multiply15(y, RT_LOW(gains)));
        else
            v = rt_multiply15(y, gain);
        v = rt_saturate16(v + RT_HIGH(limits));
    }
    if (r->kind >= RT_LINEAR) {
        rt_s32 rest = RT_ITEMS(job, rt_s32, r->rest)[c];
        v = rt_saturate16(v + rt_multiply15(residual << 7, RT_HIGH(rest)));
        v = rt_multiply15(v, RT_LOW(rest));
    }
    limits = r->clamps ? limits : 0xff00;
    return (rt_u8)RT_CLAMP(v, limits & 0xff, limits >> 8 & 0xff);
}

#endif
