/* Seeded random graphs must compute the same before and after the passes. An argument gives the
 * number of seeds, for a longer search. */
#include "support.h"

#include "ir/resize.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_STEPS = 16 };
static ir_tensor *made[MAX_STEPS + 1];
static int made_count, seed_count = 1000;

/* An earlier tensor that matches `x` on all axes but one, or `x` itself. */
static ir_tensor *partner(ir_tensor *x, int free_axis)
{
    for (int tries = 0; tries < 6; tries++) {
        ir_tensor *t = made[pick(made_count)];
        bool fits = t != x;
        for (int k = 0; k < 4; k++)
            fits &= k == free_axis || t->shape.dim[k] == x->shape.dim[k];
        if (fits)
            return t;
    }
    return pick(2) ? conv(x, x->shape.dim[1], square(1, 1, 0), 1) : x;
}

static int any_divisor(int n)
{
    int d = 1 + pick(MIN(n, 6));
    return n % d ? n : d;
}

static ir_window any_window(const ir_tensor *x, bool for_pool)
{
    ir_window w = ir_unit_window();
    for (int k = 0, plain = !pick(3); k < 2 && !plain; k++) {
        w.kernel[k] = 1 + pick(MIN(x->shape.dim[2 + k], 4));
        w.stride[k] = 1 + !pick(3);
        w.pad_before[k] = pick(2) * pick(w.kernel[k]);
        w.pad_after[k] = pick(2) * pick(w.kernel[k]);
        w.dilation[k] = 1 + (!for_pool && x->shape.dim[2 + k] >= 2 * w.kernel[k] && !pick(4));
    }
    return w;
}

static ir_tensor *any_conv(ir_tensor *x)
{
    int groups = pick(3) ? 1 : any_divisor(x->shape.dim[1]);
    int outputs = groups > 1 ? groups * (1 + pick(2) * pick(3))
                  : pick(2)  ? x->shape.dim[1]
                             : 1 + pick(12);
    return conv(x, outputs, any_window(x, false), groups);
}

static ir_tensor *any_activation(ir_tensor *x)
{
    switch (pick(dyadic ? 7 : 14)) {
    case 0: return relu(x);
    case 1: return ir_clamp(g, x, (float)pick(3) - 2, (float)pick(3));
    case 2: return ir_prelu(g, x, per_channel(x));
    case 3: return ir_binary(g, pick(2) ? BINARY_MAX : BINARY_MIN, mul(x, per_channel(x)), x);
    case 4:
        return add(relu(x),
                   with(BINARY_MUL, ir_binary(g, BINARY_SUB, x, call(FN_ABS, x)), any_real()));
    case 5: return with(pick(2) ? BINARY_MAX : BINARY_MIN, x, any_real());
    case 6: return ir_unary(g, FN_LEAKY, x, any_real(), 0);
    case 7:
        return mul(call(FN_SIGMOID, with(BINARY_ADD, with(BINARY_MUL, x, 1.7F), (float)!pick(3))),
                   x);
    case 8:
        return with(BINARY_DIV, mul(x, ir_clamp(g, with(BINARY_ADD, x, 3), (float)!pick(4), 6)), 6);
    case 9: return with(BINARY_DIV, ir_clamp(g, with(BINARY_ADD, x, 1), (float)-!pick(4), 2), 2);
    case 10:
        return mul(
            with(BINARY_MUL, x, 0.5F),
            with(BINARY_ADD, call(FN_ERF, with(BINARY_DIV, x, sqrtf(2))), 1 + (float)!pick(3)));
    case 11: return mul(x, ir_unary(g, FN_HARD_SIGMOID, x, any_real(), any_real()));
    case 12: return ir_unary(g, FN_HARD_SIGMOID, x, any_real(), any_real());
    default: return call(pick(2) ? FN_TANH : FN_SIGMOID, x);
    }
}

static ir_tensor *any_arithmetic(ir_tensor *x)
{
    ir_shape s = x->shape;
    for (int k = 0, kind = pick(4); k < 4; k++)
        s.dim[k] = (kind == 0 && pick(2)) || (kind > 1 && k == 1) ? s.dim[k] : 1;
    ir_tensor *other = pick(3) ? constant(s) : partner(x, -1);
    rt_binary op = (rt_binary)pick(BINARY_DIV);
    return pick(2) ? ir_binary(g, op, x, other) : ir_binary(g, op, other, x);
}

