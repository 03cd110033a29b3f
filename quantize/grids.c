/* From ranges to scales and zero points. */
#include "ir/detection.h"
#include "quantize/quantizer.h"
#include "quantize/solve.h"

#include <math.h>

#define TOLERABLE_GROWTH 0.5 /* of the next layer's noise, for the sake of speed */
#define MOST_SWEEPS 3

#define LOGIT_STEP 0x1p-10F /* 16 bits then hold all that a sigmoid can tell apart */
#define SMALLEST_RANGE 1e-20F
#define RESIDUAL_RATIO 16 /* the integer epilogue's limit on residual scale / output scale */

float power_of_two_above(float x)
{
    int exponent;
    return frexpf(x, &exponent) == 0.5F ? x : ldexpf(1, exponent);
}

static int type_for(const quantizer *q, const ir_tensor *t)
{
    return t->output_count ? t->quant.type : q->wide[group_of(q, t)] ? TIDLC_S16 : TIDLC_U8;
}

double grid_steps(const quantizer *q, const ir_tensor *t)
{
    double low, high;
    ir_type_range(type_for(q, t), &low, &high);
    return high - low;
}

static void cover(const settings *s, bool symmetric, int type, range r, float *scale, int *zero)
{
    double least, most;
    ir_type_range(type, &least, &most);
    if (r.high - r.low < SMALLEST_RANGE)
        r = (range){0, 1};
    if (!s->symmetric && !symmetric && tidlc_type_size(type) == 1) {
        *scale = (float)(((double)r.high - r.low) / (most - least));
        *zero = (int)(least + rintf(-r.low / *scale));
        return;
    }
    /* A power of two may leave the last step out, as two's complement does. */
    double middle = least == 0 && r.low < 0 ? (most + 1) / 2 : 0;
    *scale = (float)(MAX(-r.low, r.high) / (most - middle + s->p2_activations));
    *scale = s->p2_activations ? power_of_two_above(*scale) : *scale;
    *zero = (int)MIN(middle, INT32_MAX);
}

ir_quant grid_for(const quantizer *q, const ir_tensor *t)
{
    int type = type_for(q, t), count = q->grids->split ? ir_channels(t) : 1;
    float *scale = POOL_NEW(q->g->pool, float, count);
    int *zero = POOL_NEW(q->g->pool, int, count);
    bool alike = true;
    for (int c = 0; c < count; c++) {
        range r = q->ranges[channel_set(q->grids, t, c)];
        if (!isfinite(r.high - r.low))
            ctx_fail(q->ctx, TIDLC_ERROR_INVALID,
                     "the values of \"%s\" are too large to quantize; check its weights and "
                     "the input's scale, or use numParamBits = 32",
                     t->producer ? ir_node_name(t->producer) : t->name);
        cover(&q->settings, q->symmetric && q->symmetric[group_of(q, t)], type, r, &scale[c],
              &zero[c]);
        alike &= scale[c] == scale[0] && zero[c] == zero[0];
    }
    return (ir_quant){type, alike ? 1 : count, MAX(t->shape.rank - 1, 0), scale, zero, false};
}

static float step_of(const quantizer *q, const ir_tensor *t, int channel)
{
    range r = q->ranges[channel_set(q->grids, t, channel)];
    return is_chosen(q, t) ? (r.high - r.low) / 255 : 0;
}

/* Whether steps no finer than `finest` would add much to the noise of a convolution that reads the
 * tensor: the weakest channels may have the largest weights. */
static bool needs_finer_steps(const quantizer *q, const ir_tensor *t, float finest)
{
    IR_FOR_EACH_USE(t, u) {
        if (u->node->op != OP_CONV || u->index)
            continue;
        conv_sizes z = sizes_of(u->node);
        double *own = POOL_NEW(q->pool, double, 2 * ir_channels(t)), *lost = own + ir_channels(t);
        for (int c = 0; c < ir_channels(t); c++) {
            own[c] = pow(step_of(q, t, c), 2);
            lost[c] = own[c] > 0 ? MAX(finest * finest - own[c], 0) : 0;
        }
        const float *w = u->node->in[1]->reals;
        double growth = 0;
        for (int o = 0; o < z.outputs; o++) {
            double noise = pow(step_of(q, u->node->out[0], o), 2), added = 0;
            for (int tap = 0, first = o / z.group_outputs * z.depth; tap < z.taps; tap++)
                for (int c = first; c < first + z.depth; c++, w++) {
                    noise += *w * *w * own[c];
                    added += *w * *w * lost[c];
                }
            growth += added / MAX(noise, 1e-30);
        }
        pool_release(own);
        if (growth > TOLERABLE_GROWTH * z.outputs)
            return true;
    }
    return false;
}

