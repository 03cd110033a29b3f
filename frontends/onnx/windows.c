/* ONNX's convolutions and pools. A signal is an image of one row, and a volume is a batch of
 * images with a second window along its depth. */
#include "frontends/onnx/operators.h"

#include <limits.h>
#include <string.h>

#define MAX_SPATIAL_AXES 3

enum { PAD_GIVEN, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER };

static int padding_rule(translator *t)
{
    return *tr_text(t, "auto_pad", "")
               ? tr_choice(t, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER", PAD_GIVEN)
               : PAD_GIVEN;
}

static int spatial_axes_of(translator *t, int most)
{
    int count = t->in[0]->shape.rank - 2;
    if (count < 1 || count > most)
        tr_refuse(t, "its input has the shape %s; only 1 to %d spatial axes are supported",
                  ir_shape_text(t->scratch, &t->in[0]->shape), most);
    return count;
}

/* For an input or weights: from [A, B, spatial...] to [A, spatial..., B], with a height of 1 for a
 * signal. */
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

/* Reads an attribute with `sets` values for each spatial axis. Those of axes `first` and the next
 * go into `pairs`, where such an axis exists. */
static bool read_pairs(translator *t, const char *name, int first, int sets, int *const *pairs)
{
    int axes = t->in[0]->shape.rank - 2, values[2 * MAX_SPATIAL_AXES];
    int count = tr_ints(t, name, values, COUNT_OF(values));
    if (count && count != sets * axes)
        tr_refuse(t, "its attribute \"%s\" must have %d values", name, sets * axes);
    for (int i = 0; count && i < 2 * sets; i++)
        if (first + i % 2 >= 0)
            pairs[i / 2][i % 2] = values[i / 2 * axes + first + i % 2];
    return count;
}

ir_window onnx_window(translator *t, int first, const ir_tensor *weights)
{
    ir_window w = ir_unit_window();
    bool given = read_pairs(t, "kernel_shape", first, 1, (int *[]){w.kernel});
    if (!weights && !given)
        tr_refuse(t, "it has no kernel_shape");
    read_pairs(t, "strides", first, 1, (int *[]){w.stride});
    read_pairs(t, "dilations", first, 1, (int *[]){w.dilation});
    read_pairs(t, "pads", first, 2, (int *[]){w.pad_before, w.pad_after});
    int rule = padding_rule(t), size[2] = {1, 1};
    for (int i = first < 0; i < 2; i++) {
        int stored = weights ? weights->shape.dim[2 + first + i] : w.kernel[i];
        if (given && w.kernel[i] != stored)
            tr_refuse(t, "its kernel_shape does not fit weights of shape %s",
                      ir_shape_text(t->scratch, &weights->shape));
        w.kernel[i] = stored;
        size[i] = t->in[0]->shape.dim[2 + first + i];
        if (MIN(MIN(w.kernel[i], w.stride[i]), w.dilation[i]) < 1 ||
            MAX(MAX(w.kernel[i], w.stride[i]), w.dilation[i]) > IR_MAX_WINDOW)
            tr_refuse(t, "kernel sizes, strides and dilations must be from 1 to %d", IR_MAX_WINDOW);
        if (rule == PAD_VALID)
            w.pad_before[i] = w.pad_after[i] = 0;
    }
    if (rule >= PAD_SAME_UPPER)
        ir_pad_same(&w, size[0], size[1], rule == PAD_SAME_LOWER);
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

/* From [N, D, H, W, C] to [N * D, H, W, C], and back. */
static ir_tensor *as_images(ir_graph *g, ir_tensor *x)
{
    const int *d = x->shape.dim;
    return ir_reshape(g, x, IR_SHAPE(-1, d[2], d[3], d[4]));
}

static ir_tensor *as_volumes(translator *t, ir_tensor *y)
{
    const int *d = y->shape.dim;
    return ir_reshape(t->g, y, IR_SHAPE(t->in[0]->shape.dim[0], -1, d[1], d[2], d[3]));
}

/* From [N, D, H, W, C] to images whose channels are each channel's taps along the depth, which is
 * the window's second axis. */
static ir_tensor *unfold_depth(translator *t, ir_tensor *x, ir_window w)
{
    ir_graph *g = t->g;
    x = ir_pad(g, x, (ir_pad_attrs){PAD_CONSTANT, {0, w.pad_before[1]}, {0, w.pad_after[1]}});
    if (x->shape.dim[1] < extent_of(&w, 1))
        tr_refuse(t, "its window does not fit a depth of %d", x->shape.dim[1]);
    int depth = (int)((x->shape.dim[1] - extent_of(&w, 1)) / w.stride[1]) + 1;
    ir_tensor **taps = POOL_NEW(t->scratch, ir_tensor *, w.kernel[1]);
    for (int k = 0; k < w.kernel[1]; k++)
        taps[k] = op_unsqueeze(g, ir_slice(g, x, 1, k * w.dilation[1], depth, w.stride[1]), -1);
    const int *d = x->shape.dim;
    return ir_reshape(g, ir_concat(g, taps, w.kernel[1], -1),
                      IR_SHAPE(d[0] * depth, d[2], d[3], -1));
}

/* Weights [O, D, H, W, C] for those images. */
static ir_tensor *unfold_weights(ir_graph *g, ir_tensor *weights)
{
    const int *d = weights->shape.dim;
    return ir_reshape(g, ir_move_axis(g, weights, 1, -1), IR_SHAPE(d[0], d[2], d[3], -1));
}

void onnx_conv(translator *t)
{
    int axes = spatial_axes_of(t, MAX_SPATIAL_AXES);
    ir_tensor *x = to_image(t, t->in[0]), *weights = to_image(t, t->in[1]);
    if (axes == 3) {
        x = unfold_depth(t, x, onnx_window(t, -1, t->in[1]));
        weights = unfold_weights(t->g, weights);
    }
    ir_conv_attrs a = {onnx_window(t, axes - 2, t->in[1]), onnx_int(t, "group", 1)};
    ir_tensor *y = ir_conv(t->g, x, weights, tr_input(t, 2), a);
    t->out[0] = from_image(t, axes == 3 ? as_volumes(t, y) : y);
}

/* From [C, O / groups, spatial...] to [O, C / groups, spatial...]. */
static ir_tensor *swap_channels(translator *t, ir_tensor *weights, int groups)
{
    ir_shape s = weights->shape;
    if (s.rank < 3 || groups < 1 || s.dim[0] % groups)
        tr_refuse(t, "weights of shape %s do not divide into %d groups",
                  ir_shape_text(t->scratch, &s), groups);
    ir_tensor *y = ir_reshape(t->g, weights, IR_SHAPE(groups, s.dim[0] / groups, s.dim[1], -1));
    s.dim[1] = s.dim[0] / groups;
    s.dim[0] = -1;
    return ir_reshape(t->g, ir_move_axis(t->g, y, 1, 2), s);
}

/* As onnx_window, with the cropping of a transposed convolution. */
static ir_window transposed_window(translator *t, int first)
{
    ir_window w = onnx_window(t, first, t->in[1]);
    int axes = t->in[0]->shape.rank - 2, rule = padding_rule(t), extra[2] = {0};
    int listed[MAX_SPATIAL_AXES + 2], count = tr_ints(t, "output_shape", listed, COUNT_OF(listed));
    read_pairs(t, "output_padding", first, 1, (int *[]){extra});
    if (count && count != axes && count != axes + 2)
        tr_refuse(t, "its attribute \"output_shape\" must have %d values", axes);
    for (int i = first < 0; i < 2; i++) {
        int64_t size = t->in[0]->shape.dim[2 + first + i], after = w.pad_after[i];
        if (count || rule >= PAD_SAME_UPPER) {
            int64_t wanted = count ? listed[count - axes + first + i] : size * w.stride[i];
            int64_t total = (size - 1) * w.stride[i] + extent_of(&w, i) + extra[i] - wanted;
            w.pad_before[i] = narrow_padding((MAX(total, 0) + (rule != PAD_SAME_UPPER)) / 2);
            after = total - w.pad_before[i];
        }
        w.pad_after[i] = narrow_padding(after - extra[i]);
    }
    return w;
}

/* Along the depth, a transposed convolution is a plain one on planes with zeros between them. */
static ir_tensor *spread_depth(translator *t, ir_tensor *x)
{
    ir_window w = transposed_window(t, -1);
    ir_shape s = x->shape;
    x = ir_reshape(t->g, x, IR_SHAPE(s.dim[0], s.dim[1], 1, -1));
    x = ir_pad(t->g, x, (ir_pad_attrs){PAD_CONSTANT, {0}, {0, 0, w.stride[1] - 1}});
    s.dim[1] = -1;
    w.pad_before[1] = narrow_padding(extent_of(&w, 1) - 1 - w.pad_before[1]);
    w.pad_after[1] = narrow_padding(extent_of(&w, 1) - w.stride[1] - w.pad_after[1]);
    w.stride[1] = 1;
    return unfold_depth(t, ir_reshape(t->g, x, s), w);
}

static void conv_transpose(translator *t)
{
    ir_graph *g = t->g;
    int axes = spatial_axes_of(t, MAX_SPATIAL_AXES), groups = onnx_int(t, "group", 1);
    ir_tensor *x = to_image(t, t->in[0]);
    ir_tensor *weights = to_image(t, swap_channels(t, t->in[1], groups));
    if (axes == 3) {
        x = spread_depth(t, x);
        weights = unfold_weights(g, op_slice(g, weights, 1, -1, INT_MIN, -1));
    }
    ir_conv_attrs a = {transposed_window(t, axes - 2), groups};
    ir_tensor *y = ir_deconv(g, x, weights, tr_input(t, 2), a);
    t->out[0] = from_image(t, axes == 3 ? as_volumes(t, y) : y);
}

/* Over spatial axis `first` and the next, which are the height and width of x. */
static ir_pool_attrs pool_attrs(translator *t, const ir_tensor *x, int first)
{
    ir_pool_attrs a = {onnx_window(t, first, NULL), t->variant};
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
    return a;
}

/* For each output pixel and tap, the input pixel that it reads. A tap in the padding repeats its
 * nearest one, which leaves the first maximum where it is. */
static ir_tensor *tap_pixels(ir_graph *g, const ir_window *w, const int *in, const int *out,
                             bool column_major)
{
    int64_t *pixel;
    ir_tensor *y = ir_new_ints(g, IR_SHAPE(out[0], out[1], w->kernel[0], w->kernel[1]), &pixel);
    int taps = w->kernel[0] * w->kernel[1];
    for (int i = 0; i < out[0] * out[1] * taps; i++) {
        int place[] = {i / taps / out[1], i / taps % out[1]};
        int tap[] = {i % taps / w->kernel[1], i % w->kernel[1]}, at[2];
        for (int k = 0; k < 2; k++) {
            int start = place[k] * w->stride[k] - w->pad_before[k], step = w->dilation[k];
            int first = start < 0 ? (step - 1 - start) / step : 0,
                last = (in[k] - 1 - start) / step;
            at[k] = start + MAX(first, MIN(tap[k], last)) * step;
        }
        pixel[i] = column_major ? (int64_t)at[1] * in[0] + at[0] : (int64_t)at[0] * in[1] + at[1];
    }
    return ir_reshape(g, y, IR_SHAPE(-1, taps));
}

/* Where the maxima of a pool over `image` lie in the flattened input. */
static ir_tensor *maxima(translator *t, const ir_window *w, const ir_tensor *image,
                         const ir_tensor *pooled)
{
    ir_graph *g = t->g;
    const int *in = &image->shape.dim[1], *out = &pooled->shape.dim[1];
    int total = (int)ir_elements(&image->shape), area = in[0] * in[1];
    if (total > IR_MAX_INDEX)
        tr_refuse(t, "indices reach at most %d elements, and its input has %d", IR_MAX_INDEX,
                  total);
    ir_tensor *taps = tap_pixels(g, w, in, out, false);
    ir_tensor *y = ir_gather(g, ir_reshape(g, t->in[0], IR_SHAPE(-1, area)), taps, 1);
    y = ir_reduce(g, REDUCE_ARG_MAX, y, 1U << 2, false);
    y = ir_binary(g, BINARY_ADD, y, op_count(g, 0, out[0] * out[1], ir_channels(taps)));
    taps = tap_pixels(g, w, in, out, tr_int(t, "storage_order", 0));
    y = ir_gather(g, ir_reshape(g, taps, IR_SHAPE(-1)), y, 0);
    y = ir_binary(g, BINARY_ADD, y, op_unsqueeze(g, op_count(g, 0, total / area, area), 1));
    return ir_reshape(g, y, t->out[0]->shape);
}

void onnx_pool(translator *t)
{
    ir_graph *g = t->g;
    int axes = spatial_axes_of(t, MAX_SPATIAL_AXES);
    ir_tensor *x = to_image(t, t->in[0]);
    x = axes == 3 ? as_images(g, x) : x;
    ir_pool_attrs a = pool_attrs(t, x, axes - 2);
    ir_tensor *y = ir_pool(g, x, a);
    if (axes == 3) {
        ir_shape s = as_volumes(t, y)->shape;
        y = ir_reshape(g, y, IR_SHAPE(s.dim[0], 1, s.dim[1], -1));
        s.dim[1] = -1;
        y = ir_reshape(g, ir_pool(g, y, pool_attrs(t, y, -1)), s);
    }
    t->out[0] = from_image(t, y);
    if (!a.average && axes < 3 && tr_needed(t, 1))
        t->out[1] = maxima(t, &a.window, x, y);
}

static void max_unpool(translator *t)
{
    ir_graph *g = t->g;
    int axes = spatial_axes_of(t, 2), listed[IR_MAX_RANK];
    ir_window w = onnx_window(t, axes - 2, NULL);
    ir_shape s = t->in[0]->shape;
    for (int i = 2 - axes; i < 2; i++) {
        int *size = &s.dim[axes + i];
        int64_t spread =
            (*size - 1LL) * w.stride[i] + w.kernel[i] - w.pad_before[i] - w.pad_after[i];
        *size = (int)MAX(-2, MIN(spread, IR_MAX_ELEMENTS));
    }
    /* The indices count in the tensor that was pooled, whose shape this is. */
    if (tr_input_ints(t, 2, "output shape", listed, s.rank) == s.rank)
        memcpy(s.dim, listed, (size_t)s.rank * sizeof *listed);
    ir_tensor *zeros = ir_reshape(g, ir_expand(g, ir_scalar(g, 0), s), IR_SHAPE(-1));
    ir_tensor *at = ir_reshape(g, t->in[1], IR_SHAPE(-1));
    t->out[0] = ir_reshape(g, op_scatter_elements(g, zeros, at, t->in[0], 0, -1), s);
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
    {"MaxPool", onnx_pool, 1, false, "storage_order"}, /* which matters only to the indices */
    {"MaxUnpool", max_unpool, 2},
    {NULL},
};
