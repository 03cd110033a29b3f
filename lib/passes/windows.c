/* Cheaper forms of convolutions, pools and reductions. */
#include "passes/rules.h"

static bool covers_input(const ir_node *n, const ir_window *w)
{
    const ir_shape *s = &n->in[0]->shape;
    return s->rank == 4 && !ir_is_padded(w) && w->kernel[0] == s->dim[1] &&
           w->kernel[1] == s->dim[2];
}

/* A window over the whole image is a dense layer or a reduction, and two reductions are one. */
bool simplify_window(rewriter *r, ir_node *n)
{
    ir_graph *g = r->g;
    ir_tensor *x = n->in[0];
    if (n->op == OP_POOL && covers_input(n, &n->pool.window))
        return rw_replace(
            r, n,
            ir_reduce(g, n->pool.average ? REDUCE_MEAN : REDUCE_MAX, x, 1 << 1 | 1 << 2, true));
    if (n->op == OP_CONV && n->conv.groups == 1 && !ir_is_pointwise(&n->conv) &&
        covers_input(n, &n->conv.window)) {
        n->conv = (ir_conv_attrs){ir_unit_window(), 1};
        rw_set_input(r, n, 1, ir_reshape(g, n->in[1], IR_SHAPE(n->in[1]->shape.dim[0], 1, 1, -1)));
        return rw_set_input(r, n, 0, ir_reshape(g, x, IR_SHAPE(x->shape.dim[0], 1, 1, -1)));
    }
    const ir_node *first = rw_private_from(x, OP_REDUCE);
    if (n->op != OP_REDUCE || !first || first->reduce.kind != n->reduce.kind ||
        n->reduce.kind >= REDUCE_ARG_MAX)
        return false;
    n->reduce.axes |= first->reduce.axes;
    return rw_set_input(r, n, 0, first->in[0]);
}

static bool never_falls(const ir_epilogue *e)
{
    rt_function f = e->function;
    return !f || f == FN_SIGMOID || f == FN_TANH || f == FN_SOFTPLUS || f == FN_EXP ||
           ((f == FN_LEAKY || f == FN_HARD_SIGMOID) && !e->slopes && e->a >= 0);
}

/* The radius of a maximum over a square around each pixel; 0 for other nodes. */
static int max_radius(const ir_node *n)
{
    if (n->op != OP_POOL || n->pool.average || rw_is_stored(n->out[0]))
        return 0;
    const ir_window *w = &n->pool.window;
    int radius = w->pad_before[0];
    for (int k = 0; k < 2; k++)
        if (w->kernel[k] != 2 * radius + 1 || w->stride[k] != 1 || w->dilation[k] != 1 ||
            w->pad_before[k] != radius || w->pad_after[k] != radius)
            return 0;
    return radius;
}

/* A pyramid of maxima over 5, 9 and 13 pixels is three maxima over 5, each of the one before. */
static bool continue_smaller_pool(rewriter *r, ir_node *n)
{
    int radius = max_radius(n), best = 0;
    const ir_tensor *from = n->in[0];
    ir_node *smaller = NULL, *earlier = n->prev;
    for (int i = 0; earlier && i < RW_READERS; i++, earlier = earlier->prev) {
        /* The radius that an earlier pool has reached, perhaps by way of others. */
        int reached = 0;
        const ir_node *p = earlier;
        for (int k = 0; p && max_radius(p) && k < RW_READERS; k++, p = p->in[0]->producer) {
            reached += max_radius(p);
            if (p->in[0] == from && reached < radius && reached > best) {
                best = reached;
                smaller = earlier;
            }
        }
    }
    if (!smaller)
        return false;
    for (int k = 0; k < 2; k++) {
        n->pool.window.kernel[k] -= 2 * best;
        n->pool.window.pad_before[k] = n->pool.window.pad_after[k] = radius - best;
        n->pool.counted_before[k] = n->pool.counted_after[k] = 0;
    }
    return rw_set_input(r, n, 0, smaller->out[0]);
}

/* A function or a scale that keeps the order of values, and so may follow a maximum. */
static bool keeps_order(rewriter *r, const ir_node *n)
{
    rw_affine a;
    if (n->op == OP_UNARY)
        return !n->in[0]->integer && never_falls(&n->epilogue);
    return rw_affine_of(r, n, &a) && (!a.scale || rw_all_positive(a.scale, ir_channels(a.x)));
}

bool cheapen_max_pool(rewriter *r, ir_node *n)
{
    if (n->op != OP_POOL || n->pool.average)
        return false;
    const ir_node *f = n->in[0]->producer;
    if (f && rw_private_from(n->in[0], f->op) && keeps_order(r, f) &&
        ir_elements(&n->out[0]->shape) < ir_elements(&n->in[0]->shape))
        return rw_replace(r, n, rw_clone_on(r, f, rw_clone_on(r, n, f->in[0])));
    return continue_smaller_pool(r, n);
}
