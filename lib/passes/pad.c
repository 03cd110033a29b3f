/* A constant border becomes the padding of the window that reads it. */
#include "passes/rules.h"

#include <float.h>
#include <math.h>

/* A value that no element of `t` is below. */
static float lower_bound(const ir_tensor *t, int depth)
{
    const ir_node *n = t->producer;
    const ir_quant *q = &t->quant;
    if (q->pinned && q->count == 1) {
        double low, high;
        ir_type_range(q->type, &low, &high);
        float least = (float)(low - *q->zero) * *q->scale;
        /* Rounding keeps the sign. */
        return rw_is_pin(n) && depth && lower_bound(n->in[0], depth - 1) >= 0 ? 0 : least;
    }
    if (!n || !depth || rw_is_stored(t))
        return -FLT_MAX;
    rt_function f = n->epilogue.function;
    switch (n->op) {
    case OP_POOL: return n->pool.average ? -FLT_MAX : lower_bound(n->in[0], depth - 1);
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_SLICE: return lower_bound(n->in[0], depth - 1);
    case OP_CONCAT: {
        float least = FLT_MAX;
        for (int i = 0; i < n->in_count; i++)
            least = fminf(least,
                          n->in_count > RW_READERS ? -FLT_MAX : lower_bound(n->in[i], depth / 4));
        return least;
    }
    default:
        if (n->op == OP_UNARY && (f == FN_SIGMOID || f == FN_HARD_SIGMOID || f == FN_ABS))
            return fminf(fmaxf(0, n->epilogue.low), n->epilogue.high);
        return fmaxf(n->epilogue.low, -FLT_MAX);
    }
}

static bool pad_conv(rewriter *r, ir_node *n, float value)
{
    int count = ir_channels(n->in[0]);
    const float *own = n->conv.pad_value;
    if (ir_is_padded(&n->conv.window))
        return own ? rw_all_equal(own, count) && *own == value : value == 0;
    if (value != 0 && (n->conv.groups > 1 || !isfinite(value)))
        return false;
    float *values = value != 0 ? POOL_NEW(r->g->pool, float, count) : NULL;
    for (int c = 0; values && c < count; c++)
        values[c] = value;
    n->conv.pad_value = values;
    return true;
}

static bool pad_pool(ir_node *n, const ir_node *pad, const ir_window *w)
{
    ir_pool_attrs *p = &n->pool;
    for (int k = 0; k < 2; k++) /* every window must still hold a pixel of the image */
        if (w->dilation[k] != 1 || MAX(w->pad_before[k], w->pad_after[k]) >= w->kernel[k])
            return false;
    if (!p->average)
        return pad->pad.value <= lower_bound(pad->in[0], RW_DEPTH);
    for (int k = 0; k < 2 && pad->pad.value == 0; k++) {
        p->counted_before[k] += pad->pad.before[1 + k];
        p->counted_after[k] += pad->pad.after[1 + k];
    }
    return pad->pad.value == 0;
}

bool fold_pad(rewriter *r, ir_node *n)
{
    const ir_node *pad = rw_from(n->in[0], OP_PAD);
    if (!pad || (n->op != OP_CONV && n->op != OP_POOL) || n->in[0]->shape.rank != 4)
        return false;
    const ir_pad_attrs *a = &pad->pad;
    if (a->mode != PAD_CONSTANT || a->before[0] || a->after[0] || a->before[3] || a->after[3] ||
        !ir_elements(&pad->in[0]->shape))
        return false;
    ir_window *own = n->op == OP_CONV ? &n->conv.window : &n->pool.window, w = *own;
    for (int k = 0; k < 2; k++) {
        w.pad_before[k] += a->before[1 + k];
        w.pad_after[k] += a->after[1 + k];
        if (MAX(w.pad_before[k], w.pad_after[k]) > IR_MAX_WINDOW)
            return false;
    }
    if (!(n->op == OP_CONV ? pad_conv(r, n, a->value) : pad_pool(n, pad, &w)))
        return false;
    *own = w;
    return rw_set_input(r, n, 0, pad->in[0]);
}
