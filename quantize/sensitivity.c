/* Each rounding is applied alone to the float net, which then runs on from there. The probes
 * travel together, as forks of one stream, so that each node is compiled once. */
#include "quantize/sensitivity.h"

#include "exec/exec.h"
#include "ir/ops.h"
#include "quantize/latency.h"
#include "quantize/stream.h"

#include <math.h>

#define MOST_CULPRITS 200
#define PROBE_NS 3e8 /* for all probes together, unless one frame takes longer */
#define PROBE_FRAMES 16
#define MEASURED_FRAMES 8

static bool is_head(const quantizer *q, const ir_tensor *t)
{
    return q->plans[t->id].tail && is_product(t->producer);
}

static float *as_reals(pool *p, const ir_tensor *t, const stream *s, void *values)
{
    ir_quant grid = compile_storage(t, &(compile_options){.floating = s->floating});
    size_t count = ir_elements(&t->shape) * (size_t)s->frames;
    if (grid.type == TIDLC_F32)
        return values;
    float *reals = POOL_NEW(p, float, count);
    exec_load(&grid, values, reals, count);
    return reals;
}

static float **peek_reals(const stream *s, pool *p, tensor_list tensors)
{
    void **values = stream_peek(s, p, tensors);
    float **reals = POOL_NEW(p, float *, tensors.count);
    for (int i = 0; i < tensors.count; i++)
        reals[i] = as_reals(p, tensors.items[i], s, values[i]);
    return reals;
}

static double noise_over_signal(const float *want, const float *got, size_t count)
{
    double noise = 0, signal = 1e-30;
    for (size_t i = 0; i < count; i++) {
        double error = (double)got[i] - want[i];
        noise += error * error;
        signal += (double)want[i] * want[i];
    }
    return isfinite(noise / signal) ? noise / signal : 1;
}

typedef struct {
    const quantizer *q;
    culprit *culprits;
    int count;
    int *by_group, *by_node; /* the culprit that has a group, or a node's weights; from 1 */
    int frames, heads;
} inquiry;

static void list_culprits(inquiry *y, bool weights)
{
    const quantizer *q = y->q;
    int found = 0;
    FOR_EACH_RESULT(q->g, t) {
        const ir_node *n = t->producer;
        int group = group_of(q, t);
        if (weights && n->fixed && n->fixed->bits == 8 && !weights_are_given(q, n))
            y->by_node[n->id] = ++found;
        if (is_chosen(q, t) && !t->output_count && !q->wide[group] && !y->by_group[group])
            y->by_group[group] = ++found;
    }
    y->count = MIN(found, MOST_CULPRITS);
    y->culprits = POOL_NEW(q->pool, culprit, y->count);
    for (int i = 0; found && i < q->groups->count + q->g->node_count; i++) {
        int *place = i < q->groups->count ? &y->by_group[i] : &y->by_node[i - q->groups->count];
        *place = (int)(((int64_t)*place * y->count + found - 1) / found);
    }
    FOR_EACH_RESULT(q->g, t)
        for (int k = 0; k < 2; k++) {
            int place = k ? y->by_group[group_of(q, t)] : y->by_node[t->producer->id];
            if (!place)
                continue;
            culprit *c = &y->culprits[place - 1];
            tensor_list *list = k ? &c->tensors : &c->weighted;
            *POOL_PUSH(q->pool, list->items, list->count) = t;
            c->first = c->first ? c->first : t->producer;
        }
}

static void round_values(const inquiry *y, const stream *s, const ir_tensor *t, int fork)
{
    size_t count = ir_elements(&t->shape) * (size_t)y->frames;
    void *stored = pool_alloc(s->pool, count, tidlc_type_size(t->quant.type));
    exec_store(&t->quant, stream_frame(s, t, fork * y->frames), stored, count);
    exec_load(&t->quant, stored, stream_frame(s, t, fork * y->frames), count);
    pool_release(stored);
}

/* Adds as much error as rounding does. The grid of a last product may leave out values that the
 * tail cannot tell apart, and those must not count. */
static void add_rounding_noise(const inquiry *y, const stream *s, const ir_tensor *t, int fork)
{
    float *values = stream_frame(s, t, fork * y->frames);
    size_t channels = (size_t)ir_channels(t);
    for (size_t i = 0, count = ir_elements(&t->shape) * (size_t)y->frames; i < count; i++)
        values[i] += scale_at(&t->quant, (int)(i % channels)) / sqrtf(12);
}

