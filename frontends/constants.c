/* From the bytes of a model's tensor to a constant. */
#include "base/halves.h"
#include "frontends/driver.h"

#include <math.h>
#include <string.h>

bool type_is_integer(int type)
{
    return type >= 0 && type < TIDLC_F16 && type != TIDLC_F32;
}

bool shape_is_known(const ir_shape *shape)
{
    for (int k = 0; k < shape->rank; k++)
        if (shape->dim[k] < 0)
            return false;
    return shape->rank >= 0;
}

static uint64_t load_bits(const uint8_t *bytes, size_t width)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < width; i++)
        bits |= (uint64_t)bytes[i] << 8 * i;
    return bits;
}

static int64_t integer_from(int type, uint64_t bits)
{
    switch (type) {
    case TIDLC_S8: return (int8_t)bits;
    case TIDLC_S16: return (int16_t)bits;
    case TIDLC_S32: return (int32_t)bits;
    case TIDLC_U64: return (int64_t)MIN(bits, INT64_MAX);
    case TIDLC_BOOL: return bits != 0;
    default: return (int64_t)bits;
    }
}

static float real_from(int type, uint64_t bits)
{
    union {
        uint64_t bits;
        double value;
    } wide = {bits};
    union {
        uint32_t bits;
        float value;
    } single = {(uint32_t)bits << 16};
    if (type == TIDLC_F16)
        return half_to_float((uint16_t)bits);
    return type == TIDLC_F64 ? (float)wide.value : single.value;
}

static void apply_grid(ir_graph *g, const src_tensor *source, size_t width, float *values)
{
    const ir_quant *q = &source->quant;
    const ir_shape *s = &source->shape;
    size_t count = ir_elements(s), run = count;
    if (q->count > 1) {
        int axis = ir_axis(g, q->axis, s->rank);
        if (s->dim[axis] != q->count)
            ctx_fail(g->ctx, TIDLC_ERROR_INVALID, "tensor \"%s\" has %d scales for the shape %s",
                     source->name, q->count, ir_shape_text(g->pool, s));
        run = ir_elements_between(s, axis + 1, s->rank);
    }
    for (size_t i = 0, c = 0; i < count; c = (c + 1) % (size_t)q->count) {
        for (size_t end = i + run; i < end; i++) {
            int64_t stored =
                integer_from(source->type, load_bits(source->data.data + i * width, width));
            values[i] = (float)((double)stored - q->zero[c]) * q->scale[c];
        }
    }
}

/* Converters give a channel of zeros, or a bias, a scale that no grid may have. */
static bool is_grid(const src_tensor *source)
{
    for (int c = 0; c < source->quant.count; c++)
        if (!(source->quant.scale[c] > 0))
            return false;
    return source->type <= TIDLC_S16;
}

ir_tensor *constant_from(ir_graph *g, const src_tensor *source)
{
    int type = source->type;
    if (type < 0 || type > TIDLC_F64 || !shape_is_known(&source->shape))
        ctx_fail(g->ctx, TIDLC_ERROR_UNSUPPORTED,
                 "tensor \"%s\" has an element type or a shape that is not supported; use floats "
                 "or integers of 8 bits or more, on at most %d axes",
                 source->name, IR_MAX_RANK);
    size_t width = tidlc_type_size(type);
    double needed = (double)width;
    for (int k = 0; k < source->shape.rank; k++)
        needed *= source->shape.dim[k];
    if (needed != (double)source->data.size)
        ctx_fail(g->ctx, TIDLC_ERROR_INVALID,
                 "tensor \"%s\" has %zu bytes, and its shape %s needs %.0f; export the model again",
                 source->name, source->data.size, ir_shape_text(g->pool, &source->shape), needed);

    size_t count = source->data.size / width;
    const uint8_t *bytes = source->data.data;
    if (type_is_integer(type) && !source->quant.count) {
        int64_t *ints;
        ir_tensor *t = ir_new_ints(g, source->shape, &ints);
        for (size_t i = 0; i < count; i++)
            ints[i] = integer_from(type, load_bits(bytes + i * width, width));
        return t;
    }
    float *reals;
    ir_tensor *t = ir_new_reals(g, source->shape, &reals);
    if (type_is_integer(type)) {
        apply_grid(g, source, width, reals);
        ir_quant q = source->quant;
        q.type = type;
        return is_grid(source) ? ir_pin(g, t, q) : t;
    }
    if (type == TIDLC_F32 && count)
        memcpy(reals, bytes, source->data.size);
    for (size_t i = 0; type != TIDLC_F32 && i < count; i++)
        reals[i] = real_from(type, load_bits(bytes + i * width, width));
    return t;
}
