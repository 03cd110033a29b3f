/* Every framework's resize, as tables of taps for OP_RESIZE. */
#ifndef TIDLC_IR_RESIZE_H
#define TIDLC_IR_RESIZE_H

#include "ir/graph.h"

typedef enum { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC } ir_resize_filter;

/* Where output pixel i lies in the input, for a scale s of output over input. */
typedef enum {
    RESIZE_HALF_PIXEL,           /* (i + 0.5) / s - 0.5 */
    RESIZE_HALF_PIXEL_SYMMETRIC, /* the same, centred when the scaled size is not whole */
    RESIZE_PYTORCH_HALF_PIXEL,   /* the same, but 0 for an output of one pixel */
    RESIZE_ALIGN_CORNERS,        /* i (in - 1) / (out - 1) */
    RESIZE_ASYMMETRIC,           /* i / s */
    RESIZE_TF_HALF_PIXEL,        /* (i + 0.5) / s: TensorFlow's nearest, with RESIZE_FLOOR */
    RESIZE_CROP                  /* corners aligned to `from` and `to`; `fill` outside the image */
} ir_resize_transform;

typedef enum { RESIZE_HALF_DOWN, RESIZE_HALF_UP, RESIZE_FLOOR, RESIZE_CEIL } ir_resize_rounding;

typedef struct {
    ir_resize_filter filter;
    ir_resize_transform transform;
    ir_resize_rounding rounding; /* of RESIZE_NEAREST */
    /* Multiplies i by a float in / out, as TensorFlow, TFLite and OpenCV do, instead of dividing by
     * a float out / in, as ONNX Runtime does. The two break a nearest filter's ties differently. */
    bool by_step;
    bool antialias;       /* widens the filter when shrinking */
    bool exclude_outside; /* drops taps outside the image, which otherwise read its edge */
    float cubic_a;        /* of RESIZE_CUBIC; -0.75 or -0.5 */
    float fill;
    /* For each axis of x. */
    int size[IR_MAX_RANK];                    /* 0 leaves the axis alone */
    float scale[IR_MAX_RANK];                 /* 0 is size over the input's size */
    float from[IR_MAX_RANK], to[IR_MAX_RANK]; /* of RESIZE_CROP; 0 and 1 are the first and last */
} ir_resize_spec;

/* Resizes any axes of a tensor in any layout: {.size = {0, h, w}} for NHWC, {0, 0, h, w} for NCHW.
 */
ir_tensor *ir_resize(ir_graph *g, ir_tensor *x, const ir_resize_spec *spec);

/* Finds a filter, transform and rounding that give an OP_RESIZE's tables from its sizes alone. */
bool ir_resize_recognize(const ir_node *n, pool *p, ir_resize_spec *spec);

#endif
