/* Shortens chains of nodes that only move data, and gets reshapes out of the way of fusion. */
#include "passes/rules.h"

static bool merge_transposes(rewriter *r, ir_node *n)
{
    const ir_node *first = rw_from(n->in[0], OP_TRANSPOSE);
    if (!first)
        return false;
    int perm[IR_MAX_RANK] = {0};
    for (int k = 0; k < n->out[0]->shape.rank; k++)
        perm[k] = first->perm[n->perm[k]];
    return rw_replace(r, n, ir_transpose(r->g, first->in[0], perm));
}

/* The slice `n` of another tensor, which has `size` elements on `axis` from `start` on. */
static ir_tensor *sliced(rewriter *r, const ir_node *n, ir_tensor *x, int axis, int start, int size)
{
    ir_node m = *n;
    m.slice.start[axis] = start;
    m.slice.size[axis] = size;
    return rw_clone_on(r, &m, x);
}

/* A slice that lies in one part of a concatenation reads that part. */
static bool slice_one_part(rewriter *r, ir_node *n, const ir_node *concat)
{
    int axis = concat->axis, start = n->slice.start[axis], size = n->slice.size[axis];
    for (int i = 0; i < MIN(concat->in_count, 8 * RW_READERS) && start >= 0; i++) {
        int length = concat->in[i]->shape.dim[axis];
        int last = start + (size - 1) * n->slice.step[axis];
        if (start < length && last >= 0 && last < length)
            return rw_replace(r, n, sliced(r, n, concat->in[i], axis, start, size));
        start -= length;
    }
    return false;
}

/* Detectors join their heads by channel, then their levels, and then split the heads again. */
static bool slice_each_part(rewriter *r, ir_node *n, const ir_node *concat)
{
    int axis = concat->axis, last = n->out[0]->shape.rank - 1;
    if (axis == last || n->slice.size[axis] != n->in[0]->shape.dim[axis] ||
        n->slice.step[axis] != 1 || n->in[0]->use_count > RW_READERS || n->in[0]->output_count)
        return false;
    IR_FOR_EACH_USE(n->in[0], u)
        if (u->node->op != OP_SLICE)
            return false;
    for (int i = 0; i < concat->in_count; i++) {
        const ir_tensor *part = rw_unshaped(concat->in[i]);
        const ir_node *heads = rw_from(part, OP_CONCAT);
        if (!heads || heads->axis != part->shape.rank - 1 ||
            ir_channels(part) != ir_channels(concat->in[i]))
            return false;
    }
    ir_tensor **parts = POOL_NEW(r->scratch, ir_tensor *, concat->in_count);
    for (int i = 0; i < concat->in_count; i++)
        parts[i] = sliced(r, n, concat->in[i], axis, 0, concat->in[i]->shape.dim[axis]);
    return rw_replace(r, n, rw_clone(r, concat, parts));
}

static bool simplify_slice(rewriter *r, ir_node *n)
{
    ir_tensor *x = n->in[0];
    bool whole = ir_same_shape(&x->shape, &n->out[0]->shape);
    for (int k = 0; k < x->shape.rank; k++)
        whole &= !n->slice.start[k] && (n->slice.step[k] == 1 || x->shape.dim[k] == 1);
    if (whole)
        return rw_replace(r, n, x);
    const ir_node *first = rw_from(x, OP_SLICE), *concat = rw_from(x, OP_CONCAT);
    if (concat)
        return slice_one_part(r, n, concat) || slice_each_part(r, n, concat);
    if (!first)
        return false;
    for (int k = 0; k < x->shape.rank; k++) {
        n->slice.start[k] = first->slice.start[k] + n->slice.start[k] * first->slice.step[k];
        n->slice.step[k] = n->slice.size[k] > 1 ? n->slice.step[k] * first->slice.step[k] : 1;
    }
    return rw_set_input(r, n, 0, first->in[0]);
}

/* Copies of one tensor along a new axis are a broadcast. */
static bool simplify_concat(rewriter *r, ir_node *n)
{
    bool repeats = n->in[0]->shape.dim[n->axis] == 1 || n->in_count == 1;
    for (int i = 1; i < n->in_count; i++)
        repeats &= n->in[i] == n->in[0];
    return repeats && rw_replace(r, n, ir_expand(r->g, n->in[0], n->out[0]->shape));
}

