/* Elementary functions from additions, products and quotients, so that they give the same bits
 * everywhere. They are good to a few units in the last place; erf to 2e-7. */
#ifndef TIDLC_RUNTIME_LANES_MATHS_H
#define TIDLC_RUNTIME_LANES_MATHS_H

#include "runtime/lanes/lanes.h"

#define RT_INFINITY ((float)HUGE_VAL)
#define RT_HALF_PI 1.57079633F
#define RT_ROUNDER                                                                                 \
    12582912.0F /* 1.5 * 2^23: adding it leaves the nearest integer in the low bits */
#define RT_LN2_HIGH 0.693359375F
#define RT_LN2_LOW (-2.12194440e-4F)

/* A NaN stays one. */
RT_INLINE vf vf_clamp(vf x, float low, float high)
{
    return vf_min(vf_set(high), vf_max(vf_set(low), x));
}

RT_INLINE vf vf_abs(vf x)
{
    return vf_from_bits(vf_bits(x) & 0x7fffffff);
}

RT_INLINE vf vf_with_sign(vf magnitude, vf sign)
{
    return vf_from_bits(vf_bits(magnitude) | (vf_bits(sign) & ~0x7fffffff));
}

/* For |x| below 2^22. */
RT_INLINE vi vf_to_int(vf x)
{
    return vf_bits(x + RT_ROUNDER) - 0x4b400000;
}

/* To U8 or S16. The zero point is added after rounding, so that ties ignore it. */
RT_INLINE vi vi_quantize(vf x, int type, vf inverse, vf zero)
{
    vf low = (type == TIDLC_U8 ? 0.0F : -32768.0F) - zero;
    vf high = (type == TIDLC_U8 ? 255.0F : 32767.0F) - zero;
    return vf_bits(vf_min(vf_max(x * inverse, low), high) + RT_ROUNDER) -
           vf_bits(RT_ROUNDER - zero);
}

/* The real values of n elements of U8, S16 or F32. */
RT_INLINE vf vf_load_stored(const rt_u8 *p, int type, vf scale, vf zero, int n)
{
    if (type == TIDLC_F32)
        return vf_load((const float *)p, n);
    if (type == TIDLC_U8)
        return (vf_from_int(vi_load_u8(p, n)) - zero) * scale;
    return (vf_from_int(vi_load_s16((const rt_s16 *)p, n)) - zero) * scale;
}

RT_INLINE void vf_store_stored(rt_u8 *p, int type, vf x, vf inverse, vf zero, int n)
{
    if (type == TIDLC_F32)
        vf_store((float *)p, x, n);
    else if (type == TIDLC_U8)
        vi_store_u8(p, vi_quantize(x, type, inverse, zero), n);
    else
        vi_store_s16((rt_s16 *)p, vi_quantize(x, type, inverse, zero), n);
}

RT_INLINE vf vf_round(vf x)
{
    vf size = vf_abs(x), big = vf_set(8388608.0F), sum = size + big;
    return vf_with_sign(vf_if_less(size, big, sum - big, size), x);
}

RT_INLINE vf vf_floor(vf x)
{
    vf nearest = vf_round(x);
    return vf_if_less(x, nearest, nearest - 1.0F, nearest);
}

/* exp(x) = 2 half (1 + result). Half the power reaches both zero and the largest float. */
RT_INLINE vf vf_exp_parts(vf x, vf *half)
{
    vf bounded = vf_clamp(x, -87.5F, 89.0F);
    vf shifted = bounded * 1.44269504F + RT_ROUNDER, n = shifted - RT_ROUNDER;
    vf r = (bounded - n * RT_LN2_HIGH) - n * RT_LN2_LOW;
    *half = vf_from_bits((((vf_bits(shifted) & 0xff) + 126) & 0xff) << 23);
    return r + r * r *
                   (0.49999999F +
                    r * (0.16666521F + r * (0.04166839F + r * (0.00836871F + r * 0.00138146F))));
}

RT_INLINE vf vf_exp(vf x)
{
    vf half, rest = vf_exp_parts(x, &half);
    return (rest + rest + 2.0F) * half;
}

RT_INLINE vf vf_expm1(vf x)
{
    vf half, rest = vf_exp_parts(x, &half);
    return (half * rest + (half - 0.5F)) * 2.0F;
}

RT_INLINE vf vf_log(vf x)
{
    vf least = vf_set(1.17549435e-38F), zero = vf_set(0), infinity = vf_set(RT_INFINITY);
    vi bits = vf_bits(vf_abs(vf_if_less(x, least, x * 8388608.0F, x))) - 0x3f3504f3; /* sqrt(1/2) */
    vf m = vf_from_bits((bits & 0x7fffff) + 0x3f3504f3), s = (m - 1.0F) / (m + 1.0F), q = s * s;
    vf e = vf_from_int(bits >> 23) - vf_if_less(x, least, vf_set(23), zero);
    vf y = s * (2.0F + q * (2.0F / 3 + q * (2.0F / 5 + q * (2.0F / 7 + q * (2.0F / 9)))));
    y = (y + e * RT_LN2_LOW) + e * RT_LN2_HIGH;
    y = vf_if_less(x, infinity, y, x);
    y = vf_if_equal(x, zero, -infinity, y);
    return vf_if_less(x, zero, vf_from_bits(vf_bits(infinity) | 0x400000), y);
}

