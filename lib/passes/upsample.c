/* Upsampling, however it is spelt. */
#include "passes/rules.h"

#include <math.h>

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

/* Whether every output is a mean of pixels, so that a constant image stays as it is. */
static bool keeps_constants(const ir_node *resize)
{
    for (int k = 0; k < 2; k++) {
        const ir_resize_axis *a = &resize->resize.axis[k];
        for (int i = 0; i < a->size * a->taps; i += a->taps) {
            float sum = 0;
            for (int t = i; t < i + a->taps; t++)
                sum += a->index[t] < 0 ? NAN : a->taps > 1 ? a->weight[t] : 1;
            if (!(fabsf(sum - 1) < 1e-6F))
                return false;
        }
    }
    return true;
}

const ir_node *rw_upsampling(const ir_tensor *t)
{
    const ir_node *n = rw_from(t, OP_EXPAND) ? t->producer : rw_from(t, OP_RESIZE);
    if (!n || t->shape.rank != 4)
        return NULL;
    const ir_shape *from = &n->in[0]->shape;
    return from->dim[0] == t->shape.dim[0] && from->dim[3] == t->shape.dim[3] &&
                   ir_elements(from) < ir_elements(&t->shape) &&
                   (n->op == OP_EXPAND || keeps_constants(n))
               ? n
               : NULL;
}

ir_tensor *rw_upsample_like(rewriter *r, const ir_node *up, ir_tensor *x)
{
    ir_node model = *up;
    if (up->op == OP_EXPAND)
        model.shape.dim[3] = ir_channels(x);
    return rw_clone_on(r, &model, x);
}

/* One pixel is resized by a view. */
bool resize_as_expand(rewriter *r, ir_node *n)
{
    return n->op == OP_RESIZE && ir_elements_between(&n->in[0]->shape, 1, 3) == 1 &&
           keeps_constants(n) && rw_replace(r, n, ir_expand(r->g, n->in[0], n->out[0]->shape));
}

/* A pointwise convolution of repeated pixels runs before they are repeated. */
bool delay_upsample(rewriter *r, ir_node *n)
{
    if (n->op != OP_CONV || !ir_is_pointwise(&n->conv) || n->in_count > 3)
        return false;
    const ir_node *up = rw_upsampling(n->in[0]);
    return up && (up->op == OP_EXPAND || rw_is_nearest(up)) &&
           rw_replace(r, n, rw_upsample_like(r, up, rw_clone_on(r, n, up->in[0])));
}
