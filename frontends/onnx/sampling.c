/* ONNX's operators that work with coordinates: resizing, sampling and the choice of boxes. */
#include "frontends/onnx/operators.h"
#include "ir/resize.h"

#include <limits.h>
#include <math.h>

/* A constant input, or NULL if it is omitted or empty. Refuses any but `count` values. */
static const ir_tensor *optional_list(translator *t, int input, const char *role, int count)
{
    if (!tr_input(t, input) || !ir_elements(&t->in[input]->shape))
        return NULL;
    if (ir_elements(&t->in[input]->shape) != (size_t)count)
        tr_refuse(t, "its %s must have %d values", role, count);
    return tr_constant(t, input, role);
}

static void set_axis(translator *t, ir_resize_spec *spec, int axis, double size, float scale)
{
    int from = t->in[0]->shape.dim[axis];
    if (!(size >= 1 && size <= IR_MAX_ELEMENTS))
        tr_refuse(t, "it would resize axis %d from %d to %g", axis, from, size);
    if (size != from || (scale && scale != 1) || spec->transform == RESIZE_CROP) {
        spec->size[axis] = (int)size;
        spec->scale[axis] = scale;
    }
}

static void scale_axes(translator *t, ir_resize_spec *spec, const ir_tensor *scales,
                       const int *axes, int count)
{
    for (int i = 0; i < count; i++) {
        float scale = (float)ir_value(scales, (size_t)i);
        float size = scale * (float)t->in[0]->shape.dim[axes[i]];
        if (spec->transform == RESIZE_ALIGN_CORNERS && size - floorf(size) > 1e-4F * size)
            tr_refuse(t,
                      "with align_corners and a scaled size of %g, ONNX and its runtimes give "
                      "different results; export it with sizes instead of scales",
                      size);
        set_axis(t, spec, axes[i], floorf(size), scale);
    }
}

static void size_axes(translator *t, ir_resize_spec *spec, const ir_tensor *sizes, const int *axes,
                      int count, int policy)
{
    const int *from = t->in[0]->shape.dim;
    float common = 0;
    for (int i = 0; policy && i < count; i++) {
        float scale = (float)ir_value(sizes, (size_t)i) / (float)from[axes[i]];
        common = !i ? scale : policy == 1 ? MIN(common, scale) : MAX(common, scale);
    }
    for (int i = 0; i < count; i++)
        set_axis(t, spec, axes[i],
                 policy ? roundf(common * (float)from[axes[i]]) : ir_value(sizes, (size_t)i),
                 common);
}

/* Upsample, and Resize before operator set 11. */
static void upsample(translator *t)
{
    ir_resize_spec spec = {tr_choice(t, "mode", "nearest linear bilinear", 0) ? RESIZE_LINEAR
                                                                              : RESIZE_NEAREST,
                           RESIZE_ASYMMETRIC, RESIZE_FLOOR};
    int axes[IR_MAX_RANK], count = onnx_axes(t, INT_MAX, t->in[0]->shape.rank, axes);
    const src_attr *a = tr_attr(t, "scales");
    const ir_tensor *scales = optional_list(t, 1, "scales", count);
    if (a && a->reals && a->count == count)
        scales = ir_reals(t->g, IR_SHAPE(count), a->reals);
    else if (!scales && count == 4 && tr_attr(t, "width_scale"))
        scales =
            ir_reals(t->g, IR_SHAPE(4),
                     (float[]){1, 1, tr_real(t, "height_scale", 0), tr_real(t, "width_scale", 0)});
    if (!scales)
        tr_refuse(t, "it needs a scale for each of %d axes", count);
    scale_axes(t, &spec, scales, axes, count);
    /* A nearest filter rounds up on the axes that shrink. */
    ir_resize_spec shrink = spec;
    shrink.rounding = RESIZE_CEIL;
    for (int k = 0; k < count; k++)
        (spec.scale[k] < 1 && spec.filter == RESIZE_NEAREST ? &spec : &shrink)->size[k] = 0;
    t->out[0] = ir_resize(t->g, ir_resize(t->g, t->in[0], &shrink), &spec);
}

