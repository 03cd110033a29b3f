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
