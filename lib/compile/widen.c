/* A convolution with few outputs would leave most of a block empty, and yet pay for all of its
 * epilogue. So it computes several neighbouring pixels as one: their channels fill the block, and
 * the window covers all of theirs. The added weights are zeros, which change no integer sum. */
#include "compile/lower.h"

#include "ir/build.h"

#include <string.h>

/* An epilogue takes about as long as so many steps of products. */
enum { INTEGER_EPILOGUE = 6, REAL_EPILOGUE = 16 };

static bool has_dense_rows(const view *v)
{
    return v->shape.rank >= 2 &&
           v->stride[v->shape.rank - 2] == (ptrdiff_t)view_dim(v, 1) * view_size(v);
}

static int best_pixels(const ir_node *n, const view *y)
{
    const ir_window *w = &n->conv.window;
    int epilogue = y->quant.type == TIDLC_U8 ? INTEGER_EPILOGUE : REAL_EPILOGUE, best = 1;
    double least = 0;
    for (int pixels = 1; pixels * view_dim(y, 1) <= RT_BLOCK; pixels++) {
        int64_t width = w->kernel[1] + (pixels - 1) * w->stride[1];
        int64_t steps =
            w->kernel[0] * RT_DIVIDE_UP(width * ir_channels(n->in[0]) * n->fixed->bits, 32);
        double cost = (double)(steps + epilogue) / pixels;
        if (pixels == 1 || (view_dim(y, 2) % pixels == 0 && cost < 0.85 * least &&
                            MAX(width, pixels * w->stride[1]) <= IR_MAX_WINDOW)) {
            best = pixels;
            least = cost;
        }
    }
    return best;
}

/* Of 32-bit items; NULL stays NULL. */
static void *repeated(compiler *c, const void *items, int count, int times)
{
    uint32_t *all = items ? POOL_NEW(c->pool, uint32_t, count * times) : NULL;
    for (int i = 0; all && i < times; i++)
        memcpy(all + (ptrdiff_t)i * count, items, (size_t)count * sizeof *all);
    return all;
}

static void merge_pixels(compiler *c, view *v, int pixels)
{
    int last = v->shape.rank - 1;
    v->shape.dim[last - 1] /= pixels;
    v->stride[last - 1] *= pixels;
    v->shape.dim[last] *= pixels;
    v->stride[last] = view_size(v); /* a lone channel may have had any */
    if (v->quant.count > 1) {
        v->quant.scale = repeated(c, v->quant.scale, v->quant.count, pixels);
        v->quant.zero = repeated(c, v->quant.zero, v->quant.count, pixels);
        v->quant.count *= pixels;
    }
}

static ir_fixed *spread_weights(compiler *c, const ir_node *n, int pixels, int width)
{
    const int *d = n->in[1]->shape.dim;
    const ir_fixed *old = n->fixed;
    size_t row = (size_t)width * (size_t)d[3], run = (size_t)d[2] * (size_t)d[3];
    ir_fixed f = {old->bits, POOL_NEW(c->pool, int16_t, row * (size_t)(pixels * d[0] * d[1])),
                  repeated(c, old->zero, d[0], pixels), repeated(c, old->unit, d[0], pixels),
                  repeated(c, old->bias, d[0], pixels)};
    int16_t *to = f.weights;
    for (int o = 0; o < pixels * d[0]; o++) {
        size_t shift = (size_t)(o / d[0] * n->conv.window.stride[1]) * (size_t)d[3];
        for (int y = 0; y < d[1]; y++, to += row) {
            for (size_t i = 0; f.zero && i < row; i++)
                to[i] = (int16_t)f.zero[o];
            memcpy(to + shift, old->weights + (size_t)(o % d[0] * d[1] + y) * run,
                   run * sizeof *to);
        }
    }
    return POOL_COPY(c->pool, ir_fixed, &f, 1);
}

const ir_node *widen_conv(compiler *c, const ir_node *n, view *views, int inputs)
{
    bool fits = n->conv.groups == 1 && n->conv.window.dilation[1] == 1;
    for (int i = 1; i <= inputs; i++)
        fits &= has_dense_rows(&views[i]);
    for (int o = 0; n->fixed->zero && o < ir_channels(n->out[0]); o++) /* a weight must hold it */
        fits &= n->fixed->zero[o] >= INT8_MIN && n->fixed->zero[o] <= INT8_MAX;
    int pixels = fits ? best_pixels(n, &views[inputs]) : 1, channels = ir_channels(n->out[0]);
    if (pixels == 1)
        return n;
    ir_node *wide = POOL_COPY(c->pool, ir_node, n, 1);
    ir_window *w = &wide->conv.window;
    w->kernel[1] += (pixels - 1) * w->stride[1];
    w->stride[1] *= pixels;
    wide->fixed = spread_weights(c, n, pixels, w->kernel[1]);
    wide->epilogue.slopes = repeated(c, n->epilogue.slopes, channels, pixels);
    wide->epilogue.highs = repeated(c, n->epilogue.highs, channels, pixels);
    wide->in = POOL_COPY(c->pool, ir_tensor *, n->in, n->in_count);
    wide->in[1] = POOL_COPY(c->pool, ir_tensor, n->in[1], 1);
    ir_shape *shape = &wide->in[1]->shape;
    *shape = IR_SHAPE(channels * pixels, w->kernel[0], w->kernel[1], shape->dim[3]);
    for (int i = 1; i <= inputs; i++)
        merge_pixels(c, &views[i], pixels);
    if (ir_is_pointwise(&n->conv) && has_dense_rows(views)) { /* it need not become a window */
        merge_pixels(c, views, pixels);
        wide->conv.window = ir_unit_window();
        *shape = IR_SHAPE(shape->dim[0], 1, 1, view_dim(views, 1));
    }
    return wide;
}
