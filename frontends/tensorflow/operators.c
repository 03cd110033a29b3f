/* TensorFlow's operators. */
#include "frontends/tensorflow/reader.h"
#include "frontends/tensorflow/shared.h"
#include "ir/resize.h"

#include <math.h>

/* Height and width from an attribute that has a value for each axis. */
static void spatial_values(translator *t, const char *name, int pair[2])
{
    int all[4] = {1, 1, 1, 1};
    const int count = tr_ints(t, name, all, 4), height = tf_channels_first(t) ? 2 : 1;
    if ((count && count != 4) || all[0] != 1 || all[height == 2 ? 1 : 3] != 1)
        tr_refuse(t, "%s must have 4 values, with 1 for the batch and the channels", name);
    pair[0] = all[height];
    pair[1] = all[height + 1];
}

static ir_window read_window(translator *t, bool *same)
{
    enum { VALID, SAME, EXPLICIT };
    ir_window w = ir_unit_window();
    spatial_values(t, "strides", w.stride);
    spatial_values(t, "dilations", w.dilation);
    spatial_values(t, "ksize", w.kernel);
    const int padding = tr_choice(t, "padding", "VALID SAME EXPLICIT", VALID);
    *same = padding == SAME;

    int pads[8] = {0};
    const int count = tr_ints(t, "explicit_paddings", pads, 8);
    const int height = tf_channels_first(t) ? 4 : 2, channels = height == 4 ? 2 : 6;
    if (count != (padding == EXPLICIT ? 8 : 0) || pads[0] || pads[1] || pads[channels] ||
        pads[channels + 1])
        tr_refuse(t, "explicit_paddings must have 8 values with EXPLICIT padding, and pad only "
                     "height and width");
    for (int i = 0; i < 2; i++) {
        w.pad_before[i] = pads[height + 2 * i];
        w.pad_after[i] = pads[height + 2 * i + 1];
    }
    return w;
}

/* The weights, which are [KH, KW, in, out] for a convolution, with `axis` moved to the front. */
static ir_tensor *filter(translator *t, int axis, bool depthwise)
{
    ir_tensor *w = tr_constant(t, 1, "weights");
    if (w->shape.rank != 4)
        tr_refuse(t, "weights of shape %s are not a filter", ir_shape_text(t->scratch, &w->shape));
    if (depthwise)
        w = ir_reshape(t->g, w, IR_SHAPE(w->shape.dim[0], w->shape.dim[1], 1, -1));
    return ir_move_axis(t->g, w, axis, 0);
}

static void conv(translator *t)
{
    bool same;
    const ir_window w = read_window(t, &same);
    ir_tensor *x = tf_image(t, 0), *weights = filter(t, 3, t->variant);
    if (t->variant && t->in[1]->shape.dim[2] != ir_channels(x))
        tr_refuse(t, "its weights are for %d channels, not %d", t->in[1]->shape.dim[2],
                  ir_channels(x));
    t->out[0] = tf_from_image(t, tf_convolve(t, x, weights, NULL, w, same));
}

static void transposed_conv(translator *t)
{
    bool same;
    const ir_window w = read_window(t, &same);
    const ir_shape s = tf_shape_input(t, 0, "output shape");
    if (s.rank != 2 && s.rank != 4)
        tr_refuse(t, "the output shape must have 2 or 4 values");
    const int *size = &s.dim[s.rank == 2 ? 0 : 1 + tf_channels_first(t)];
    t->out[0] = tf_from_image(
        t, tf_deconvolve(t, tf_image(t, 2), filter(t, 2, false), NULL, w, same, size));
}

static void pooling(translator *t)
{
    bool same;
    const ir_window w = read_window(t, &same);
    t->out[0] = tf_from_image(t, tf_pool(t, tf_image(t, 0), w, same, t->variant));
}

static void bias_add(translator *t)
{
    t->out[0] = op_affine(t->g, t->in[0], tf_channels_first(t) ? 1 : -1, NULL, t->in[1]);
}

static void batch_norm(translator *t)
{
    ir_tensor *x = t->in[0], *gain = t->in[1], *offset = t->in[2];
    const int axis = ir_axis(t->g, tf_channels_first(t) ? 1 : -1, x->shape.rank);
    const float epsilon = tr_real(t, "epsilon", 1e-4f);
    if (!tr_int(t, "is_training", 1)) {
        t->out[0] = op_batch_norm(t->g, x, axis, t->in[3], t->in[4], gain, offset, epsilon);
        return;
    }
    /* Keras builds layer and instance normalization on this mode. */
    const unsigned others = ((1u << x->shape.rank) - 1) & ~(1u << axis);
    t->out[0] = op_affine(t->g, op_standardize(t->g, x, others, epsilon, 0), axis, gain, offset);
}

