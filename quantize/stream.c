#include "quantize/stream.h"

#include "exec/exec.h"
#include "quantize/observe.h"

#include <string.h>

#define SAMPLE_BYTES ((size_t)1 << 30) /* of float tensors alive at once */

typedef struct {
    void *memory;
    size_t size;
} buffer;

struct stream_private {
    int *readers;  /* by tensor id: still to come */
    size_t *sizes; /* by tensor id: of its buffer */
    buffer *spare; /* fresh pages cost more than the kernels that fill them */
    int spare_count;
};

static size_t peak_bytes(const quantizer *q)
{
    int *reads = POOL_NEW(q->pool, int, q->g->tensor_count);
    size_t alive = 0, peak = 1;
    for (int i = 0; i < q->g->input_count; i++)
        alive += tensor_bytes(q->g->inputs[i].tensor, true);
    IR_FOR_EACH(q->g, n) {
        for (int i = 0; i < n->out_count; i++)
            alive += tensor_bytes(n->out[i], true);
        peak = MAX(peak, alive);
        for (int i = 0; i < n->in_count; i++)
            if (!ir_is_constant(n->in[i]) && ++reads[n->in[i]->id] == n->in[i]->use_count)
                alive -= tensor_bytes(n->in[i], true);
    }
    pool_release(reads);
    return peak;
}

sample sample_of(const quantizer *q, int fitted, int judges)
{
    sample s = {MIN(fitted, q->fitted), MIN(judges, q->frames->count - q->fitted)};
    size_t room = MAX(SAMPLE_BYTES / peak_bytes(q), 1);
    while ((size_t)s.fitted + (size_t)s.judges > room)
        *(s.judges * 4 > s.fitted || s.fitted == 1 ? &s.judges : &s.fitted) -= 1;
    return s;
}

static void *take_buffer(stream *s, const ir_tensor *t)
{
    struct stream_private *r = s->rest;
    size_t size = tensor_bytes(t, s->floating) * (size_t)s->frames;
    int best = -1;
    for (int i = 0; i < r->spare_count; i++)
        if (r->spare[i].size >= size && (best < 0 || r->spare[i].size < r->spare[best].size))
            best = i;
    buffer b = {NULL, size};
    if (best >= 0) {
        b = r->spare[best];
        r->spare[best] = r->spare[--r->spare_count];
    } else {
        if (r->spare_count)
            pool_release(r->spare[--r->spare_count].memory);
        b.memory = pool_alloc(s->pool, 1, size);
    }
    r->sizes[t->id] = b.size;
    return s->values[t->id] = b.memory;
}

stream *stream_open(const quantizer *q, pool *p, sample frames, bool floating)
{
    const ir_graph *g = q->g;
    stream *s = POOL_NEW(p, stream, 1);
    *s = (stream){q,
                  p,
                  floating,
                  frames.fitted + frames.judges,
                  POOL_NEW(p, void *, g->tensor_count),
                  POOL_NEW(p, struct stream_private, 1)};
    s->rest->sizes = POOL_NEW(p, size_t, g->tensor_count);
    s->rest->readers = POOL_NEW(p, int, g->tensor_count);
    for (int i = 0; i < g->tensor_count; i++)
        s->rest->readers[i] = g->tensors[i]->use_count;
    void **inputs = POOL_NEW(p, void *, g->input_count);
    for (int i = 0; i < g->input_count; i++)
        inputs[i] = take_buffer(s, g->inputs[i].tensor);
    /* Neighbours in a list may be frames of one video, so the sample is spread out. */
    for (int i = 0; i < frames.fitted; i++)
        read_frame(q, (int)((int64_t)i * q->fitted / frames.fitted), inputs, i);
    for (int i = 0; i < frames.judges; i++)
        read_frame(q, q->fitted + i, inputs, frames.fitted + i);
    return s;
}

/* Computes `outputs` from those of `candidates` that the stream holds. */
static void run(const stream *s, ir_tensor *const *candidates, int candidate_count,
                ir_tensor *const *outputs, void *const *results, int output_count)
{
    pool *p = pool_new(s->pool);
    ir_tensor **inputs = POOL_NEW(p, ir_tensor *, candidate_count);
    const void **values = POOL_NEW(p, const void *, candidate_count);
    int count = 0;
    for (int i = 0; i < candidate_count; i++) {
        bool fresh = s->values[candidates[i]->id];
        for (int k = 0; fresh && k < count; k++)
            fresh = inputs[k] != candidates[i];
        if (fresh) {
            inputs[count] = candidates[i];
            values[count++] = s->values[candidates[i]->id];
        }
    }
    exec *e = exec_part(p, s->q->g, inputs, count, outputs, output_count, s->floating);
    exec_run(e, values, results, s->frames);
    pool_free(p);
}

void stream_step(stream *s, const ir_node *n)
{
    struct stream_private *r = s->rest;
    bool needed = false;
    for (int i = 0; i < n->out_count; i++)
        needed |= !s->q->plans[n->out[i]->id].tail;
    if (needed) {
        void **results = POOL_NEW(s->pool, void *, n->out_count);
        for (int i = 0; i < n->out_count; i++)
            results[i] = take_buffer(s, n->out[i]);
        run(s, n->in, n->in_count, n->out, results, n->out_count);
        pool_release(results);
    }
    for (int i = 0; i < n->in_count; i++) {
        int id = n->in[i]->id;
        if (s->values[id] && !--r->readers[id]) {
            *POOL_PUSH(s->pool, r->spare, r->spare_count) = (buffer){s->values[id], r->sizes[id]};
            s->values[id] = NULL;
        }
    }
}

void **stream_peek(const stream *s, pool *p, ir_tensor *const *tensors, int count)
{
    void **results = POOL_NEW(p, void *, count);
    for (int i = 0; i < count; i++)
        results[i] = pool_alloc(p, (size_t)s->frames, tensor_bytes(tensors[i], s->floating));
    run(s, s->q->g->tensors, s->q->g->tensor_count, tensors, results, count);
    return results;
}
