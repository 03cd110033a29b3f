#include "frontends/tflite/schema.h"

#include "wire/flexbuffers.h"

#include <inttypes.h>
#include <string.h>

/* BuiltinOperator, in order. Each name ends with a blank. */
static const char operator_names[] =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
    "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
    "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 "
    "RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS "
    "SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT "
    "LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG "
    "PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE "
    "EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD "
    "REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV "
    "REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU "
    "SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE "
    "RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D "
    "IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
    "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
    "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD "
    "STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP "
    "STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE "
    "STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE "
    "STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE "
    "STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT "
    "STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT "
    "STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA "
    "STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE "
    "STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW "
    "STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE ";

static const char *const paddings[] = {"SAME", "VALID", NULL};
static const char *const activations[] = {"NONE",     "RELU", "RELU_N1_TO_1", "RELU6", "TANH",
                                          "SIGN_BIT", NULL};
static const char *const weight_formats[] = {"DEFAULT", "SHUFFLED4x16INT8", NULL};
static const char *const mirror_modes[] = {"REFLECT", "SYMMETRIC", NULL};

/* clang-format off */
#define FIELDS(table, ...) static const tflite_field table[] = {__VA_ARGS__, {NULL}}
#define FLAG(name) {#name, SLOT_BYTE}
#define INT(name) {#name, SLOT_INT}
#define REAL(name) {#name, SLOT_REAL}
#define IGNORED(name) {#name, SLOT_IGNORED}
#define RETIRED(name) {#name, SLOT_RETIRED}
#define ACTIVATION {"fused_activation_function", SLOT_BYTE, 0, activations}
#define WINDOW {"padding", SLOT_BYTE, 0, paddings}, INT(stride_w), INT(stride_h)
#define DILATION {"dilation_w_factor", SLOT_INT, 1}, {"dilation_h_factor", SLOT_INT, 1}
/* clang-format on */

FIELDS(activation, ACTIVATION);
FIELDS(add, ACTIVATION, IGNORED(pot_scale_int16));
FIELDS(batch_matmul, FLAG(adj_x), FLAG(adj_y), IGNORED(asymmetric_quantize_inputs));
FIELDS(bilinear, RETIRED(new_height), RETIRED(new_width), FLAG(align_corners),
       FLAG(half_pixel_centers));
FIELDS(block, INT(block_size));
FIELDS(concatenation, INT(axis), ACTIVATION);
FIELDS(conv, WINDOW, ACTIVATION, DILATION, IGNORED(quantized_bias_type));
FIELDS(cumsum, FLAG(exclusive), FLAG(reverse));
FIELDS(depthwise, WINDOW, IGNORED(depth_multiplier), ACTIVATION, DILATION);
FIELDS(fake_quant, REAL(min), REAL(max), INT(num_bits), FLAG(narrow_range));
FIELDS(fully_connected, ACTIVATION, {"weights_format", SLOT_BYTE, 0, weight_formats},
       FLAG(keep_num_dims), IGNORED(asymmetric_quantize_inputs), IGNORED(quantized_bias_type));
FIELDS(gather, INT(axis), INT(batch_dims));
FIELDS(gelu, FLAG(approximate));
FIELDS(leaky_relu, REAL(alpha));
FIELDS(lrn, INT(radius), REAL(bias), REAL(alpha), REAL(beta));
FIELDS(mirror_pad, {"mode", SLOT_BYTE, 0, mirror_modes});
FIELDS(nearest, FLAG(align_corners), FLAG(half_pixel_centers));
FIELDS(one_hot, INT(axis));
FIELDS(pack, IGNORED(count), INT(axis));
FIELDS(pooling, WINDOW, INT(filter_width), INT(filter_height), ACTIVATION);
FIELDS(reducer, FLAG(keep_dims));
FIELDS(reshape, {"new_shape", SLOT_INTS});
FIELDS(softmax, REAL(beta));
FIELDS(split, IGNORED(num_splits));
FIELDS(squeeze, {"squeeze_dims", SLOT_INTS});
FIELDS(strided_slice, INT(begin_mask), INT(end_mask), INT(ellipsis_mask), INT(new_axis_mask),
       INT(shrink_axis_mask), FLAG(offset));
