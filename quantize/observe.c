#include "quantize/observe.h"

#include "exec/exec.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BATCH_BYTES ((size_t)512 << 20)
#define SOFTMAX_REACH 12 /* this far below a row's largest value, the weight is 6e-6 */

tensor_list tensors_where(const quantizer *q, pool *p,
                          bool (*wanted)(const quantizer *, const ir_tensor *))
{
    tensor_list list = {0};
    FOR_EACH_RESULT(q->g, t)
        if (wanted(q, t))
            *POOL_PUSH(p, list.items, list.count) = t;
    return list;
}

size_t tensor_bytes(const ir_tensor *t, bool floating)
{
    ir_quant storage = compile_storage(t, &(compile_options){.floating = floating});
    return ir_elements(&t->shape) * tidlc_type_size(storage.type);
}

int spread_frame(const quantizer *q, int turn)
{
    int stride = (int)(q->fitted * 0.618);
    while (common_divisor(stride, q->fitted) != 1)
        stride++;
    return (int)((int64_t)turn * stride % q->fitted);
}

void **frame_buffers(const quantizer *q, pool *p, int slots)
{
    void **inputs = POOL_NEW(p, void *, q->g->input_count);
    for (int i = 0; i < q->g->input_count; i++)
        inputs[i] = pool_alloc(p, (size_t)slots, tensor_bytes(q->g->inputs[i].tensor, true));
    return inputs;
}

void read_frame(const quantizer *q, int frame, void *const *inputs, int slot)
{
    void **places = POOL_NEW(q->pool, void *, q->g->input_count);
    for (int i = 0; i < q->g->input_count; i++)
        places[i] = (char *)inputs[i] + (size_t)slot * tensor_bytes(q->g->inputs[i].tensor, true);
    q->frames->read(q->frames->user, frame, places);
    pool_release(places);
}

typedef struct {
    const observer *o;
    void **values;  /* by tensor */
    void **digests; /* by slot, then tensor */
} batch;

static void scan_one(void *job, int index)
{
    const batch *b = job;
    int slot = index / b->o->tensors.count, i = index % b->o->tensors.count;
    const ir_tensor *t = b->o->tensors.items[i];
    memset(b->digests[index], 0, b->o->digest_size(t));
    b->o->scan(b->o->user, i, (char *)b->values[i] + slot * tensor_bytes(t, b->o->floating),
               b->digests[index]);
}

void observe(const quantizer *q, const observer *o)
{
    const ir_graph *g = q->g;
    int count = o->tensors.count;
    if (!count)
        return;
    pool *p = pool_new(q->pool);
    size_t bytes = 1;
    for (int i = 0; i < count; i++)
        bytes += tensor_bytes(o->tensors.items[i], o->floating);
    int slots = MIN(workers_count(q->ctx->workers), o->frames);
    slots = (size_t)slots * bytes > BATCH_BYTES ? 1 : slots;

    ir_tensor **ports = POOL_NEW(p, ir_tensor *, g->input_count);
    void **inputs = frame_buffers(q, p, slots);
    for (int i = 0; i < g->input_count; i++)
        ports[i] = g->inputs[i].tensor;
    batch b = {o, POOL_NEW(p, void *, count), POOL_NEW(p, void *, slots *count)};
    for (int i = 0; i < count; i++)
        b.values[i] = pool_alloc(p, (size_t)slots, tensor_bytes(o->tensors.items[i], o->floating));
    for (int i = 0; i < slots * count; i++)
        b.digests[i] = pool_alloc(p, 1, o->digest_size(o->tensors.items[i % count]));
    exec *e = exec_part(p, g, ports, g->input_count, o->tensors.items, count, o->floating);

    for (int first = 0; first < o->frames; first += slots) {
        int frames = MIN(slots, o->frames - first);
        if (o->stage)
            ctx_progress(q->ctx, o->stage, (double)first / o->frames);
        for (int slot = 0; slot < frames; slot++)
            read_frame(q, o->spread ? spread_frame(q, first + slot) : first + slot, inputs, slot);
        exec_run(e, (const void *const *)inputs, b.values, frames);
        parallel_for(q->ctx, frames * count, scan_one, &b);
        for (int slot = 0; slot < frames; slot++)
            o->merge(o->user, first + slot, b.digests + (ptrdiff_t)slot * count);
    }
    pool_free(p);
}