/* A node between two random views of `x`. */
static ir_tensor *in_another_view(ir_tensor *x)
{
    ir_shape s = {1 + pick(5)};
    int left = (int)ir_elements(&x->shape), perm[IR_MAX_RANK] = {0}, back[IR_MAX_RANK] = {0};
    for (int k = 0; k < s.rank; left /= s.dim[k++])
        s.dim[k] = k == s.rank - 1 ? left : any_divisor(left);
    s = pick(2) ? s : x->shape;
    for (int k = 0; k < s.rank; k++) {
        int other = pick(k + 1);
        perm[k] = perm[other];
        perm[other] = k;
    }
    for (int k = 0; k < s.rank; k++)
        back[perm[k]] = k;
    ir_tensor *y = ir_transpose(g, ir_reshape(g, x, s), perm);
    int channels = ir_channels(y), axis = pick(s.rank);
    switch (pick(dyadic ? 4 : 6)) {
    case 0: y = relu(y); break;
    case 1: y = mul(y, constant(IR_SHAPE(channels))); break;
    case 2: y = ir_slice(g, y, axis, y->shape.dim[axis] - 1, y->shape.dim[axis], -1); break;
    case 3:
        y = channels > 12 ? y : ir_dense(g, y, constant(IR_SHAPE(channels, channels)), NULL);
        break;
    case 4: y = ir_softmax(g, y, axis, false); break;
    default: break;
    }
    return ir_reshape(g, pick(2) ? ir_transpose(g, y, back) : y, x->shape);
}

static ir_tensor *any_selection(ir_tensor *x)
{
    int axis = pick(2) ? 1 : pick(4), size = x->shape.dim[axis], start = pick(size),
        step = 1 + !pick(3);
    if (pick(3))
        return ir_slice(g, x, axis, start, 1 + pick((size - 1 - start) / step + 1), step);
    int64_t *index;
    ir_tensor *indices = ir_new_ints(g, IR_SHAPE(1 + pick(size + 1)), &index);
    for (int i = 0; i < indices->shape.dim[0]; i++)
        index[i] = pick(2 * size) - size;
    return ir_gather(g, x, indices, axis);
}

static ir_tensor *any_upsample(ir_tensor *x)
{
    const int *d = x->shape.dim, a = 1 + pick(2), b = 1 + pick(3);
    switch (pick(4)) {
    case 0: {
        ir_tensor *y = ir_reshape(g, x, IR_SHAPE(d[0], d[1], d[2], 1, d[3], 1));
        y = ir_expand(g, y, IR_SHAPE(1, 1, 1, a, 1, b));
        return ir_reshape(g, y, IR_SHAPE(d[0], d[1], d[2] * a, d[3] * b));
    }
    case 1: return ir_tile(g, x, 1 + pick(3), 2);
    case 2:
        x = conv(x, a * b * (1 + pick(3)), square(1, 1, 0), 1);
        return to_nchw(ir_depth_to_space(g, to_nhwc(x), a, b, pick(2)));
    default:
        return ir_resize(
            g, x,
            &(ir_resize_spec){.filter = dyadic || pick(2) ? RESIZE_NEAREST : RESIZE_LINEAR,
                              .size = {0, 0, d[2] * a, d[3] * b}});
    }
}

static ir_tensor *shuffle_block(ir_tensor *x)
{
    int half = x->shape.dim[1] / 2;
    ir_tensor *y = relu(conv(ir_slice(g, x, 1, half, half, 1), half, square(1, 1, 0), 1));
    return shuffled(join(ir_slice(g, x, 1, 0, half, 1), y, 1), 2);
}

static ir_tensor *narrow_heads(ir_tensor *x)
{
    ir_window first = any_window(x, false), second = square(3, 1, 1);
    ir_tensor *heads[3];
    for (int i = 0; i < 3; i++) {
        int channels = 1 + pick(6);
        heads[i] = conv(conv(x, channels, first, 1), channels, second, pick(4) ? channels : 1);
        heads[i] = pick(2) ? heads[i] : any_activation(heads[i]);
    }
    return ir_concat(g, heads, 3, 1);
}