static void run_rounded_weights(const inquiry *y, stream *s, const ir_node *n, int fork)
{
    conv_sizes z = sizes_of(n);
    const float *own = n->in[1]->reals;
    float *rounded = POOL_NEW(s->pool, float, (size_t)z.outputs *z.length);
    for (size_t o = 0, at = 0; o < (size_t)z.outputs; o++)
        for (int k = 0; k < z.length; k++, at++)
            rounded[at] =
                (float)n->fixed->weights[at] * n->fixed->unit[o] /
                scale_at(&n->in[0]->quant, (int)o / z.group_outputs * z.depth + k % z.depth);
    n->in[1]->reals = rounded;
    stream_run(s, n, fork * y->frames, y->frames);
    n->in[1]->reals = own;
    pool_release(rounded);
}

/* Fork k, from 1, is that of culprit `first + k - 1`. */
static void probe(const inquiry *y, int first, int count)
{
    const quantizer *q = y->q;
    pool *p = pool_new(q->pool);
    stream *s = stream_open(q, p, (sample){y->frames, 0}, count, true);
    int forks = 0;
    IR_FOR_EACH(q->g, n) {
        ctx_progress(q->ctx, "sensitivity", (double)(first + forks) / y->count);
        for (; forks < count && y->culprits[first + forks].first == n; forks++)
            stream_fork(s);
        /* Probabilities may be all but 0 on a few frames, so their logits are compared. */
        rt_function function = n->epilogue.function;
        if (function == FN_SIGMOID && is_head(q, n->out[0]) && !is_chosen(q, n->out[0]))
            n->epilogue.function = FN_IDENTITY;
        if (is_product(n) || !plan_is_tail(q, n))
            stream_run(s, n, 0, s->frames);
        for (int i = 0; i < n->out_count && s->values[n->out[i]->id]; i++) {
            const ir_tensor *t = n->out[i];
            int weights = y->by_node[n->id] - first, values = y->by_group[group_of(q, t)] - first;
            if (weights > 0 && weights <= forks)
                run_rounded_weights(y, s, n, weights);
            if (values > 0 && values <= forks && is_head(q, t))
                add_rounding_noise(y, s, t, values);
            else if (values > 0 && values <= forks)
                round_values(y, s, t, values);
            for (int k = 1; is_head(q, t) && k <= forks; k++)
                y->culprits[first + k - 1].error +=
                    noise_over_signal(stream_frame(s, t, 0), stream_frame(s, t, k * y->frames),
                                      ir_elements(&t->shape) * (size_t)y->frames) /
                    y->heads;
        }
        n->epilogue.function = function;
        stream_pass(s, n);
    }
    pool_free(p);
}

culprit *sensitivity_measure(const quantizer *q, bool weights, int *count)
{
    inquiry y = {q, .by_group = POOL_NEW(q->pool, int, q->groups->count),
                 .by_node = POOL_NEW(q->pool, int, q->g->node_count),
                 .heads = tensors_where(q, q->pool, is_head).count};
    list_culprits(&y, weights);
    double time = 1;
    IR_FOR_EACH(q->g, n)
        time += estimate_latency(n, 0) * y.count / 2;
    int room = stream_room(q);
    y.frames = (int)MAX(MIN(MIN(PROBE_NS / time, PROBE_FRAMES), MIN(q->fitted, room / 8)), 1);
    int together = MAX(room / y.frames - 1, 1);
    for (int first = 0; first < y.count; first += together)
        probe(&y, first, MIN(together, y.count - first));
    *count = y.count;
    return y.culprits;
}

static bool is_output(const quantizer *q, const ir_tensor *t)
{
    (void)q;
    return t->output_count;
}

static bool is_selection(const quantizer *q, const ir_tensor *t)
{
    (void)q;
    return t->integer || ir_ops[t->producer->op].flags & OPF_FLOAT;
}

double measure_sqnr(const quantizer *q)
{
    pool *p = pool_new(q->pool);
    bool smooth = !tensors_where(q, p, is_selection).count;
    tensor_list outputs = tensors_where(q, p, smooth ? is_output : is_head);
    bool judged = q->frames->count > q->fitted;
    sample frames = sample_of(q, judged ? 0 : MEASURED_FRAMES, MEASURED_FRAMES);
    float **want = peek_reals(stream_open(q, p, frames, 0, true), p, outputs);
    float **got = peek_reals(stream_open(q, p, frames, 0, false), p, outputs);
    double worst = 1e-15;
    for (int i = 0; i < outputs.count; i++) {
        size_t count =
            ir_elements(&outputs.items[i]->shape) * (size_t)(frames.fitted + frames.judges);
        double error = noise_over_signal(want[i], got[i], count);
        worst = MAX(worst, error);
    }
    pool_free(p);
    return -10 * log10(worst);
}
