/* Each operator but the convolution, in ONNX's operators of set 19. */
#include "export/onnx_graph.h"

#include "ir/build.h"
#include "ir/ops.h"
#include "ir/resize.h"

#include <limits.h>
#include <math.h>

#define NODE_WITH(type, inputs, ...) onnx_node(e->file, type, inputs, ONNX_ATTRIBUTES(__VA_ARGS__))

/* The first input, in whichever order it has. */
static value first(exporter *e, const ir_node *n)
{
    return operand(e, n->in[0], leading_order(e, n));
}

static value result(const ir_node *n, axis_order order, const char *name, int type)
{
    return (value){name, type, n->out[0]->shape, order};
}

static value real_result(const ir_node *n, const value *x, const char *name)
{
    return result(n, x->order, name, TIDLC_F32);
}

static const char *typed(exporter *e, ir_tensor *t, axis_order order, int type)
{
    if (!ir_is_constant(t))
        return converted(e, reordered(e, e->values[t->id], order), type).name;
    if (type != TIDLC_S64)
        return converted(e, operand(e, t, order), type).name;
    int count = (int)ir_elements(&t->shape), *list = POOL_NEW(e->file->pool, int, count);
    for (int i = 0; i < count; i++)
        list[i] = (int)fmin(fmax(ir_value(t, (size_t)i), INT_MIN), INT_MAX);
    return onnx_list(e->file, list, count); /* indices have one axis */
}

static value write_unary(exporter *e, const ir_node *n)
{
    return ir_is_constant(n->in[0]) ? first(e, n) : e->values[n->in[0]->id];
}

static value write_binary(exporter *e, const ir_node *n)
{
    value a = first(e, n), b = operand(e, n->in[1], a.order);
    return result(n, a.order, NODE(ir_binary_names[n->binary], a.name, b.name),
                  n->binary >= BINARY_EQUAL ? TIDLC_BOOL : TIDLC_F32);
}

static value write_select(exporter *e, const ir_node *n)
{
    axis_order order = leading_order(e, n);
    const char *condition = typed(e, n->in[0], order, TIDLC_BOOL);
    value a = operand(e, n->in[1], order), b = operand(e, n->in[2], order);
    return real_result(n, &a, NODE("Where", condition, a.name, b.name));
}

static value write_matmul(exporter *e, const ir_node *n)
{
    value a = operand(e, n->in[0], own_order), b = operand(e, n->in[1], own_order);
    return real_result(n, &a, NODE("MatMul", a.name, b.name));
}

/* Padding is written out where an average counts only part of it, or a window could lie in it. */
static value write_pool(exporter *e, const ir_node *n)
{
    const ir_pool_attrs *p = &n->pool;
    const ir_window *w = &p->window;
    value x = operand(e, n->in[0], planar_order);
    int pads[] = {w->pad_before[0], w->pad_before[1], w->pad_after[0], w->pad_after[1]};
    int counted[] = {p->counted_before[0], p->counted_before[1], p->counted_after[0],
                     p->counted_after[1]};
    bool all = true, none = true, wide = false;
    for (int i = 0; i < 4; i++) {
        counted[i] = p->average ? MIN(counted[i], pads[i]) : pads[i];
        all &= counted[i] == pads[i];
        none &= !counted[i];
        wide |= pads[i] >= w->kernel[i % 2];
    }
    if (!none && (wide || !all)) {
        int outer[] = {0, 0, counted[0], counted[1], 0, 0, counted[2], counted[3]};
        const char *name = NODE("Pad", x.name, onnx_list(e->file, outer, 8),
                                onnx_real(e->file, p->average ? 0 : -INFINITY));
        x = rounded(e, result_like(x, name), n->in[0]->quant);
        for (int i = 0; i < 4; i++)
            pads[i] -= counted[i];
        none = true;
    }
    /* ONNX Runtime's integer average refuses dilations, even of 1. */
    onnx_attribute list[6] = {ONNX_INTS("kernel_shape", w->kernel, 2), ONNX_INTS("pads", pads, 4),
                              ONNX_INTS("strides", w->stride, 2)},
                   *more = list + 3;
    if (MAX(w->dilation[0], w->dilation[1]) > 1)
        *more++ = (onnx_attribute)ONNX_INTS("dilations", w->dilation, 2);
    if (p->average)
        *more = (onnx_attribute)ONNX_INT("count_include_pad", !none);
    return real_result(n, &x, onnx_node(e->file, ir_type_name(n), ONNX_INPUTS(x.name), list));
}

