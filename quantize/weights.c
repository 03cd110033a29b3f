/* The integer form of a convolution, from its weights alone. */
#include "quantize/observe.h"

#include <math.h>
#include <string.h>

#define SMALLEST_UNIT 1e-30F
/* With 16-bit inputs, the kernels add so many products in 32 bits if the magnitudes of their
 * weights sum to less than 2^16. Some of that is left for rounding and fitting. */
#define SWIFT_RUN 128
#define SWIFT_SUM 63000
#define BIAS_STEPS 1e9F /* the integer epilogue takes a bias below 2^30 */

conv_sizes sizes_of(const ir_node *conv)
{
    const int *dim = conv->in[1]->shape.dim;
    return (conv_sizes){dim[0], dim[1] * dim[2], dim[3], dim[1] * dim[2] * dim[3],
                        dim[0] / conv->conv.groups};
}

int weight_bits(const quantizer *q, const ir_node *conv)
{
    int type = conv->in[0]->quant.type;
    if (type != TIDLC_U8 && type != TIDLC_S16)
        return 0;
    bool wide = type == TIDLC_S16 || q->wide_weights[conv->id];
    return wide ? q->settings.wide_weight_bits : q->settings.weight_bits;
}

VECTOR_CLONES float weights_row(const ir_node *conv, const ir_quant *input, int output, float *row)
{
    conv_sizes z = sizes_of(conv);
    const float *w = conv->in[1]->reals + (size_t)output * z.length;
    int first = output / z.group_outputs * z.depth;
    if (input->count > 1 && z.depth > 1) {
        for (int k = 0; k < z.length; k += z.depth)
            for (int c = 0; c < z.depth; c++)
                row[k + c] = w[k + c] * input->scale[first + c];
    } else {
        float scale = scale_at(input, first);
        for (int k = 0; k < z.length; k++)
            row[k] = w[k] * scale;
    }
    /* Magnitudes order as their bits do, and an integer maximum vectorizes. */
    int32_t most = 0;
    for (int k = 0; k < z.length; k++) {
        int32_t bits;
        memcpy(&bits, &row[k], sizeof bits);
        most = MAX(most, bits & INT32_MAX);
    }
    float largest;
    memcpy(&largest, &most, sizeof largest);
    return largest;
}

/* TIDL's median rule: only weights far above both the median and 15 are clipped. */
static float median_limit(const quantizer *q, const ir_node *conv, float largest)
{
    size_t count = ir_elements(&conv->in[1]->shape);
    if (largest <= ldexpf(1, weight_bits(q, conv) - 4) - 1)
        return largest;
    float *sorted = POOL_NEW(q->pool, float, count);
    for (size_t i = 0; i < count; i++)
        sorted[i] = fabsf(conv->in[1]->reals[i]);
    float usual = 16 * ranked(sorted, (int)count, (int)count / 2);
    pool_release(sorted);
    /* The rule subtracts 1, which would leave nothing of a limit of 1 or less. */
    float limit = power_of_two_above(usual);
    return largest > usual && usual > 0 ? MIN(limit > 1 ? limit - 1 : limit, largest) : largest;
}

float weights_limit(const quantizer *q, const ir_node *conv)
{
    const float *w = conv->in[1]->reals;
    size_t count = ir_elements(&conv->in[1]->shape);
    range r = values_range(w, count);
    if (!(q->settings.steps & CLIP_WEIGHTS))
        return MAX(-r.low, r.high);
    if (opt_int(q->options, OPT_weightRangeMethod, 0, 1) == 1)
        return median_limit(q, conv, MAX(-r.low, r.high));
    histogram *h = POOL_NEW(q->pool, histogram, 1);
    h->span = r;
    histogram_add(h, w, count);
    r = histogram_shrink(h, opt_real(q->options, OPT_percentileWtRangeShrink, 0, 0.01));
    pool_release(h);
    return MAX(-r.low, r.high);
}

static ir_fixed *new_form(quantizer *q, ir_node *conv, int bits)
{
    conv_sizes z = sizes_of(conv);
    pool *p = q->g->pool;
    if (!conv->fixed) {
        conv->fixed = POOL_NEW(p, ir_fixed, 1);
        conv->fixed->weights = POOL_NEW(p, int16_t, (size_t)z.outputs * z.length);
        conv->fixed->unit = POOL_NEW(p, float, z.outputs);
        conv->fixed->bias = POOL_NEW(p, float, z.outputs);
    }
    conv->fixed->bits = bits > 8 ? 16 : 8;
    memcpy(conv->fixed->bias, conv->in[2]->reals, sizeof(float) * (size_t)z.outputs);
    return conv->fixed;
}

VECTOR_CLONES static void round_row(const float *row, int length, float unit, float offset,
                                    float most, int16_t *to)
{
    for (int k = 0; k < length; k++) {
        float steps = row[k] / unit + offset;
        steps = steps > -most - 1 ? steps : -most - 1;
        to[k] = (int16_t)round_even(steps < most ? steps : most);
    }
}

