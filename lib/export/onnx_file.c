#include "export/onnx_file.h"

#include "wire/onnx.pb.h"
#include "wire/protobuf.h"

#include <string.h>

enum { ATTR_FLOAT = 1, ATTR_INT, ATTR_STRING, ATTR_INTS = 7 };

/* A node, or without a type a constant. */
struct onnx_item {
    const char *type, *outputs[2];
    const char **inputs;
    int input_count;
    pb_callback_t attributes;
    span tensor;
};

struct onnx_port {
    int direction;
    const char *name;
    span description;
};

typedef struct {
    int repeats; /* of the name, as the start of others */
    bool made;   /* by a node */
    bool needed;
} name_facts;

int onnx_data_type(int type)
{
    static const int numbers[] = {
        [TIDLC_F32] = 1, [TIDLC_U8] = 2,  [TIDLC_S8] = 3,   [TIDLC_U16] = 4,  [TIDLC_S16] = 5,
        [TIDLC_S32] = 6, [TIDLC_S64] = 7, [TIDLC_BOOL] = 9, [TIDLC_U32] = 12, [TIDLC_U64] = 13};
    return numbers[type];
}

static name_facts *facts_of(const onnx_file *f, const char *name)
{
    return map_get(&f->names, name);
}

bool onnx_reserve(onnx_file *f, const char *name)
{
    if (!*name || facts_of(f, name))
        return false;
    map_set(&f->names, name, POOL_NEW(f->pool, name_facts, 1));
    return true;
}

const char *onnx_new_name(onnx_file *f, const char *suffix)
{
    const char *plain = pool_printf(f->pool, "%s/%s", f->stem, suffix), *name = plain;
    while (!onnx_reserve(f, name))
        name = pool_printf(f->pool, "%s_%d", plain, ++facts_of(f, plain)->repeats);
    return name;
}

static span write_attribute(pool *p, const onnx_attribute *a)
{
    onnx_AttributeProto m = {.has_type = true};
    m.type = a->ints ? ATTR_INTS : a->text ? ATTR_STRING : a->is_real ? ATTR_FLOAT : ATTR_INT;
    m.has_f = m.type == ATTR_FLOAT;
    m.has_i = m.type == ATTR_INT;
    m.f = a->real;
    m.i = a->integer;
    proto_add_text(p, &m.name, a->name);
    if (a->text)
        proto_add_text(p, &m.s, a->text);
    for (int i = 0; a->ints && i < a->count; i++)
        proto_add_int(p, &m.ints, a->ints[i]);
    return proto_write(p, onnx_AttributeProto_fields, &m);
}

const char *onnx_node_of_two(onnx_file *f, const char *type, const char *const *inputs,
                             const onnx_attribute *attributes, const char **second)
{
    struct onnx_item n = {type, {onnx_new_name(f, type)}};
    facts_of(f, n.outputs[0])->made = true;
    if (second)
        *second = n.outputs[1] = onnx_new_name(f, type);
    for (; *inputs; inputs++)
        *POOL_PUSH(f->pool, n.inputs, n.input_count) = *inputs;
    for (; attributes && attributes->name; attributes++)
        proto_add_bytes(f->pool, &n.attributes, write_attribute(f->pool, attributes));
    *POOL_PUSH(f->pool, f->items, f->item_count) = n;
    return n.outputs[0];
}

const char *onnx_node(onnx_file *f, const char *type, const char *const *inputs,
                      const onnx_attribute *attributes)
{
    return onnx_node_of_two(f, type, inputs, attributes, NULL);
}

/* `words` are floats for TIDLC_F32, and else ints. */
static const char *add_constant(onnx_file *f, int type, ir_shape shape, const void *words)
{
    size_t count = ir_elements(&shape), width = tidlc_type_size(type);
    uint8_t *bytes = pool_alloc(f->pool, count, width);
    for (size_t i = 0; i < count; i++) {
        int32_t word;
        memcpy(&word, (const char *)words + i * sizeof word, sizeof word);
        for (size_t b = 0; b < width; b++)
            bytes[i * width + b] = (uint8_t)((uint64_t)(int64_t)word >> 8 * b);
    }
    const char *name = onnx_new_name(f, "constant");
    onnx_TensorProto m = {.has_data_type = true, .data_type = onnx_data_type(type)};
    for (int k = 0; k < shape.rank; k++)
        proto_add_int(f->pool, &m.dims, shape.dim[k]);
    proto_add_text(f->pool, &m.name, name);
    proto_add_bytes(f->pool, &m.raw_data, (span){bytes, count * width});
    span tensor = proto_write(f->pool, onnx_TensorProto_fields, &m);
    pool_release(bytes);
    *POOL_PUSH(f->pool, f->items, f->item_count) =
        (struct onnx_item){.outputs = {name}, .tensor = tensor};
    return name;
}

