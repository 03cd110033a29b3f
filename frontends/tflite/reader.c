#include "frontends/tflite/reader.h"

#include "base/map.h"
#include "frontends/tflite/schema.h"

#include <string.h>

/* Slots of the schema's tables. */
enum { MODEL_VERSION, MODEL_CODES, MODEL_SUBGRAPHS, MODEL_BUFFERS = 4 };
enum { CODE_OLD_BUILTIN, CODE_CUSTOM, CODE_VERSION, CODE_BUILTIN };
enum { GRAPH_TENSORS, GRAPH_INPUTS, GRAPH_OUTPUTS, GRAPH_OPERATORS };
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum { GRID_SCALE = 2, GRID_ZERO, GRID_DETAILS_TYPE, GRID_AXIS = 6 };
enum {
    TENSOR_SHAPE,
    TENSOR_TYPE,
    TENSOR_BUFFER,
    TENSOR_NAME,
    TENSOR_GRID,
    TENSOR_SPARSITY = 6,
    TENSOR_SIGNATURE,
    TENSOR_EXTERNAL_BUFFER = 10
};
enum {
    OPERATOR_CODE,
    OPERATOR_INPUTS,
    OPERATOR_OUTPUTS,
    OPERATOR_OPTIONS_TAG,
    OPERATOR_OPTIONS,
    OPERATOR_CUSTOM_OPTIONS,
    OPERATOR_CUSTOM_OFFSET = 9,
    OPERATOR_CUSTOM_SIZE
};

enum { SCHEMA_VERSION = 3 };

/* By TensorType. One that we do not have has no bits. Narrow integers are widened. */
static const struct {
    int type, bits;
} element_types[] = {
    [0] = {TIDLC_F32, 32},  [1] = {TIDLC_F16, 16},   [2] = {TIDLC_S32, 32},  [3] = {TIDLC_U8, 8},
    [4] = {TIDLC_S64, 64},  [6] = {TIDLC_BOOL, 8},   [7] = {TIDLC_S16, 16},  [9] = {TIDLC_S8, 8},
    [10] = {TIDLC_F64, 64}, [12] = {TIDLC_U64, 64},  [15] = {TIDLC_U32, 32}, [16] = {TIDLC_U16, 16},
    [17] = {TIDLC_S8, 4},   [18] = {TIDLC_BF16, 16}, [19] = {TIDLC_S8, 2},   [20] = {TIDLC_U8, 4},
};

typedef struct {
    fb_file file;
    pool *pool;
    src_model *model;
    fb_list codes, buffers;
    map names;
    bool *written; /* by tensor */
} reader;

static _Noreturn void refuse_tensor(const reader *r, const src_tensor *t, const char *cause)
{
    ctx_fail(pool_context(r->pool), TIDLC_ERROR_UNSUPPORTED, "%s: tensor '%s' %s", r->file.path,
             t->name, cause);
}

static void read_shape(const reader *r, fb_table table, src_tensor *t)
{
    const fb_list sizes = fb_items(table, TENSOR_SHAPE, 4);
    const fb_list signature = fb_items(table, TENSOR_SIGNATURE, 4);
    if (sizes.count > IR_MAX_RANK)
        refuse_tensor(r, t, "has more than 8 axes; merge some before converting the model");
    t->shape.rank = sizes.count;
    for (int k = 0; k < sizes.count; k++) {
        /* The converter writes 1 for a size that it does not know. */
        const int size = (int)fb_int_at(sizes, k);
        const bool open =
            !t->constant && size == 1 && k < signature.count && fb_int_at(signature, k) < 0;
        t->shape.dim[k] = open ? -1 : MAX(size, -1);
    }
}

static void read_grid(const reader *r, fb_table grid, src_tensor *t)
{
    const fb_list scales = fb_items(grid, GRID_SCALE, 4), zeros = fb_items(grid, GRID_ZERO, 8);
    if (fb_int(grid, GRID_DETAILS_TYPE, 1, 0))
        refuse_tensor(
            r, t,
            "is quantized by blocks or by a custom scheme; quantize it per tensor or per channel");
    float *scale = POOL_NEW(r->pool, float, scales.count);
    int *zero = POOL_NEW(r->pool, int, scales.count);
    for (int c = 0; c < scales.count; c++) {
        const int64_t point = zeros.count ? fb_int_at(zeros, zeros.count == 1 ? 0 : c) : 0;
        if (point != (int32_t)point)
            fb_damaged(&r->file, "a zero point of tensor '%s' is out of range", t->name);
        zero[c] = (int)point;
        scale[c] = fb_real_at(scales, c);
    }
    if (!src_set_grid(t, scales.count, (int)fb_int(grid, GRID_AXIS, 4, 0), scale, zero))
        fb_damaged(&r->file, "the %d scales of tensor '%s' do not fit its shape", scales.count,
                   t->name);
}

