/* The parameters of each kernel, as nets store them. reference/ and lanes/ define the arithmetic.
 */
#ifndef TIDLC_RUNTIME_LAYERS_H
#define TIDLC_RUNTIME_LAYERS_H

#include "runtime/format.h"

/* Channels come in blocks of this many, and arrays "by channel" are padded to whole blocks; in a
 * grouped convolution, group by group. */
#define RT_BLOCK 16
#define RT_SEGMENTS 16

/* The last step of a layer that works on real values: clamp(function(y) + residual). */
typedef struct {
    rt_s32 function;
    float a, b;
    rt_ref slopes; /* floats, one for each channel: FN_LEAKY's `a` */
    float low, high;
    rt_ref highs; /* likewise: a further upper bound */
} rt_finish;

/* From a 32-bit sum to a U8 value, in 16-bit arithmetic. See reference/requant.h. */
typedef enum {
    RT_REAL, /* not used: the sum becomes a real value */
    RT_PLAIN,
    RT_LINEAR, /* with fraction bits, for a residual */
    RT_SLOPES, /* one slope for each sign */
    RT_GATED,  /* -x clamp(x / 2^(bits + 1) + 1/2, 0, 1) */
    RT_EVEN,   /* max(x, 0) + curve(|x|) */
    RT_ODD,    /* sign(x) curve(|x|) */
    RT_REQUANT_KINDS
} rt_requant_kind;

/* The arrays are by channel, and each word but the bias has two signed halves: (high, low). */
typedef struct {
    rt_s32 kind;
    rt_ref bias;   /* the sum starts here */
    rt_ref scale;  /* (multiplier, bits << 8 | shift); a segment of the curve is 2^bits long */
    rt_ref limits; /* (offset, high << 8 | low); RT_PLAIN has them only if it clamps */
    rt_ref rest;   /* (the residual's multiplier, the last multiplier); from RT_LINEAR on */
    rt_ref gains;  /* (for x >= 0, for x < 0 or RT_EVEN's curve); from RT_SLOPES on */
    rt_ref curve;  /* halves: the segments' constant, then linear, then quadratic terms */

    rt_s32 clamps; /* false if the limits are 0 and 255 */
} rt_requant;

typedef struct {
    rt_s32 size[2], stride[2], dilation[2], pad[2]; /* height, then width; the padding before */
} rt_window;

typedef enum {
    RT_Q8,      /* U8 by 8-bit weights, exact in 32 bits */
    RT_Q16,     /* U8 or S16 by 16-bit weights, exact in blocks, which are added as floats */
    RT_F32,     /* rounds each product */
    RT_F32_FAST /* need not */
} rt_arithmetic;

/* RT_CONV and RT_DEPTHWISE. Inputs: the image, a residual if there is one, and RT_PACK's output if
 * there are no weights.
 *
 * RT_CONV's weights suit any processor's dot products, so they are used where they lie. A step is
 * 64 bytes: four bytes of weights for each channel of a block. A run is the weights of `run_taps`
 * neighbouring taps, padded with zeros to whole steps. A block has its runs in the order of the
 * taps, and a group has its blocks. RT_DEPTHWISE has weights [tap][channel], and is RT_Q8,
 * or RT_Q16 on S16 with one block. */
typedef struct {
    rt_window window;
    rt_s32 arithmetic, groups;
    rt_s32 run_taps;    /* 1, or the window's width */
    rt_s32 block_steps; /* RT_Q16: steps whose sum fits 32 bits */
    rt_ref weights;     /* in the section of their width */
    rt_ref weight_bias; /* by channel: added to each of its weights. RT_Q8 only */
    rt_ref pad;         /* the pixel that pads, in the input's type and section */
    rt_ref edge;        /* [tap][by channel]: added to the sum where that tap reads padding */
    rt_s32 residual;
    rt_requant requant;
    /* RT_REAL: y = sum * unit + offset. Floats by channel; without units, y = sum + offset. */
    rt_ref unit, offset;
    rt_finish finish;
} rt_conv;

/* RT_PACK: a matrix [x = K][c = N] in any strides, to the weights of a pointwise RT_CONV. U8 values
 * lose 128, and are followed by the convolution's bias: bias - zero * (the sum of its weights). */
typedef struct {
    rt_ref bias;
    rt_s32 zero;
} rt_pack;

/* RT_MULTIPLY: the sum is (a - zero a) (b - zero b). RT_SUM: it is that of all pixels, times
 * `weight`. */
typedef struct {
    rt_requant requant;
    rt_ref zeros; /* by channel: (a's, b's) */
    rt_u32 weight;
} rt_product;

/* RT_MAX_POOL has an rt_window, and U8 tensors. RT_LOOKUP has a table. RT_COPY has nothing, and
 * takes any strides. */
typedef struct {
    rt_ref table; /* 256 bytes */
} rt_lookup;

/* RT_SOFTMAX8: U8 to any type of 8 or 16 bits. A probability of 1 is steps / 2^(shift + 1) steps of
 * the output. */
typedef struct {
    rt_ref powers; /* 256 words, by distance from the largest input, from 2^32 - 1 down */
    rt_u32 steps;  /* below 2^31 */
    rt_s32 shift, zero, high;
} rt_softmax8;

/* RT_REMAP: each output row, column and channel is the input's that its table names, or the fill
 * for -1. An axis without a table stays as it is. */
typedef struct {
    rt_ref index[3];
    rt_ref fill; /* a pixel of the output's type */
} rt_remap;

/* The kernels from here on take any storage and work on real values.
 * RT_ELEMENTWISE: x, binary(a, b), or c ? a : b, by its number of inputs. */
typedef struct {
    rt_s32 binary;
    rt_finish finish;
} rt_elementwise;

/* RT_WINDOW: a pool, or a depthwise convolution on real values. Inputs: image, residual?. */
typedef enum { RT_WINDOW_MAX, RT_WINDOW_MEAN, RT_WINDOW_WEIGHTED } rt_window_kind;

typedef struct {
    rt_window window;
    rt_s32 kind;
    rt_s32 counted[2][2]; /* the padding before and after that a mean's divisor includes */
    rt_ref weights, bias; /* floats: [tap][channel], and one for each channel */
    rt_finish finish;
} rt_sliding;

typedef struct {
    rt_s32 reduction;
    rt_s32 channels; /* true to reduce each pixel's channels; otherwise each channel's pixels */
} rt_reduce;

typedef struct {
    rt_s32 log;
} rt_softmax;

typedef struct {
    float epsilon;
    rt_ref gain, offset; /* floats, one for each channel */
} rt_normalize;

/* For rows, then columns: `taps` indices (-1 is the fill) and weights for each output. */
typedef struct {
    rt_s32 taps[2];
    rt_ref index[2], weight[2];
    float fill;
} rt_resize;

/* RT_GATHER: [x][c] and F32 indices [c], to the pixels that they name; any type.
 * The rest are F32. RT_SCATTER: [x][c], indices [c] and updates [x][c]. */
typedef struct {
    rt_s32 binary; /* -1 replaces */
} rt_scatter;

typedef struct {
    rt_s32 smallest;
} rt_top_k;

typedef struct {
    rt_s32 nearest;
} rt_sample;

/* Boxes [y = batch][x][4] and scores [y = batch][x = class][c], to [x][3]. */
typedef struct {
    rt_s32 per_class;
    float iou_threshold, score_threshold;
} rt_nms;

#endif
