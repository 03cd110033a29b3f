/* Each rounding is applied alone to the float net, which then runs on from there. */
#include "quantize/sensitivity.h"

#include "exec/exec.h"
#include "ir/ops.h"
#include "quantize/latency.h"
#include "quantize/stream.h"

#include <math.h>

#define MOST_CULPRITS 200
#define PROBE_NS KNOB("PROBE", 6e8) /* for all probes together, unless one frame takes longer */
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
    void **values = stream_peek(s, p, tensors.items, tensors.count);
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

static culprit *list_culprits(const quantizer *q, pool *p, int *count)
{
    int *place = POOL_NEW(p, int, q->groups->count), groups = 0; /* from 1 */
    FOR_EACH_RESULT(q->g, t)
    if (is_chosen(q, t) && !t->output_count && !q->wide[group_of(q, t)] && !place[group_of(q, t)])
        place[group_of(q, t)] = ++groups;
    *count = MIN(groups, MOST_CULPRITS);
    culprit *culprits = POOL_NEW(p, culprit, *count);
    FOR_EACH_RESULT(q->g, t)
    if (place[group_of(q, t)]) {
        tensor_list *list =
            &culprits[(int64_t)(place[group_of(q, t)] - 1) * *count / groups].tensors;
        *POOL_PUSH(p, list->items, list->count) = t;
    }
    return culprits;
}

/* `heads` are those still ahead of the stream. */
static double probe(quantizer *q, const stream *s, tensor_list rounded, tensor_list heads,
                    float *const *want)
{
    pool *p = pool_new(s->pool);
    for (int i = 0; i < rounded.count; i++) {
        rounded.items[i]->quant = grid_for(q, rounded.items[i]);
        rounded.items[i]->quant.pinned = true;
    }
    float **got = peek_reals(s, p, heads);
    for (int i = 0; i < rounded.count; i++)
        rounded.items[i]->quant.pinned = false;
    double error = 0;
    for (int i = 0; i < heads.count; i++)
        error += noise_over_signal(want[i], got[i],
                                   ir_elements(&heads.items[i]->shape) * (size_t)s->frames);
    pool_free(p);
    return error;
}

culprit *sensitivity_measure(quantizer *q, pool *p, int *count)
{
    culprit *culprits = list_culprits(q, p, count);
    pool *scratch = pool_new(p);
    tensor_list heads = tensors_where(q, scratch, is_head);
    double time = 1;
    IR_FOR_EACH(q->g, n)
        time += estimate_latency(n, 0) * *count / 2;
    int frames = (int)MIN(MAX(PROBE_NS / time, 1), PROBE_FRAMES), all = heads.count, next = 0;
    stream *s = stream_open(q, scratch, sample_of(q, frames, 0), true);
    float **want = all ? peek_reals(s, scratch, heads) : NULL;
    for (ir_node *n = q->g->first; n && heads.count; n = n->next) {
        for (; next < *count && culprits[next].tensors.items[0]->producer == n; next++) {
            ctx_progress(q->ctx, "sensitivity", (double)next / *count);
            culprits[next].error = probe(q, s, culprits[next].tensors, heads, want) / all;
        }
        stream_step(s, n);
        if (heads.items[0]->producer == n) {
            heads = (tensor_list){heads.items + 1, heads.count - 1};
            want++;
        }
    }
    pool_free(scratch);
    return culprits;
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
    float **want = peek_reals(stream_open(q, p, frames, true), p, outputs);
    float **got = peek_reals(stream_open(q, p, frames, false), p, outputs);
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