static void resize(translator *t)
{
    if (t->node->version < 11) {
        upsample(t);
        return;
    }
    /* The choices are in the order of the enums. */
    ir_resize_spec spec = {
        .filter = tr_choice(t, "mode", "nearest linear cubic", RESIZE_NEAREST),
        .transform = tr_choice(t, "coordinate_transformation_mode",
                               "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
                               "asymmetric tf_half_pixel_for_nn tf_crop_and_resize",
                               RESIZE_HALF_PIXEL),
        .rounding = tr_choice(t, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil",
                              RESIZE_HALF_DOWN),
        .antialias = tr_int(t, "antialias", 0),
        .exclude_outside = tr_int(t, "exclude_outside", 0),
        .cubic_a = tr_real(t, "cubic_coeff_a", -0.75F),
        .fill = tr_real(t, "extrapolation_value", 0)};
    int policy = tr_choice(t, "keep_aspect_ratio_policy", "stretch not_larger not_smaller", 0);
    int axes[IR_MAX_RANK], count = onnx_axes(t, INT_MAX, t->in[0]->shape.rank, axes);
    if (spec.transform == RESIZE_CROP) {
        const ir_tensor *region = optional_list(t, 1, "region", 2 * count);
        for (int i = 0; i < count; i++) {
            spec.from[axes[i]] = region ? (float)ir_value(region, (size_t)i) : 0;
            spec.to[axes[i]] = region ? (float)ir_value(region, (size_t)count + (size_t)i) : 1;
        }
    }
    const ir_tensor *scales = optional_list(t, 2, "scales", count);
    const ir_tensor *sizes = optional_list(t, 3, "sizes", count);
    if (sizes)
        size_axes(t, &spec, sizes, axes, count, policy);
    else if (scales)
        scale_axes(t, &spec, scales, axes, count);
    else
        tr_refuse(t, "it has neither scales nor sizes");
    t->out[0] = ir_resize(t->g, t->in[0], &spec);
}

static ir_tensor *pair(ir_graph *g, float x, float y)
{
    return ir_reals(g, IR_SHAPE(2), (float[]){x, y});
}

static ir_tensor *sample(ir_graph *g, ir_tensor *image, ir_tensor *points, bool nearest)
{
    ir_node proto = {.op = OP_SAMPLE, .sample.nearest = nearest};
    return *ir_emit(g, &proto, (ir_tensor *[]){image, points}, 2);
}

static void require_image(translator *t, int input)
{
    if (t->in[input]->shape.rank != 4)
        tr_refuse(t, "input %d has the shape %s; only 2 spatial axes are supported", input,
                  ir_shape_text(t->scratch, &t->in[input]->shape));
}

static void grid_sample(translator *t)
{
    enum { ZEROS, BORDER, REFLECTION };
    ir_graph *g = t->g;
    require_image(t, 0);
    bool nearest = tr_choice(t, "mode", "linear bilinear nearest", 0) == 2;
    int outside = tr_choice(t, "padding_mode", "zeros border reflection", ZEROS);
    float inset = tr_int(t, "align_corners", 0) ? 1 : 0;
    ir_tensor *image = ir_move_axis(g, t->in[0], 1, -1), *at = t->in[1];
    float width = (float)image->shape.dim[2], height = (float)image->shape.dim[1];
    int first = g->tensor_count;
    if (outside == REFLECTION) { /* a triangle wave that is the identity from -1 to 1 */
        at = op_binary(g, TR_FLOOR_MOD, ir_binary(g, BINARY_SUB, at, ir_scalar(g, 1)),
                       ir_scalar(g, 4));
        at = op_unary(g, FN_ABS, ir_binary(g, BINARY_SUB, at, ir_scalar(g, 2)));
        at = ir_binary(g, BINARY_SUB, at, ir_scalar(g, 1));
    }
    at = op_affine(g, at, -1, pair(g, (width - inset) / 2, (height - inset) / 2),
                   pair(g, (width - 1) / 2, (height - 1) / 2));
    if (outside != ZEROS)
        at = ir_binary(g, BINARY_MIN, ir_clamp(g, at, 0, INFINITY), pair(g, width - 1, height - 1));
    t->out[0] = ir_move_axis(g, ir_seal(g, first, sample(g, image, at, nearest)), -1, 1);
}

static void affine_grid(translator *t)
{
    ir_graph *g = t->g;
    int size[IR_MAX_RANK], inset = tr_int(t, "align_corners", 0) != 0;
    if (tr_input_ints(t, 1, "size", size, IR_MAX_RANK) != 4)
        tr_refuse(t, "only 2 spatial axes are supported");
    float *at;
    ir_tensor *points = ir_new_reals(g, IR_SHAPE(size[2], size[3], 3), &at);
    for (int i = 0; i < size[2] * size[3]; i++) {
        int pixel[] = {i % size[3], i / size[3]};
        for (int k = 0; k < 2; k++)
            *at++ = (float)(2 * pixel[k] + 1 - inset) / (float)MAX(size[3 - k] - inset, 1) - 1;
        *at++ = 1;
    }
    int first = g->tensor_count;
    ir_tensor *theta = op_unsqueeze(g, op_unsqueeze(g, t->in[0], 1), 1);
    ir_tensor *terms = ir_binary(g, BINARY_MUL, theta, op_unsqueeze(g, points, 2));
    t->out[0] =
        ir_seal(g, first, ir_reduce(g, REDUCE_SUM, terms, 1U << (terms->shape.rank - 1), false));
}