static value write_reduce(exporter *e, const ir_node *n)
{
    value x = first(e, n);
    int axes[IR_MAX_RANK] = {0}, count = 0;
    bool global = x.shape.rank == 4 && n->reduce.kind == REDUCE_MEAN;
    for (int k = 0; k < x.shape.rank; k++) {
        bool reduced = n->reduce.axes >> x.order.axis[k] & 1;
        global &= reduced == (k >= 2) || x.shape.dim[x.order.axis[k]] == 1;
        if (reduced)
            axes[count++] = k;
    }
    if (n->reduce.kind >= REDUCE_ARG_MAX)
        return result(n, x.order,
                      NODE_WITH(ir_type_name(n), ONNX_INPUTS(x.name), ONNX_INT("axis", axes[0])),
                      TIDLC_S64);
    return real_result(n, &x,
                       global ? NODE("GlobalAveragePool", x.name)
                              : NODE(ir_type_name(n), x.name, onnx_list(e->file, axes, count)));
}

static value write_softmax(exporter *e, const ir_node *n)
{
    value x = first(e, n);
    return real_result(n, &x,
                       NODE_WITH(ir_type_name(n), ONNX_INPUTS(x.name),
                                 ONNX_INT("axis", file_axis(&x, n->softmax.axis))));
}

static value write_normalize(exporter *e, const ir_node *n)
{
    value x = operand(e, n->in[0], own_order), gain = operand(e, n->in[1], own_order);
    const char *in[] = {x.name, gain.name, operand(e, n->in[2], own_order).name, NULL};
    return real_result(
        n, &x, NODE_WITH("LayerNormalization", in, ONNX_REAL("epsilon", n->normalize.epsilon)));
}

static value write_reshape(exporter *e, const ir_node *n)
{
    value y;
    return reshaped_to(e, write_depth_to_space(e, n, &y) ? y : write_unary(e, n), n->shape);
}

static value write_transpose(exporter *e, const ir_node *n)
{
    value x = write_unary(e, n), y = x;
    y.shape = n->out[0]->shape;
    for (int k = 0; k < y.shape.rank; k++) {
        y.order.axis[file_axis(&x, n->perm[k])] = k;
        y.grid.axis = n->perm[k] == x.grid.axis ? k : y.grid.axis;
    }
    return y;
}

static value write_slice(exporter *e, const ir_node *n)
{
    value x = first(e, n);
    int lists[4][IR_MAX_RANK], count = 0; /* starts, ends, axes, steps */
    for (int k = 0; k < x.shape.rank; k++) {
        int axis = x.order.axis[k], start = n->slice.start[axis], size = n->slice.size[axis];
        int step = size > 1 ? n->slice.step[axis] : 1;
        if (size == x.shape.dim[axis] && step == 1)
            continue;
        int end = start + (size - 1) * step + (step < 0 ? -1 : 1);
        int values[] = {start, end < 0 ? INT_MIN : end, k, step};
        for (int i = 0; i < 4; i++)
            lists[i][count] = values[i];
        count++;
    }
    const char *in[6] = {x.name};
    for (int i = 0; i < 4; i++)
        in[1 + i] = onnx_list(e->file, lists[i], count);
    return count ? real_result(n, &x, onnx_node(e->file, "Slice", in, NULL)) : x;
}

static value write_expand(exporter *e, const ir_node *n)
{
    value x = first(e, n), y = real_result(n, &x, NULL);
    ir_shape shape = file_shape(&y);
    return result_like(y, NODE("Expand", x.name, onnx_list(e->file, shape.dim, shape.rank)));
}

static value write_concat(exporter *e, const ir_node *n)
{
    value y = result(n, leading_order(e, n), NULL, TIDLC_F32);
    const char **in = POOL_NEW(e->file->pool, const char *, n->in_count + 1);
    for (int i = 0; i < n->in_count; i++)
        in[i] = operand(e, n->in[i], y.order).name;
    return result_like(y, NODE_WITH("Concat", in, ONNX_INT("axis", file_axis(&y, n->axis))));
}

static const char *gathered(exporter *e, const value *x, const char *indices, int axis)
{
    return NODE_WITH("Gather", ONNX_INPUTS(x->name, indices), ONNX_INT("axis", file_axis(x, axis)));
}

static value write_gather(exporter *e, const ir_node *n)
{
    value x = first(e, n);
    return real_result(n, &x, gathered(e, &x, typed(e, n->in[1], own_order, TIDLC_S64), n->axis));
}