bool simplify_move(rewriter *r, ir_node *n)
{
    ir_tensor *x = n->in[0];
    switch (n->op) {
    case OP_TRANSPOSE: return merge_transposes(r, n);
    case OP_SLICE: return simplify_slice(r, n);
    case OP_CONCAT: return simplify_concat(r, n);
    case OP_RESHAPE:
        return rw_from(x, OP_RESHAPE) &&
               rw_replace(r, n, ir_reshape(r->g, rw_unshaped(x), n->shape));
    case OP_UNARY:
        return !ir_has_epilogue(n) && !rw_is_stored(n->out[0]) &&
               x->integer == n->out[0]->integer && rw_can_stand_for(x, n->out[0]) &&
               (!rw_is_stored(x) || rw_grid(x)) && rw_replace(r, n, x);
    default: return false;
    }
}

/* Only once the layout is settled, since a transpose sinks through more nodes than a reshape. */
bool transpose_as_reshape(rewriter *r, ir_node *n)
{
    return n->op == OP_TRANSPOSE && rw_is_trivial(&n->in[0]->shape, n->perm) &&
           rw_replace(r, n, ir_reshape(r->g, n->in[0], n->out[0]->shape));
}

/* The shape that an operand needs when the result `y` takes the shape of `source`. */
static bool operand_shape(ir_tensor *t, const ir_tensor *y, const ir_tensor *source,
                          ir_shape *shape)
{
    *shape = source->shape;
    size_t count = ir_elements(&t->shape);
    if (count == ir_elements(&y->shape))
        return ir_is_constant(t) || ir_same_shape(&rw_unshaped(t)->shape, shape) ||
               (ir_is_private(source) && rw_from(source, OP_CONV));
    for (int k = 0; k < shape->rank; k++)
        shape->dim[k] = k == shape->rank - 1 ? (int)count : 1;
    /* One value for all, or one for each channel of the source, wherever that axis has gone. */
    int axis = y->shape.rank - 1;
    while (axis > 0 && y->shape.dim[axis] == 1)
        axis--;
    return ir_is_constant(t) && (count == 1 || (count == (size_t)ir_channels(source) &&
                                                count == (size_t)t->shape.dim[axis]));
}

/* Moves a reshape behind an elementwise node, a pointwise convolution or a normalization. */
bool sink_reshape(rewriter *r, ir_node *n)
{
    const ir_tensor *y = n->out[0];
    bool by_pixel = n->op == OP_NORMALIZE ||
                    (n->op == OP_CONV && ir_is_pointwise(&n->conv) && n->in_count == 3);
    if ((!by_pixel && !(ir_ops[n->op].flags & OPF_ELEMENTWISE)) ||
        (rw_is_stored(y) && y->output_count))
        return false;
    int count = by_pixel ? 1 : n->in_count;
    for (int lead = 0; lead < count; lead++) {
        ir_tensor *x = n->in[lead], *source = rw_unshaped(x);
        bool needs_last = by_pixel || n->epilogue.slopes || y->quant.count > 1;
        /* A convolution that may take this node as a residual add keeps its shape. */
        if (count == 2 && rw_private_from(n->in[!lead], OP_CONV))
            continue;
        /* Nothing folds into a rounded tensor, but a scale may fold into a convolution after it. */
        if (n->op == OP_BINARY && source->quant.pinned && ir_is_constant(n->in[!lead]) &&
            ir_channels(source) != ir_channels(x))
            continue;
        bool fits = source != x && (by_pixel || ir_same_shape(&x->shape, &y->shape)) &&
                    (!needs_last || (source->shape.rank && ir_channels(source) == ir_channels(x)));
        ir_shape shapes[3];
        for (int i = 0; fits && i < count; i++)
            fits = i == lead || operand_shape(n->in[i], y, source, &shapes[i]);
        if (!fits)
            continue;
        ir_tensor *in[3];
        for (int i = 0; i < n->in_count; i++)
            in[i] = i == lead    ? source
                    : i >= count ? n->in[i]
                                 : ir_reshape(r->g, rw_unshaped(n->in[i]), shapes[i]);
        ir_tensor *result = rw_clone(r, n, in);
        r->g->origin = x->producer;
        return rw_replace(r, n, ir_reshape(r->g, result, y->shape));
    }
    return false;
}
