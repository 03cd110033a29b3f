/* Layers that work on the rows and columns of an image. */
#include "frontends/caffe/caffe.h"

#include "ir/resize.h"

ir_tensor *caffe_image(translator *t)
{
    if (t->in[0]->shape.rank != 4)
        tr_refuse(t, "its bottom has the shape %s, but only [N, C, H, W] is supported",
                  ir_shape_text(t->scratch, &t->in[0]->shape));
    return t->in[0];
}

/* Reads `joint`, which has a value for both axes or one for each, or else <stem>_h and <stem>_w.
 * The lowest allowed value is `least`. */
static void read_pair(translator *t, const char *section, const char *joint, const char *stem,
                      int least, int absent, int pair[2])
{
    int count = tr_ints(t, pool_printf(t->scratch, "%s.%s", section, joint), pair, 2);
    pair[0] = count ? pair[0] : absent;
    pair[1] = count > 1 ? pair[1] : pair[0];
    for (int axis = 0; axis < 2; axis++) {
        const char *name = pool_printf(t->scratch, "%s.%s_%c", section, stem, "hw"[axis]);
        int value = caffe_int(t, name, pair[axis]);
        if (count && value != pair[axis])
            tr_refuse(t, "%s contradicts %s; remove one", name, joint);
        if (value < least || value > IR_MAX_WINDOW)
            tr_refuse(t, "set %s, or %s_h and %s_w, to between %d and %d", joint, stem, stem, least,
                      IR_MAX_WINDOW);
        pair[axis] = value;
    }
}

static ir_window read_window(translator *t, const char *section, bool global)
{
    ir_window w = ir_unit_window();
    if (!global)
        read_pair(t, section, "kernel_size", "kernel", 1, 0, w.kernel);
    read_pair(t, section, "stride", "stride", 1, 1, w.stride);
    read_pair(t, section, "pad", "pad", 0, 0, w.pad_before);
    w.pad_after[0] = w.pad_before[0];
    w.pad_after[1] = w.pad_before[1];
    return w;
}

/* As [O, KH, KW, C / groups]. */
static ir_tensor *read_filters(translator *t, int outputs, int channels, const ir_conv_attrs *a)
{
    int groups = a->groups, h = a->window.kernel[0], w = a->window.kernel[1];
    if (groups < 1 || outputs < 1 || channels % groups || outputs % groups)
        tr_refuse(t, "%d groups do not divide %d input channels and num_output %d", groups,
                  channels, outputs);
    if (t->variant != CAFFE_DECONVOLUTION)
        return ir_move_axis(
            t->g, caffe_blob(t, 0, "weights", IR_SHAPE(outputs, channels / groups, h, w)), 1, -1);
    ir_tensor *f = caffe_blob(t, 0, "weights", IR_SHAPE(channels, outputs / groups, h, w));
    f = ir_reshape(t->g, f, IR_SHAPE(groups, channels / groups, outputs / groups, h, w));
    return ir_reshape(t->g, ir_move_axis(t->g, f, 1, -1),
                      IR_SHAPE(outputs, h, w, channels / groups));
}

void caffe_convolution(translator *t)
{
    ir_graph *g = t->g;
    int channels = caffe_image(t)->shape.dim[1];
    bool depthwise = t->variant == CAFFE_DEPTHWISE;
    int outputs = caffe_int(t, "convolution_param.num_output", depthwise ? channels : 0);
    ir_conv_attrs a = {read_window(t, "convolution_param", false),
                       caffe_int(t, "convolution_param.group", 1)};
    a.groups = depthwise && a.groups == 1 ? channels : a.groups;
    if (tr_ints(t, "convolution_param.dilation", a.window.dilation, 2) == 1)
        a.window.dilation[1] = a.window.dilation[0];
    if (ir_axis(g, tr_int(t, "convolution_param.axis", 1), 4) != 1)
        tr_refuse(t, "only axis 1 can hold the channels; add a Reshape before it");

    ir_tensor *filters = read_filters(t, outputs, channels, &a);
    bool biased = tr_int(t, "convolution_param.bias_term", 1);
    ir_tensor *bias = biased ? caffe_blob(t, 1, "bias", IR_SHAPE(outputs)) : NULL;
    caffe_no_more_blobs(t, 1 + biased);
    for (int i = 0; i < MIN(t->in_count, t->out_count); i++) {
        ir_tensor *x = ir_move_axis(g, t->in[i], 1, -1);
        x = (t->variant == CAFFE_DECONVOLUTION ? ir_deconv : ir_conv)(g, x, filters, bias, a);
        t->out[i] = ir_move_axis(g, x, -1, 1);
    }
}

/* An average counts the stated padding, but not what rounding the size up adds to it. */
static ir_tensor *pool_image(ir_graph *g, ir_tensor *x, ir_window w, bool average, bool round_up)
{
    ir_pool_attrs a = {w, average};
    for (int i = 0; i < 2; i++) {
        int size = x->shape.dim[2 + i], pad = w.pad_before[i], stride = w.stride[i];
        int room = size + 2 * pad - w.kernel[i];
        int last = (room + (round_up ? stride - 1 : 0)) / stride * stride;
        if ((w.pad_before[0] || w.pad_before[1]) && last >= size + pad)
            last -= stride;
        a.window.pad_after[i] = MAX(last + w.kernel[i] - size - pad, 0);
        if (!round_up && room < 0)
            a.window.pad_after[i] = pad; /* for the builder to refuse */
        a.counted_before[i] = pad;
        a.counted_after[i] = MIN(pad, a.window.pad_after[i]);
    }
    return ir_move_axis(g, ir_pool(g, ir_move_axis(g, x, 1, -1), a), -1, 1);
}