/* Large data lies after the FlatBuffer. `slot` has its offset, and the next one its size. */
static span inline_or_appended(fb_table table, int inline_slot, int slot)
{
    const uint64_t offset = fb_unsigned(table, slot, 8);
    return offset > 1 ? fb_range(table.file, offset, fb_unsigned(table, slot + 1, 8))
                      : fb_bytes(table, inline_slot);
}

static span widened(pool *p, span packed, size_t count, int bits, bool is_signed)
{
    uint8_t *bytes = POOL_NEW(p, uint8_t, count);
    const unsigned mask = (1u << bits) - 1, sign = is_signed ? 1u << (bits - 1) : 0;
    for (size_t i = 0, at = 0; i < count; i++, at += (size_t)bits)
        bytes[i] = (uint8_t)(((packed.data[at / 8] >> at % 8 & mask) ^ sign) - sign);
    return (span){bytes, count};
}

static void unpack_values(const reader *r, fb_table table, src_tensor *t, int bits)
{
    uint64_t count = 1;
    for (int k = 0; k < t->shape.rank; k++) {
        count *= (uint64_t)MAX(t->shape.dim[k], 0);
        if (t->shape.dim[k] < 0 || count > IR_MAX_ELEMENTS)
            fb_damaged(&r->file, "constant '%s' has an impossible shape", t->name);
    }
    if (fb_has(table, TENSOR_SPARSITY) && bits >= 8)
        tflite_densify(t, (size_t)bits / 8, fb_child(table, TENSOR_SPARSITY));
    if (t->data.size != (count * (uint64_t)bits + 7) / 8)
        fb_damaged(&r->file, "constant '%s' has %zu bytes, which do not fit its shape %s", t->name,
                   t->data.size, ir_shape_text(r->pool, &t->shape));
    if (bits < 8)
        t->data = widened(r->pool, t->data, count, bits, t->type == TIDLC_S8);
}

static void read_tensor(reader *r, fb_table table, int index)
{
    src_tensor *t = &r->model->tensors[index];
    t->name = src_unique_name(&r->names, fb_text(table, TENSOR_NAME), index);
    map_set(&r->names, t->name, t);
    const uint64_t code = fb_unsigned(table, TENSOR_TYPE, 1);
    const int bits = code < COUNT_OF(element_types) ? element_types[code].bits : 0;
    t->type = bits ? element_types[code].type : -1;
    if (fb_unsigned(table, TENSOR_EXTERNAL_BUFFER, 4))
        refuse_tensor(r, t, "is stored in another file; convert the model into a single file");

    const int64_t buffer = (int64_t)fb_unsigned(table, TENSOR_BUFFER, 4);
    if (buffer && !r->written[index])
        t->data = inline_or_appended(fb_table_at(r->buffers, buffer), BUFFER_DATA, BUFFER_OFFSET);
    t->constant = t->data.size > 0;
    read_shape(r, table, t);
    for (int k = 0; k < t->shape.rank; k++)
        t->constant |= !t->shape.dim[k] && !r->written[index];
    read_grid(r, fb_child(table, TENSOR_GRID), t);
    if (t->constant && bits)
        unpack_values(r, table, t, bits);
}

static int tensor_index(const reader *r, fb_list list, int position)
{
    const int index = (int)fb_int_at(list, position);
    if (index < 0 || index >= r->model->tensor_count)
        fb_damaged(&r->file, "it refers to tensor %d, but has %d", index, r->model->tensor_count);
    return index;
}

static void mark_written(reader *r, fb_list list)
{
    for (int i = 0; i < list.count; i++) {
        const int index = tensor_index(r, list, i);
        if (r->written[index])
            fb_damaged(&r->file, "tensor %d is written twice", index);
        r->written[index] = true;
    }
}

static const char **tensor_names(const reader *r, fb_list list, bool optional, int *count)
{
    const char **names = POOL_NEW(r->pool, const char *, list.count);
    for (int i = 0; i < list.count; i++)
        if (!optional || fb_int_at(list, i) != -1)
            names[i] = r->model->tensors[tensor_index(r, list, i)].name;
    *count = list.count;
    return names;
}

static src_attr read_field(pool *p, fb_table table, int slot, const tflite_field *field)
{
    src_attr a = {field->name, 1};
    if (field->kind == SLOT_REAL) {
        a.reals = POOL_COPY(p, float, &(float){fb_real(table, slot)}, 1);
    } else if (field->kind == SLOT_INTS) {
        const fb_list list = fb_items(table, slot, 4);
        int64_t *ints = POOL_NEW(p, int64_t, list.count);
        for (int i = 0; i < list.count; i++)
            ints[i] = fb_int_at(list, i);
        a.count = list.count;
        a.ints = ints;
    } else {
        const int64_t value = fb_int(table, slot, field->kind == SLOT_BYTE ? 1 : 4, field->absent);
        a = tflite_integer_option(p, field, value);
    }
    return a;
}

