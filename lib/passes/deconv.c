/* Lowers a transposed convolution. Output pixel q * stride + phase sums the taps whose offset has
 * that phase, so each phase is an ordinary convolution; they are computed as extra channels, then
 * interleaved and cropped. */
#include "passes/rules.h"

#include <string.h>

typedef struct {
    int taps; /* of one phase */
    int crop; /* interleaved pixels before the first wanted */
} deconv_axis;

static int floor_divide(int a, int b)
{
    return a / b - (a % b < 0);
}

static deconv_axis plan_axis(const ir_node *n, int k, ir_window *lowered)
{
    const ir_window *w = &n->conv.window;
    int stride = w->stride[k], reach = (w->kernel[k] - 1) * w->dilation[k] / stride;
    int first = MIN(floor_divide(w->pad_before[k], stride), reach);
    int last = floor_divide(w->pad_before[k] + n->out[0]->shape.dim[1 + k] - 1, stride);
    lowered->dilation[k] = stride == 1 ? w->dilation[k] : 1;
    lowered->kernel[k] = reach / lowered->dilation[k] + 1;
    lowered->pad_before[k] = reach - first;
    lowered->pad_after[k] = MAX(last + 1 - n->in[0]->shape.dim[1 + k], 0);
    return (deconv_axis){lowered->kernel[k], w->pad_before[k] - first * stride};
}

bool lower_deconv(rewriter *r, ir_node *n)
{
    if (n->op != OP_DECONV)
        return false;
    ir_graph *g = r->g;
    const ir_window *w = &n->conv.window;
    const ir_tensor *old = n->in[1];
    ir_node conv = *n;
    conv.op = OP_CONV;
    conv.conv.window = ir_unit_window();
    deconv_axis plan[] = {plan_axis(n, 0, &conv.conv.window), plan_axis(n, 1, &conv.conv.window)};

    /* Channels go by (group, phase, output), except that depthwise ones read a repeated input and
     * go by (phase, output), which interleaves whole pixels. */
    int outputs = old->shape.dim[0], depth = old->shape.dim[3],
        phases = w->stride[0] * w->stride[1];
    bool depthwise = depth == 1 && n->conv.groups > 1;
    int groups = depthwise ? 1 : n->conv.groups, per_group = outputs / groups;
    int count = ir_new_tensor(g, IR_SHAPE(phases, outputs))->shape.dim[0] * outputs; /* or fails */
    int *rows = POOL_NEW(r->scratch, int, count), *inputs = POOL_NEW(r->scratch, int, count);
    for (int i = 0; i < count; i++) {
        rows[i] = i / (phases * per_group) * per_group + i % per_group;
        inputs[i] = rows[i] / (outputs / n->conv.groups);
    }
    float *values;
    ir_tensor *weights =
        rw_new_weights(r, old, IR_SHAPE(count, plan[0].taps, plan[1].taps, depth), rows, &values);
    const float *from = old->reals;
    for (int o = 0; o < outputs; o++) {
        for (int tap = 0; tap < w->kernel[0] * w->kernel[1]; tap++, from += depth) {
            int at[] = {tap / w->kernel[1], tap % w->kernel[1]}, phase = 0, place = 0;
            for (int k = 0; k < 2; k++) {
                int offset = at[k] * w->dilation[k];
                phase = phase * w->stride[k] + offset % w->stride[k];
                place = (place + 1) * plan[k].taps - 1 -
                        offset / w->stride[k] / conv.conv.window.dilation[k];
            }
            size_t row = ((size_t)(o / per_group) * phases + phase) * per_group + o % per_group;
            memcpy(values + (row * plan[0].taps * plan[1].taps + place) * depth, from,
                   depth * sizeof *from);
        }
    }
    conv.conv.groups = depthwise ? count : groups;
    conv.epilogue.slopes = rw_pick_reals(r, n->epilogue.slopes, rows, count);
    ir_tensor *x = depthwise ? rw_pick(r, n->in[0], -1, inputs, count) : n->in[0];
    ir_tensor *y =
        rw_clone(r, &conv, (ir_tensor *[]){x, weights, rw_pick(r, n->in[2], 0, rows, count)});

    const int *d = y->shape.dim, *s = w->stride;
    if (phases > 1) {
        y = ir_reshape(g, y, IR_SHAPE(d[0], d[1], d[2], groups, s[0], s[1], per_group));
        y = ir_transpose(g, y, (int[]){0, 1, 4, 2, 5, 3, 6});
        y = ir_reshape(g, y, IR_SHAPE(d[0], d[1] * s[0], d[2] * s[1], outputs));
    }
    for (int k = 0; k < 2; k++)
        y = ir_slice(g, y, 1 + k, plan[k].crop, n->out[0]->shape.dim[1 + k], 1);
    return rw_replace(r, n, y);
}
