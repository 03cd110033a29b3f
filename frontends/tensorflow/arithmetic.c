/* Operators that compute, or that make values from shapes. */
#include "frontends/tensorflow/shared.h"

#include <math.h>

enum { MAX_RUNNING_SUM = 4096 };

static ir_tensor *integer(ir_graph *g, int64_t value)
{
    return ir_ints(g, (ir_shape){0}, &value);
}

void tf_shape(translator *t)
{
    t->out[0] = op_shape(t->g, t->in[0]);
}

void tf_rank(translator *t)
{
    t->out[0] = integer(t->g, t->in[0]->shape.rank);
}

void tf_range(translator *t)
{
    t->out[0] = op_range(t->g, tr_constant(t, 0, "start"), tr_constant(t, 1, "limit"),
                         tr_constant(t, 2, "step"));
}

void tf_fill(translator *t)
{
    t->out[0] = ir_expand(t->g, t->in[1], tf_shape_input(t, 0, "shape"));
}

void tf_fill_like(translator *t)
{
    ir_tensor *value = ir_cast(t->g, integer(t->g, t->variant), t->in[0]->integer);
    t->out[0] = ir_expand(t->g, value, t->in[0]->shape);
}

void tf_broadcast_args(translator *t)
{
    const ir_shape shapes[] = {tf_shape_input(t, 0, "shape"), tf_shape_input(t, 1, "shape")};
    int64_t *sizes;
    const int rank = MAX(shapes[0].rank, shapes[1].rank);
    t->out[0] = ir_new_ints(t->g, IR_SHAPE(rank), &sizes);
    for (int k = 1; k <= rank; k++) {
        const int a = k <= shapes[0].rank ? shapes[0].dim[shapes[0].rank - k] : 1;
        const int b = k <= shapes[1].rank ? shapes[1].dim[shapes[1].rank - k] : 1;
        if (a != b && a != 1 && b != 1)
            tr_refuse(t, "sizes %d and %d do not broadcast", a, b);
        sizes[rank - k] = a == 1 ? b : a;
    }
}

void tf_one_hot(translator *t)
{
    ir_graph *g = t->g;
    ir_tensor *classes = op_range(g, integer(g, 0), tr_constant(t, 1, "depth"), integer(g, 1));
    ir_tensor *hot = ir_binary(g, BINARY_EQUAL, op_unsqueeze(g, t->in[0], -1), classes);
    const int axis = ir_axis(g, tr_int(t, "axis", -1), hot->shape.rank);
    t->out[0] = ir_select(g, ir_move_axis(g, hot, -1, axis), t->in[2], t->in[3]);
}

void tf_select(translator *t)
{
    ir_tensor *condition = t->in[0];
    if (condition->shape.rank == 1 && t->in[1]->shape.rank > 1)
        condition = op_along(t->g, condition, t->in[1], 0);
    t->out[0] = ir_select(t->g, condition, t->in[1], t->in[2]);
}

ir_tensor *tf_cast(translator *t, ir_tensor *x, int from_type, int to_type)
{
    ir_graph *g = t->g;
    if (to_type < 0 || to_type > TIDLC_F64)
        tr_refuse(t, "it casts to a type that is not a real number, an integer or a boolean");
    if (to_type == TIDLC_BOOL)
        return op_binary(g, TR_NOT_EQUAL, x, integer(g, 0));
    if (x->integer && to_type <= TIDLC_S16 && from_type != to_type && from_type != TIDLC_BOOL) {
        double low, high; /* a narrow integer wraps around */
        ir_type_range(to_type, &low, &high);
        ir_tensor *least = integer(g, (int64_t)low),
                  *period = integer(g, (int64_t)(high - low) + 1);
        x = op_binary(g, TR_FLOOR_MOD, ir_binary(g, BINARY_SUB, x, least), period);
        return ir_binary(g, BINARY_ADD, x, least);
    }
    return ir_cast(g, x, to_type <= TIDLC_S64 && to_type != TIDLC_F32);
}