/* The finest output step that the integer epilogue offers after a function; 0 where that is too
 * coarse, and the slower real epilogue has to serve. */
static float finest_step(const quantizer *q, const ir_node *n)
{
    float finest = 0;
    switch (n->epilogue.function) {
    case FN_SIGMOID:
    case FN_TANH:
    case FN_HARD_SIGMOID: return 0x1p-14F;
    case FN_SILU:
    case FN_GELU:
    case FN_GELU_TANH: finest = 0.00062F; break;
    case FN_HARD_SWISH: finest = 0.0002F; break;
    default: return 0;
    }

    return needs_finer_steps(q, n->out[0], finest) ? 0 : finest;
}

/* Widens the ranges of channels whose steps would be finer than their convolution computes. That
 * loses next to nothing, and keeps the layer on the integer epilogue. Returns whether any grew. */
static bool match_accumulator(quantizer *q, const ir_node *n)
{
    conv_sizes z = sizes_of(n);
    float *row = POOL_NEW(q->pool, float, z.length), finest = finest_step(q, n);
    bool grew = false;
    for (int o = 0; o < z.outputs; o++) {
        float step = MAX(weights_row(n, &n->in[0]->quant, o, row) / 127 * MOST_GAIN, finest);
        if (n->in_count > 3 && n->in[3]->quant.type == TIDLC_U8)
            step = MAX(2 * step, scale_at(&n->in[3]->quant, o) / RESIDUAL_RATIO);
        range *r = &q->ranges[channel_set(q->grids, n->out[0], o)];
        float width = r->high - r->low, needed = MAX(step * 256, 2 * SMALLEST_RANGE);
        if (width < needed * 0.999F && step > 0) {
            *r = width < SMALLEST_RANGE
                     ? (range){0, needed}
                     : (range){r->low / width * needed, r->high / width * needed};
            grew = true;
        }
    }
    pool_release(row);
    return grew;
}

static void store_constant_operands(quantizer *q, const ir_node *n)
{
    for (int i = 0; i < 2; i++) {
        ir_tensor *x = n->in[i];
        if (!x->reals || x->quant.pinned || n->in[!i]->quant.type != TIDLC_U8)
            continue;
        range r = {0, 0};
        for (size_t k = 0, count = ir_elements(&x->shape); k < count; k++)
            r = range_union(r, (range){x->reals[k], x->reals[k]});
        float scale;
        int zero;
        cover(&q->settings, q->settings.pairs, TIDLC_U8, r, &scale, &zero);
        x->quant = ir_uniform_quant(q->g, TIDLC_U8, scale, zero);
    }
}

/* A detector compares such scores with its threshold in fixed point. */
static bool holds_only_logits(const ir_tensor *t)
{
    if (!ir_is_private(t) || t->uses->node->op != OP_DETECTION)
        return false;
    const ir_detection *d = t->uses->node->detection;
    bool only = d->rules.score_code == SCORE_SIGMOID;
    for (const rt_detection_head *h = d->heads; h < d->heads + d->head_count; h++)
        only &= h->field[FIELD_BOX].input != t->uses->index &&
                h->field[FIELD_KEYPOINT].input != t->uses->index;
    return only;
}

/* Returns whether a range grew that earlier tensors may share. */
static bool sweep(quantizer *q)
{
    bool again = false;
    FOR_EACH_RESULT(q->g, t) {
        const ir_node *n = t->producer;
        if (n->op == OP_MATMUL && !q->settings.floating)
            store_constant_operands(q, n);
        if (n->op == OP_CONV && plan_completes(q) && q->plans[t->id].role == STORE_REAL &&
            holds_only_logits(t))
            t->quant = ir_uniform_quant(q->g, TIDLC_S16, LOGIT_STEP, 0);
        if (!is_chosen(q, t))
            continue;
        if (q->grids->split && n->op == OP_CONV && n->in[0]->quant.type == TIDLC_U8 &&
            type_for(q, t) == TIDLC_U8)
            again |= match_accumulator(q, n) && !plan_is_measured(q, t);
        t->quant = grid_for(q, t);
    }
    return again;
}

void grids_apply(quantizer *q)
{
    for (int i = 1; sweep(q) && i < MOST_SWEEPS; i++)
        continue;
    /* Ranges that move at run time are told apart by the address of their scale. */
    const float **scales = POOL_NEW(q->pool, const float *, q->groups->count);
    FOR_EACH_RESULT(q->g, t) {
        const float **shared = &scales[group_of(q, t)];
        if (is_chosen(q, t) && q->grids->split)
            t->quant = grid_for(q, t);
        else if (is_chosen(q, t))
            t->quant.scale = *shared = *shared ? *shared : t->quant.scale;
    }
    pool_release(scales);
}
