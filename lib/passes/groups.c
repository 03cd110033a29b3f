/* Gives convolutions enough output channels to fill the kernels' vectors. */
#include "passes/rules.h"

#include <string.h>

/* Several outputs for each input channel: repeat the channels, and it is depthwise. */
static bool repeat_input(rewriter *r, ir_node *n)
{
    int rows = n->in[1]->shape.dim[0], *inputs = POOL_NEW(r->scratch, int, rows);
    for (int o = 0; o < rows; o++)
        inputs[o] = o / (rows / n->conv.groups);
    n->conv.groups = rows;
    return rw_set_input(r, n, 0, rw_pick(r, n->in[0], -1, inputs, rows));
}

/* Small groups merge into larger ones with block-diagonal weights. */
bool regroup_conv(rewriter *r, ir_node *n)
{
    if (n->op != OP_CONV || n->conv.groups == 1 || ir_is_depthwise(n))
        return false;
    const ir_tensor *old = n->in[1];
    int groups = n->conv.groups, rows = old->shape.dim[0], depth = old->shape.dim[3];
    int per_group = rows / groups, merged = 1;
    if (per_group >= RW_VECTOR)
        return false;
    if (depth == 1)
        return repeat_input(r, n);
    /* Past two vectors, the zeros cost more than the empty lanes did. */
    for (int m = 2; m * per_group <= 2 * RW_VECTOR && merged * per_group < RW_VECTOR; m++)
        merged = groups % m ? merged : m;
    if (merged == 1)
        return false;
    ir_shape shape = old->shape;
    shape.dim[3] *= merged;
    float *values;
    ir_tensor *weights = rw_new_weights(r, old, shape, NULL, &values);
    size_t taps = ir_elements_between(&shape, 1, 3);
    for (size_t at = 0; at < rows * taps; at++)
        memcpy(values + (at * merged + at / taps / per_group % merged) * depth,
               old->reals + at * depth, depth * sizeof *values);
    n->conv.groups /= merged;
    return rw_set_input(r, n, 1, weights);
}

/* A narrow pointwise convolution that only other convolutions read, so that its output may be a
 * view with scales of its own. */
static bool is_narrow(const ir_node *n)
{
    const ir_tensor *y = n->out[0];
    if (n->op != OP_CONV || !ir_is_pointwise(&n->conv) || n->conv.groups > 1 || n->in_count > 3 ||
        n->in[1]->quant.pinned || n->epilogue.slopes || ir_channels(y) >= RW_VECTOR ||
        rw_is_stored(y) || y->internal || !ir_is_private(y))
        return false;
    return y->uses->node->op == OP_CONV && !y->uses->index;
}

static bool same_epilogue(const ir_epilogue *a, const ir_epilogue *b)
{
    return a->function == b->function && a->a == b->a && a->b == b->b && a->low == b->low &&
           a->high == b->high;
}

/* Two of them on one input share a vector. */
bool merge_siblings(rewriter *r, ir_node *n)
{
    if (!is_narrow(n) || n->in[0]->use_count > RW_READERS)
        return false;
    ir_graph *g = r->g;
    ir_node *other = n->next;
    int count = ir_channels(n->out[0]);
    for (int i = 0; other && !(is_narrow(other) && other->in[0] == n->in[0] &&
                               count + ir_channels(other->out[0]) <= RW_VECTOR &&
                               same_epilogue(&other->epilogue, &n->epilogue));
         i++)
        other = i < RW_DEPTH ? other->next : NULL;
    if (!other)
        return false;
    ir_tensor *in[3] = {n->in[0]};
    for (int i = 1; i < 3; i++)
        in[i] = ir_concat(g, (ir_tensor *[]){n->in[i], other->in[i]}, 2, 0);
    ir_tensor *both = rw_clone(r, n, in);
    for (int i = 0; i < other->name_count; i++)
        ir_add_name(g, both->producer, other->names[i]);
    ir_tensor *first = ir_slice(g, both, -1, 0, count, 1);
    g->origin = other;
    rw_replace(r, other, ir_slice(g, both, -1, count, ir_channels(other->out[0]), 1));
    return rw_replace(r, n, first);
}