FIELDS(transpose_conv, WINDOW, ACTIVATION, IGNORED(quantized_bias_type));

static const tflite_options operator_options[] = {
    {0, 11, add},             /* ADD */
    {1, 5, pooling},          /* AVERAGE_POOL_2D */
    {2, 10, concatenation},   /* CONCATENATION */
    {3, 1, conv},             /* CONV_2D */
    {4, 2, depthwise},        /* DEPTHWISE_CONV_2D */
    {5, 94, block},           /* DEPTH_TO_SPACE */
    {9, 8, fully_connected},  /* FULLY_CONNECTED */
    {11, 12, activation},     /* L2_NORMALIZATION */
    {12, 5, pooling},         /* L2_POOL_2D */
    {13, 13, lrn},            /* LOCAL_RESPONSE_NORMALIZATION */
    {17, 5, pooling},         /* MAX_POOL_2D */
    {18, 21, activation},     /* MUL */
    {22, 17, reshape},        /* RESHAPE */
    {23, 15, bilinear},       /* RESIZE_BILINEAR */
    {25, 9, softmax},         /* SOFTMAX */
    {26, 19, block},          /* SPACE_TO_DEPTH */
    {36, 23, gather},         /* GATHER */
    {40, 27, reducer},        /* MEAN */
    {41, 28, add},            /* SUB */
    {42, 29, activation},     /* DIV */
    {43, 30, squeeze},        /* SQUEEZE */
    {45, 32, strided_slice},  /* STRIDED_SLICE */
    {49, 35, split},          /* SPLIT */
    {67, 49, transpose_conv}, /* TRANSPOSE_CONV */
    {74, 27, reducer},        /* SUM */
    {80, 58, fake_quant},     /* FAKE_QUANT */
    {81, 27, reducer},        /* REDUCE_PROD */
    {82, 27, reducer},        /* REDUCE_MAX */
    {83, 59, pack},           /* PACK */
    {85, 61, one_hot},        /* ONE_HOT */
    {88, 64, pack},           /* UNPACK */
    {89, 27, reducer},        /* REDUCE_MIN */
    {91, 27, reducer},        /* REDUCE_ANY */
    {97, 74, nearest},        /* RESIZE_NEAREST_NEIGHBOR */
    {98, 75, leaky_relu},     /* LEAKY_RELU */
    {100, 77, mirror_pad},    /* MIRROR_PAD */
    {126, 101, batch_matmul}, /* BATCH_MATMUL */
    {128, 102, cumsum},       /* CUMSUM */
    {140, 27, reducer},       /* REDUCE_ALL */
    {150, 116, gelu},         /* GELU */
};

const char *tflite_operator_name(pool *p, int64_t code)
{
    const char *name = operator_names;
    for (int64_t i = 0; i < code && *name; i++)
        name = strchr(name, ' ') + 1;
    return code >= 0 && *name ? pool_text(p, name, strcspn(name, " "))
                              : pool_printf(p, "BUILTIN_%" PRId64, code);
}

const tflite_options *tflite_operator_options(int64_t code)
{
    for (int i = 0; i < COUNT_OF(operator_options); i++)
        if (operator_options[i].code == code)
            return &operator_options[i];
    return NULL;
}

src_attr tflite_integer_option(pool *p, const tflite_field *field, int64_t value)
{
    if (!field->choices)
        return (src_attr){field->name, 1, .ints = POOL_COPY(p, int64_t, &value, 1)};
    for (int i = 0; field->choices[i]; i++)
        if (i == value)
            return (src_attr){field->name, 1, .texts = &field->choices[i]};
    const char *number = pool_printf(p, "%" PRId64, value);
    return (src_attr){field->name, 1, .texts = POOL_COPY(p, const char *, &number, 1)};
}

