/* Softmax in 32-bit integers, for processors without floats. */
#include "runtime/reference/reference.h"

/* The upper 32 bits of a product, short by 2 at most. */
static rt_u32 multiply_high(rt_u32 a, rt_u32 b)
{
    return (a >> 16) * (b >> 16) + ((a >> 16) * (b & 0xffff) >> 16) +
           ((a & 0xffff) * (b >> 16) >> 16);
}

/* 2^32 * a / b, where a < b. */
static rt_u32 fraction(rt_u32 a, rt_u32 b)
{
    rt_u32 quotient = 0;
    int bit;
    for (bit = 0; bit < 32; bit++) {
        int fits = a >= b - a;
        a += fits ? a - b : a;
        quotient = quotient << 1 | (rt_u32)fits;
    }
    return quotient;
}

static void softmax_pixel(const rt_job *job, const rt_u8 *in, rt_u8 *out)
{
    const rt_softmax8 *p = (const rt_softmax8 *)job->params;
    const rt_u32 *powers = RT_ITEMS(job, rt_u32, p->powers);
    int channels = job->in->channels, most = 0, drop = 0, c;
    rt_u32 total = 0, carries = 0, share;
    for (c = 0; c < channels; c++)
        most = RT_MAX(most, in[c]);
    for (c = 0; c < channels; c++) {
        total += powers[most - in[c]];
        carries += total < powers[most - in[c]];
    }
    for (; carries; carries >>= 1, drop++)
        total = total >> 1 | carries << 31;
    share = fraction(p->steps, total);
    for (c = 0; c < channels; c++) {
        rt_u32 steps = multiply_high(powers[most - in[c]] >> drop, share) >> p->shift;
        rt_s32 value = p->zero + (rt_s32)RT_MIN((steps + 1) >> 1, 0x20000);
        value = RT_MIN(value, p->high);
        if (job->out->size == 1)
            out[c] = (rt_u8)value;
        else
            ((rt_u16 *)out)[c] = (rt_u16)value;
    }
}

static void run_softmax8(const rt_job *job)
{
    int y, x;
    for (y = job->y0; y < job->y1; y++)
        for (x = 0; x < job->out->width; x++)
            softmax_pixel(job, rt_pixel(job->in, y, x), rt_pixel(job->out, y, x));
}

RT_ALWAYS(rt_choose_softmax8_reference, run_softmax8)