/* Where each tap of each output pixel lies without an offset: [pixels, taps, 2], as x and y. */
static ir_tensor *tap_positions(ir_graph *g, const ir_window *w, int rows, int columns)
{
    float *at;
    int taps = w->kernel[0] * w->kernel[1];
    ir_tensor *y = ir_new_reals(g, IR_SHAPE(rows * columns, taps, 2), &at);
    for (int pixel = 0; pixel < rows * columns; pixel++) {
        for (int tap = 0; tap < taps; tap++) {
            int64_t out[] = {pixel / columns, pixel % columns};
            int64_t in[] = {tap / w->kernel[1], tap % w->kernel[1]};
            for (int i = 1; i >= 0; i--)
                *at++ = (float)(out[i] * w->stride[i] + in[i] * w->dilation[i] - w->pad_before[i]);
        }
    }
    return y;
}

/* Samples every tap of every pixel, each offset group as an image of its own, then convolves along
 * the taps. */
static void deform_conv(translator *t)
{
    ir_graph *g = t->g;
    for (int i = 0; i < 3; i++)
        require_image(t, i);
    ir_tensor *image = ir_move_axis(g, t->in[0], 1, -1),
              *weights = ir_move_axis(g, t->in[1], 1, -1);
    ir_window w = onnx_window(t, 0, t->in[1]);
    const int *d = image->shape.dim, *out = t->in[2]->shape.dim;
    int parts = onnx_int(t, "offset_group", 1), taps = w.kernel[0] * w.kernel[1];
    if (parts < 1 || d[3] % parts || !d[3] || out[0] != d[0] || out[1] != 2LL * parts * taps)
        tr_refuse(t, "offsets of shape %s do not fit %d groups of %d taps",
                  ir_shape_text(t->scratch, &t->in[2]->shape), parts, taps);
    int images = d[0] * parts, pixels = out[2] * out[3], depth = d[3] / parts;
    image = ir_move_axis(g, ir_reshape(g, image, IR_SHAPE(d[0], d[1], d[2], parts, depth)), 3, 1);
    image = ir_reshape(g, image, IR_SHAPE(images, d[1], d[2], depth));

    ir_tensor *at =
        ir_move_axis(g, ir_reshape(g, t->in[2], IR_SHAPE(images, taps, 2, pixels)), 3, 1);
    at = ir_slice(g, at, 3, 1, 2, -1);
    int first = g->tensor_count;
    at = ir_binary(g, BINARY_ADD, at, tap_positions(g, &w, out[2], out[3]));
    ir_tensor *y = ir_seal(g, first, sample(g, image, at, false));
    if (tr_input(t, 4)) {
        ir_tensor *mask = ir_reshape(g, t->in[4], IR_SHAPE(images, taps, 1, pixels));
        y = ir_binary(g, BINARY_MUL, y, ir_move_axis(g, mask, 3, 1));
    }
    y = ir_move_axis(g, ir_reshape(g, y, IR_SHAPE(d[0], parts, pixels, taps, depth)), 1, 3);

    int groups = onnx_int(t, "group", 1), row = groups == 1 ? 1 : taps; /* one group is pointwise */
    y = ir_reshape(g, y, IR_SHAPE(d[0], pixels, row, -1));
    weights = ir_reshape(g, weights, IR_SHAPE(weights->shape.dim[0], 1, row, -1));
    y = ir_conv(g, y, weights, tr_input(t, 3), (ir_conv_attrs){ir_unit_window(), groups});
    t->out[0] = ir_move_axis(g, ir_reshape(g, y, IR_SHAPE(d[0], out[2], out[3], -1)), -1, 1);
}

static void non_max_suppression(translator *t)
{
    ir_graph *g = t->g;
    ir_tensor *in[] = {t->in[0], t->in[1]};
    int first = g->tensor_count, most = 0;
    if (tr_int(t, "center_point_box", 0)) {
        ir_tensor *centre = ir_slice(g, in[0], -1, 0, 2, 1);
        ir_tensor *half =
            ir_binary(g, BINARY_MUL, ir_slice(g, in[0], -1, 2, 2, 1), ir_scalar(g, 0.5F));
        ir_tensor *corners[] = {ir_binary(g, BINARY_SUB, centre, half),
                                ir_binary(g, BINARY_ADD, centre, half)};
        in[0] = ir_concat(g, corners, 2, -1);
    }
    tr_input_ints(t, 2, "number of boxes", &most, 1);
    ir_node proto = {.op = OP_NMS,
                     .nms = {MIN(most, ir_channels(in[1])), onnx_scalar(t, 3, "IoU threshold", 0),
                             onnx_scalar(t, 4, "score threshold", -INFINITY)}};
    t->out[0] = ir_seal(g, first, *ir_emit(g, &proto, in, 2));
    ctx_log(g->ctx, LOG_NOTE,
            "NonMaxSuppression \"%s\" always gives %d rows; the unused ones are -1", t->node->name,
            t->out[0]->shape.dim[0]);
}

const tr_operator onnx_sampling[] = {
    {"AffineGrid", affine_grid, 2},
    {"DeformConv", deform_conv, 3},
    {"GridSample", grid_sample, 2},
    {"NonMaxSuppression", non_max_suppression, 2},
    {"Resize", resize, 1},
    {"Upsample", upsample, 1},
    {NULL},
};
