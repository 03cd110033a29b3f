/* Scales and shifts by channel, batch norm among them, go into the weights of a neighbour. */
#include "passes/rules.h"

#include <math.h>

static bool is_fixed_by_scaling(float bound)
{
    return bound == 0 || isinf(bound);
}

bool rw_takes_affine(const rewriter *r, const ir_node *producer, const rw_affine *a)
{
    if (producer->op == OP_NORMALIZE)
        return true;
    if (!(ir_ops[producer->op].flags & OPF_WEIGHTS))
        return false;
    const ir_epilogue *e = &producer->epilogue;
    int count = ir_channels(a->x);
    if (a->shift)
        return !e->function && (!rw_has_clamp(e) || rw_all_equal(a->shift, count));
    if (!opt_int(r->options, OPT_foldBnInConv2D, 0, 1))
        return false;
    /* A positive scale passes through ReLU and its leaky kin, and takes other bounds along. */
    return !ir_has_epilogue(producer) ||
           (producer->in_count == 3 && e->function <= FN_LEAKY &&
            rw_all_positive(a->scale, count) &&
            (rw_all_equal(a->scale, count) ||
             (is_fixed_by_scaling(e->low) && is_fixed_by_scaling(e->high))));
}

/* Into the convolution or the normalization before. */
bool fold_scale(rewriter *r, ir_node *n)
{
    rw_affine a;
    ir_node *p = n->in[0]->producer;
    if (!p || !ir_is_private(n->in[0]) || rw_is_stored(n->in[0]) || !rw_affine_of(r, n, &a) ||
        !rw_takes_affine(r, p, &a))
        return false;
    int count = ir_channels(a.x);
    float *bias;
    ir_tensor *new_bias = ir_new_reals(r->g, IR_SHAPE(count), &bias);
    for (int c = 0; c < count; c++)
        bias[c] = a.scale ? p->in[2]->reals[c] * a.scale[c] : p->in[2]->reals[c] + a.shift[c];
    rw_set_input(r, p, 2, new_bias);
    if (a.scale)
        rw_set_input(r, p, 1, rw_scaled_rows(r, p->in[1], a.scale));
    ir_epilogue *e = &p->epilogue;
    if (rw_has_clamp(e)) {
        e->low = a.scale ? e->low * a.scale[0] : e->low + a.shift[0];
        e->high = a.scale ? e->high * a.scale[0] : e->high + a.shift[0];
    }
    return rw_absorb(r, p, n);
}

/* If `pin` only renames the levels of a grid, as when a quantized model's input is normalized
 * pixels, it is itself a scale and a shift, and no rounding is lost by folding those. */
static bool pin_as_affine(rewriter *r, const ir_node *pin, rw_affine *a)
{
    *a = rw_peel_affine(r, pin->in[0]);
    const ir_quant *from = rw_grid(a->x), *to = &pin->out[0]->quant;
    if (!from || from->type != to->type || to->count != 1)
        return false;
    double ends[2];
    ir_type_range(from->type, &ends[0], &ends[1]);
    int count = ir_channels(a->x);
    rw_affine exact = {a->x, POOL_NEW(r->scratch, float, count),
                       POOL_NEW(r->scratch, float, count)};
    for (int c = 0; c < count; c++) {
        for (int k = 0; k < 2; k++) {
            double real = (ends[k] - *from->zero) * *from->scale * (a->scale ? a->scale[c] : 1) +
                          (a->shift ? a->shift[c] : 0);
            if (!(fabs(real / *to->scale + *to->zero - ends[k]) < 0.49))
                return false;
        }
        exact.scale[c] = *to->scale / *from->scale;
        exact.shift[c] = (float)(*from->zero - *to->zero) * *to->scale;
    }
    *a = exact;
    return true;
}

