/* A convolution of an upsampled image does the same sums many times. It runs on the coarse image
 * instead; behind a concatenation, as in a decoder or a feature pyramid, that part of it does. */
#include "passes/rules.h"

#include <math.h>

/* Multiply-accumulates that take as long as one more pass over a value. */
enum { MACS_PER_PASS = 32 };

/* One axis of a window over pixels that are each repeated `times`. Windows that start in the same
 * coarse pixel differ only in how their taps divide among the next ones: that is their phase. */
typedef struct {
    int times, kernel, pad;
    int phases, taps;
    int first, size; /* the coarse pixels in which windows start */
} coarse_axis;

static int repeats_of(const ir_node *up, int k)
{
    int from = up->in[0]->shape.dim[1 + k], to = up->out[0]->shape.dim[1 + k], times = to / from;
    if (to % from || (up->op == OP_RESIZE && !rw_is_nearest(up)))
        return 0;
    for (int i = 0; up->op == OP_RESIZE && i < to; i++)
        if (up->resize.axis[k].index[i] != i / times)
            return 0;
    return times;
}

static bool plan_axes(const ir_node *conv, const ir_node *up, coarse_axis *axes)
{
    const ir_window *w = &conv->conv.window;
    for (int k = 0; k < 2; k++) {
        int times = repeats_of(up, k), pad = w->pad_before[k], kernel = w->kernel[k];
        if (!times || w->stride[k] != 1 || w->dilation[k] != 1 || w->pad_after[k] >= kernel ||
            pad >= kernel || kernel > up->out[0]->shape.dim[1 + k])
            return false;
        int before = (pad + times - 1) / times;
        int size = (conv->out[0]->shape.dim[1 + k] - 1 - pad + before * times) / times + 1;
        axes[k] = (coarse_axis){
            times,   kernel, pad, MIN(times, kernel), (times + kernel - 2) / times + 1,
            -before, size};
    }
    return true;
}

static ir_tensor *phase_weights(ir_graph *g, const ir_tensor *old, const coarse_axis *a)
{
    int rows = old->shape.dim[0], depth = old->shape.dim[3], phases = a[0].phases * a[1].phases;
    float *values;
    ir_tensor *w = ir_new_reals(g, IR_SHAPE(phases, rows, a[0].taps, a[1].taps, depth), &values);
    size_t width = ir_elements_between(&w->shape, 2, 5);
    for (int row = 0; row < phases * rows; row++) {
        int phase[] = {row / rows / a[1].phases, row / rows % a[1].phases};
        const float *from = old->reals + row % rows * ir_elements_between(&old->shape, 1, 4);
        for (int tap = 0; tap < a[0].kernel * a[1].kernel; tap++, from += depth) {
            int at[] = {tap / a[1].kernel, tap % a[1].kernel};
            for (int k = 0; k < 2; k++)
                at[k] = (at[k] + phase[k] + a[k].times - a[k].phases) / a[k].times;
            float *to = values + row * width + (size_t)(at[0] * a[1].taps + at[1]) * depth;
            for (int c = 0; c < depth; c++)
                to[c] += from[c];
        }
    }
    return ir_reshape(g, w, IR_SHAPE(-1, a[0].taps, a[1].taps, depth));
}

/* The phases are computed as channels, and each output pixel then picks its own. */
static ir_tensor *by_phases(rewriter *r, const ir_node *conv, const ir_node *up, ir_tensor *weights,
                            ir_tensor *bias)
{
    ir_graph *g = r->g;
    coarse_axis a[2];
    plan_axes(conv, up, a);
    ir_conv_attrs attrs = {ir_unit_window(), 1};
    ir_node pick = {.op = OP_RESIZE};
    const int *size = conv->out[0]->shape.dim + 1;
    for (int k = 0; k < 2; k++) {
        int coarse = up->in[0]->shape.dim[1 + k], *index = POOL_NEW(g->pool, int, size[k]);
        attrs.window.pad_before[k] = -a[k].first;
        attrs.window.pad_after[k] = MAX(a[k].first + a[k].size + a[k].taps - 1 - coarse, 0);
        for (int i = 0; i < size[k]; i++) {
            int start = i - a[k].pad - a[k].first * a[k].times;
            index[i] = start / a[k].times * a[k].phases +
                       MAX(start % a[k].times - (a[k].times - a[k].phases), 0);
        }
        pick.resize.axis[k] = (ir_resize_axis){size[k], 1, index};
    }
    ir_tensor *y = ir_conv(g, up->in[0], phase_weights(g, weights, a),
                           ir_tile(g, bias, 0, a[0].phases * a[1].phases), attrs);
    y = ir_depth_to_space(g, y, a[0].phases, a[1].phases, false);
    if (a[0].phases < a[0].times || a[1].phases < a[1].times)
        return *ir_emit(g, &pick, &y, 1);
    for (int k = 0; k < 2; k++)
        y = ir_slice(g, y, 1 + k, pick.resize.axis[k].index[0], size[k], 1);
    return y;
}