static ir_tensor *any_step(ir_tensor *x)
{
    const int *d = x->shape.dim, axis = pick(2) ? 1 : pick(4);
    bool small = ir_elements(&x->shape) < 1000;
    switch (pick(23)) {
    case 0:
    case 1:
    case 2: return any_activation(x);
    case 3:
    case 4:
    case 5: return any_arithmetic(x);
    case 6: return batch_norm(x);
    case 7: return in_another_view(x);
    case 8: return any_selection(x);
    case 9: return small ? any_upsample(x) : x;
    case 10: return small ? join(x, partner(x, axis), axis) : x;
    case 11: return small ? padded(x, pick(2), pick(3), pick(3) ? 0 : any_real()) : x;
    case 12: return pooled(x, any_window(x, true), !dyadic && pick(2));
    case 13: return shuffled(x, any_divisor(d[1]));
    case 14: return d[1] % 2 ? x : shuffle_block(x);
    case 15:
        return d[2] % 2 || d[3] % 2
                   ? x
                   : any_conv(pick(2) ? focus(x)
                                      : to_nchw(ir_space_to_depth(g, to_nhwc(x), 2, 1 + pick(2),
                                                                  pick(2))));
    case 16: {
        ir_tensor *gate =
            ir_reduce(g, dyadic ? REDUCE_MAX : REDUCE_MEAN, x, (unsigned)pick(16) | 4, true);
        gate = mul(x, any_activation(gate));
        return pick(2) ? add(x, gate) : gate;
    }
    case 17: {
        ir_tensor *flat = ir_reshape(g, x, IR_SHAPE(d[0], -1));
        return small && !pick(3)
                   ? ir_reshape(g,
                                ir_dense(g, flat, constant(IR_SHAPE(24, ir_channels(flat))), NULL),
                                IR_SHAPE(d[0], 4, 2, 3))
                   : x;
    }
    case 18: return narrow_heads(x);
    default: return any_conv(x);
    }
}

static void check_graph(unsigned seed, bool pinned)
{
    begin(seed);
    dyadic = pinned;
    made[0] =
        input(IR_SHAPE(1 + !pick(5), 1 + pick(8), 1 + pick(8), 1 + pick(8)), TIDLC_LAYOUT_NCHW);
    int steps = 1 + pick(pinned ? 10 : MAX_STEPS), zero = pick(256);
    for (made_count = 1; made_count <= steps; made_count++) {
        ir_tensor *y = any_step(made[pick(5) ? made_count - 1 : pick(made_count)]);
        if (pinned && (pick(2) || made_count % 2))
            y = pick(3) ? pin(y, 0.25F, zero) : pin(y, 0.5F, pick(256));
        made[made_count] = y;
    }
    output(made[steps]);
    for (int extra = pick(3); extra > 0; extra--)
        output(made[pick(made_count)]);
    optimize_and_compare();
}

static void float_graphs_keep_their_values(void **state)
{
    (void)state;
    for (int seed = 0; seed < seed_count; seed++)
        check_graph((unsigned)seed, false);
}

static void pinned_graphs_keep_their_roundings(void **state)
{
    (void)state;
    for (int seed = 0; seed < seed_count; seed++)
        check_graph((unsigned)seed, true);
}

/* Deep enough for the convolution to be worth running on the coarse parts. */
static void decoders_keep_their_values(void **state)
{
    (void)state;
    int rewritten = 0;
    for (int seed = 0; seed < seed_count / 5; seed++) {
        begin((unsigned)seed);
        int size[] = {4 * (1 + pick(3)), 6 * (1 + pick(2))}, count = 1 + pick(3);
        ir_tensor *parts[3];
        for (int i = 0; i < count; i++) {
            ir_tensor *x = input(IR_SHAPE(1, 24 << pick(4), size[0] / any_divisor(size[0]),
                                          size[1] / any_divisor(size[1])),
                                 TIDLC_LAYOUT_NCHW);
            parts[i] =
                ir_resize(g, x,
                          &(ir_resize_spec){.filter = pick(4) ? RESIZE_NEAREST : RESIZE_LINEAR,
                                            .size = {0, 0, size[0], size[1]}});
        }
        ir_tensor *x = ir_concat(g, parts, count, 1);
        ir_window w = any_window(x, false);
        for (int k = 0; k < 2 && pick(8); k++)
            w.stride[k] = w.dilation[k] = 1;
        output(any_activation(conv(x, 1 + pick(4), w, 1)));
        int64_t before = total_macs();
        optimize_and_compare();
        assert_true(total_macs() <= before);
        rewritten += total_macs() < before;
    }
    assert_true(rewritten > seed_count / 20);
}