/* The raw value for which each channel becomes what the padding stands for. */
static const float *raw_padding(rewriter *r, const ir_node *conv, const rw_affine *a, bool *exists)
{
    int count = ir_channels(a->x);
    float *raw = POOL_NEW(r->g->pool, float, count);
    bool needed = false;
    for (int c = 0; c < count; c++) {
        float wanted =
            (conv->conv.pad_value ? conv->conv.pad_value[c] : 0) - (a->shift ? a->shift[c] : 0);
        raw[c] = wanted != 0 && a->scale ? wanted / a->scale[c] : wanted;
        /* Batch norms have dead channels, whose tiny scale would put it far outside the data. */
        const ir_quant *grid = rw_grid(a->x);
        *exists &= fabsf(raw[c]) <= (grid ? 1024 * *grid->scale : 1024);
        needed |= raw[c] != 0;
    }
    *exists &= !needed || conv->conv.groups == 1;
    return needed ? raw : NULL;
}

/* Into the convolution after, borders included. */
bool fold_input_scale(rewriter *r, ir_node *n)
{
    if (n->op != OP_CONV || !opt_int(r->options, OPT_foldPreBnConv2D, 0, 1))
        return false;
    rw_affine a = rw_peel_affine(r, n->in[0]);
    if (a.x == n->in[0] && !(rw_is_pin(a.x->producer) && pin_as_affine(r, a.x->producer, &a)))
        return false;
    const ir_tensor *w = n->in[1];
    int rows = w->shape.dim[0], depth = w->shape.dim[3], per_group = rows / n->conv.groups;
    bool by_row = depth == 1 || rw_all_equal(a.scale, ir_channels(a.x)), possible = true;
    const float *padding = ir_is_padded(&n->conv.window) ? raw_padding(r, n, &a, &possible) : NULL;
    if (!possible || (w->quant.pinned && !by_row) || a.x->internal)
        return false;

    float *scaled = NULL, *factors = POOL_NEW(r->scratch, float, rows), *bias;
    ir_tensor *weights = by_row ? NULL : ir_new_reals(r->g, w->shape, &scaled);
    ir_tensor *new_bias = ir_new_reals(r->g, IR_SHAPE(rows), &bias);
    size_t width = ir_elements_between(&w->shape, 1, 4);
    for (int o = 0; o < rows; o++) {
        int first = o / per_group * depth;
        double sum = n->in[2]->reals[o];
        for (size_t at = o * width; at < (o + 1) * width; at += (size_t)depth) {
            for (int c = 0; c < depth; c++) {
                sum += a.shift ? (double)w->reals[at + c] * a.shift[first + c] : 0;
                if (scaled)
                    scaled[at + c] = w->reals[at + c] * a.scale[first + c];
            }
        }
        bias[o] = (float)sum;
        factors[o] = a.scale ? a.scale[first] : 1;
    }
    n->conv.pad_value = padding;
    if (a.scale)
        rw_set_input(r, n, 1, weights ? weights : rw_scaled_rows(r, w, factors));
    rw_set_input(r, n, 2, new_bias);
    return rw_set_input(r, n, 0, a.x);
}

/* Whether a tensor is still among the layers, rather than in a decoding tail. */
static bool feeds_conv(const ir_tensor *t)
{
    for (int depth = 0; depth < 4 && t->uses && !rw_is_stored(t) && !t->internal; depth++) {
        const ir_node *n = t->uses->node;
        if (n->op == OP_CONV)
            return true;
        t = n->out[0];
    }
    return false;
}

/* A scale and a shift that fold nowhere become one layer with one rounding. */
bool scale_as_depthwise(rewriter *r, ir_node *n)
{
    if (!rw_is_binary(n, BINARY_ADD) || !ir_is_private(n->in[0]))
        return false;
    rw_affine a = rw_peel_affine(r, n->out[0]);
    if (!a.scale || !a.shift || a.x->shape.rank != 4 || a.x->internal || !feeds_conv(n->out[0]))
        return false;
    int count = ir_channels(a.x);
    ir_tensor *weights = ir_reals(r->g, IR_SHAPE(count, 1, 1, 1), a.scale);
    return rw_replace(r, n,
                      ir_conv(r->g, a.x, weights, ir_reals(r->g, IR_SHAPE(count), a.shift),
                              (ir_conv_attrs){ir_unit_window(), count}));
}
