#include "wire/protobuf.h"

#include <limits.h>
#include <pb_common.h>
#include <pb_decode.h>
#include <pb_encode.h>
#include <string.h>

/* What a pb_callback_t points at. The absent fields of a message share one with a count of 0. */
typedef struct {
    pool *pool;
    const char *path;
    span message;
    int depth;
    int count;
    span *spans;
    int64_t *ints;
    span fixed;
    text joined; /* holds `fixed` unless that is one run of the file */
} values;

static bool lies_within(span outer, const uint8_t *data)
{
    return (uintptr_t)data - (uintptr_t)outer.data <= outer.size;
}

static bool collect_ints(pb_istream_t *stream, values *v, bool zigzag)
{
    while (stream->bytes_left) {
        uint64_t bits;
        if (v->count == INT_MAX || !pb_decode_varint(stream, &bits))
            return false;
        *POOL_PUSH(v->pool, v->ints, v->count) = (int64_t)(zigzag ? bits >> 1 ^ -(bits & 1) : bits);
    }
    return true;
}

static bool collect_fixed(values *v, span run, size_t width)
{
    if (run.size % width || run.size / width > (size_t)(INT_MAX - v->count))
        return false;
    if (!v->count && lies_within(v->message, run.data)) {
        v->fixed = run;
    } else {
        if (!v->joined.length)
            text_append(&v->joined, v->fixed.data, v->fixed.size);
        text_append(&v->joined, run.data, run.size);
        v->fixed = (span){(const uint8_t *)v->joined.chars, v->joined.length};
    }
    v->count += (int)(run.size / width);
    return true;
}

/* nanopb holds no memory here, so running out of it may unwind through the decoder. */
static bool collect(pb_istream_t *stream, const pb_field_t *field, void **arg)
{
    values *v = *arg;
    if (!v->count)
        *arg = v = POOL_COPY(v->pool, values, v, 1);
    unsigned type = PB_LTYPE(field->type);
    if (type <= PB_LTYPE_SVARINT)
        return collect_ints(stream, v, type == PB_LTYPE_SVARINT);

    span run = {stream->state, stream->bytes_left};
    if (!pb_read(stream, NULL, run.size))
        return false;
    if (type <= PB_LTYPE_LAST_PACKABLE)
        return collect_fixed(v, run, type == PB_LTYPE_FIXED32 ? 4 : 8);
    /* A scalar in the place of a string arrives in a temporary buffer. */
    if (!lies_within(v->message, run.data))
        return false;
    if (v->count == PROTO_MAX_ITEMS)
        ctx_fail(pool_context(v->pool), TIDLC_ERROR_UNSUPPORTED,
                 "%s has more than %d nodes, tensors or names in one list, which is the limit; "
                 "export a smaller model",
                 v->path, PROTO_MAX_ITEMS);
    *POOL_PUSH(v->pool, v->spans, v->count) = run;
    return true;
}

static void install(const pb_msgdesc_t *fields, void *message, values *absent)
{
    pb_field_iter_t field;
    if (!pb_field_iter_begin(&field, fields, message))
        return;
    do {
        if (PB_ATYPE(field.type) == PB_ATYPE_CALLBACK)
            *(pb_callback_t *)field.pData = (pb_callback_t){{.decode = collect}, absent};
        else if (PB_LTYPE_IS_SUBMSG(field.type))
            install(field.submsg_desc, field.pData, absent);
    } while (pb_field_iter_next(&field));
}