static value write_pad(exporter *e, const ir_node *n)
{
    const ir_pad_attrs *p = &n->pad;
    value x = first(e, n);
    int pads[2 * IR_MAX_RANK], rank = x.shape.rank;
    file_list(&x, p->before, pads);
    file_list(&x, p->after, pads + rank);
    bool stated = p->mode != PAD_SYMMETRIC;
    for (int k = 0; k < rank; k++)
        stated &= p->mode <= PAD_EDGE || MAX(p->before[k], p->after[k]) < x.shape.dim[k];
    if (stated) {
        static const char *const modes[] = {"constant", "edge", "reflect", [PAD_WRAP] = "wrap"};
        const char *in[] = {x.name, onnx_list(e->file, pads, 2 * rank),
                            p->value != 0 ? onnx_real(e->file, p->value) : NULL, NULL};
        return real_result(n, &x, NODE_WITH("Pad", in, ONNX_TEXT("mode", modes[p->mode])));
    }
    deviate(e, "ONNX's Pad cannot state it, so it is written as a Gather for each axis");
    for (int k = 0; k < rank; k++) {
        int size = n->out[0]->shape.dim[k], *sources = POOL_NEW(e->file->pool, int, size);
        for (int i = 0; i < size; i++)
            sources[i] = ir_pad_source(p->mode, i - p->before[k], x.shape.dim[k]);
        if (size != x.shape.dim[k])
            x.name = gathered(e, &x, onnx_list(e->file, sources, size), k);
    }
    return real_result(n, &x, x.name);
}

/* Any tables: a product with a matrix along each axis, whose last row is for the fill. */
static value resize_by_products(exporter *e, const ir_node *n)
{
    deviate(e, "ONNX's Resize cannot state it, so it is written as matrix products");
    value x = operand(e, n->in[0], planar_order);
    for (int k = 1; k >= 0; k--) {
        const ir_resize_axis *a = &n->resize.axis[k];
        int size = x.shape.dim[1 + k];
        float *weights, *fills = POOL_NEW(e->file->pool, float, a->size);
        ir_tensor *matrix = ir_new_reals(e->g, IR_SHAPE(size, a->size), &weights);
        for (int t = 0; t < a->size * a->taps; t++) {
            float weight = a->weight ? a->weight[t] : 1;
            if (a->index[t] < 0)
                fills[t / a->taps] += weight * n->resize.fill;
            else
                weights[(size_t)a->index[t] * (size_t)a->size + (size_t)(t / a->taps)] += weight;
        }
        x = reordered(e, x, (axis_order){{0, 3, 2 - k, 1 + k}});
        x.shape.dim[1 + k] = a->size;
        x = result_like(x, NODE("MatMul", x.name, operand(e, matrix, own_order).name));
        if (n->resize.fill != 0)
            x.name = NODE("Add", x.name, onnx_reals(e->file, IR_SHAPE(a->size), fills));
    }
    return x;
}

/* TI's importer takes scales only, and those are safe where they are whole. */
static value write_resize(exporter *e, const ir_node *n)
{
    static const char *const filters[] = {"nearest", "linear", "cubic"};
    static const char *const transforms[] = {[RESIZE_HALF_PIXEL] = "half_pixel",
                                             [RESIZE_ALIGN_CORNERS] = "align_corners",
                                             [RESIZE_ASYMMETRIC] = "asymmetric"};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil"};
    ir_resize_spec spec;
    if (!ir_resize_recognize(n, e->file->pool, &spec))
        return resize_by_products(e, n);
    value x = operand(e, n->in[0], planar_order), y = real_result(n, &x, NULL);
    ir_shape from = file_shape(&x), to = file_shape(&y);
    float scales[] = {1, 1, (float)to.dim[2] / (float)from.dim[2],
                      (float)to.dim[3] / (float)from.dim[3]};
    bool whole = to.dim[2] % from.dim[2] == 0 && to.dim[3] % from.dim[3] == 0;
    const char *in[] = {x.name, "", whole ? onnx_reals(e->file, IR_SHAPE(4), scales) : "",
                        whole ? NULL : onnx_list(e->file, to.dim, 4), NULL};
    return result_like(
        y, NODE_WITH("Resize", in, ONNX_TEXT("mode", filters[spec.filter]),
                     ONNX_TEXT("coordinate_transformation_mode", transforms[spec.transform]),
                     ONNX_TEXT("nearest_mode", roundings[spec.rounding])));
}

