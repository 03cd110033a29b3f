/* Convolutions in ONNX, with the net's own integers. */
#include "export/onnx_graph.h"

#include "compile/lower.h"

#include <math.h>

/* One scale and zero point if they are all alike. */
static ir_quant grid_by_output(int type, int outputs, const float *scale, const int *zero)
{
    bool alike = true;
    for (int o = 1; o < outputs; o++)
        alike &= scale[o] == scale[0] && zero[o] == zero[0];
    return (ir_quant){type, alike ? 1 : outputs, 0, scale, zero};
}

/* From [O, H, W, C] to [O, C, H, W]. */
static const char *integer_weights(exporter *e, const ir_node *n, ir_shape shape, ir_quant grid)
{
    size_t count = ir_elements(&shape), depth = (size_t)ir_channels(n->in[1]);
    size_t length = count / (size_t)shape.dim[0], taps = length / depth;
    int *stored = POOL_NEW(e->file->pool, int, count);
    for (size_t i = 0; i < count; i++)
        stored[i - i % length + i % depth * taps + i % length / depth] = n->fixed->weights[i];
    const char *name = dequantized(e, onnx_integers(e->file, grid.type, shape, stored), grid);
    pool_release(stored);
    return name;
}

/* NULL if it does not fit. */
static const char *integer_bias(exporter *e, const ir_node *n, ir_quant grid)
{
    int outputs = ir_channels(n->out[0]), *stored = POOL_NEW(e->file->pool, int, outputs);
    for (int o = 0; o < outputs; o++) {
        double steps = rint(n->fixed->bias[o] / scale_at(&grid, o));
        if (!(fabs(steps) < 0x1p31)) {
            deviate(e, "its bias does not fit 32 bits at the scale of its sums");
            return NULL;
        }
        stored[o] = (int)steps;
    }
    return dequantized(e, onnx_integers(e->file, TIDLC_S32, IR_SHAPE(outputs), stored), grid);
}

/* Sets the three inputs. Weights that hold a scale for each input channel take the input in steps,
 * since no grid along their outputs could state them. */
static void integer_operands(exporter *e, const ir_node *n, const value *x, ir_shape shape,
                             const char **in)
{
    pool *p = e->file->pool;
    const ir_fixed *f = n->fixed;
    int outputs = shape.dim[0];
    bool stepped = x->grid.count > 1;
    in[0] = stepped ? in_steps(e, x) : in[0];
    float *scale = POOL_NEW(p, float, outputs), *unit = POOL_NEW(p, float, outputs);
    int *zeros = POOL_NEW(p, int, outputs);
    for (int o = 0; o < outputs; o++) {
        float step = stepped ? 1 : *x->grid.scale;
        scale[o] = f->unit[o] / step;
        unit[o] = scale[o] * step;
    }
    int type = f->bits > 8 ? TIDLC_S16 : TIDLC_S8;
    in[1] = integer_weights(e, n, shape,
                            grid_by_output(type, outputs, scale, f->zero ? f->zero : zeros));
    in[2] = integer_bias(e, n, grid_by_output(TIDLC_S32, outputs, unit, zeros));
}

/* Padding that stands for a pixel other than zero: zeros, and a frame of that pixel added. */
static value padded(exporter *e, value x, const ir_node *n)
{
    const ir_window *w = &n->conv.window;
    const int *size = &n->in[0]->shape.dim[1];
    int pads[] = {0, 0, w->pad_before[0], w->pad_before[1], 0, 0, w->pad_after[0], w->pad_after[1]};
    ir_quant grid = x.stored ? x.grid : float_storage;
    for (int k = 0; k < 2; k++)
        x.shape.dim[1 + k] += w->pad_before[k] + w->pad_after[k];
    x = rounded(e, result_like(x, NODE("Pad", x.name, onnx_list(e->file, pads, 8))), grid);
    ir_shape shape = file_shape(&x);
    shape.dim[0] = 1;
    float *frame = POOL_NEW(e->file->pool, float, ir_elements(&shape)), *at = frame;
    for (int c = 0; c < shape.dim[1]; c++)
        for (int row = -pads[2]; row < size[0] + pads[6]; row++)
            for (int column = -pads[3]; column < size[1] + pads[7]; column++, at++)
                if (row < 0 || column < 0 || row >= size[0] || column >= size[1])
                    *at = n->conv.pad_value[c];
    return result_like(x, NODE("Add", x.name, onnx_reals(e->file, shape, frame)));
}

