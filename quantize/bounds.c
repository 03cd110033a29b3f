/* What is known of each tensor's range without data. */
#include "quantize/quantizer.h"

#include <math.h>

#define ANYTHING ((range){-INFINITY, INFINITY})

static range intersect(range a, range b)
{
    return (range){MIN(MAX(a.low, b.low), b.high), MAX(MIN(a.high, b.high), b.low)};
}

static range own_bounds(const ir_tensor *t)
{
    range r = {0, 0};
    if (ir_is_constant(t)) {
        for (size_t i = 0, count = ir_elements(&t->shape); i < count; i++)
            r = range_union(r, (range){(float)ir_value(t, i), (float)ir_value(t, i)});
        return r;
    }
    double low, high;
    ir_type_range(t->quant.type, &low, &high);
    for (int c = 0; c < t->quant.count; c++) {
        float scale = t->quant.scale[c], zero = (float)t->quant.zero[c];
        r = range_union(r, (range){((float)low - zero) * scale, ((float)high - zero) * scale});
    }
    return t->quant.count ? r : ANYTHING;
}

static range input_bounds(const quantizer *q, const ir_node *n, int index)
{
    const ir_tensor *x = n->in[index];
    return x->producer ? q->plans[x->id].bounds : own_bounds(x);
}

/* Zero times infinity is zero here. */
static float times(float a, float b)
{
    return a == 0 || b == 0 ? 0 : a * b;
}

static range binary_bounds(rt_binary op, range a, range b)
{
    switch (op) {
    case BINARY_ADD: return (range){a.low + b.low, a.high + b.high};
    case BINARY_SUB: return (range){a.low - b.high, a.high - b.low};
    case BINARY_MUL:
        return range_union((range){times(a.low, b.high), times(a.low, b.low)},
                           (range){times(a.high, b.low), times(a.high, b.high)});
    case BINARY_MIN: return (range){MIN(a.low, b.low), MIN(a.high, b.high)};
    case BINARY_MAX: return (range){MAX(a.low, b.low), MAX(a.high, b.high)};
    default: return ANYTHING;
    }
}

static range operator_bounds(const quantizer *q, const ir_node *n)
{
    if (n->op == OP_BINARY)
        return binary_bounds(n->binary, input_bounds(q, n, 0), input_bounds(q, n, 1));
    if (n->op == OP_SOFTMAX)
        return n->softmax.log ? (range){-INFINITY, 0} : (range){0, 1};
    bool averages = n->op == OP_POOL || (n->op == OP_REDUCE && n->reduce.kind == REDUCE_MEAN) ||
                    (n->op == OP_RESIZE && MAX(n->resize.axis[0].taps, n->resize.axis[1].taps) < 3);
    if (!averages && n->op != OP_UNARY && !plan_copies(n, 0))
        return ANYTHING;
    float fill = n->op == OP_PAD ? n->pad.value : n->op == OP_RESIZE ? n->resize.fill : 0;
    range r = {fill, fill};
    for (int i = 0; i < (n->op == OP_CONCAT ? n->in_count : 1); i++)
        r = range_union(r, input_bounds(q, n, i));
    return r;
}

static range function_bounds(const ir_epilogue *e, range x)
{
    bool rising = e->a > 0;
    switch (e->function) {
    case FN_GELU:
    case FN_GELU_TANH: return (range){-0.1701F, INFINITY};
    case FN_MISH: return (range){-0.3089F, INFINITY};
    case FN_SILU: return rising ? (range){-0.2785F / e->a, INFINITY} : ANYTHING;
    case FN_HARD_SWISH:
        return rising && e->b >= 0 && e->b <= 1 ? (range){-e->b * e->b / 4 / e->a, INFINITY}
                                                : ANYTHING;
    case FN_IDENTITY: return x;
    case FN_SIGMOID:
    case FN_HARD_SIGMOID: return (range){0, 1};
    case FN_TANH:
    case FN_SIGN:
    case FN_ERF:
    case FN_SIN:
    case FN_COS: return (range){-1, 1};
    default: return ANYTHING;
    }
}

/* Outside this range an epilogue is flat, to about 1e-4. */
static range distinguished(const ir_epilogue *e)
{
    bool rising = e->a > 0;
    switch (e->function) {
    case FN_IDENTITY: return (range){e->low, e->high};
    case FN_SIGMOID: return (range){-9, 9};
    case FN_TANH: return (range){-5, 5};
    case FN_GELU:
    case FN_GELU_TANH: return (range){-4, INFINITY};
    case FN_MISH: return (range){-12, INFINITY};
    case FN_SILU: return rising ? (range){-12 / e->a, INFINITY} : ANYTHING;
    case FN_HARD_SWISH: return rising ? (range){-e->b / e->a, INFINITY} : ANYTHING;
    case FN_HARD_SIGMOID: return rising ? (range){-e->b / e->a, (1 - e->b) / e->a} : ANYTHING;
    default: return ANYTHING;
    }
}

/* All bounds include 0, as all grids do. */
void bounds_find(quantizer *q)
{
    FOR_EACH_RESULT(q->g, t) {
        const ir_node *n = t->producer;
        range r = function_bounds(&n->epilogue, operator_bounds(q, n));
        if (n->op == OP_CONV && n->in_count > 3)
            r = binary_bounds(BINARY_ADD, r, input_bounds(q, n, 3));
        r = intersect(r, (range){n->epilogue.low, n->epilogue.high});
        if (t->quant.pinned)
            r = intersect(r, own_bounds(t));
        if (ir_is_private(t) && t->uses->node->op == OP_UNARY)
            r = intersect(r, distinguished(&t->uses->node->epilogue));
        q->plans[t->id].bounds = range_union(r, (range){0, 0});
    }
}

void bounds_as_ranges(quantizer *q)
{
    text missing = {.pool = q->pool};
    FOR_EACH_RESULT(q->g, t) {
        range r = q->plans[t->id].bounds;
        if (!plan_is_measured(q, t))
            continue;
        if (q->plans[t->id].tail && !t->output_count && !isfinite(r.high - r.low)) {
            q->plans[t->id].role = STORE_REAL;
            continue;
        }
        if (!isfinite(r.high - r.low))
            text_printf(&missing, "\n  %s", ir_node_name(t->producer));
        for (int c = 0; c < ir_channels(t); c++) {
            range *shared = &q->ranges[channel_set(q->grids, t, c)];
            *shared = range_union(*shared, r);
        }
    }
    if (missing.chars && q->settings.style == STYLE_SUPPLIED && !q->settings.floating)
        opt_fail(q->options, OPT_quantizationStyle,
                 "style 0 takes its ranges from the model; remove the key to calibrate. These "
                 "layers have no range:%s",
                 missing.chars);
    if (missing.chars)
        opt_fail(q->options, OPT_outElementType,
                 "this import does not calibrate, so set outTensorScale for the output of:%s",
                 missing.chars);
}
