/* ONNX's tensors: their types, shapes and bytes, in the model or beside it. */
#include "base/file.h"
#include "frontends/onnx/reader.h"
#include "wire/onnx.pb.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { LOCATION_EXTERNAL = 1 };

int onnx_element_type(int64_t data_type)
{
    static const int types[] = {-1,        TIDLC_F32, TIDLC_U8, TIDLC_S8,   TIDLC_U16, TIDLC_S16,
                                TIDLC_S32, TIDLC_S64, -1,       TIDLC_BOOL, TIDLC_F16, TIDLC_F64,
                                TIDLC_U32, TIDLC_U64, -1,       -1,         TIDLC_BF16};
    return data_type >= 0 && data_type < COUNT_OF(types) ? types[data_type] : -1;
}

/* With every link followed; NULL if the file does not exist. */
static char *real_path(pool *p, const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? pool_text(p, resolved, strlen(resolved)) : NULL;
}

static bool is_inside(pool *p, const char *path, const char *neighbour)
{
    const char *folder = neighbour ? real_path(p, path_beside(p, neighbour, ".")) : NULL;
    size_t length = folder ? strlen(folder) : 0;
    return folder && !strncmp(path, folder, length) && (length == 1 || path[length] == '/');
}

/* A model may be a link into a store, and its weights another, so either folder counts. */
static span external_file(onnx_storage *s, const char *location)
{
    const span *known = map_get(&s->external, location);
    if (known)
        return *known;
    pool *p = s->pool;
    const char *path = path_beside(p, s->path, location), *real = real_path(p, path);
    bool climbs = *location == '/' || strstr(pool_printf(p, "/%s/", location), "/../");
    if (climbs ||
        (real && !is_inside(p, real, s->path) && !is_inside(p, real, real_path(p, s->path))))
        ctx_fail(pool_context(p), TIDLC_ERROR_INVALID,
                 "%s: the weights file \"%s\" lies outside the model's folder; save the model "
                 "with its weights beside it",
                 s->path, location);
    span bytes = file_read(p, path, "model's external weights");
    map_set(&s->external, location, POOL_COPY(p, span, &bytes, 1));
    return bytes;
}

static uint64_t parse_size(const char *digits)
{
    char *end;
    uint64_t value = strtoull(digits, &end, 10);
    return *digits >= '0' && *digits <= '9' && !*end ? value : UINT64_MAX;
}

static span external_bytes(onnx_storage *s, pb_callback_t entries, const src_tensor *t)
{
    const char *location = "", *length = NULL;
    uint64_t offset = 0;
    for (int i = 0; i < proto_count(entries); i++) {
        onnx_StringStringEntryProto entry;
        proto_child(entries, i, onnx_StringStringEntryProto_fields, &entry);
        const char *key = proto_text(entry.key, -1), *value = proto_text(entry.value, -1);
        location = strcmp(key, "location") ? location : value;
        offset = strcmp(key, "offset") ? offset : parse_size(value);
        length = strcmp(key, "length") ? length : value;
    }
    span whole = external_file(s, location);
    double size = t->type < 0 ? 0 : (double)tidlc_type_size(t->type);
    for (int k = 0; k < t->shape.rank; k++)
        size *= MAX(t->shape.dim[k], 0);
    size = length ? (double)parse_size(length) : size;
    if ((double)offset + size > (double)whole.size)
        ctx_fail(pool_context(s->pool), TIDLC_ERROR_INVALID,
                 "%s: tensor \"%s\" lies past the end of \"%s\"; copy that file again", s->path,
                 t->name, location);
    return (span){whole.data + offset, (size_t)size};
}

/* Integers, and the bits of 16-bit floats, may come as varints. */
static span pack(pool *p, pb_callback_t varints, size_t width)
{
    size_t count = (size_t)proto_count(varints);
    const int64_t *values = proto_ints(varints);
    uint8_t *bytes = pool_alloc(p, count, width);
    for (size_t i = 0; i < count; i++)
        for (size_t b = 0; b < width; b++)
            bytes[i * width + b] = (uint8_t)((uint64_t)values[i] >> 8 * b);
    return (span){bytes, count * width};
}

src_tensor onnx_read_constant(onnx_storage *s, pb_callback_t field, int index)
{
    onnx_TensorProto m;
    proto_child(field, index, onnx_TensorProto_fields, &m);
    int rank = proto_count(m.dims);
    src_tensor t = {proto_text(m.name, -1), onnx_element_type(m.data_type),
                    .shape.rank = rank <= IR_MAX_RANK ? rank : -1, .constant = true};
    for (int k = 0; k < t.shape.rank; k++)
        t.shape.dim[k] = ir_narrow_size(proto_ints(m.dims)[k]);
    if (m.data_location == LOCATION_EXTERNAL)
        t.data = external_bytes(s, m.external_data, &t);
    else if (proto_count(m.raw_data) || t.type < 0)
        t.data = proto_bytes(m.raw_data, -1);
    else if (t.type == TIDLC_F32 || t.type == TIDLC_F64)
        t.data = proto_fixed(t.type == TIDLC_F32 ? m.float_data : m.double_data);
    else
        t.data = pack(s->pool,
                      t.type == TIDLC_S64                          ? m.int64_data
                      : t.type == TIDLC_U32 || t.type == TIDLC_U64 ? m.uint64_data
                                                                   : m.int32_data,
                      tidlc_type_size(t.type));
    return t;
}

src_tensor onnx_read_description(pb_callback_t field, int index)
{
    onnx_ValueInfoProto m;
    proto_child(field, index, onnx_ValueInfoProto_fields, &m);
    const onnx_TypeProto_Tensor *type = &m.type.tensor_type;
    int rank = type->has_shape ? proto_count(type->shape.dim) : -1;
    src_tensor t = {proto_text(m.name, -1), onnx_element_type(type->elem_type),
                    .shape.rank = rank <= IR_MAX_RANK ? rank : -1};
    for (int k = 0; k < t.shape.rank; k++) {
        onnx_TensorShapeProto_Dimension size;
        proto_child(type->shape.dim, k, onnx_TensorShapeProto_Dimension_fields, &size);
        t.shape.dim[k] = size.dim_value > 0 ? ir_narrow_size(size.dim_value) : -1;
    }
    return t;
}