/* The runtime has no transposed convolution, so the definition is computed here. */
static float *deconv_by_definition(const ir_node *n, const float *x)
{
    const ir_window *w = &n->conv.window;
    const int *in = n->in[0]->shape.dim, *out = n->out[0]->shape.dim, depth = ir_channels(n->in[1]);
    size_t count = ir_elements(&n->out[0]->shape);
    float *y = POOL_NEW(g->pool, float, count);
    for (size_t i = 0; i < count; i++)
        y[i] = n->in[2]->reals[i % (size_t)out[3]];
    for (int pixel = 0; pixel < in[0] * in[1] * in[2]; pixel++) {
        for (int i = 0; i < (int)ir_elements(&n->in[1]->shape); i++) {
            int kx = i / depth % w->kernel[1], ky = i / depth / w->kernel[1] % w->kernel[0];
            int o = i / depth / w->kernel[1] / w->kernel[0],
                c = o / (out[3] / n->conv.groups) * depth + i % depth;
            int row = pixel / in[2] % in[1] * w->stride[0] + ky * w->dilation[0] - w->pad_before[0];
            int column = pixel % in[2] * w->stride[1] + kx * w->dilation[1] - w->pad_before[1];
            if (row >= 0 && row < out[1] && column >= 0 && column < out[2])
                y[((pixel / in[2] / in[1] * out[1] + row) * out[2] + column) * out[3] + o] +=
                    x[pixel * in[3] + c] * n->in[1]->reals[i];
        }
    }
    return y;
}

static void transposed_convolutions_match_their_definition(void **state)
{
    (void)state;
    for (int seed = 0; seed < seed_count / 3; seed++) {
        begin((unsigned)seed);
        ir_conv_attrs a = {.groups = 1 + pick(3)};
        ir_shape shape = IR_SHAPE(1 + pick(2), 1 + pick(5), 1 + pick(5), a.groups * (1 + pick(3)));
        ir_window *w = &a.window;
        for (int k = 0; k < 2; k++) {
            w->kernel[k] = 1 + pick(5), w->stride[k] = 1 + pick(4), w->dilation[k] = 1 + pick(3);
            int full =
                (shape.dim[1 + k] - 1) * w->stride[k] + (w->kernel[k] - 1) * w->dilation[k] + 1;
            w->pad_before[k] = pick(full + 2) - 2;
            w->pad_after[k] = pick(full - w->pad_before[k] + 3) - 3;
        }
        int outputs = a.groups * (1 + pick(3));
        ir_tensor *weights =
            constant(IR_SHAPE(outputs, w->kernel[0], w->kernel[1], shape.dim[3] / a.groups));
        ir_tensor *y =
            ir_deconv(g, input(shape, TIDLC_LAYOUT_NHWC), weights, constant(IR_SHAPE(outputs)), a);
        ir_tensor *slopes = constant(IR_SHAPE(outputs));
        output(ir_prelu(g, with(BINARY_MUL, y, -2), slopes));
        const float *x = random_inputs();
        float *wanted = deconv_by_definition(y->producer, x);
        size_t count = ir_elements(&y->shape);
        for (size_t i = 0; i < count; i++)
            wanted[i] *= wanted[i] > 0 ? -2 * slopes->reals[i % (size_t)outputs] : -2;
        passes_optimize(g, opts);
        IR_FOR_EACH(g, n)
            assert_true(n->op != OP_DECONV && n->op != OP_UNARY && n->op != OP_BINARY);
        const float *got = run(x, &count);
        assert_close(got, wanted, count);
    }
}

int main(int argc, char **argv)
{
    if (argc > 1)
        seed_count = (int)strtol(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(float_graphs_keep_their_values),
        cmocka_unit_test(pinned_graphs_keep_their_roundings),
        cmocka_unit_test(decoders_keep_their_values),
        cmocka_unit_test(transposed_convolutions_match_their_definition),
    };
    return cmocka_run_group_tests(tests, NULL, finish);
}
