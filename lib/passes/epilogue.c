/* Activations, clamps and residual adds become the epilogue of the node before them. */
#include "passes/rules.h"

#include <math.h>

bool rw_rounds_as_tidl(const rewriter *r)
{
    return opt_count(r->options, OPT_quantizationStyle);
}

bool rw_takes_epilogue(const rewriter *r, const ir_node *producer, const ir_epilogue *e)
{
    /* The functions after FN_ABS jump or have poles; they keep a layer, and a storage, to
     * themselves. */
    return ir_ops[producer->op].flags & OPF_EPILOGUE && !producer->out[0]->integer &&
           (!e->function ||
            (e->function <= FN_ABS && !ir_has_epilogue(producer) && !rw_rounds_as_tidl(r)));
}

static bool is_scale(const ir_node *n)
{
    return (rw_is_binary(n, BINARY_ADD) || rw_is_binary(n, BINARY_MUL)) && n->in[1]->reals;
}

static bool fuse(rewriter *r, ir_node *n, bool into_scale)
{
    const ir_tensor *x = n->in[0], *y = n->out[0];
    ir_node *p = x->producer;
    if (n->op != OP_UNARY || !ir_has_epilogue(n) || !p || !ir_is_private(x) || rw_is_stored(x) ||
        rw_is_stored(y) || y->integer || is_scale(p) != into_scale ||
        !rw_takes_epilogue(r, p, &n->epilogue) || ir_only_converts(p))
        return false;
    ir_epilogue e = n->epilogue;
    if (e.function == FN_HARD_SIGMOID && ir_ops[p->op].flags & OPF_WEIGHTS && e.a != 0 &&
        opt_int(r->options, OPT_foldBnInConv2D, 0, 1)) {
        /* Its parts fold into the weights, which leaves a clamp in place of a curve. */
        ir_tensor *line = ir_binary(r->g, BINARY_MUL, n->in[0], ir_scalar(r->g, e.a));
        line = ir_binary(r->g, BINARY_ADD, line, ir_scalar(r->g, e.b));
        return rw_replace(r, n, ir_clamp(r->g, ir_clamp(r->g, line, 0, 1), e.low, e.high));
    }
    if (e.function) {
        p->epilogue = e;
    } else {
        p->epilogue.low = fminf(fmaxf(p->epilogue.low, e.low), e.high);
        p->epilogue.high = fminf(fmaxf(p->epilogue.high, e.low), e.high);
    }
    return rw_absorb(r, p, n);
}

bool fuse_function(rewriter *r, ir_node *n)
{
    return fuse(r, n, false);
}

/* Only once the scale is known to stay, since one with an epilogue cannot fold. */
bool fuse_into_scale(rewriter *r, ir_node *n)
{
    return fuse(r, n, true);
}

static bool is_relu(const ir_epilogue *e)
{
    return !e->function && e->low == 0 && e->high == INFINITY;
}

static ir_node *takes_residual(const ir_node *add, int side)
{
    const ir_tensor *other = add->in[!side];
    ir_node *conv = rw_private_from(add->in[side], OP_CONV);
    return conv && conv->in_count == 3 &&
                   (!rw_has_clamp(&conv->epilogue) || is_relu(&conv->epilogue)) &&
                   ir_same_shape(&other->shape, &conv->out[0]->shape) && !other->integer &&
                   !other->internal && !ir_is_constant(other)
               ? conv
               : NULL;
}

bool fuse_residual(rewriter *r, ir_node *n)
{
    if (!rw_is_binary(n, BINARY_ADD) || rw_rounds_as_tidl(r))
        return false;
    ir_node *convs[] = {takes_residual(n, 0), takes_residual(n, 1)};
    if (!convs[0] && !convs[1])
        return false;
    /* The one that runs just before the add can stay next to its own producer. */
    int side = !convs[0] || convs[1] == n->prev;
    ir_node *conv = convs[side];
    if (is_relu(&conv->epilogue)) /* the clamp comes after the residual, and the function before */
        conv->epilogue = (ir_epilogue){FN_LEAKY, .low = -INFINITY, .high = INFINITY};
    ir_move_before(r->g, conv, n);
    ir_set_input(r->g, conv, 3, n->in[!side]);
    return rw_absorb(r, conv, n);
}