static value write_top_k(exporter *e, const ir_node *n)
{
    value x = first(e, n);
    const char *indices, *in[] = {x.name, onnx_list(e->file, &n->top_k.k, 1), NULL};
    const char *name =
        onnx_node_of_two(e->file, "TopK", in,
                         ONNX_ATTRIBUTES(ONNX_INT("axis", file_axis(&x, x.shape.rank - 1)),
                                         ONNX_INT("largest", !n->top_k.smallest)),
                         &indices);
    e->values[n->out[1]->id] = result(n, x.order, indices, TIDLC_S64);
    return real_result(n, &x, name);
}

static value write_scatter(exporter *e, const ir_node *n)
{
    static const char *const reductions[BINARY_COUNT] = {
        [BINARY_ADD] = "add", [BINARY_MUL] = "mul", [BINARY_MIN] = "min", [BINARY_MAX] = "max"};
    const char *reduction = n->scatter.combines ? reductions[n->scatter.by] : "none";
    value x = operand(e, n->in[0], own_order), updates = operand(e, n->in[2], own_order);
    const char *rows = typed(e, n->in[1], own_order, TIDLC_S64);
    rows = NODE("Unsqueeze", rows, onnx_list(e->file, &(int){1}, 1));
    return real_result(n, &x,
                       NODE_WITH("ScatterND", ONNX_INPUTS(x.name, rows, updates.name),
                                 ONNX_TEXT("reduction", reduction)));
}

/* ONNX's points run from -1 to 1 across the image. */
static value write_sample(exporter *e, const ir_node *n)
{
    value x = operand(e, n->in[0], planar_order), at = operand(e, n->in[1], own_order);
    deviate(e, "its points are computed in float");
    float width = (float)x.shape.dim[2], height = (float)x.shape.dim[1];
    at.name = NODE("Mul", at.name, by_channel(e, &at, (float[]){2 / width, 2 / height}));
    at.name = NODE("Add", at.name, by_channel(e, &at, (float[]){1 / width - 1, 1 / height - 1}));
    return real_result(n, &x,
                       NODE_WITH("GridSample", ONNX_INPUTS(x.name, at.name),
                                 ONNX_TEXT(n->sample.nearest ? "mode" : NULL, "nearest")));
}

/* Rows of -1 make up the fixed count. */
static value write_nms(exporter *e, const ir_node *n)
{
    onnx_file *f = e->file;
    int rows = n->out[0]->shape.dim[0];
    const char *in[6] = {NULL, NULL, onnx_list(f, &n->nms.per_class, 1)};
    for (int i = 0; i < 2; i++) {
        in[i] = operand(e, n->in[i], own_order).name;
        in[3 + i] = onnx_reals(f, IR_SHAPE(1), i ? &n->nms.score_threshold : &n->nms.iou_threshold);
    }
    const char *y = onnx_node(f, "NonMaxSuppression", in, NULL);
    const char *unused = onnx_integers(f, TIDLC_S64, (ir_shape){0}, &(int){-1});
    y = NODE("Pad", y, onnx_list(f, (int[]){0, 0, rows, 0}, 4), unused);
    const char *start = onnx_list(f, &(int){0}, 1);
    return result(n, own_order, NODE("Slice", y, start, onnx_list(f, &rows, 1)), TIDLC_S64);
}

void write_layer(exporter *e, const ir_node *n)
{
    static value (*const writers[OP_COUNT])(exporter *,
                                            const ir_node *) = {[OP_CONV] = write_conv,
                                                                [OP_MATMUL] = write_matmul,
                                                                [OP_POOL] = write_pool,
                                                                [OP_UNARY] = write_unary,
                                                                [OP_BINARY] = write_binary,
                                                                [OP_SELECT] = write_select,
                                                                [OP_REDUCE] = write_reduce,
                                                                [OP_SOFTMAX] = write_softmax,
                                                                [OP_NORMALIZE] = write_normalize,
                                                                [OP_RESHAPE] = write_reshape,
                                                                [OP_TRANSPOSE] = write_transpose,
                                                                [OP_SLICE] = write_slice,
                                                                [OP_EXPAND] = write_expand,
                                                                [OP_CONCAT] = write_concat,
                                                                [OP_PAD] = write_pad,
                                                                [OP_GATHER] = write_gather,
                                                                [OP_RESIZE] = write_resize,
                                                                [OP_TOP_K] = write_top_k,
                                                                [OP_SCATTER] = write_scatter,
                                                                [OP_SAMPLE] = write_sample,
                                                                [OP_NMS] = write_nms};
    value y = writers[n->op](e, n);
    e->values[n->out[0]->id] = n->op == OP_CONV ? y : finished(e, y, NULL);
}