static void decode(const values *parent, span bytes, const pb_msgdesc_t *fields, void *message)
{
    context *ctx = pool_context(parent->pool);
    if (parent->depth == PROTO_MAX_DEPTH)
        ctx_fail(ctx, TIDLC_ERROR_INVALID,
                 "%s: messages are nested more than %d deep; export a flatter model", parent->path,
                 PROTO_MAX_DEPTH);
    values *absent = POOL_NEW(parent->pool, values, 1);
    *absent = (values){parent->pool, parent->path, bytes, parent->depth + 1,
                       .joined = {.pool = parent->pool}};
    install(fields, message, absent);
    pb_istream_t stream = pb_istream_from_buffer(bytes.data, bytes.size);
    if (!pb_decode(&stream, fields, message))
        ctx_fail(ctx, TIDLC_ERROR_INVALID,
                 "%s: the file is truncated, damaged or of another format (%s); copy or export it "
                 "again",
                 parent->path, PB_GET_ERROR(&stream));
}

void proto_read(pool *p, span bytes, const char *path, const pb_msgdesc_t *fields, void *message)
{
    decode(&(values){.pool = p, .path = path}, bytes, fields, message);
}

void proto_child(pb_callback_t field, int index, const pb_msgdesc_t *fields, void *message)
{
    decode(field.arg, proto_bytes(field, index), fields, message);
}

static const values *values_of(pb_callback_t field)
{
    return field.arg;
}

int proto_count(pb_callback_t field)
{
    return values_of(field)->count;
}

span proto_bytes(pb_callback_t field, int index)
{
    const values *v = values_of(field);
    if (index < 0)
        index += v->count;
    return index >= 0 && index < v->count ? v->spans[index] : (span){v->message.data, 0};
}

const char *proto_text(pb_callback_t field, int index)
{
    span bytes = proto_bytes(field, index);
    return bytes.size ? pool_text(values_of(field)->pool, bytes.data, bytes.size) : "";
}

const char **proto_texts(pb_callback_t field)
{
    const char **texts = POOL_NEW(values_of(field)->pool, const char *, proto_count(field));
    for (int i = 0; i < proto_count(field); i++)
        texts[i] = proto_text(field, i);
    return texts;
}

const int64_t *proto_ints(pb_callback_t field)
{
    return values_of(field)->ints;
}

span proto_fixed(pb_callback_t field)
{
    return values_of(field)->fixed;
}

const float *proto_floats(pb_callback_t field)
{
    const values *v = values_of(field);
    return POOL_COPY(v->pool, float, v->fixed.data, v->count);
}

static bool encode(pb_ostream_t *stream, const pb_field_t *field, void *const *arg)
{
    const values *v = *arg;
    bool written = true;
    for (int i = 0; written && i < v->count; i++)
        written = pb_encode_tag_for_field(stream, field) &&
                  (v->ints ? pb_encode_varint(stream, (uint64_t)v->ints[i])
                           : pb_encode_string(stream, v->spans[i].data, v->spans[i].size));
    return written;
}

static values *values_to_write(pool *p, pb_callback_t *field)
{
    if (!field->arg)
        *field = (pb_callback_t){{.encode = encode}, POOL_NEW(p, values, 1)};
    return field->arg;
}

void proto_add_int(pool *p, pb_callback_t *field, int64_t value)
{
    values *v = values_to_write(p, field);
    *POOL_PUSH(p, v->ints, v->count) = value;
}

void proto_add_bytes(pool *p, pb_callback_t *field, span value)
{
    values *v = values_to_write(p, field);
    *POOL_PUSH(p, v->spans, v->count) = value;
}

void proto_add_text(pool *p, pb_callback_t *field, const char *value)
{
    proto_add_bytes(p, field, text_bytes(value));
}

span proto_write(pool *p, const pb_msgdesc_t *fields, const void *message)
{
    size_t size;
    if (!pb_get_encoded_size(&size, fields, message) || size > INT_MAX)
        ctx_fail(pool_context(p), TIDLC_ERROR_UNSUPPORTED,
                 "the file would pass protobuf's limit of 2 GB; cut the model in parts");
    uint8_t *bytes = pool_alloc(p, size, 1);
    pb_ostream_t stream = pb_ostream_from_buffer(bytes, size);
    pb_encode(&stream, fields, message);
    return (span){bytes, size};
}