/* The interpreter's structures have the schema's fields in its order, each as an int, a float, a
 * bool, or eight ints and their count. Two of the enumerations count from 1. */
static src_attr parsed_field(pool *p, const tflite_field *field, const uint8_t *data, size_t *at)
{
    enum { LIST = 8 };
    if (field->kind == SLOT_BYTE && !field->choices)
        return tflite_integer_option(p, field, data[(*at)++]);
    *at = (*at + sizeof(int) - 1) / sizeof(int) * sizeof(int);
    const uint8_t *bytes = data + *at;
    *at += sizeof(int);
    if (field->kind == SLOT_REAL)
        return (src_attr){field->name, 1, .reals = POOL_COPY(p, float, bytes, 1)};
    int values[LIST + 1];
    memcpy(values, bytes, field->kind == SLOT_INTS ? sizeof values : sizeof *values);
    if (field->kind != SLOT_INTS)
        return tflite_integer_option(
            p, field,
            (int64_t)*values - (field->choices == paddings || field->choices == mirror_modes));
    int64_t *ints = POOL_NEW(p, int64_t, LIST);
    for (int i = 0; i < LIST; i++)
        ints[i] = values[i];
    return (src_attr){field->name, MAX(0, MIN(values[LIST], LIST)), ints};
}

void tflite_parsed_operator(pool *p, src_node *node, int code, const void *data)
{
    const tflite_options *known = tflite_operator_options(code);
    node->type = tflite_operator_name(p, code);
    size_t at = 0;
    for (const tflite_field *f = known && data ? known->fields : NULL; f && f->name; f++) {
        if (f->kind == SLOT_IGNORED) /* an int, unless only ignored fields follow it */
            at += sizeof(int);
        else if (f->kind != SLOT_RETIRED)
            *POOL_PUSH(p, node->attrs, node->attr_count) = parsed_field(p, f, data, &at);
    }
}

static void read_flexible_options(const fb_file *f, src_node *node)
{
    int count;
    const flex_entry *entries = flex_read_map(f, &count);
    for (const flex_entry *e = entries; e < entries + count; e++) {
        if (e->kind == FLEX_NULL)
            continue;
        src_attr *a = POOL_PUSH(f->pool, node->attrs, node->attr_count);
        a->name = pool_text(f->pool, e->key, strlen(e->key));
        a->count = e->kind != FLEX_OTHER;
        if (e->kind == FLEX_INTEGER)
            a->ints = &e->integer;
        else if (e->kind == FLEX_REAL)
            a->reals = POOL_COPY(f->pool, float, &(float){(float)e->real}, 1);
    }
}

/* MediaPipe stores the interpreter's own structure: three 32-bit integers, in which padding counts
 * from 1. */
static void read_window_options(const fb_file *f, src_node *node)
{
    const int64_t values[] = {fb_load_signed(f, 0, 4), fb_load_signed(f, 4, 4),
                              fb_load_signed(f, 8, 4)};
    if (values[0] != 1 && values[0] != 2)
        fb_damaged(f, "its padding is neither SAME nor VALID");
    const int64_t *ints = POOL_COPY(f->pool, int64_t, values, 3);
    const src_attr attrs[] = {{"padding", 1, .texts = &paddings[ints[0] - 1]},
                              {"stride_w", 1, .ints = &ints[1]},
                              {"stride_h", 1, .ints = &ints[2]}};
    node->attr_count = COUNT_OF(attrs);
    node->attrs = POOL_COPY(f->pool, src_attr, attrs, node->attr_count);
}

void tflite_custom_operator(pool *p, src_node *node, const char *code, span bytes,
                            const char *where)
{
    const fb_file options = {p, where, bytes};
    node->type = code;
    if (!strcmp(code, "TFLite_Detection_PostProcess"))
        read_flexible_options(&options, node);
    else if (!strcmp(code, "Convolution2DTransposeBias"))
        read_window_options(&options, node);
    else
        node->domain = "custom";
}