void tf_elu(translator *t)
{
    t->out[0] = ir_unary(t->g, FN_ELU, t->in[0], 1, 1);
}

void tf_leaky_relu(translator *t)
{
    t->out[0] = ir_unary(t->g, FN_LEAKY, t->in[0], tr_real(t, "alpha", 0.2f), 0);
}

void tf_softmax(translator *t)
{
    const int first = t->g->tensor_count;
    const float beta = tr_real(t, "beta", 1);
    ir_tensor *x =
        beta == 1 ? t->in[0] : ir_binary(t->g, BINARY_MUL, t->in[0], ir_scalar(t->g, beta));
    t->out[0] = ir_seal(t->g, first, ir_softmax(t->g, x, -1, t->variant));
}

void tf_reduce(translator *t)
{
    ir_tensor *x = t->in[0];
    const ir_shape listed = tf_shape_input(t, 1, "axes");
    unsigned axes = 0; /* an axis may be listed twice */
    for (int i = 0; i < listed.rank; i++)
        axes |= 1u << ir_axis(t->g, listed.dim[i], x->shape.rank);
    ir_tensor *y = ir_reduce(t->g, (rt_reduction)t->variant, x, axes, tr_int(t, "keep_dims", 0));
    t->out[0] = x->integer ? ir_cast(t->g, y, true) : y;
}

/* As a product with a triangle of ones. */
void tf_cumsum(translator *t)
{
    ir_tensor *x = t->in[0];
    const int axis = ir_axis(t->g, tf_int_input(t, 1, "axis"), x->shape.rank),
              size = x->shape.dim[axis];
    const bool exclusive = tr_int(t, "exclusive", 0), reverse = tr_int(t, "reverse", 0);
    if (size > MAX_RUNNING_SUM)
        tr_refuse(t, "it sums along %d values, and the limit is %d", size, MAX_RUNNING_SUM);
    float *ones;
    ir_tensor *triangle = ir_new_reals(t->g, IR_SHAPE(size, size), &ones);
    for (int o = 0; o < size; o++)
        for (int k = 0; k < size; k++)
            *ones++ = (float)((reverse ? k - o : o - k) >= exclusive);
    ir_tensor *rows = ir_cast(t->g, ir_move_axis(t->g, x, axis, -1), false);
    t->out[0] = ir_cast(t->g, ir_move_axis(t->g, ir_dense(t->g, rows, triangle, NULL), -1, axis),
                        x->integer);
}

void tf_top_k(translator *t)
{
    ir_tensor *indices;
    t->out[0] = op_top_k(t->g, t->in[0], -1, tf_int_input(t, 1, "count"), false, &indices);
    if (t->out_count > 1)
        t->out[1] = indices;
}

void tf_matmul(translator *t)
{
    static const char *const flags[2][2] = {{"transpose_a", "adj_x"}, {"transpose_b", "adj_y"}};
    ir_tensor *in[2];
    for (int i = 0; i < 2; i++) {
        const bool transposed = tr_int(t, flags[i][0], 0) || tr_int(t, flags[i][1], 0);
        in[i] = transposed ? ir_move_axis(t->g, t->in[i], -1, -2) : t->in[i];
    }
    t->out[0] = ir_matmul(t->g, in[0], in[1]);
}

/* [boxes, scores, limit, IoU threshold, score threshold, sigma?] gives indices, scores if asked,
 * and a count. Rows after the count are zero. */