const char *onnx_reals(onnx_file *f, ir_shape shape, const float *values)
{
    return add_constant(f, TIDLC_F32, shape, values);
}

const char *onnx_integers(onnx_file *f, int type, ir_shape shape, const int *values)
{
    return add_constant(f, type, shape, values);
}

const char *onnx_real(onnx_file *f, float value)
{
    return onnx_reals(f, (ir_shape){0}, &value);
}

const char *onnx_list(onnx_file *f, const int *values, int count)
{
    return onnx_integers(f, TIDLC_S64, IR_SHAPE(count), values);
}

static void add_port(onnx_file *f, int direction, const char *name, int type, ir_shape shape)
{
    pool *p = f->pool;
    onnx_ValueInfoProto m = {.has_type = true, .type.has_tensor_type = true};
    onnx_TypeProto_Tensor *tensor = &m.type.tensor_type;
    tensor->has_elem_type = tensor->has_shape = true;
    tensor->elem_type = onnx_data_type(type);
    for (int k = 0; k < shape.rank; k++) {
        onnx_TensorShapeProto_Dimension size = {.has_dim_value = true, .dim_value = shape.dim[k]};
        proto_add_bytes(p, &tensor->shape.dim,
                        proto_write(p, onnx_TensorShapeProto_Dimension_fields, &size));
    }
    proto_add_text(p, &m.name, name);
    span description = proto_write(p, onnx_ValueInfoProto_fields, &m);
    *POOL_PUSH(p, f->ports, f->port_count) = (struct onnx_port){direction, name, description};
}

void onnx_add_input(onnx_file *f, const char *name, int type, ir_shape shape)
{
    add_port(f, TIDLC_INPUT, name, type, shape);
}

void onnx_add_output(onnx_file *f, const char *name, const char *tensor, int type, ir_shape shape)
{
    if (!facts_of(f, tensor)->made || map_get(&f->renamed, tensor))
        tensor = onnx_node(f, "Identity", ONNX_INPUTS(tensor), NULL);
    map_set(&f->renamed, tensor, name);
    facts_of(f, tensor)->needed = true;
    add_port(f, TIDLC_OUTPUT, name, type, shape);
}

static bool is_needed(const onnx_file *f, const struct onnx_item *n)
{
    return facts_of(f, n->outputs[0])->needed ||
           (n->outputs[1] && facts_of(f, n->outputs[1])->needed);
}

static void add_tensor_name(const onnx_file *f, pb_callback_t *field, const char *name)
{
    const char *port = map_get(&f->renamed, name);
    proto_add_text(f->pool, field, port ? port : name);
}

static span write_node(const onnx_file *f, const struct onnx_item *n)
{
    onnx_NodeProto m = {.attribute = n->attributes};
    for (int i = 0; i < n->input_count; i++)
        add_tensor_name(f, &m.input, n->inputs[i]);
    for (int i = 0; i < 2 && n->outputs[i]; i++)
        add_tensor_name(f, &m.output, n->outputs[i]);
    proto_add_text(f->pool, &m.name, n->outputs[0]);
    proto_add_text(f->pool, &m.op_type, n->type);
    return proto_write(f->pool, onnx_NodeProto_fields, &m);
}

span onnx_write(onnx_file *f, int opset)
{
    pool *p = f->pool;
    for (int i = f->item_count - 1; i >= 0; i--) {
        const struct onnx_item *n = &f->items[i];
        for (int k = is_needed(f, n) ? 0 : n->input_count; k < n->input_count; k++)
            if (*n->inputs[k])
                facts_of(f, n->inputs[k])->needed = true;
    }
    onnx_ModelProto m = {
        .has_ir_version = true, .ir_version = opset > 20 ? 10 : 9, .has_graph = true};
    proto_add_text(p, &m.producer_name, "tidlc");
    onnx_OperatorSetIdProto set = {.has_version = true, .version = opset};
    proto_add_bytes(p, &m.opset_import, proto_write(p, onnx_OperatorSetIdProto_fields, &set));
    proto_add_text(p, &m.graph.name, "net");
    for (int i = 0; i < f->item_count; i++) {
        const struct onnx_item *n = &f->items[i];
        if (is_needed(f, n))
            proto_add_bytes(p, n->type ? &m.graph.node : &m.graph.initializer,
                            n->type ? write_node(f, n) : n->tensor);
    }
    for (int i = 0; i < f->port_count; i++)
        proto_add_bytes(p, f->ports[i].direction == TIDLC_INPUT ? &m.graph.input : &m.graph.output,
                        f->ports[i].description);
    return proto_write(p, onnx_ModelProto_fields, &m);
}