static void old_batch_norm(translator *t)
{
    ir_tensor *gain = tr_int(t, "scale_after_normalization", 0) ? t->in[4] : NULL;
    t->out[0] = op_batch_norm(t->g, t->in[0], -1, t->in[1], t->in[2], gain, t->in[3],
                              tr_real(t, "variance_epsilon", 0));
}

static void lrn(translator *t)
{
    const int radius = (int)MAX(-1, MIN(tr_int(t, "depth_radius", 5), ir_channels(t->in[0])));
    t->out[0] = op_lrn(t->g, t->in[0], -1, radius, radius, tr_real(t, "bias", 1),
                       tr_real(t, "alpha", 1), tr_real(t, "beta", 0.5f));
}

/* The axis is the last input, or in the first version the first. */
static void concat(translator *t)
{
    const int axis = tf_int_input(t, t->variant ? 0 : t->in_count - 1, "axis");
    t->out[0] = ir_concat(t->g, t->in + t->variant, t->in_count - 1, axis);
}

static void identities(translator *t)
{
    for (int i = 0; i < t->out_count; i++)
        t->out[i] = tr_input(t, i);
}

static void cast(translator *t)
{
    t->out[0] = tf_cast(t, t->in[0], (int)tr_int(t, "SrcT", -1), (int)tr_int(t, "DstT", -1));
}

static void clip(translator *t)
{
    ir_tensor *above = ir_binary(t->g, BINARY_MIN, t->in[0], t->in[2]);
    t->out[0] = ir_binary(t->g, BINARY_MAX, above, t->in[1]);
}

static void erf_complement(translator *t)
{
    t->out[0] = ir_binary(t->g, BINARY_SUB, ir_scalar(t->g, 1), op_unary(t->g, FN_ERF, t->in[0]));
}

static void divide_or_zero(translator *t)
{
    ir_graph *g = t->g;
    const int first = g->tensor_count;
    ir_tensor *none = ir_binary(g, BINARY_EQUAL, t->in[1], ir_scalar(g, 0));
    ir_tensor *quotient =
        ir_binary(g, BINARY_DIV, t->in[0], ir_select(g, none, ir_scalar(g, 1), t->in[1]));
    t->out[0] = ir_seal(g, first, ir_select(g, none, ir_scalar(g, 0), quotient));
}

/* Weights that are stored as integers. The arithmetic stays real, so nothing is pinned. */
static void dequantize(translator *t)
{
    enum { MIN_COMBINED, MIN_FIRST, SCALED };
    ir_graph *g = t->g;
    const int mode = tr_choice(t, "mode", "MIN_COMBINED MIN_FIRST SCALED", MIN_COMBINED);
    const int64_t type = tr_int(t, "T", -1), axis = tr_int(t, "axis", -1);
    const float narrowed = tr_int(t, "narrow_range", 0) ? 1 : 0;
    const ir_tensor *low = tr_constant(t, 1, "minimum"), *high = tr_constant(t, 2, "maximum");
    if (type < TIDLC_U8 || type > TIDLC_S32 || !ir_same_shape(&low->shape, &high->shape))
        tr_refuse(t, "it needs an integer input, and as many minima as maxima");
    double least, most;
    ir_type_range((int)type, &least, &most);

    float *scale, *offset;
    ir_tensor *scales = ir_new_reals(g, low->shape, &scale),
              *offsets = ir_new_reals(g, low->shape, &offset);
    for (size_t c = 0; c < ir_elements(&low->shape); c++) {
        const float from = (float)ir_value(low, c), to = (float)ir_value(high, c);
        if (mode == SCALED) {
            scale[c] =
                fmaxf(to / (float)most, least < 0 ? from / ((float)least + narrowed) : -INFINITY);
            continue;
        }
        /* MIN_FIRST moves the range onto a multiple of the step. */
        scale[c] = (to - from) / (float)(most - least);
        offset[c] = mode == MIN_FIRST && from != to ? roundf(from / scale[c]) * scale[c] : from;
        offset[c] -= (float)least * scale[c];
    }
    ir_tensor *x = ir_cast(g, t->in[0], false);
    x = x->shape.rank ? x : ir_raise_rank(g, x, 1);
    t->out[0] = ir_reshape(g, op_affine(g, x, ir_axis(g, axis, x->shape.rank), scales, offsets),
                           t->in[0]->shape);
}