RT_INLINE vf vf_log1p(vf x)
{
    vf u = x + 1.0F;
    return vf_if_equal(u, vf_set(1), x, vf_log(u) * (x / (u - 1.0F)));
}

/* 1 + exp(-a x), by a shorter way that loses accuracy only where the sigmoid is tiny. */
RT_INLINE vf vf_sigmoid_divisor(vf x, float a)
{
    vf t = vf_clamp(x * (a * -1.44269504F), -64, 128), shifted = t + (RT_ROUNDER + 127);
    vf f = t - (shifted - (RT_ROUNDER + 127)), q = f * f;
    vf power = (1.0F + f * 0.693146978F) +
               q * ((0.240222421F + f * 0.0555073374F) + q * (0.00967151266F + f * 0.00132647269F));
    return 1.0F + power * vf_from_bits((vf_bits(shifted) & 0xff) << 23);
}

RT_INLINE vf vf_sigmoid(vf x)
{
    return 1.0F / vf_sigmoid_divisor(x, 1);
}

RT_INLINE vf vf_tanh(vf x)
{
    vf e = vf_expm1(vf_clamp(x + x, -20, 20));
    return e / (e + 2.0F);
}

RT_INLINE vf vf_softplus(vf x)
{
    return vf_max(vf_set(0), x) + vf_log1p(vf_exp(-vf_abs(x)));
}

/* Of |x|. Abramowitz and Stegun, formula 7.1.26. */
RT_INLINE vf vf_erfc(vf x)
{
    vf t = 1.0F / (1.0F + 0.3275911F * vf_abs(x));
    return t *
           (0.254829592F +
            t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F)))) *
           vf_exp(-x * x);
}

RT_INLINE vf vf_erf(vf x)
{
    vf q = x * x,
       series = x * 1.12837917F * (1.0F + q * (-1.0F / 3 + q * (1.0F / 10 + q * (-1.0F / 42))));
    return vf_if_less(q, vf_set(0.0625F), series, vf_with_sign(1.0F - vf_erfc(x), x));
}

RT_INLINE vf vf_gelu(vf x)
{
    vf tail = 0.5F * vf_erfc(x * 0.707106781F);
    return x * vf_if_less(x, vf_set(0), tail, 1.0F - tail);
}

/* sin(x + quarters * pi / 2), where quarters is 0 or 1. Accurate for |x| up to about 10^4. */
RT_INLINE vf vf_sin(vf x, float quarters)
{
    vf turns = vf_round(x * 0.318309886F + 0.5F * quarters), n = turns - 0.5F * quarters;
    vf r = ((x - n * 3.140625F) - n * 9.67502594e-4F) - n * 1.50995799e-7F, q = r * r;
    vf y = r + r * q *
                   (-1.0F / 6 +
                    q * (1.0F / 120 + q * (-1.0F / 5040 + q * (1.0F / 362880 + q * (-2.47e-8F)))));
    return vf_clamp(vf_if_equal(vf_round(turns * 0.5F) * 2.0F, turns, y, -y), -1, 1);
}

RT_INLINE vf vf_atan(vf x)
{
    vf size = vf_abs(x), one = vf_set(1), t = vf_if_less(one, size, 1.0F / size, size), q;
    t = t / (1.0F + vf_sqrt(1.0F + t * t)); /* each halves the angle */
    t = t / (1.0F + vf_sqrt(1.0F + t * t));
    q = t * t;
    t = 4.0F * t * (1.0F + q * (-1.0F / 3 + q * (1.0F / 5 + q * (-1.0F / 7 + q * (1.0F / 9)))));
    return vf_with_sign(vf_if_less(one, size, RT_HALF_PI - t, t), x);
}

RT_INLINE vf vf_asinh(vf x)
{
    vf size = vf_abs(x), q = x * x;
    return vf_with_sign(vf_if_less(size, vf_set(1e9F),
                                   vf_log1p(size + q / (1.0F + vf_sqrt(1.0F + q))),
                                   vf_log(size) + 0.693147181F),
                        x);
}

RT_INLINE vf vf_pow(vf x, vf y)
{
    vf whole = vf_round(y), zero = vf_set(0);
    vf power = vf_exp(y * vf_log(vf_if_equal(whole, y, vf_abs(x), x)));
    power = vf_if_equal(vf_round(y * 0.5F) * 2.0F, y, power, vf_if_less(x, zero, -power, power));
    return vf_if_equal(y, zero, vf_set(1), vf_if_equal(y, vf_set(2), x * x, power));
}

#endif