bool weights_are_given(const quantizer *q, const ir_node *conv)
{
    const ir_quant *w = &conv->in[1]->quant, *x = &conv->in[0]->quant;
    if (!q->prequantized || !w->pinned || (w->count > 1 && w->axis != 0))
        return false;
    if (x->count > 1 && sizes_of(conv).depth > 1)
        return false;
    for (int o = 0; tidlc_type_size(w->type) > 1 && o < w->count; o++)
        if (w->zero[o] != (w->type == TIDLC_U16 ? 32768 : 0))
            return false;
    return true;
}

static void recover_integers(quantizer *q, ir_node *conv)
{
    conv_sizes z = sizes_of(conv);
    const ir_quant *w = &conv->in[1]->quant, *x = &conv->in[0]->quant;
    bool narrow = tidlc_type_size(w->type) == 1 && x->type == TIDLC_U8;
    ir_fixed *f = new_form(q, conv, narrow ? 8 : 16);
    for (int o = 0; o < z.outputs; o++) {
        int zero = narrow ? zero_at(w, o) - (w->type == TIDLC_U8 ? 128 : 0) : 0;
        if (zero && !f->zero)
            f->zero = POOL_NEW(q->g->pool, int, z.outputs);
        if (zero)
            f->zero[o] = zero;
        size_t at = (size_t)o * z.length;
        round_row(conv->in[1]->reals + at, z.length, scale_at(w, o), (float)zero, INT16_MAX,
                  f->weights + at);
        f->unit[o] = MAX(scale_at(w, o) * scale_at(x, o / z.group_outputs), SMALLEST_UNIT);
    }
}

static float heaviest_run(const float *row, int length)
{
    double sum = 0, most = 0;
    for (int k = 0; k < length; k++) {
        sum += fabsf(row[k]) - (k >= SWIFT_RUN ? fabsf(row[k - SWIFT_RUN]) : 0);
        most = MAX(most, sum);
    }
    return (float)most;
}

static void choose_units(const quantizer *q, const ir_node *conv, int bits, float limit, float *row)
{
    const settings *s = &q->settings;
    const ir_quant *input = &conv->in[0]->quant;
    conv_sizes z = sizes_of(conv);
    ir_fixed *f = conv->fixed;
    bool shared = s->symmetric && !(s->steps & DEPTHWISE_PER_CHANNEL && ir_is_depthwise(conv));
    /* TIDL's symmetric styles let the largest positive weight saturate. */
    float steps = ldexpf(1, bits - 1) - (float)!(s->symmetric && (!s->search || s->p2_weights));
    float largest = 0;
    for (int o = 0; o < z.outputs; o++) {
        float most = weights_row(conv, input, o, row);
        if (!isfinite(most) || !isfinite(f->bias[o]))
            ctx_fail(q->ctx, TIDLC_ERROR_INVALID,
                     "\"%s\" has a weight or bias that is not finite; repair the model",
                     ir_node_name(conv));
        if (limit > 0 && input->count == 1)
            most = shared ? limit * input->scale[0] : MIN(most, limit * input->scale[0]);
        f->unit[o] = most / steps;
        if (input->type == TIDLC_S16 && !s->full_weights)
            f->unit[o] = MAX(f->unit[o], heaviest_run(row, z.length) / SWIFT_SUM);
        if (bits <= 8 && !(s->steps & FREE_BIAS))
            f->unit[o] = MAX(f->unit[o], fabsf(f->bias[o]) / BIAS_STEPS);
        largest = MAX(largest, f->unit[o]);
    }
    for (int o = 0; o < z.outputs; o++) {
        float unit = shared ? largest : f->unit[o];
        if (unit < SMALLEST_UNIT)
            unit = scale_at(&conv->out[0]->quant, o) / 65536;
        f->unit[o] = s->p2_weights ? power_of_two_above(unit) : unit;
    }
}

void weights_round(quantizer *q, ir_node *conv, float limit)
{
    int bits = weight_bits(q, conv);
    if (!bits)
        return;
    if (weights_are_given(q, conv)) {
        recover_integers(q, conv);
        return;
    }
    conv_sizes z = sizes_of(conv);
    ir_fixed *f = new_form(q, conv, bits);
    float *row = POOL_NEW(q->pool, float, z.length);
    choose_units(q, conv, bits, limit, row);
    for (int o = 0; o < z.outputs; o++) {
        weights_row(conv, &conv->in[0]->quant, o, row);
        round_row(row, z.length, f->unit[o], 0, ldexpf(1, bits - 1) - 1,
                  f->weights + (size_t)o * z.length);
    }
    pool_release(row);
}

void weights_round_all(quantizer *q)
{
    IR_FOR_EACH(q->g, n)
        if (n->op == OP_CONV)
            weights_round(q, n,
                          q->weight_limits                   ? q->weight_limits[n->id]
                          : q->settings.steps & CLIP_WEIGHTS ? weights_limit(q, n)
                                                             : 0);
}
