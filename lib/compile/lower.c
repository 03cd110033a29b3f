/* What all lowerings share: storage, buffers, views of tensors, and new layers. */
#include "compile/lower.h"

#include "runtime/lanes/lanes.h"

#include <string.h>

const ir_quant float_storage = {.type = TIDLC_F32};

ir_quant compile_storage(const ir_tensor *t, const compile_options *o)
{
    ir_quant q = o->floating && !t->quant.pinned ? float_storage : t->quant;
    q.axis = ir_is_constant(t) ? q.axis : t->shape.rank - 1;
    return q;
}

ir_quant storage_of(const compiler *c, const ir_tensor *t)
{
    if (ir_is_constant(t))
        return float_storage;
    ir_quant q = compile_storage(t, c->options);
    /* What the caller sees never moves. */
    q.pinned |= t->output_count || !t->producer || c->options->transient;
    return q;
}

int gain_of(compiler *c, const ir_quant *q)
{
    if (!(c->g->range_update > 0) || q->pinned || q->count != 1)
        return 0;
    for (int i = c->gain_count; i > 0; i--)
        if (c->gains[i - 1] == q->scale)
            return i;
    *POOL_PUSH(c->pool, c->gains, c->gain_count) = q->scale;
    return c->gain_count;
}

bool same_storage(compiler *c, const ir_quant *a, const ir_quant *b)
{
    return ir_same_quant(a, b) && gain_of(c, a) == gain_of(c, b) &&
           (a->count <= 1 || b->count <= 1 || a->axis == b->axis);
}

bool is_fixed_u8(compiler *c, const ir_quant *q)
{
    return q->type == TIDLC_U8 && q->count && !gain_of(c, q);
}

double scale_at(const ir_quant *q, int channel)
{
    return q->count ? q->scale[q->count > 1 ? channel : 0] : 1;
}

int zero_at(const ir_quant *q, int channel)
{
    return q->count ? q->zero[q->count > 1 ? channel : 0] : 0;
}

void store_reals(const ir_quant *q, const float *reals, void *stored, int count)
{
    int size = (int)tidlc_type_size(q->type);
    for (int i = 0; i < count; i++) {
        int channel = i % MAX(q->count, 1);
        float grid[] = {0, 1 / (float)scale_at(q, channel), (float)zero_at(q, channel)};
        rt_plane one = {.base = (uint8_t *)stored + (ptrdiff_t)i * size,
                        .type = q->type,
                        .size = size,
                        .grid = grid};
        rt_store(&one, &(rt_tile){.pixels = 1, .channels = 1}, reals + i);
    }
}

void require_size(const compiler *c, uint64_t bytes)
{
    if (bytes >= RT_TOO_LARGE)
        ctx_fail(c->g->ctx, TIDLC_ERROR_UNSUPPORTED,
                 "a tensor is past the limit of 2 GB; use a smaller input");
}

buffer *new_buffer(compiler *c, int region, size_t offset, size_t bytes)
{
    require_size(c, bytes);
    buffer *b = POOL_COPY(c->pool, buffer, (&(buffer){region, offset, bytes, -1, -1}), 1);
    b->id = c->buffer_count;
    return *POOL_PUSH(c->pool, c->buffers, c->buffer_count) = b;
}

view fresh_view(compiler *c, ir_shape shape, ir_quant q)
{
    size_t bytes = ir_elements(&shape) * tidlc_type_size(q.type);
    return view_dense(new_buffer(c, RT_REGION_ARENA, 0, bytes), shape, q);
}

view constant_view(compiler *c, const ir_tensor *t, ir_quant q)
{
    size_t count = ir_elements(&t->shape), size = tidlc_type_size(q.type);
    rt_ref ref;
    void *values = writer_add(&c->writer, count, size, &ref);
    if (q.count)
        store_reals(&q, t->reals, values, (int)count);
    for (size_t i = 0; !q.count && i < count; i++)
        ((float *)values)[i] = (float)ir_value(t, i);
    q.pinned = true;
    return view_dense(new_buffer(c, rt_section_of((rt_u32)size), ref * size, count * size),
                      t->shape, q);
}

void set_view(compiler *c, const ir_tensor *t, view v)
{
    c->views[t->id] = POOL_COPY(c->pool, view, &v, 1);
}

