/* Convolutions for the DSP extension of Cortex-M4, M7 and M33: bytes are widened in pairs, and one
 * instruction does two products. */
#include "runtime/dsp.h"

#ifdef RT_HAVE_CORTEX_M

#define UNARY(name, text)                                                                          \
    RT_INLINE rt_s32 name(rt_s32 a)                                                                \
    {                                                                                              \
        rt_s32 r;                                                                                  \
        __asm__(text : "=r"(r) : "r"(a));                                                          \
        return r;                                                                                  \
    }
#define MULTIPLY_ADD(name)                                                                         \
    RT_INLINE rt_s32 name(rt_s32 a, rt_s32 b, rt_s32 sum)                                          \
    {                                                                                              \
        rt_s32 r;                                                                                  \
        __asm__(#name " %0, %1, %2, %3" : "=r"(r) : "r"(a), "r"(b), "r"(sum));                     \
        return r;                                                                                  \
    }

UNARY(even_u8, "uxtb16 %0, %1")
UNARY(odd_u8, "uxtb16 %0, %1, ror #8")
UNARY(even_s8, "sxtb16 %0, %1")
UNARY(odd_s8, "sxtb16 %0, %1, ror #8")
UNARY(saturate16, "ssat %0, #16, %1")
UNARY(saturate_u8, "usat %0, #8, %1, asr #15")
MULTIPLY_ADD(smlad)
MULTIPLY_ADD(smlabb)
MULTIPLY_ADD(smlabt)
MULTIPLY_ADD(smlatt)

RT_INLINE rt_s32 word_at(const void *p)
{
    rt_s32 word;
    __builtin_memcpy(&word, p, 4);
    return word;
}

static void finish(const rt_job *job, const rt_s32 *sums, const rt_dsp_pixel *at, int c, int index,
                   int channels)
{
    const rt_requant *r = &((const rt_conv *)job->params)->requant;
    const rt_s32 *scale = RT_ITEMS(job, rt_s32, r->scale) + index;
    rt_u8 *out = at->out + c;
    int n;
    if (r->kind != RT_PLAIN) {
        rt_dsp_finish(job, sums, at, c, index, channels);
        return;
    }
    for (n = 0; n < channels; n++)
        out[n] =
            (rt_u8)saturate_u8(smlabt(saturate16(sums[n] >> (scale[n] & 31)), scale[n], 0x4000));
    if (r->clamps) {
        const rt_u8 *limits = (const rt_u8 *)(RT_ITEMS(job, rt_s32, r->limits) + index);
        for (n = 0; n < channels; n++, limits += 4)
            out[n] = RT_CLAMP(out[n], limits[0], limits[1]);
    }
}

/* Two pixels by two channels, which is all that the registers hold. */
static __attribute__((noinline)) void multiply(const rt_u8 *a, const rt_u8 *b, const rt_u8 *w,
                                               const rt_u8 *a_end, rt_s32 *sums)
{
    rt_s32 a0 = sums[0], a1 = sums[1], b0 = sums[RT_BLOCK], b1 = sums[RT_BLOCK + 1];
    do {
        rt_s32 a_odd = word_at(a), a_even = even_u8(a_odd), b_odd = word_at(b),
               b_even = even_u8(b_odd);
        rt_s32 weights = word_at(w), half = even_s8(weights);
        a_odd = odd_u8(a_odd);
        b_odd = odd_u8(b_odd);
        a0 = smlad(a_odd, odd_s8(weights), smlad(a_even, half, a0));
        b0 = smlad(b_odd, odd_s8(weights), smlad(b_even, half, b0));
        weights = word_at(w + 4);
        half = even_s8(weights);
        a1 = smlad(a_odd, odd_s8(weights), smlad(a_even, half, a1));
        b1 = smlad(b_odd, odd_s8(weights), smlad(b_even, half, b1));
        b += 4;
        w += 4 * RT_BLOCK;
    } while ((a += 4) != a_end);
    sums[0] = a0;
    sums[1] = a1;
    sums[RT_BLOCK] = b0;
    sums[RT_BLOCK + 1] = b1;
}

static void conv_tile(const rt_dsp_tile *t)
{
    const rt_conv *p = (const rt_conv *)t->job->params;
    rt_s32 sums[2 * RT_BLOCK];
    int n;
    for (n = 0; n < t->channels; n += 2) {
        sums[n] = sums[RT_BLOCK + n] = t->bias[n];
        sums[n + 1] = sums[RT_BLOCK + n + 1] = t->bias[n + 1];
        multiply(t->patches[0], t->patches[1], t->weights + 4 * n, t->patches[0] + 4 * t->steps,
                 sums + n);
    }
    for (n = 0; n < t->count; n++) {
        if (p->edge || p->weight_bias)
            rt_dsp_correct(t, n, sums + n * RT_BLOCK);
        finish(t->job, sums + n * RT_BLOCK, t->pixels + n, t->c, t->index, t->channels);
    }
}

static void run_conv(const rt_job *job)
{
    rt_dsp_convolve(job, 2, RT_BLOCK, conv_tile);
}

/* Four channels, from c on. */
RT_INLINE void sum_taps(const rt_u8 *const *tap, const rt_u8 *const *end, int c, const rt_u8 *w,
                        int pitch, const rt_s32 *bias, rt_s32 *sums)
{
    rt_s32 s0 = bias[0], s1 = bias[1], s2 = bias[2], s3 = bias[3];
    do {
        rt_s32 x = word_at(*tap + c), weights = word_at(w);
        s0 = smlabb(even_u8(x), even_s8(weights), s0);
        s2 = smlatt(even_u8(x), even_s8(weights), s2);
        s1 = smlabb(odd_u8(x), odd_s8(weights), s1);
        s3 = smlatt(odd_u8(x), odd_s8(weights), s3);
        w += pitch;
    } while (++tap != end);
    sums[0] = s0;
    sums[1] = s1;
    sums[2] = s2;
    sums[3] = s3;
}

static void depthwise_pixel(const void *state, const rt_u8 *const *taps, const rt_dsp_pixel *at)
{
    const rt_job *job = (const rt_job *)state;
    const rt_conv *p = (const rt_conv *)job->params;
    const rt_u8 *weights = RT_ITEMS(job, rt_u8, p->weights);
    const rt_s32 *bias = RT_ITEMS(job, rt_s32, p->requant.bias);
    int channels = job->in->channels, count = p->window.size[0] * p->window.size[1], c, n, i;
    rt_s32 sums[2 * RT_BLOCK];
    for (c = 0; c < channels; c += 2 * RT_BLOCK) {
        int width = RT_MIN(2 * RT_BLOCK, channels - c);
        for (n = 0; n < width; n += 4)
            sum_taps(taps, taps + count, c + n, weights + c + n, channels, bias + c + n, sums + n);
        for (n = 0; p->weight_bias && n < width; n++) {
            rt_u32 total = 0;
            for (i = 0; i < count; i++)
                total += taps[i][c + n];
            ((rt_u32 *)sums)[n] += total * RT_ITEMS(job, rt_u32, p->weight_bias)[c + n];
        }
        finish(job, sums, at, c, c, width);
    }
}

static void run_depthwise(const rt_job *job)
{
    rt_dsp_slide(job, depthwise_pixel, job);
}

static void choose_conv(const rt_job *job, rt_choice *choice)
{
    choice->scratch_bytes = rt_dsp_scratch(job, RT_CONV);
    choice->run = choice->scratch_bytes ? run_conv : NULL;
}

static void choose_depthwise(const rt_job *job, rt_choice *choice)
{
    choice->scratch_bytes = rt_dsp_scratch(job, RT_DEPTHWISE);
    choice->run = choice->scratch_bytes && job->in->channels % 4 == 0 ? run_depthwise : NULL;
}

rt_choose_fn *const rt_choosers_cortex_m[RT_KERNELS] = {choose_conv, choose_depthwise};

#endif
