/* Carries an activation, a scale or a pin back past the nodes that only move values, when all those
 * values come from convolutions that will take it over. */
#include "passes/rules.h"

typedef struct {
    rewriter *r;
    const ir_node *n;
    rw_affine affine; /* when it is an OP_BINARY */
    bool uniform;     /* the same for every channel */
    bool rising;      /* it commutes with a maximum, and is cheap enough to run before one */
} pushed;

static bool conv_takes(const pushed *p, const ir_node *conv, int channel)
{
    if (p->n->op == OP_UNARY)
        return rw_is_pin(p->n) || rw_takes_epilogue(p->r, conv, &p->n->epilogue);
    int count = ir_channels(conv->out[0]);
    const float *given = p->affine.scale ? p->affine.scale : p->affine.shift;
    float *values = POOL_NEW(p->r->scratch, float, count);
    for (int c = 0; c < count; c++)
        values[c] = given[p->uniform ? 0 : channel + c];
    rw_affine a = {conv->out[0], p->affine.scale ? values : NULL, p->affine.scale ? NULL : values};
    return rw_takes_affine(p->r, conv, &a);
}

static bool passes_through(const pushed *p, const ir_node *n)
{
    switch (n->op) {
    case OP_CONCAT: return true;
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_SLICE: return p->uniform;
    case OP_RESIZE: return rw_is_nearest(n);
    case OP_POOL: return n->pool.average ? p->affine.scale != NULL : p->rising;
    case OP_MATMUL: return p->uniform && p->affine.scale;
    default: return false;
    }
}

/* Follows `t` back, whose first channel is `channel` of the pushed node's. Returns NULL if that
 * fails; otherwise, when asked to `build`, what replaces the node applied to `t`. */
static ir_tensor *push(const pushed *p, ir_tensor *t, int channel, int depth, bool build)
{
    ir_graph *g = p->r->g;
    const ir_node *n = t->producer;
    if (!n || !ir_is_private(t) || rw_is_stored(t) || depth > RW_DEPTH)
        return NULL;
    if (ir_ops[n->op].flags & OPF_WEIGHTS) {
        if (!depth || !conv_takes(p, n, channel))
            return NULL;
        if (!build || p->n->op == OP_UNARY)
            return build ? rw_clone_on(p->r, p->n, t) : t;
        const float *given = p->affine.scale ? p->affine.scale : p->affine.shift;
        ir_tensor *c = p->uniform ? ir_scalar(g, *given)
                                  : ir_reals(g, IR_SHAPE(ir_channels(t)), given + channel);
        return ir_binary(g, p->n->binary, t, c);
    }
    if (!passes_through(p, n))
        return NULL;
    ir_tensor **in = POOL_COPY(p->r->scratch, ir_tensor *, n->in, n->in_count);
    for (int i = 0; i < (n->op == OP_CONCAT ? n->in_count : 1); i++) {
        if (!(in[i] = push(p, n->in[i], channel, depth + 1, build)))
            return NULL;
        channel += n->op == OP_CONCAT && n->axis == t->shape.rank - 1 ? ir_channels(n->in[i]) : 0;
    }
    return build ? rw_clone(p->r, n, in) : t;
}

bool push_to_conv(rewriter *r, ir_node *n)
{
    pushed p = {r, n};
    const ir_epilogue *e = &n->epilogue;
    const ir_tensor *y = n->out[0];
    if (n->op == OP_UNARY) {
        if (e->slopes || y->integer ||
            (rw_is_pin(n) ? y->quant.count > 1 : rw_is_stored(y) || !ir_has_epilogue(n)))
            return false;
        p.uniform = true;
        p.rising = !e->function || (e->function == FN_LEAKY && e->a >= 0);
    } else if (rw_affine_of(r, n, &p.affine)) {
        p.uniform = rw_all_equal(p.affine.scale ? p.affine.scale : p.affine.shift, ir_channels(y));
        p.rising = !p.affine.scale || rw_all_positive(p.affine.scale, ir_channels(y));
    } else {
        return false;
    }
    return push(&p, n->in[0], 0, 0, false) && rw_replace(r, n, push(&p, n->in[0], 0, 0, true));
}
