/* ONNX's convolutions and pools. A signal of one axis is an image of one row. */
#include "frontends/onnx/operators.h"

enum { PAD_GIVEN, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER };

static int padding_rule(translator *t)
{
    return *tr_text(t, "auto_pad", "")
               ? tr_choice(t, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER", PAD_GIVEN)
               : PAD_GIVEN;
}

static int spatial_axes_of(translator *t)
{
    int count = t->in[0]->shape.rank - 2;
    if (count != 1 && count != 2)
        tr_refuse(t, "its input has the shape %s; only 1 or 2 spatial axes are supported",
                  ir_shape_text(t->scratch, &t->in[0]->shape));
    return count;
}

/* For an image or weights: [A, B, (H), W] to [A, H, W, B]. */
static ir_tensor *to_image(translator *t, ir_tensor *x)
{
    if (x->shape.rank != t->in[0]->shape.rank)
        tr_refuse(t, "weights of shape %s do not fit an input of shape %s",
                  ir_shape_text(t->scratch, &x->shape),
                  ir_shape_text(t->scratch, &t->in[0]->shape));
    x = ir_move_axis(t->g, x, 1, -1);
    return x->shape.rank == 3 ? op_unsqueeze(t->g, x, 1) : x;
}

static ir_tensor *from_image(translator *t, ir_tensor *y)
{
    return ir_move_axis(t->g, t->in[0]->shape.rank == 3 ? op_squeeze(t->g, y, 1U << 1) : y, -1, 1);
}

/* Reads a value for each spatial axis into the end of `pair`. Returns whether there were any. */
static bool read_pair(translator *t, const char *name, int spatial_axes, int *pair)
{
    int count = tr_ints(t, name, pair + 2 - spatial_axes, spatial_axes);
    if (count && count != spatial_axes)
        tr_refuse(t, "its attribute \"%s\" must have %d values", name, spatial_axes);
    return count;
}

ir_window onnx_window(translator *t, const ir_tensor *image, int spatial_axes, const int *kernel)
{
    ir_window w = ir_unit_window();
    bool given = read_pair(t, "kernel_shape", spatial_axes, w.kernel);
    if (!kernel && !given)
        tr_refuse(t, "it has no kernel_shape");
    for (int i = 0; kernel && i < 2; i++) {
        if (given && w.kernel[i] != kernel[i])
            tr_refuse(t, "its kernel_shape is %dx%d, and its weights are %dx%d", w.kernel[0],
                      w.kernel[1], kernel[0], kernel[1]);
        w.kernel[i] = kernel[i];
    }
    read_pair(t, "strides", spatial_axes, w.stride);
    read_pair(t, "dilations", spatial_axes, w.dilation);
    int pads[4] = {0}, count = tr_ints(t, "pads", pads, 4), rule = padding_rule(t);
    if (count && count != 2 * spatial_axes)
        tr_refuse(t, "its attribute \"pads\" must have %d values", 2 * spatial_axes);
    for (int i = 0; rule == PAD_GIVEN && i < spatial_axes; i++) {
        w.pad_before[2 - spatial_axes + i] = pads[i];
        w.pad_after[2 - spatial_axes + i] = pads[spatial_axes + i];
    }
    for (int i = 0; i < 2; i++)
        if (MIN(MIN(w.kernel[i], w.stride[i]), w.dilation[i]) < 1 ||
            MAX(MAX(w.kernel[i], w.stride[i]), w.dilation[i]) > IR_MAX_WINDOW)
            tr_refuse(t, "kernel sizes, strides and dilations must be from 1 to %d", IR_MAX_WINDOW);
    if (rule >= PAD_SAME_UPPER)
        ir_pad_same(&w, image->shape.dim[1], image->shape.dim[2], rule == PAD_SAME_LOWER);
    return w;
}

static int64_t extent_of(const ir_window *w, int axis)
{
    return (int64_t)(w->kernel[axis] - 1) * w->dilation[axis] + 1;
}

/* What is past the limit stays past it, for the builder to refuse. */
static int narrow_padding(int64_t amount)
{
    return (int)MAX(-2 * IR_MAX_WINDOW, MIN(amount, 2 * IR_MAX_WINDOW));
}

void onnx_conv(translator *t)
{
    int axes = spatial_axes_of(t);
    ir_tensor *x = to_image(t, t->in[0]), *weights = to_image(t, t->in[1]);
    ir_conv_attrs a = {onnx_window(t, x, axes, &weights->shape.dim[1]), onnx_int(t, "group", 1)};
    t->out[0] = from_image(t, ir_conv(t->g, x, weights, tr_input(t, 2), a));
}

/* From [C, H, W, O / groups] to [O, H, W, C / groups]. */
static ir_tensor *swap_channels(translator *t, ir_tensor *weights, int groups)
{
    const int *d = weights->shape.dim;
    if (groups < 1 || d[0] % groups)
        tr_refuse(t, "%d input channels do not divide into %d groups", d[0], groups);
    ir_tensor *y = ir_reshape(t->g, weights, IR_SHAPE(groups, d[0] / groups, d[1], d[2], d[3]));
    y = ir_transpose(t->g, y, (int[]){0, 4, 2, 3, 1});
    return ir_reshape(t->g, y, IR_SHAPE(-1, d[1], d[2], d[0] / groups));
}

static void conv_transpose(translator *t)
{
    int axes = spatial_axes_of(t), groups = onnx_int(t, "group", 1), rule = padding_rule(t);
    ir_tensor *x = to_image(t, t->in[0]),
              *weights = swap_channels(t, to_image(t, t->in[1]), groups);
    ir_window w = onnx_window(t, x, axes, &weights->shape.dim[1]);
    int extra[2] = {0}, listed[4], count = tr_ints(t, "output_shape", listed, 4);
    read_pair(t, "output_padding", axes, extra);
    if (count && count != axes && count != axes + 2)
        tr_refuse(t, "its attribute \"output_shape\" must have %d values", axes);
    for (int i = 2 - axes; i < 2; i++) {
        int64_t size = x->shape.dim[1 + i], after = w.pad_after[i];
        if (count || rule >= PAD_SAME_UPPER) {
            int64_t wanted = count ? listed[count - 2 + i] : size * w.stride[i];
            int64_t total = (size - 1) * w.stride[i] + extent_of(&w, i) + extra[i] - wanted;
            w.pad_before[i] = narrow_padding((MAX(total, 0) + (rule != PAD_SAME_UPPER)) / 2);
            after = total - w.pad_before[i];
        }
        w.pad_after[i] = narrow_padding(after - extra[i]);
    }
    t->out[0] =
        from_image(t, ir_deconv(t->g, x, weights, tr_input(t, 2), (ir_conv_attrs){w, groups}));
}

void onnx_pool(translator *t)
{
    int axes = spatial_axes_of(t);
    ir_tensor *x = to_image(t, t->in[0]);
    ir_pool_attrs a = {onnx_window(t, x, axes, NULL), t->variant};
    ir_window *w = &a.window;
    bool counts = a.average && tr_int(t, "count_include_pad", 0), up = tr_int(t, "ceil_mode", 0);
    for (int i = 0; i < 2; i++) {
        a.counted_before[i] = counts ? w->pad_before[i] : 0;
        a.counted_after[i] = counts ? w->pad_after[i] : 0;
        /* Rounding up adds a last window, unless that would start beyond the input. */
        int64_t end = (int64_t)x->shape.dim[1 + i] + w->pad_before[i];
        int64_t room = end + w->pad_after[i] - extent_of(w, i);
        int64_t start = (room + w->stride[i] - 1) / w->stride[i] * w->stride[i];
        if (up && start > room && start < end && room > -w->stride[i])
            w->pad_after[i] = narrow_padding(start + extent_of(w, i) - end);
    }
    t->out[0] = from_image(t, ir_pool(t->g, x, a));
}

void onnx_global_pool(translator *t)
{
    unsigned spatial = ((1U << t->in[0]->shape.rank) - 1) & ~3U;
    t->out[0] = ir_reduce(t->g, (rt_reduction)t->variant, t->in[0], spatial, true);
}

const tr_operator onnx_windows[] = {
    {"AveragePool", onnx_pool, 1, true},
    {"Conv", onnx_conv, 2},
    {"ConvTranspose", conv_transpose, 2},
    {"GlobalAveragePool", onnx_global_pool, 1, REDUCE_MEAN},
    {"GlobalMaxPool", onnx_global_pool, 1, REDUCE_MAX},
    {"MaxPool", onnx_pool, 1, false,
     "storage_order"}, /* that orders the indices, which we refuse */
    {NULL},
};