/* A grid without a zero point: the finest that reaches one end of the range. */
static void quantize_and_dequantize(translator *t)
{
    const ir_tensor *low = tr_constant(t, 1, "minimum"), *high = tr_constant(t, 2, "maximum");
    const int64_t bits = t->variant ? tf_int_input(t, 3, "bit count") : tr_int(t, "num_bits", 8);
    const bool is_signed = tr_int(t, "signed_input", 1), narrow = tr_int(t, "narrow_range", 0);
    if (!tr_int(t, "range_given", t->variant))
        tr_refuse(t, "its range changes with each input; export the model with range_given");
    if (bits < 2 || bits > 16 || !ir_same_shape(&low->shape, &high->shape))
        tr_refuse(t, "it needs 2 to 16 bits, and as many minima as maxima");
    const int most = (1 << (bits - is_signed)) - 1, least = is_signed ? narrow - most - 1 : 0;

    const int count = (int)ir_elements(&low->shape);
    float *scale = POOL_NEW(t->scratch, float, count);
    for (int c = 0; c < count; c++) {
        const float from = (float)ir_value(low, (size_t)c), to = (float)ir_value(high, (size_t)c);
        scale[c] = fmaxf(to / (float)most, least ? from / (float)least : 0);
    }
    const int type =
        bits <= 8 ? (is_signed ? TIDLC_S8 : TIDLC_U8) : (is_signed ? TIDLC_S16 : TIDLC_U16);
    const int axis = count > 1 ? ir_axis(t->g, tr_int(t, "axis", -1), t->in[0]->shape.rank) : 0;
    const ir_quant grid = {type, count, axis, scale, POOL_NEW(t->scratch, int, count)};
    t->out[0] = tf_pin_between(t, t->in[0], grid, least, most);
}

enum { BRANCH, VARIABLE, OPEN_SIZE };

static void explain(translator *t)
{
    static const char *const causes[] = {
        [BRANCH] = "it branches on a value that is not a constant flag; freeze the graph with its "
                   "training flag set to false",
        [VARIABLE] = "the graph is not frozen; turn its variables into constants with "
                     "convert_variables_to_constants_v2",
        [OPEN_SIZE] = "the size of its result depends on the data; end the net before it with "
                      "outDataNamesList, or let metaArchType add the detection layer",
    };
    tr_refuse(t, "%s", causes[t->variant]);
}

