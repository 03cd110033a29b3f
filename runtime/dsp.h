/* What the kernels for small processors share. They prepare nothing, so weights stay in flash, and
 * the loops here hand them a few pixels at a time with padding and rings resolved. */
#ifndef TIDLC_RUNTIME_DSP_H
#define TIDLC_RUNTIME_DSP_H

#include "runtime/kernel.h"

#if defined(__GNUC__) && defined(__ARM_ARCH_PROFILE) && !defined(RT_NO_DSP)
#if __ARM_ARCH_PROFILE == 'M' && defined(__ARM_FEATURE_SIMD32) && !defined(__ARM_BIG_ENDIAN)
#define RT_HAVE_CORTEX_M
#endif
#endif

#if defined(__HVX_LENGTH__) && defined(__HVX_ARCH__) && !defined(RT_NO_DSP)
#if __HVX_LENGTH__ == 128 && __HVX_ARCH__ >= 62
#define RT_HAVE_HVX
#endif
#endif

extern rt_choose_fn *const rt_choosers_cortex_m[RT_KERNELS];
extern rt_choose_fn *const rt_choosers_hvx[RT_KERNELS];

#define RT_DSP_PIXELS 4     /* the most that a kernel takes at once */
#define RT_DSP_TAP_ROOM 128 /* a depthwise kernel's own scratch for each tap */

/* The scratch that these loops need for an RT_CONV or RT_DEPTHWISE; 0 unless it is all integer. */
rt_u32 rt_dsp_scratch(const rt_job *job, int kernel);

typedef struct {
    rt_u8 *out; /* its channel 0, as is the residual's */
    const rt_u8 *residual;
    int y, x;
} rt_dsp_pixel;

/* Some pixels and channels of an RT_CONV, within one group. */
typedef struct {
    const rt_job *job;
    rt_conv_sizes sizes;
    const rt_u8 *weights;   /* of the first block */
    const rt_s32 *bias;     /* of the first channel */
    int steps;              /* of a block */
    int c, index, channels; /* `index` is c's place in the arrays by channel */
    int count;
    rt_dsp_pixel pixels[RT_DSP_PIXELS];
    /* What each pixel's weights multiply: a word for each step. Past `count`, the first again. */
    const rt_u8 *patches[RT_DSP_PIXELS];
    rt_u32 totals[RT_DSP_PIXELS];
} rt_dsp_tile;

/* Covers the job with tiles of at most so many pixels and channels (whole blocks). */
void rt_dsp_convolve(const rt_job *job, int pixels, int channels,
                     void (*run)(const rt_dsp_tile *t));

/* Adds the edge and weight_bias terms to a pixel's sums. */
void rt_dsp_correct(const rt_dsp_tile *t, int pixel, rt_s32 *sums);

/* Calls `run` for each pixel of an RT_DEPTHWISE, with the pixel under each tap. It leaves the first
 * RT_DSP_TAP_ROOM * (taps + 1) bytes of the scratch alone. */
typedef void rt_dsp_window_fn(const void *state, const rt_u8 *const *taps, const rt_dsp_pixel *at);
void rt_dsp_slide(const rt_job *job, rt_dsp_window_fn *run, const void *state);

/* Any epilogue, one value at a time. */
void rt_dsp_finish(const rt_job *job, const rt_s32 *sums, const rt_dsp_pixel *at, int c, int index,
                   int channels);

#endif