void require_finite(const quantizer *q, const ir_tensor *t, range r, int frame)
{
    if (!(r.high - r.low < 1e37F))
        ctx_fail(q->ctx, TIDLC_ERROR_INVALID,
                 "\"%s\" overflows in float on calibration frame %d, so no scale fits it; check "
                 "the frames and their normalization, or set numParamBits = 32",
                 ir_node_name(t->producer), frame);
}

VECTOR_CLONES range values_range(const float *values, size_t count)
{
    enum { WIDTH = 4 * LANES };
    float low[WIDTH] = {0}, high[WIDTH] = {0};
    size_t i = 0;
    for (; i + WIDTH <= count; i += WIDTH)
        for (int v = 0; v < WIDTH; v++) {
            low[v] = MIN(values[i + v], low[v]);
            high[v] = MAX(values[i + v], high[v]);
        }
    range r = {0, 0};
    for (; i < count; i++)
        r = range_union((range){values[i], values[i]}, r);
    for (int v = 0; count >= WIDTH && v < WIDTH; v++)
        r = range_union((range){low[v], high[v]}, r);
    return r;
}

range telling_range(const quantizer *q, const ir_tensor *t, const float *values, range r)
{
    const ir_node *reader = ir_is_private(t) ? t->uses->node : NULL;
    if (reader && reader->op == OP_SOFTMAX && !reader->softmax.log &&
        reader->softmax.axis == t->shape.rank - 1) {
        size_t length = (size_t)ir_channels(t), count = ir_elements(&t->shape);
        float least = 0;
        for (size_t row = 0; row < count; row += length) {
            float top = -INFINITY;
            for (size_t i = row; i < row + length && top < least + SOFTMAX_REACH; i++)
                top = MAX(values[i], top);
            least = MIN(least, top - SOFTMAX_REACH);
        }
        r.low = MAX(r.low, least);
    }
    range bounds = q->plans[t->id].bounds;
    return (range){MAX(r.low, bounds.low), MIN(r.high, bounds.high)};
}

static int by_value(const void *a, const void *b)
{
    float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

float ranked(float *values, int count, int rank)
{
    qsort(values, (size_t)count, sizeof *values, by_value);
    return values[rank];
}

void histogram_add(histogram *h, const float *values, size_t count)
{
    float width = h->span.high - h->span.low, low = h->span.low;
    float per_unit = width > 1e-30F ? HISTOGRAM_BINS / width : 0;
    for (size_t i = 0; i < count; i++) {
        float bin = (values[i] - low) * per_unit;
        h->bins[bin > 0 ? (int)MIN(bin, HISTOGRAM_BINS - 1) : 0]++;
    }
}

range histogram_shrink(const histogram *h, double percent)
{
    uint64_t total = 0;
    for (int i = 0; i < HISTOGRAM_BINS; i++)
        total += h->bins[i];
    uint64_t allowed = (uint64_t)((double)total * percent / 100);
    int first = 0, last = HISTOGRAM_BINS - 1;
    for (uint64_t dropped = 0; first < last && (dropped += h->bins[first]) <= allowed;)
        first++;
    for (uint64_t dropped = 0; last > first && (dropped += h->bins[last]) <= allowed;)
        last--;
    float step = (h->span.high - h->span.low) / HISTOGRAM_BINS;
    return range_union((range){h->span.low + (float)first * step,
                               h->span.high - (float)(HISTOGRAM_BINS - 1 - last) * step},
                       (range){0, 0});
}