void caffe_pooling(translator *t)
{
    ir_tensor *x = caffe_image(t);
    bool average = tr_choice(t, "pooling_param.pool", "MAX AVE", 0);
    bool global = tr_int(t, "pooling_param.global_pooling", 0);
    bool round_up = !tr_choice(t, "pooling_param.round_mode", "CEIL FLOOR", 0);
    round_up &= tr_int(t, "pooling_param.ceil_mode", 1) != 0;
    ir_window w = read_window(t, "pooling_param", global);
    if (global && (w.pad_before[0] || w.pad_before[1]))
        tr_refuse(t, "global pooling cannot have padding; remove pad");
    t->out[0] = global ? ir_reduce(t->g, average ? REDUCE_MEAN : REDUCE_MAX, x, 0xC, true)
                       : pool_image(t->g, x, w, average, round_up);
}

void caffe_lrn(translator *t)
{
    ir_graph *g = t->g;
    ir_tensor *x = caffe_image(t);
    int size = caffe_int(t, "lrn_param.local_size", 5), half = size / 2, first = g->tensor_count;
    float alpha = tr_real(t, "lrn_param.alpha", 1), beta = tr_real(t, "lrn_param.beta", 0.75F),
          k = tr_real(t, "lrn_param.k", 1);
    if (size % 2 != 1 || size > IR_MAX_WINDOW)
        tr_refuse(t, "local_size is %d, but must be odd and at most %d", size, IR_MAX_WINDOW);
    if (!tr_choice(t, "lrn_param.norm_region", "ACROSS_CHANNELS WITHIN_CHANNEL", 0)) {
        t->out[0] = op_lrn(g, x, 1, half, half, k, alpha / (float)size, beta);
        return;
    }
    /* Within a channel, Caffe has 1 in place of k. */
    ir_window w = {{size, size}, {1, 1}, {1, 1}, {half, half}, {half, half}};
    ir_tensor *y = pool_image(g, op_unary(g, TR_SQUARE, x), w, true, true);
    y = op_affine(g, y, 1, ir_scalar(g, alpha), ir_scalar(g, 1));
    y = ir_binary(g, BINARY_POW, y, ir_scalar(g, -beta));
    t->out[0] = ir_seal(g, first, ir_binary(g, BINARY_MUL, x, y));
}

static int checked_size(translator *t, double size)
{
    if (!(size >= 1 && size <= IR_MAX_ELEMENTS))
        tr_refuse(t, "its parameters give an image %g pixels across", size);
    return (int)size;
}

void caffe_upsample(translator *t)
{
    ir_tensor *x = caffe_image(t);
    if (t->in_count > 1)
        tr_refuse(t, "unpooling by a mask is not supported; use Deconvolution or Interp");
    const char *name =
        tr_attr(t, "upsample_param.stride") ? "upsample_param.stride" : "upsample_param.scale";
    if (!tr_attr(t, name))
        tr_refuse(t, "it has no factor; set upsample_param.scale");
    double scale = caffe_int(t, name, 0);
    ir_resize_spec spec = {RESIZE_NEAREST, RESIZE_TF_HALF_PIXEL, RESIZE_FLOOR};
    for (int k = 2; k < 4; k++)
        spec.size[k] = checked_size(t, scale * x->shape.dim[k]);
    t->out[0] = ir_resize(t->g, x, &spec);
}

/* DeepLab's bilinear resize, whose pads can only crop. */
void caffe_interp(translator *t)
{
    ir_tensor *x = caffe_image(t);
    int before = caffe_int(t, "interp_param.pad_beg", 0),
        after = caffe_int(t, "interp_param.pad_end", 0),
        shrink = caffe_int(t, "interp_param.shrink_factor", 1),
        zoom = caffe_int(t, "interp_param.zoom_factor", 1);
    int given[] = {caffe_int(t, "interp_param.height", 0), caffe_int(t, "interp_param.width", 0)};
    bool scaled = shrink != 1 || zoom != 1;
    if (before > 0 || after > 0 || shrink < 1 || zoom < 1 || (scaled && (given[0] || given[1])))
        tr_refuse(t, "it needs either factors of 1 or more or a size, and pads of 0 or less");
    x = ir_pad(t->g, x,
               (ir_pad_attrs){.before = {0, 0, before, before}, .after = {0, 0, after, after}});
    ir_resize_spec spec = {RESIZE_LINEAR, RESIZE_ALIGN_CORNERS};
    for (int k = 2; k < 4; k++) {
        int intervals = (x->shape.dim[k] - 1) / shrink;
        double size = given[k - 2] ? given[k - 2] : (double)intervals * zoom + 1;
        bool copied = t->in_count > 1 && !scaled && !given[k - 2];
        spec.size[k] = checked_size(t, copied ? t->in[1]->shape.dim[k] : size);
    }
    t->out[0] = ir_resize(t->g, x, &spec);
}