void tf_suppress(translator *t)
{
    ir_graph *g = t->g;
    if (!tr_int(t, "pad_to_max_output_size", t->model->dialect == DIALECT_TFLITE))
        tr_refuse(t, "the size of its result depends on the data; set pad_to_max_output_size");
    if (t->variant && tf_real_input(t, 5, "sigma") != 0)
        tr_refuse(t, "soft suppression is not supported; export it with a sigma of 0");
    if (t->out_count < 2 + t->variant)
        tr_refuse(t, "it has too few outputs");
    const int limit = tf_int_input(t, 2, "limit");
    const ir_node proto = {.op = OP_NMS,
                           .nms = {limit, tf_real_input(t, 3, "IoU threshold"),
                                   tf_real_input(t, 4, "score threshold")}};
    ir_tensor *in[] = {ir_raise_rank(g, t->in[0], 3), ir_raise_rank(g, t->in[1], 3)};
    ir_tensor *chosen =
        ir_reshape(g, ir_slice(g, *ir_emit(g, &proto, in, 2), 1, 2, 1, 1), IR_SHAPE(limit));
    ir_tensor *valid = ir_binary(g, BINARY_LESS_EQUAL, integer(g, 0), chosen);
    t->out[0] = ir_binary(g, BINARY_MUL, chosen, valid);
    if (t->variant)
        t->out[1] = ir_select(g, valid, ir_gather(g, t->in[1], t->out[0], 0), ir_scalar(g, 0));
    t->out[1 + t->variant] = ir_reduce(g, REDUCE_SUM, valid, 1, false);
}

/* The range is moved so that zero lies on the grid. With vectors it is per channel. */
void tf_fake_quant(translator *t)
{
    ir_graph *g = t->g;
    const bool inputs = tr_input(t, 1);
    ir_tensor *low = inputs ? tr_constant(t, 1, "minimum") : ir_scalar(g, tr_real(t, "min", -6));
    ir_tensor *high = inputs ? tr_constant(t, 2, "maximum") : ir_scalar(g, tr_real(t, "max", 6));
    const int64_t bits = tr_int(t, "num_bits", 8);
    const int count = (int)ir_elements(&low->shape);
    if (bits < 2 || bits > 16 || !ir_same_shape(&low->shape, &high->shape))
        tr_refuse(t, "it needs 2 to 16 bits, and as many minima as maxima");
    const float least = tr_int(t, "narrow_range", 0) ? 1 : 0, most = (float)((1 << bits) - 1);

    float *scale = POOL_NEW(t->scratch, float, count);
    int *zero = POOL_NEW(t->scratch, int, count);
    for (int c = 0; c < count; c++) {
        const float from = (float)ir_value(low, (size_t)c), to = (float)ir_value(high, (size_t)c);
        if (!(from < to) || isinf(to - from))
            tr_refuse(t,
                      "its range, %g to %g, is empty; train the model further before freezing it",
                      from, to);
        scale[c] = (to - from) / (most - least);
        zero[c] = (int)roundf(fminf(fmaxf(least - from / scale[c], least), most));
    }
    const ir_quant grid = {bits <= 8 ? TIDLC_U8 : TIDLC_U16, count, -1, scale, zero};
    t->out[0] = tf_pin_between(t, t->in[0], grid, (int)least, (int)most);
}

ir_tensor *tf_pin_between(translator *t, ir_tensor *x, ir_quant grid, int least, int most)
{
    ir_graph *g = t->g;
    double type_least, type_most;
    ir_type_range(grid.type, &type_least, &type_most);
    const int first = g->tensor_count;
    for (int side = 0; side < 2; side++) {
        const int stored = side ? most : least;
        if (stored == (side ? type_most : type_least))
            continue;
        float *bound;
        ir_tensor *bounds = ir_new_reals(g, IR_SHAPE(grid.count), &bound);
        for (int c = 0; c < grid.count; c++)
            bound[c] = (float)(stored - grid.zero[c]) * grid.scale[c];
        x = grid.count == 1 ? ir_clamp(g, x, side ? -INFINITY : *bound, side ? *bound : INFINITY)
                            : ir_binary(g, side ? BINARY_MIN : BINARY_MAX, x,
                                        op_along(g, bounds, x, grid.axis));
    }
    x = ir_pin(g, x, grid);
    return grid.count == 1 ? x : ir_seal(g, first, x);
}