static const tr_operator operators[] = {
    {"Abs", tr_unary, 1, FN_ABS},
    {"Acos", tr_unary, 1, FN_ACOS},
    {"Acosh", tr_unary, 1, TR_ACOSH},
    {"Add", tr_binary, 2, BINARY_ADD},
    {"AddN", tr_binary, 1, BINARY_ADD},
    {"AddV2", tr_binary, 2, BINARY_ADD},
    {"All", tf_reduce, 2, REDUCE_MIN},
    {"Any", tf_reduce, 2, REDUCE_MAX},
    {"ArgMax", tf_reduce, 2, REDUCE_ARG_MAX},
    {"ArgMin", tf_reduce, 2, REDUCE_ARG_MIN},
    {"Asin", tr_unary, 1, FN_ASIN},
    {"Asinh", tr_unary, 1, FN_ASINH},
    {"Atan", tr_unary, 1, FN_ATAN},
    {"Atanh", tr_unary, 1, TR_ATANH},
    {"AvgPool", pooling, 1, true},
    {"BatchMatMul", tf_matmul, 2},
    {"BatchMatMulV2", tf_matmul, 2},
    {"BatchMatMulV3", tf_matmul, 2},
    {"BatchNormWithGlobalNormalization", old_batch_norm, 5},
    {"BatchToSpaceND", tf_batch_to_space, 3},
    {"BiasAdd", bias_add, 2},
    {"BiasAddV1", bias_add, 2},
    {"BroadcastArgs", tf_broadcast_args, 2},
    {"BroadcastTo", tf_broadcast_to, 2},
    {"Cast", cast, 1},
    {"Ceil", tr_unary, 1, FN_CEIL},
    {"CheckNumerics", tr_identity, 1, 0, "message"},
    {"ClipByValue", clip, 3},
    {"Concat", concat, 2, true},
    {"ConcatV2", concat, 2},
    {"Conv2D", conv, 2},
    {"Conv2DBackpropInput", transposed_conv, 3},
    {"Cos", tr_unary, 1, FN_COS},
    {"Cosh", tr_unary, 1, FN_COSH},
    {"Cumsum", tf_cumsum, 2},
    {"DepthToSpace", tf_depth_to_space, 1},
    {"DepthwiseConv2dNative", conv, 2, true},
    {"Dequantize", dequantize, 3},
    {"Div", tr_binary, 2, BINARY_DIV},
    {"DivNoNan", divide_or_zero, 2},
    {"Einsum", tr_einsum, 1},
    {"Elu", tf_elu, 1},
    {"EnsureShape", tr_identity, 1, 0, "shape"},
    {"Equal", tr_binary, 2, BINARY_EQUAL},
    {"Erf", tr_unary, 1, FN_ERF},
    {"Erfc", erf_complement, 1},
    {"Exp", tr_unary, 1, FN_EXP},
    {"ExpandDims", tf_expand_dims, 2},
    {"Expm1", tr_unary, 1, TR_EXPM1},
    {"FakeQuantWithMinMaxArgs", tf_fake_quant, 1},
    {"FakeQuantWithMinMaxVars", tf_fake_quant, 3},
    {"FakeQuantWithMinMaxVarsPerChannel", tf_fake_quant, 3},
    {"Fill", tf_fill, 2},
    {"Floor", tr_unary, 1, FN_FLOOR},
    {"FloorDiv", tr_binary, 2, TR_FLOOR_DIV},
    {"FloorMod", tr_binary, 2, TR_FLOOR_MOD},
    {"FusedBatchNorm", batch_norm, 5},
    {"FusedBatchNormV2", batch_norm, 5},
    {"FusedBatchNormV3", batch_norm, 5},
    {"Gather", tf_gather, 2},
    {"GatherNd", tf_gather_nd, 2},
    {"GatherV2", tf_gather, 2},
    {"Greater", tr_binary, 2, TR_GREATER},
    {"GreaterEqual", tr_binary, 2, TR_GREATER_EQUAL},
    {"Identity", tr_identity, 1},
    {"IdentityN", identities, 0},
    {"If", explain, 0, BRANCH},
    {"Inv", tr_unary, 1, FN_RECIPROCAL},
    {"LRN", lrn, 1},
    {"LeakyRelu", tf_leaky_relu, 1},
    {"Less", tr_binary, 2, BINARY_LESS},
    {"LessEqual", tr_binary, 2, BINARY_LESS_EQUAL},
    {"Log", tr_unary, 1, FN_LOG},
    {"Log1p", tr_unary, 1, TR_LOG1P},
    {"LogSoftmax", tf_softmax, 1, true},
    {"LogicalAnd", tr_binary, 2, BINARY_MIN},
    {"LogicalNot", tr_unary, 1, TR_NOT},
    {"LogicalOr", tr_binary, 2, BINARY_MAX},
    {"MatMul", tf_matmul, 2},
    {"Max", tf_reduce, 2, REDUCE_MAX},
    {"MaxPool", pooling, 1},
    {"Maximum", tr_binary, 2, BINARY_MAX},
    {"Mean", tf_reduce, 2, REDUCE_MEAN},
    {"Merge", explain, 0, BRANCH},
    {"Min", tf_reduce, 2, REDUCE_MIN},
    {"Minimum", tr_binary, 2, BINARY_MIN},
    {"MirrorPad", tf_pad, 2, true},
    {"Mod", tr_binary, 2, TR_TRUNCATE_MOD},
    {"Mul", tr_binary, 2, BINARY_MUL},
    {"Neg", tr_unary, 1, TR_NEGATE},
    {"NonMaxSuppressionV2", explain, 0, OPEN_SIZE},
    {"NonMaxSuppressionV3", explain, 0, OPEN_SIZE},
    {"NonMaxSuppressionV4", tf_suppress, 5},
    {"NonMaxSuppressionV5", tf_suppress, 6, true},
    {"NotEqual", tr_binary, 2, TR_NOT_EQUAL},
    {"OneHot", tf_one_hot, 4},
    {"OnesLike", tf_fill_like, 1, 1},
    {"Pack", tf_pack, 1},
    {"Pad", tf_pad, 2},
    {"PadV2", tf_pad, 2},
    {"PlaceholderWithDefault", tr_identity, 1, 0, "shape"},
    {"Pow", tr_binary, 2, BINARY_POW},
    {"PreventGradient", tr_identity, 1},
    {"Prod", tf_reduce, 2, REDUCE_PRODUCT},
    {"QuantizeAndDequantizeV2", quantize_and_dequantize, 3, false, "axis round_mode"},
    {"QuantizeAndDequantizeV3", quantize_and_dequantize, 4, true, "axis"},
    {"QuantizeAndDequantizeV4", quantize_and_dequantize, 3, false, "axis round_mode"},
    {"Range", tf_range, 3},
    {"Rank", tf_rank, 1},
    {"ReadVariableOp", explain, 0, VARIABLE},
    {"RealDiv", tr_binary, 2, BINARY_DIV},
    {"Reciprocal", tr_unary, 1, FN_RECIPROCAL},
    {"Relu", tr_unary, 1, TR_RELU},
    {"Relu6", tr_unary, 1, TR_RELU6},
    {"Reshape", tf_reshape, 2},
    {"ResizeBicubic", tf_resize, 2, RESIZE_CUBIC},
    {"ResizeBilinear", tf_resize, 2, RESIZE_LINEAR},
    {"ResizeNearestNeighbor", tf_resize, 2, RESIZE_NEAREST},
    {"ReverseV2", tf_reverse, 2},
    {"Rint", tr_unary, 1, FN_ROUND},
    {"Round", tr_unary, 1, FN_ROUND},
    {"Rsqrt", tr_unary, 1, FN_RSQRT},
    {"ScatterNd", tf_scatter_nd, 3},
    {"Select", tf_select, 3},
    {"SelectV2", tr_select, 3},
    {"Selu", tr_unary, 1, TR_SELU},
    {"Shape", tf_shape, 1},
    {"Sigmoid", tr_unary, 1, FN_SIGMOID},
    {"Sign", tr_unary, 1, FN_SIGN},
    {"Sin", tr_unary, 1, FN_SIN},
    {"Sinh", tr_unary, 1, FN_SINH},
    {"Size", tr_size, 1},
    {"Slice", tf_slice, 3},
    {"Snapshot", tr_identity, 1},
    {"Softmax", tf_softmax, 1},
    {"Softplus", tr_unary, 1, FN_SOFTPLUS},
    {"Softsign", tr_unary, 1, TR_SOFTSIGN},
    {"SpaceToBatchND", tf_space_to_batch, 3},
    {"SpaceToDepth", tf_space_to_depth, 1},
    {"Split", tf_split, 2},
    {"SplitV", tf_split_sizes, 3},
    {"Sqrt", tr_unary, 1, FN_SQRT},
    {"Square", tr_unary, 1, TR_SQUARE},
    {"SquaredDifference", tr_binary, 2, TR_SQUARED_DIFFERENCE},
    {"Squeeze", tf_squeeze, 1},
    {"StatelessIf", explain, 0, BRANCH},
    {"StopGradient", tr_identity, 1},
    {"StridedSlice", tf_strided_slice, 4},
    {"Sub", tr_binary, 2, BINARY_SUB},
    {"Sum", tf_reduce, 2, REDUCE_SUM},
    {"Switch", explain, 0, BRANCH},
    {"Tan", tr_unary, 1, FN_TAN},
    {"Tanh", tr_unary, 1, FN_TANH},
    {"Tile", tf_tile, 2},
    {"TopKV2", tf_top_k, 2, 0, "sorted"},
    {"Transpose", tf_transpose, 2},
    {"TruncateMod", tr_binary, 2, TR_TRUNCATE_MOD},
    {"Unpack", tf_unpack, 1},
    {"VarHandleOp", explain, 0, VARIABLE},
    {"Variable", explain, 0, VARIABLE},
    {"VariableV2", explain, 0, VARIABLE},
    {"Where", explain, 0, OPEN_SIZE},
    {"ZerosLike", tf_fill_like, 1, 0},
    {NULL},
};

static const tr_operator *const tables[] = {operators, NULL};

/* The ignored attributes are types and counts that the inputs imply, and hints to other kernels. */
const tr_dialect tensorflow_dialect = {
    "TensorFlow",
    tf_read,
    tables,
    "T* N U dtype Index out_type output_type index_type num num_split use_cudnn_on_gpu grad_* "
    "exponential_avg_factor incompatible_shape_error validate_indices bad_indices_policy",
    TIDLC_LAYOUT_NHWC,
    tf_merge_dilations};