/* Whether the padding pixel lies within the input's grid. */
static bool holds_padding(const ir_node *n)
{
    const ir_quant *q = &n->in[0]->quant;
    double low, high;
    ir_type_range(q->type, &low, &high);
    for (int c = 0; has_grid(q) && c < ir_channels(n->in[0]); c++) {
        double stored = rint(n->conv.pad_value[c] / scale_at(q, c)) + zero_at(q, c);
        if (stored < low || stored > high)
            return false;
    }
    return true;
}

/* An image, planar; or for a pointwise convolution of another rank, rows of channels. */
static value conv_operand(exporter *e, const ir_node *n, ir_tensor *t)
{
    if (t->shape.rank == 4)
        return operand(e, t, planar_order);
    value v =
        ir_is_constant(t) ? operand(e, t, own_order) : converted(e, e->values[t->id], TIDLC_F32);
    int channels = ir_channels(t), rows = (int)(ir_elements(&t->shape) / (size_t)channels);
    if (n->conv.groups == 1)
        return reordered(e, reshaped_to(e, v, IR_SHAPE(rows, channels)), own_order);
    return reordered(e, reshaped_to(e, v, IR_SHAPE(rows, 1, 1, channels)), planar_order);
}

value write_conv(exporter *e, const ir_node *n)
{
    ir_window w = n->conv.window;
    value x = conv_operand(e, n, n->in[0]);
    if (n->conv.pad_value && x.shape.rank == 4) {
        ir_quant grid = x.grid;
        x = padded(e, x, n);
        x.grid = grid;
        if (holds_padding(n))
            x = rounded(e, x, grid);
        else
            deviate(e, "its padding lies outside the range of its input");
        w.pad_before[0] = w.pad_before[1] = w.pad_after[0] = w.pad_after[1] = 0;
    }
    const int *d = n->in[1]->shape.dim;
    ir_shape shape = {x.shape.rank, {d[0], d[3], d[1], d[2]}};
    const char *in[4] = {x.name};
    if (n->fixed && !x.grid.count)
        ctx_fail(e->g->ctx, TIDLC_ERROR_INVALID, "the net is damaged at \"%s\"; import it again",
                 ir_node_name(n));
    if (n->fixed) {
        integer_operands(e, n, &x, shape, in);
    } else {
        in[1] = x.shape.rank == 4 ? operand(e, n->in[1], planar_order).name
                                  : onnx_reals(e->file, shape, n->in[1]->reals);
        in[2] = operand(e, n->in[2], own_order).name;
    }
    int pads[] = {w.pad_before[0], w.pad_before[1], w.pad_after[0], w.pad_after[1]};
    value y =
        result_like(x, x.shape.rank == 2
                           ? onnx_node(e->file, "Gemm", in, ONNX_ATTRIBUTES(ONNX_INT("transB", 1)))
                           : onnx_node(e->file, "Conv", in,
                                       ONNX_ATTRIBUTES(ONNX_INTS("dilations", w.dilation, 2),
                                                       ONNX_INT("group", n->conv.groups),
                                                       ONNX_INTS("kernel_shape", w.kernel, 2),
                                                       ONNX_INTS("pads", pads, 4),
                                                       ONNX_INTS("strides", w.stride, 2))));
    const ir_shape *result = &n->out[0]->shape;
    y.shape.dim[y.shape.rank - 1] = d[0];
    y.shape = result->rank == 4 ? *result : y.shape;
    if (!in[2]) /* as an input, a runtime would still force it into 32 bits */
        y.name = NODE("Add", y.name, by_channel(e, &y, n->in[2]->reals));
    value residual = n->in_count > 3 ? conv_operand(e, n, n->in[3]) : y;
    y = finished(e, y, n->in_count > 3 ? &residual : NULL);
    return result->rank == 4 ? y : reshaped_to(e, y, *result);
}