static bool blends(const ir_node *up)
{
    return up->op == OP_RESIZE && !rw_is_nearest(up);
}

/* The node that makes `t` from fewer pixels, if the convolution can go before it at a gain. */
static const ir_node *worth_passing(const ir_node *conv, const ir_tensor *t, bool alone)
{
    const ir_node *up = rw_upsampling(t);
    if (!up)
        return NULL;
    const ir_shape *w = &conv->in[1]->shape;
    double coarse = (double)ir_elements_between(&up->in[0]->shape, 1, 3),
           fine = w->dim[1] * w->dim[2];
    coarse_axis a[2];
    if (!ir_is_pointwise(&conv->conv)) {
        if (!plan_axes(conv, up, a))
            return NULL;
        coarse = 1;
        for (int k = 0; k < 2; k++)
            coarse *= (double)a[k].size * a[k].phases * a[k].taps;
    }
    coarse /= (double)ir_elements_between(&conv->out[0]->shape, 1, 3);
    /* It adds a sum or a copy, and perhaps a layer for the function. Interpolating costs more. */
    double passes = 2 + 4 * (conv->epilogue.function && (blends(up) || !alone));
    if (blends(up))
        passes += 4 * (1 - (double)(ir_is_private(t) * ir_channels(t)) / w->dim[0]);
    return (fine - coarse) * ir_channels(t) >= passes * MACS_PER_PASS ? up : NULL;
}

static ir_tensor *convolved_before(rewriter *r, const ir_node *conv, const ir_node *up,
                                   ir_tensor *weights, ir_tensor *bias)
{
    if (!ir_is_pointwise(&conv->conv))
        return by_phases(r, conv, up, weights, bias);
    return rw_upsample_like(r, up, ir_conv(r->g, up->in[0], weights, bias, conv->conv));
}

bool convolve_coarsely(rewriter *r, ir_node *n)
{
    if (n->op != OP_CONV || n->conv.groups > 1 || n->in_count > 3 || n->conv.pad_value ||
        n->in[0]->shape.rank != 4 || n->in[1]->quant.pinned || rw_rounds_as_tidl(r))
        return false;
    const ir_node *concat = rw_private_from(n->in[0], OP_CONCAT);
    bool joined = concat && concat->axis == 3 && concat->in_count <= RW_READERS;
    ir_tensor *const *parts = joined ? concat->in : n->in;
    int count = joined ? concat->in_count : 1, kept = 0;
    const ir_node *ups[RW_READERS];
    for (int i = 0; i < count; i++)
        kept += !(ups[i] = worth_passing(n, parts[i], !joined));
    if (kept == count)
        return false;

    /* Partial sums mostly cancel, or are clamped away, so rounding them would cost accuracy. */
    ir_graph *g = r->g;
    ir_tensor *rest[RW_READERS], *rest_weights[RW_READERS], *y = NULL;
    ir_tensor *no_bias = ir_expand(g, ir_scalar(g, 0), n->in[2]->shape);
    bool has_rest = kept, partial = joined || blends(ups[0]);
    int first_tensor = g->tensor_count;
    kept = 0;
    for (int i = 0, first = 0; i < count; first += ir_channels(parts[i++])) {
        ir_tensor *weights = ir_slice(g, n->in[1], 3, first, ir_channels(parts[i]), 1);
        if (ups[i]) {
            ir_tensor *share =
                convolved_before(r, n, ups[i], weights, y || has_rest ? no_bias : n->in[2]);
            y = y ? ir_binary(g, BINARY_ADD, y, share) : share;
        } else {
            rest[kept] = parts[i];
            rest_weights[kept++] = weights;
        }
    }
    for (int i = first_tensor; i < g->tensor_count; i++)
        g->tensors[i]->internal = partial && g->tensors[i]->producer;
    if (has_rest) {
        ir_tensor *others = y;
        y = ir_conv(g, ir_concat(g, rest, kept, 3), ir_concat(g, rest_weights, kept, 3), n->in[2],
                    n->conv);
        ir_set_input(g, y->producer, 3, others);
    }
    y->internal = partial && ir_has_epilogue(n);
    return rw_replace(r, n, ir_activate(g, y, n->epilogue));
}
