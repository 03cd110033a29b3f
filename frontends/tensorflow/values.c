/* Attributes and tensors of a GraphDef. */
#include "frontends/tensorflow/reader.h"

#include "wire/protobuf.h"

#include <limits.h>
#include <string.h>

/* By DataType. One that we do not have has no width. Quantized types are plain integers, which an
 * operator gives their meaning. */
static const struct {
    int type;
    size_t width;
} data_types[] = {
    [1] = {TIDLC_F32, 4},  [2] = {TIDLC_F64, 8},  [3] = {TIDLC_S32, 4},  [4] = {TIDLC_U8, 1},
    [5] = {TIDLC_S16, 2},  [6] = {TIDLC_S8, 1},   [9] = {TIDLC_S64, 8},  [10] = {TIDLC_BOOL, 1},
    [11] = {TIDLC_S8, 1},  [12] = {TIDLC_U8, 1},  [13] = {TIDLC_S32, 4}, [14] = {TIDLC_BF16, 2},
    [15] = {TIDLC_S16, 2}, [16] = {TIDLC_U16, 2}, [17] = {TIDLC_U16, 2}, [19] = {TIDLC_F16, 2},
    [22] = {TIDLC_U32, 4}, [23] = {TIDLC_U64, 8},
};

static int element_type(int64_t code)
{
    return code >= 0 && code < COUNT_OF(data_types) && data_types[code].width
               ? data_types[code].type
               : -1;
}

/* One that we cannot hold has an unknown rank. */
static ir_shape read_shape(const tf_TensorShapeProto *proto)
{
    ir_shape shape = {proto_count(proto->dim)};
    if (proto->unknown_rank || shape.rank > IR_MAX_RANK)
        return (ir_shape){-1};
    for (int k = 0; k < shape.rank; k++) {
        tf_Dim dim;
        proto_child(proto->dim, k, tf_Dim_fields, &dim);
        shape.dim[k] = (int)MAX(-1, MIN(dim.size, INT_MAX));
    }
    return shape;
}

/* The values of the typed list that serves the tensor's type, as little-endian bytes. */
static span listed_values(pool *p, const tf_TensorProto *proto, int type, size_t width)
{
    pb_callback_t field;
    switch (type) {
    case TIDLC_F32: return proto_fixed(proto->float_val);
    case TIDLC_F64: return proto_fixed(proto->double_val);
    case TIDLC_F16:
    case TIDLC_BF16: field = proto->half_val; break;
    case TIDLC_S64: field = proto->int64_val; break;
    case TIDLC_U64: field = proto->uint64_val; break;
    case TIDLC_U32: field = proto->uint32_val; break;
    case TIDLC_BOOL: field = proto->bool_val; break;
    default: field = proto->int_val;
    }
    const size_t size = (size_t)proto_count(field) * width;
    const int64_t *ints = proto_ints(field);
    uint8_t *bytes = POOL_NEW(p, uint8_t, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)((uint64_t)ints[i / width] >> i % width * 8);
    return (span){bytes, size};
}

/* A short list repeats its last value, and an empty one stands for zeros. */
static span expanded(tf_file *f, span listed, size_t size, size_t width)
{
    tf_spend(f, size);
    uint8_t *bytes = POOL_NEW(f->pool, uint8_t, size);
    for (size_t i = 0; listed.size && i < size; i++)
        bytes[i] = i < listed.size ? listed.data[i] : bytes[i - width];
    return (span){bytes, size};
}

static src_tensor read_tensor(tf_file *f, const char *node, const tf_TensorProto *proto)
{
    src_tensor t = {node, element_type(proto->dtype), read_shape(&proto->tensor_shape), true};
    if (t.type < 0)
        return t;
    uint64_t count = 1;
    bool possible = t.shape.rank >= 0;
    for (int k = 0; possible && k < t.shape.rank; k++) {
        count *= (uint64_t)t.shape.dim[k];
        possible = t.shape.dim[k] >= 0 && count <= IR_MAX_ELEMENTS;
    }
    if (!possible)
        tf_invalid(f, "constant '%s' has an unknown or oversized shape", node);

    const size_t width = data_types[proto->dtype].width, size = (size_t)count * width;
    t.data = proto_bytes(proto->tensor_content, -1);
    if (!t.data.size) {
        t.data = listed_values(f->pool, proto, t.type, width);
        if (t.data.size < size)
            t.data = expanded(f, t.data, size, width);
    }
    if (t.data.size != size)
        tf_invalid(f, "constant '%s' has %zu bytes, which do not fit its shape %s", node,
                   t.data.size, ir_shape_text(f->pool, &t.shape));
    return t;
}

src_attr tf_read_attr(tf_file *f, const char *node, const tf_AttrEntry *entry)
{
    src_attr a = {proto_text(entry->key, -1)};
    tf_AttrValue value = entry->value;
    if (proto_count(value.list))
        proto_child(entry->value.list, -1, tf_AttrValue_fields, &value);

    if (value.has_func) {
        const char *name = proto_text(value.func.name, -1);
        a.count = 1;
        a.texts = POOL_COPY(f->pool, const char *, &name, 1);
    } else if ((a.count = proto_count(value.s))) {
        a.texts = proto_texts(value.s);
    } else if ((a.count = proto_count(value.f))) {
        a.reals = proto_floats(value.f);
    } else if ((a.count = proto_count(value.type))) {
        int64_t *types = POOL_NEW(f->pool, int64_t, a.count);
        for (int i = 0; i < a.count; i++)
            types[i] = element_type(proto_ints(value.type)[i]);
        a.ints = types;
    } else if (proto_count(value.shape)) {
        tf_TensorShapeProto shape;
        proto_child(value.shape, -1, tf_TensorShapeProto_fields, &shape);
        const src_tensor described = {node, -1, read_shape(&shape)};
        a.count = 1;
        a.tensors = POOL_COPY(f->pool, src_tensor, &described, 1);
    } else if (proto_count(value.tensor)) {
        tf_TensorProto proto;
        proto_child(value.tensor, -1, tf_TensorProto_fields, &proto);
        const src_tensor constant = read_tensor(f, node, &proto);
        a.count = 1;
        a.tensors = POOL_COPY(f->pool, src_tensor, &constant, 1);
    } else {
        const pb_callback_t field = proto_count(value.b) ? value.b : value.i;
        a.count = proto_count(field);
        a.ints = a.count ? proto_ints(field) : POOL_NEW(f->pool, int64_t, 1);
    }
    return a;
}

const src_attr *tf_find_attr(const src_node *node, const char *name)
{
    for (int i = 0; i < node->attr_count; i++)
        if (!strcmp(node->attrs[i].name, name))
            return &node->attrs[i];
    return NULL;
}

int64_t tf_int_attr(const src_node *node, const char *name, int64_t absent)
{
    const src_attr *a = tf_find_attr(node, name);
    return a && a->ints && a->count ? a->ints[0] : absent;
}