static void read_options(pool *p, fb_table op, const tflite_options *known, src_node *node)
{
    /* As in the interpreter, options of another type count as absent. */
    const bool fits = fb_int(op, OPERATOR_OPTIONS_TAG, 1, 0) == known->tag;
    const fb_table table = fits ? fb_child(op, OPERATOR_OPTIONS) : (fb_table){op.file};
    int slot = 0;
    for (const tflite_field *field = known->fields; field->name; field++, slot++)
        if (field->kind != SLOT_IGNORED && field->kind != SLOT_RETIRED)
            *POOL_PUSH(p, node->attrs, node->attr_count) = read_field(p, table, slot, field);
    /* A newer schema's option may change the result. Nothing reads it, so the node is refused. */
    for (const int end = MIN(fb_slot_count(table), 64); slot < end; slot++)
        if (fb_has(table, slot))
            POOL_PUSH(p, node->attrs, node->attr_count)->name = pool_printf(p, "option %d", slot);
}

static void read_operator(const reader *r, fb_table op, int index)
{
    src_node *node = &r->model->nodes[index];
    node->inputs = tensor_names(r, fb_items(op, OPERATOR_INPUTS, 4), true, &node->input_count);
    node->outputs = tensor_names(r, fb_items(op, OPERATOR_OUTPUTS, 4), false, &node->output_count);
    node->name = node->output_count ? node->outputs[0] : pool_printf(r->pool, "operator#%d", index);

    const fb_table code = fb_table_at(r->codes, (int64_t)fb_unsigned(op, OPERATOR_CODE, 4));
    const int64_t builtin =
        MAX(fb_int(code, CODE_OLD_BUILTIN, 1, 0), fb_int(code, CODE_BUILTIN, 4, 0));
    node->version = (int)fb_int(code, CODE_VERSION, 4, 1);
    if (builtin == TFLITE_CUSTOM) {
        tflite_custom_operator(
            r->pool, node, fb_text(code, CODE_CUSTOM),
            inline_or_appended(op, OPERATOR_CUSTOM_OPTIONS, OPERATOR_CUSTOM_OFFSET),
            pool_printf(r->pool, "%s: the option block of operator %d", r->file.path, index));
        return;
    }
    node->type = tflite_operator_name(r->pool, builtin);
    const tflite_options *known = tflite_operator_options(builtin);
    if (known)
        read_options(r->pool, op, known, node);
}

src_model *tflite_read(pool *p, const model_files *files)
{
    if (files->bytes.size < 8 || memcmp(files->bytes.data + 4, "TFL3", 4) != 0)
        ctx_fail(pool_context(p), TIDLC_ERROR_INVALID,
                 "%s is not a TFLite model: it lacks the mark TFL3. Check the file and modelType",
                 files->path);
    src_model *m = POOL_NEW(p, src_model, 1);
    reader r = {{p, files->path, files->bytes}, p, m, .names = {.pool = p}};
    const fb_table root = fb_root(&r.file);
    if (fb_int(root, MODEL_VERSION, 4, 0) != SCHEMA_VERSION)
        fb_damaged(&r.file, "its schema version is not %d", SCHEMA_VERSION);
    r.codes = fb_items(root, MODEL_CODES, 4);
    r.buffers = fb_items(root, MODEL_BUFFERS, 4);

    /* The interpreter runs the first subgraph; the others serve control flow and signatures. */
    const fb_table graph = fb_table_at(fb_items(root, MODEL_SUBGRAPHS, 4), 0);
    const fb_list tensors = fb_items(graph, GRAPH_TENSORS, 4),
                  inputs = fb_items(graph, GRAPH_INPUTS, 4);
    const fb_list operators = fb_items(graph, GRAPH_OPERATORS, 4);
    if (MAX(operators.count, tensors.count) > SRC_MAX_NODES)
        ctx_fail(pool_context(p), TIDLC_ERROR_UNSUPPORTED,
                 "%s has more than %d operators or tensors, which is the limit", files->path,
                 SRC_MAX_NODES);
    *m = (src_model){DIALECT_TFLITE,
                     files->path,
                     POOL_NEW(p, src_node, operators.count),
                     operators.count,
                     POOL_NEW(p, src_tensor, tensors.count),
                     tensors.count};
    r.written = POOL_NEW(p, bool, tensors.count);
    mark_written(&r, inputs);
    for (int i = 0; i < operators.count; i++)
        mark_written(&r, fb_items(fb_table_at(operators, i), OPERATOR_OUTPUTS, 4));

    for (int i = 0; i < tensors.count; i++)
        read_tensor(&r, fb_table_at(tensors, i), i);
    for (int i = 0; i < operators.count; i++)
        read_operator(&r, fb_table_at(operators, i), i);
    m->inputs = tensor_names(&r, inputs, false, &m->input_count);
    m->outputs = tensor_names(&r, fb_items(graph, GRAPH_OUTPUTS, 4), false, &m->output_count);
    if (!m->output_count)
        fb_damaged(&r.file, "it has no outputs");
    return m;
}
