/* Makes nodes. Each call checks its operands and infers the shape at once, and computes the result
 * if the operands are constant; so a translator sees every shape and every foldable value. A step
 * that does nothing returns its operand. Operands that do not fit fail with TIDLC_ERROR_INVALID.
 * An axis may count from the end. */
#ifndef TIDLC_IR_BUILD_H
#define TIDLC_IR_BUILD_H

#include "ir/graph.h"

/* Constants. The values are copied; with `fill` the caller writes them, before any use. */
ir_tensor *ir_reals(ir_graph *g, ir_shape shape, const float *values);
ir_tensor *ir_ints(ir_graph *g, ir_shape shape, const int64_t *values);
ir_tensor *ir_new_reals(ir_graph *g, ir_shape shape, float **fill); /* zeroed */
ir_tensor *ir_new_ints(ir_graph *g, ir_shape shape, int64_t **fill);
ir_tensor *ir_scalar(ir_graph *g, float value);

int ir_axis(ir_graph *g, int64_t axis, int rank); /* in [0, rank), or fails */
ir_window ir_unit_window(void);                   /* 1x1, stride 1, no padding */
ir_epilogue ir_no_epilogue(void);

/* Pads so that the output has ceil(size / stride) pixels; the odd pixel goes after, or before. */
void ir_pad_same(ir_window *w, int height, int width, bool odd_before);

/* Any operator, from a prototype: ir_emit(g, &(ir_node){.op = OP_NMS, .nms = {...}}, in, 2). A
 * zeroed epilogue is none, except on OP_UNARY. Returns the outputs. */
ir_tensor **ir_emit(ir_graph *g, const ir_node *proto, ir_tensor *const *in, int in_count);

/* The window's kernel size is taken from the weights. `bias` may be NULL. Weights or a bias that
 * are not constant fail with TIDLC_ERROR_UNSUPPORTED. */
ir_tensor *ir_conv(ir_graph *g, ir_tensor *x, ir_tensor *weights, ir_tensor *bias, ir_conv_attrs a);
ir_tensor *ir_deconv(ir_graph *g, ir_tensor *x, ir_tensor *weights, ir_tensor *bias,
                     ir_conv_attrs a);
/* x [..., K] by weights [O, K], plus bias: a pointwise convolution if the weights are constant. */
ir_tensor *ir_dense(ir_graph *g, ir_tensor *x, ir_tensor *weights, ir_tensor *bias);
ir_tensor *ir_matmul(ir_graph *g, ir_tensor *a, ir_tensor *b); /* as numpy.matmul */
ir_tensor *ir_pool(ir_graph *g, ir_tensor *x, ir_pool_attrs a);

ir_tensor *ir_activate(ir_graph *g, ir_tensor *x, ir_epilogue e);
ir_tensor *ir_unary(ir_graph *g, rt_function f, ir_tensor *x, float a, float b);
ir_tensor *ir_clamp(ir_graph *g, ir_tensor *x, float low, float high); /* `high` wins */
ir_tensor *ir_prelu(ir_graph *g, ir_tensor *x, ir_tensor *slopes);     /* slopes broadcast to x */
/* These broadcast as numpy does. Two integer operands give an integer; division truncates. */
ir_tensor *ir_binary(ir_graph *g, rt_binary op, ir_tensor *a, ir_tensor *b);
ir_tensor *ir_select(ir_graph *g, ir_tensor *condition, ir_tensor *a, ir_tensor *b);
ir_tensor *ir_cast(ir_graph *g, ir_tensor *x, bool integer); /* to an integer, it truncates */

/* x rounded and clamped to a grid that the model dictates. `q` has any 8-bit or 16-bit integer
 * type, and any axis; its arrays are copied. A constant stays one and remembers the grid, also
 * through transposes and reshapes that keep the axis. */
ir_tensor *ir_pin(ir_graph *g, ir_tensor *x, ir_quant q);

ir_tensor *ir_reduce(ir_graph *g, rt_reduction kind, ir_tensor *x, unsigned axes, bool keep_axes);
ir_tensor *ir_softmax(ir_graph *g, ir_tensor *x, int axis, bool log);
/* Over the axes from `axis` on, which gain and offset (either may be NULL) broadcast to. */
ir_tensor *ir_normalize(ir_graph *g, ir_tensor *x, int axis, ir_tensor *gain, ir_tensor *offset,
                        float epsilon);

ir_tensor *ir_reshape(ir_graph *g, ir_tensor *x, ir_shape shape); /* one size may be -1 */
ir_tensor *ir_raise_rank(ir_graph *g, ir_tensor *x, int rank);    /* by leading axes of size 1 */
ir_tensor *ir_transpose(ir_graph *g, ir_tensor *x, const int *perm);
ir_tensor *ir_move_axis(ir_graph *g, ir_tensor *x, int from, int to); /* 1, -1: NCHW to NHWC */
ir_tensor *ir_slice(ir_graph *g, ir_tensor *x, int axis, int start, int size, int step);
ir_tensor *ir_expand(ir_graph *g, ir_tensor *x, ir_shape shape); /* both ways, as ONNX does */
ir_tensor *ir_tile(ir_graph *g, ir_tensor *x, int axis, int times);
ir_tensor *ir_concat(ir_graph *g, ir_tensor *const *parts, int count, int axis);
ir_tensor *ir_pad(ir_graph *g, ir_tensor *x, ir_pad_attrs a); /* a negative amount crops */
ir_tensor *ir_gather(ir_graph *g, ir_tensor *x, ir_tensor *indices, int axis); /* any rank */

/* On [N, H, W, C]. The deep tensor's channels are (y, x, c), or (c, y, x) if channel_major. */
ir_tensor *ir_depth_to_space(ir_graph *g, ir_tensor *x, int block_h, int block_w,
                             bool channel_major);
ir_tensor *ir_space_to_depth(ir_graph *g, ir_tensor *x, int block_h, int block_w,
                             bool channel_major);

/* Marks the tensors made since graph->tensor_count was `first`, except `result`, as internal. For
 * an operator built from steps too delicate for 8 bits. Returns `result`. */
ir_tensor *ir_seal(ir_graph *g, int first, ir_tensor *result);

#endif
