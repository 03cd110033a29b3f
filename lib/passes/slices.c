/* Computes only the pixels or tokens that a slice keeps, as when a transformer ends in its class
 * token. */
#include "passes/rules.h"

#include <string.h>

/* The one axis that a slice cuts, if that is not the last and loses at least half; or -1. */
static int cut_axis(const ir_node *n)
{
    const ir_shape *from = &n->in[0]->shape;
    int axis = -1;
    for (int k = 0; k < from->rank; k++) {
        if (n->slice.size[k] == from->dim[k] && !n->slice.start[k])
            continue;
        if (axis >= 0 || k == from->rank - 1 || n->slice.size[k] > from->dim[k] / 2)
            return -1;
        axis = k;
    }
    return axis;
}

static bool all_take_the_same(const ir_node *n)
{
    const ir_tensor *x = n->in[0];
    if (x->output_count || x->use_count > RW_READERS)
        return false;
    IR_FOR_EACH_USE(x, u)
        if (u->node->op != OP_SLICE || memcmp(&u->node->slice, &n->slice, sizeof n->slice) != 0)
            return false;
    return true;
}

/* The axis of a node's inputs that becomes `axis` of its output, index for index; or -1. */
static int source_axis(const ir_node *n, int axis)
{
    const ir_shape *from = &n->in[0]->shape, *to = &n->out[0]->shape;
    switch (n->op) {
    case OP_UNARY:
    case OP_BINARY:
    case OP_SELECT:
    case OP_MATMUL:
    case OP_NORMALIZE: return axis;
    case OP_CONV: return ir_is_pointwise(&n->conv) ? axis : -1;
    case OP_SOFTMAX: return n->softmax.axis != axis ? axis : -1;
    case OP_TRANSPOSE: return n->perm[axis] != from->rank - 1 ? n->perm[axis] : -1;
    case OP_RESHAPE:
        for (int k = 0; k < from->rank - 1; k++)
            if (from->dim[k] == to->dim[axis] &&
                ir_elements_between(from, 0, k) == ir_elements_between(to, 0, axis))
                return k;
        return -1;
    default: return -1;
    }
}

static bool is_cut(const ir_node *n, int index, int axis)
{
    const ir_shape *s = &n->in[index]->shape;
    bool parameter = (n->op == OP_CONV || n->op == OP_NORMALIZE) && (index == 1 || index == 2);
    bool summed = n->op == OP_MATMUL && index == 1 && axis == s->rank - 2;
    return !parameter && !summed && s->dim[axis] > 1;
}

bool hoist_slice(rewriter *r, ir_node *n)
{
    ir_tensor *x = n->in[0];
    ir_node *p = x->producer;
    int axis = n->op == OP_SLICE && p ? cut_axis(n) : -1;
    int source = axis >= 0 && all_take_the_same(n) ? source_axis(p, axis) : -1;
    if (source < 0)
        return false;
    /* The new nodes go where the producer is, since another of its readers may come before `n`. */
    ir_graph *g = r->g;
    ir_node *before = p->prev, model = *p;
    g->cursor = p;
    ir_tensor **in = POOL_COPY(r->scratch, ir_tensor *, p->in, p->in_count);
    for (int i = 0; i < p->in_count; i++)
        if (is_cut(p, i, source))
            in[i] = ir_slice(g, in[i], source, n->slice.start[axis], n->slice.size[axis],
                             n->slice.step[axis]);
    if (p->op == OP_RESHAPE)
        model.shape = n->out[0]->shape;
    ir_tensor *y = rw_clone(r, &model, in);
    r->revisit = before ? before->next : g->first;
    for (int readers = x->use_count; readers > 0; readers--)
        rw_replace(r, x->uses->node, y);
    return true;
}