view view_of(compiler *c, const ir_tensor *t)
{
    if (!c->views[t->id])
        set_view(c, t, constant_view(c, t, float_storage));
    return *c->views[t->id];
}

view result_view(compiler *c, const ir_tensor *t)
{
    const view *home = c->homes[t->id];
    bool usable = home && view_is_packed(home) && t->shape.rank <= TIDLC_MAX_RANK;
    set_view(c, t, usable ? *home : fresh_view(c, t->shape, storage_of(c, t)));
    return view_of(c, t);
}

static rt_ref write_grid(compiler *c, const ir_quant *q)
{
    rt_ref ref;
    float *grid = writer_add(&c->writer, 3 * (size_t)q->count, sizeof(float), &ref);
    for (int i = 0; i < q->count; i++) {
        grid[i] = q->scale[i];
        grid[q->count + i] = 1 / q->scale[i];
        grid[2 * q->count + i] = (float)q->zero[i];
    }
    return ref;
}

static _Noreturn void refuse(const compiler *c, const char *what)
{
    ctx_fail(c->g->ctx, TIDLC_ERROR_UNSUPPORTED, "\"%s\" needs %s; simplify the model there",
             c->node ? ir_node_name(c->node) : "an output", what);
}

static rt_tensor make_tensor(compiler *c, view v, bool real)
{
    v = view_raised(v, 3);
    rt_tensor t = {.offset = (rt_u32)v.offset, .type = v.quant.type, .dim = {1, 1, 1}};
    for (int k = v.shape.rank - 1, axis = RT_AXES; k >= 0; k--) {
        int size = v.shape.dim[k];
        bool counts_images = k < v.shape.rank - 3;
        if (counts_images && size == 1)
            continue;
        if (counts_images && axis < RT_Y &&
            v.stride[k] == (ptrdiff_t)t.dim[axis] * t.stride[axis]) {
            t.dim[axis] *= size;
            continue;
        }
        if (!axis--)
            refuse(c, "more than 6 axes at once");
        t.dim[axis] = size;
        t.stride[axis] = size > 1 ? (int)v.stride[k] : axis == RT_C ? view_size(&v) : 0;
    }
    t.gain = gain_of(c, &v.quant);
    if (real && v.quant.count) {
        t.grid = write_grid(c, &v.quant);
        t.grid_axis = v.quant.count > 1 ? RT_AXES - (v.shape.rank - v.quant.axis) : 0;
    }
    return t;
}

layer *emit(compiler *c, rt_kernel kernel, const view *views, int input_count, int output_count,
            uint64_t real, const void *params, size_t param_bytes)
{
    int count = input_count + output_count;
    if (count > RT_MAX_TENSORS)
        refuse(c, "more than 64 tensors at once");
    layer l = {.record = {kernel, input_count, output_count},
               .buffers = POOL_NEW(c->pool, buffer *, count),
               .split = RT_SPLIT_ROWS};
    l.tensors = writer_add(&c->writer, (size_t)count, sizeof(rt_tensor), &l.record.tensors);
    l.params = params ? pool_copy(c->pool, params, 1, param_bytes) : NULL;
    l.record.params = params ? writer_copy(&c->writer, params, 1, param_bytes) : 0;
    for (int i = 0; i < count; i++) {
        buffer *b = l.buffers[i] = views[i].buffer;
        b->first = b->first < 0 ? c->layer_count : b->first;
        b->last = c->layer_count;
        l.tensors[i] = make_tensor(c, views[i], real >> i & 1);
        l.work += (double)ir_elements(&views[i].shape) *
                  (real >> i & 1 ? 0.05 : 0.015 * view_size(&views[i]));
    }
    l.places = POOL_NEW(c->pool, net_place, output_count);
    for (int i = 0; i < output_count; i++) {
        const rt_tensor *t = &l.tensors[input_count + i];
        l.places[i] = (net_place){l.buffers[input_count + i]->id, (int)t->offset};
        memcpy(l.places[i].stride, t->stride, sizeof t->stride);
    }
    *POOL_PUSH(c->pool, c->layers, c->layer_count) = l;
    return &c->layers[c->layer_count - 1];
}
