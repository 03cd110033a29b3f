/* Nearest-neighbour upsampling. */
#include "passes/rules.h"

static ir_resize_axis repeated(ir_graph *g, int size, int times)
{
    int *index = POOL_NEW(g->pool, int, size *times);
    for (int i = 0; i < size * times; i++)
        index[i] = i / times;
    return (ir_resize_axis){size * times, 1, index};
}

/* Broadcasts between reshapes, from Pack, Tile or a product with ones, that repeat the rows and the
 * pixels of an image. */
bool match_upsample(rewriter *r, ir_node *n)
{
    if (n->op != OP_RESHAPE || n->shape.rank != 4 || n->out[0]->integer)
        return false;
    ir_shape small = n->shape;
    ir_tensor *x = n->in[0];
    for (const ir_node *expand; (expand = rw_private_from(x, OP_EXPAND));) {
        ir_shape smaller = small;
        bool fits = true;
        for (int k = 0; fits && k < x->shape.rank; k++) {
            int times = x->shape.dim[k] / expand->in[0]->shape.dim[k];
            size_t run = ir_elements_between(&x->shape, k + 1, x->shape.rank);
            int axis = run == ir_elements_between(&smaller, 2, 4) ? 1 : 2;
            fits = times == 1 || (run == ir_elements_between(&smaller, axis + 1, 4) &&
                                  smaller.dim[axis] % times == 0);
            smaller.dim[axis] /= times;
        }
        if (!fits)
            break;
        small = smaller;
        x = rw_unshaped(expand->in[0]);
    }
    if (x == n->in[0] || small.dim[1] * small.dim[2] == 1)
        return false;
    ir_node resize = {.op = OP_RESIZE};
    for (int k = 0; k < 2; k++)
        resize.resize.axis[k] =
            repeated(r->g, small.dim[1 + k], n->shape.dim[1 + k] / small.dim[1 + k]);
    x = ir_reshape(r->g, x, small);
    return rw_replace(r, n, *ir_emit(r->g, &resize, &x, 1));
}

/* A pointwise convolution of repeated pixels runs before they are repeated. */
bool delay_upsample(rewriter *r, ir_node *n)
{
    const ir_node *resize = rw_from(n->in[0], OP_RESIZE);
    if (n->op != OP_CONV || !resize || !ir_is_pointwise(&n->conv) || n->in_count > 3 ||
        !rw_is_nearest(resize) ||
        ir_elements(&resize->in[0]->shape) >= ir_elements(&n->in[0]->shape))
        return false;
    return rw_replace(r, n, rw_clone_on(r, resize, rw_clone_on(r, n, resize->in[0])));
}
