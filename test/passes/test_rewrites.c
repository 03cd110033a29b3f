/* Each idiom must end as the layers that an engineer would write, and compute the same. */
#include "support.h"

#include "ir/resize.h"

#include <math.h>
#include <string.h>

/* A planar tensor that costs no transpose at the port; expect_image is its counterpart. */
static ir_tensor *image(int channels, int size)
{
    begin(1);
    return to_nchw(input(IR_SHAPE(1, size, size, channels), TIDLC_LAYOUT_NHWC));
}

static void expect_image(ir_tensor *y, const char *layers)
{
    output(to_nhwc(y));
    assert_optimizes_to(layers);
}

static ir_tensor *pointwise(ir_tensor *x, int outputs)
{
    return conv(x, outputs, square(1, 1, 0), 1);
}

static ir_tensor *conv3(ir_tensor *x, int outputs)
{
    return conv(x, outputs, square(3, 1, 1), 1);
}

TEST(a_residual_block_is_its_convolutions)
{
    begin(1);
    ir_tensor *x = batch_norm(input(IR_SHAPE(2, 3, 9, 8), TIDLC_LAYOUT_NCHW));
    x = relu(batch_norm(conv(padded(x, 1, 2, 0), 8, square(3, 2, 0), 1)));
    x = pooled(padded(x, 1, 1, 0), square(3, 2, 0), false);
    x = relu(add(batch_norm(conv3(x, 8)), x));
    x = ir_reshape(g, pooled(x, square(3, 1, 0), true), IR_SHAPE(2, -1));
    output(ir_dense(g, x, constant(IR_SHAPE(5, 8)), NULL));
    assert_optimizes_to("Transpose Conv+Clip MaxPool Conv+Add+Clip ReduceMean Conv");
}

TEST(a_transpose_that_stays_is_on_the_narrow_side)
{
    ir_tensor *x = image(4, 6);
    output(ir_tile(g, padded(relu(x), 2, 2, 1), 0, 2));
    output(ir_slice(g, conv3(x, 8), 2, 1, 2, 1));
    assert_optimizes_to("Transpose Clip Pad Expand Conv Slice Transpose");
}

TEST(a_zero_pad_enters_a_max_pool_only_above_zero)
{
    expect_image(pooled(padded(image(4, 6), 1, 1, 0), square(3, 2, 0), false), "Pad MaxPool");
    expect_image(pooled(padded(image(4, 6), 1, 1, -INFINITY), square(3, 2, 0), false), "MaxPool");
    expect_image(pooled(padded(relu(image(4, 6)), 2, 0, 0), square(2, 1, 0), false),
                 "Clip Pad MaxPool");
    expect_image(pooled(padded(image(4, 6), 1, 0, 0), square(3, 1, 1), true), "AveragePool");
}

TEST(activations_are_recognised)
{
    ir_tensor *x = conv3(image(4, 5), 4);
    expect_image(mul(call(FN_SIGMOID, x), x), "Conv+SiLU");
    x = conv3(image(4, 5), 4);
    expect_image(with(BINARY_DIV, mul(x, ir_clamp(g, with(BINARY_ADD, x, 3), 0, 6)), 6),
                 "Conv+HardSwish");
    x = image(4, 5);
    expect_image(mul(with(BINARY_DIV, with(BINARY_MIN, relu(with(BINARY_ADD, x, 3)), 6), 6), x),
                 "HardSwish");
    x = image(4, 5);
    expect_image(with(BINARY_DIV, ir_clamp(g, with(BINARY_ADD, x, 3), 0, 6), 6), "HardSigmoid");
    x = image(4, 5);
    expect_image(with(BINARY_MUL,
                      mul(x, with(BINARY_ADD, call(FN_ERF, with(BINARY_DIV, x, 1.4142135F)), 1)),
                      0.5F),
                 "GELU");
    x = image(4, 5);
    ir_tensor *erf = call(FN_ERF, with(BINARY_MUL, x, -0.70710678F));
    expect_image(mul(with(BINARY_MUL, x, 0.5F), ir_binary(g, BINARY_SUB, ir_scalar(g, 1), erf)),
                 "GELU");
    x = image(4, 5);
    ir_tensor *cubic =
        with(BINARY_MUL, add(x, with(BINARY_MUL, with(BINARY_POW, x, 3), 0.044715F)), 0.7978845F);
    expect_image(mul(with(BINARY_MUL, x, 0.5F), with(BINARY_ADD, call(FN_TANH, cubic), 1)),
                 "GELUTanh");
    x = image(4, 5);
    expect_image(mul(x, call(FN_TANH, call(FN_SOFTPLUS, x))), "Mish");
}

TEST(leaky_spellings_are_recognised)
{
    ir_tensor *x = conv3(image(4, 5), 4), *below = ir_binary(g, BINARY_SUB, x, call(FN_ABS, x));
    expect_image(add(relu(x), with(BINARY_MUL, mul(per_channel(x), below), 0.5F)),
                 "Conv+LeakyRelu");
    x = image(4, 5);
    expect_image(ir_binary(g, BINARY_MAX, with(BINARY_MUL, x, 0.1F), x), "LeakyRelu");
    x = image(4, 5);
    expect_image(add(relu(x), mul(per_channel(x), relu(with(BINARY_MUL, x, -1)))), "LeakyRelu");
    x = image(4, 5);
    expect_image(ir_select(g, with(BINARY_LESS, x, 0), with(BINARY_MUL, x, 0.2F), x), "LeakyRelu");
}

TEST(layer_norm_is_recognised)
{
    for (int keras = 0; keras < 2; keras++) {
        ir_tensor *x = image(6, 4), *mean = ir_reduce(g, REDUCE_MEAN, x, 2, true);
        ir_tensor *squares = with(BINARY_POW, ir_binary(g, BINARY_SUB, x, mean), 2);
        ir_tensor *variance = with(BINARY_ADD, ir_reduce(g, REDUCE_MEAN, squares, 2, true), 1e-5F);
        ir_tensor *k = mul(call(FN_RSQRT, variance), per_channel(x));
        expect_image(keras ? add(mul(x, k), ir_binary(g, BINARY_SUB, per_channel(x), mul(mean, k)))
                           : batch_norm(ir_binary(g, BINARY_DIV, ir_binary(g, BINARY_SUB, x, mean),
                                                  call(FN_SQRT, variance))),
                     "LayerNorm");
    }
}

TEST(variances_with_a_correction_are_recognised)
{
    for (int centred = 0; centred < 2; centred++) {
        ir_tensor *x = image(6, 4);
        ir_tensor *d = ir_binary(g, BINARY_SUB, x, ir_reduce(g, REDUCE_MEAN, x, 2, true));
        ir_tensor *of = centred ? d : x, *mean = ir_reduce(g, REDUCE_MEAN, of, 2, true);
        ir_tensor *variance = relu(ir_binary(
            g, BINARY_SUB, ir_reduce(g, REDUCE_MEAN, mul(of, of), 2, true), mul(mean, mean)));
        ir_tensor *k = mul(call(FN_RSQRT, with(BINARY_ADD, variance, 1e-3F)), per_channel(x));
        expect_image(add(mul(d, k), per_channel(x)), "LayerNorm");
    }
}

TEST(a_shuffle_block_leaves_one_gather)
{
    ir_tensor *x = image(8, 4);
    x = shuffled(join(relu(pointwise(x, 32)), relu(pointwise(x, 32)), 1), 2);
    for (int i = 0; i < 2; i++) {
        ir_tensor *y = relu(pointwise(ir_slice(g, x, 1, 32, 32, 1), 32));
        x = shuffled(join(ir_slice(g, x, 1, 0, 32, 1), y, 1), 2);
    }
    output(to_nhwc(pointwise(conv(x, 64, square(3, 2, 1), 64), 16)));
    optimize_and_compare();
    int gathered = 0;
    IR_FOR_EACH(g, n) {
        assert_int_not_equal(n->op, OP_TRANSPOSE);
        gathered += n->op == OP_GATHER ? ir_channels(n->out[0]) : 0;
        if (n->op == OP_CONV && n->conv.groups == 1 && n->next)
            assert_true(ir_channels(n->in[0]) <= 32);
    }
    assert_int_equal(gathered, 2 * 32);
}

TEST(rearrangements_go_into_weights)
{
    expect_image(conv3(focus(image(3, 8)), 4), "Conv");
    ir_tensor *deep = to_nhwc(image(3, 8));
    expect_image(conv3(to_nchw(ir_space_to_depth(g, deep, 2, 4, true)), 4), "Conv");
    ir_tensor *x = image(3, 4);
    x = ir_reshape(g, x, IR_SHAPE(1, -1));
    output(ir_dense(g, x, constant(IR_SHAPE(5, 48)), NULL));
    assert_optimizes_to("Conv");
    expect_image(conv(image(3, 4), 5, square(4, 1, 0), 1), "Conv");
    assert_true(ir_is_pointwise(&g->last->conv));
    x = to_nhwc(conv3(image(3, 4), 12));
    expect_image(relu(to_nchw(ir_depth_to_space(g, x, 2, 2, true))), "Conv+Clip Transpose");
    const ir_node *interleave = g->last->prev;
    assert_int_equal(interleave->perm[5], 5);
}

TEST(packs_are_an_upsample)
{
    ir_tensor *x = to_nhwc(image(3, 4));
    x = ir_reshape(g, x, IR_SHAPE(1, 4, 4, 1, 3));
    x = ir_reshape(g, join(x, x, 3), IR_SHAPE(1, 4, 1, 4, 2, 3));
    x = to_nchw(ir_reshape(g, join(x, x, 2), IR_SHAPE(1, 8, 8, 3)));
    expect_image(pointwise(x, 4), "Conv Resize");
}

TEST(a_residual_gate_is_one_product)
{
    ir_tensor *x = image(8, 4), *gate = pointwise(ir_reduce(g, REDUCE_MEAN, x, 12, true), 8);
    expect_image(add(x, mul(x, ir_unary(g, FN_HARD_SIGMOID, gate, 0.2F, 0.5F))),
                 "ReduceMean Conv+Clip Mul");
}

TEST(functions_reach_the_heads_of_a_detector)
{
    ir_tensor *levels[2] = {image(8, 4)};
    levels[1] = pooled(levels[0], square(2, 2, 0), false);
    for (int i = 0; i < 2; i++) {
        ir_tensor *boxes = pointwise(levels[i], 4);
        levels[i] = ir_reshape(g, join(boxes, pointwise(levels[i], 3), 1), IR_SHAPE(1, 7, -1));
    }
    ir_tensor *all = join(levels[0], levels[1], 2);
    output(ir_move_axis(g, with(BINARY_MUL, ir_slice(g, all, 1, 0, 4, 1), 8), 1, 2));
    output(ir_move_axis(g, call(FN_SIGMOID, ir_slice(g, all, 1, 4, 3, 1)), 1, 2));
    assert_optimizes_to("MaxPool Conv Conv+Sigmoid Conv Conv+Sigmoid Concat Concat");
}

TEST(the_scale_of_attention_goes_into_its_projection)
{
    begin(1);
    ir_tensor *x =
        ir_dense(g, input(IR_SHAPE(1, 5, 8), TIDLC_LAYOUT_PLAIN), constant(IR_SHAPE(16, 8)), NULL);
    x = ir_transpose(g, ir_reshape(g, x, IR_SHAPE(1, 5, 2, 2, 4)), (int[]){2, 0, 3, 1, 4});
    ir_tensor *q = ir_slice(g, x, 0, 0, 1, 1), *k = ir_slice(g, x, 0, 1, 1, 1);
    output(with(BINARY_MUL, ir_matmul(g, q, ir_move_axis(g, k, 3, 4)), 0.5F));
    optimize_and_compare();
    assert_null(strstr(outline(), "Mul "));
    assert_null(strstr(outline(), "Slice"));
    assert_int_equal(g->last->op, OP_MATMUL);
}

TEST(narrow_groups_fill_a_vector)
{
    expect_image(conv(image(32, 4), 32, square(3, 1, 1), 8), "Conv");
    assert_int_equal(g->last->conv.groups, 2);
    expect_image(conv(image(4, 4), 8, square(3, 1, 1), 4), "Gather Conv");
    ir_tensor *x = image(8, 4), *left = pointwise(x, 8), *right = pointwise(x, 8);
    left = conv3(left, 4);
    expect_image(add(left, conv3(right, 4)), "Conv Slice Slice Conv Conv+Add");
}

TEST(narrow_heads_run_as_one)
{
    ir_tensor *x = image(32, 4);
    for (int channels = 1; channels < 10; channels += 4) {
        ir_tensor *y = conv(pointwise(x, channels), channels, square(3, 1, 1), channels);
        output(to_nhwc(channels == 1 ? call(FN_SIGMOID, y) : y));
    }
    assert_optimizes_to("Conv Conv Slice Slice Slice Sigmoid");
}

TEST(a_planar_input_is_focused_in_the_weights)
{
    begin(1);
    expect_image(conv3(focus(input(IR_SHAPE(1, 3, 8, 8), TIDLC_LAYOUT_NCHW)), 4), "Transpose Conv");
}

TEST(upsampled_parts_are_convolved_before)
{
    ir_tensor *x = image(96, 6), *mean = ir_reduce(g, REDUCE_MEAN, x, 12, true);
    ir_resize_spec spec = {.filter = RESIZE_LINEAR, .size = {0, 0, 6, 6}};
    expect_image(relu(pointwise(join(ir_resize(g, mean, &spec), x, 1), 8)),
                 "ReduceMean Conv Expand Conv+Add+Clip");
    assert_int_equal(total_macs(), (1 + 36) * 96 * 8);
    assert_true(g->last->in[3]->internal && !g->last->out[0]->internal);
    spec = (ir_resize_spec){.filter = RESIZE_NEAREST, .size = {0, 0, 16, 16}};
    x = image(32, 8);
    expect_image(relu(conv3(ir_resize(g, x, &spec), 8)), "Conv+Clip Transpose Slice");
    assert_int_equal(total_macs(), 9 * 9 * 16 * 32 * 8);
}

TEST(only_the_class_token_passes_the_last_block)
{
    begin(1);
    ir_tensor *x = input(IR_SHAPE(1, 6, 8), TIDLC_LAYOUT_PLAIN);
    ir_tensor *y = ir_softmax(g, ir_matmul(g, x, ir_move_axis(g, x, 1, 2)), -1, false);
    x = add(x, ir_dense(g, ir_matmul(g, y, x), constant(IR_SHAPE(8, 8)), NULL));
    y = ir_dense(g, ir_normalize(g, x, -1, NULL, NULL, 1e-5F), constant(IR_SHAPE(8, 8)), NULL);
    output(ir_slice(g, add(x, y), 1, 0, 1, 1));
    int64_t before = total_macs();
    optimize_and_compare();
    assert_int_equal(total_macs(), before / 6);
}

TEST(max_pools_do_less)
{
    expect_image(pooled(call(FN_SIGMOID, image(4, 6)), square(2, 2, 0), false), "MaxPool Sigmoid");
    expect_image(relu(pooled(conv3(image(4, 6), 4), square(2, 2, 0), false)), "Conv+Clip MaxPool");
    ir_tensor *scaled = with(BINARY_ADD, with(BINARY_MUL, image(4, 6), 2), 1);
    expect_image(pooled(scaled, square(2, 2, 0), false), "MaxPool Mul Add");
    ir_tensor *parts[4] = {image(4, 9)};
    for (int i = 1; i < 4; i++)
        parts[i] = pooled(parts[0], square(4 * i + 1, 1, 2 * i), false);
    expect_image(ir_concat(g, parts, 4, 1), "MaxPool MaxPool MaxPool Concat");
    assert_int_equal(g->last->prev->pool.window.kernel[0], 5);
}

static void pool_with_wild_padding(void *x)
{
    ir_pool(g, x, (ir_pool_attrs){square(2, 1, 1), true, {INT32_MIN, 0}});
}

/* A net's notes may say so, and its export would then overflow. */
TEST(counted_padding_is_checked)
{
    ir_tensor *x = to_nhwc(image(4, 6));
    assert_int_equal(ctx_try(g->ctx, pool_with_wild_padding, x), TIDLC_ERROR_INVALID);
}

TEST(nothing_fuses_across_a_pin)
{
    ir_tensor *x = pin(image(4, 5), 0.25F, 128);
    dyadic = true;
    ir_tensor *y = pin(conv(pin(padded(x, 1, 1, 0), 0.25F, 128), 4, square(3, 1, 0), 1), 0.5F, 100);
    expect_image(pin(relu(add(y, x)), 1, 0), "Convert Conv Add+Clip Convert");
    assert_true(g->last->prev->prev->out[0]->quant.pinned);
}

TEST(options_keep_layers_apart)
{
    ir_tensor *y = conv3(batch_norm(image(4, 5)), 4);
    options_set(opts, "foldPreBnConv2D", "0");
    expect_image(y, "Conv Conv");
    y = batch_norm(conv3(image(4, 5), 4));
    options_set(opts, "foldBnInConv2D", "0");
    expect_image(y, "Conv Mul Add");
    y = image(4, 5);
    options_set(opts, "quantizationStyle", "2");
    expect_image(relu(add(y, conv3(y, 4))), "Conv Add+Clip");
}

TEST(a_layer_keeps_the_names_merged_into_it)
{
    static const char *names[] = {"norm", "conv", "scale", "relu", "next"};
    ir_tensor *x = image(4, 5);
    for (int i = 0; i < COUNT_OF(names); i++) {
        ir_node origin = {.names = &names[i], .name_count = 1};
        g->origin = &origin;
        x = i == 3 ? relu(x) : i % 3 == 1 ? conv3(x, 4) : batch_norm(x);
        g->origin = NULL;
    }
    expect_image(x, "Conv+Clip Conv");
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_int_equal(ir_node_has_name(g->first, names[i]), i < 4);
    assert_string_equal(ir_node_name(g->first), "relu");
    assert_string_equal(ir_node_name(g->last), "next");
}

/* Work is counted in the nodes that the passes make. */
TEST(a_long_chain_takes_linear_work)
{
    ir_tensor *x = image(2, 3);
    for (int i = 0; i < 2000; i++)
        x = i % 100 == 99 ? conv3(x, 2) : i < 1000 ? relu(x) : batch_norm(x);
    output(x);
    int before = g->node_count;
    passes_optimize(g, opts);
    assert_true(g->node_count < 10 * before);
    assert_null(strstr(outline(), "Mul"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_residual_block_is_its_convolutions),
        cmocka_unit_test(a_transpose_that_stays_is_on_the_narrow_side),
        cmocka_unit_test(a_zero_pad_enters_a_max_pool_only_above_zero),
        cmocka_unit_test(activations_are_recognised),
        cmocka_unit_test(leaky_spellings_are_recognised),
        cmocka_unit_test(layer_norm_is_recognised),
        cmocka_unit_test(variances_with_a_correction_are_recognised),
        cmocka_unit_test(a_shuffle_block_leaves_one_gather),
        cmocka_unit_test(rearrangements_go_into_weights),
        cmocka_unit_test(packs_are_an_upsample),
        cmocka_unit_test(a_residual_gate_is_one_product),
        cmocka_unit_test(functions_reach_the_heads_of_a_detector),
        cmocka_unit_test(the_scale_of_attention_goes_into_its_projection),
        cmocka_unit_test(narrow_groups_fill_a_vector),
        cmocka_unit_test(narrow_heads_run_as_one),
        cmocka_unit_test(a_planar_input_is_focused_in_the_weights),
        cmocka_unit_test(upsampled_parts_are_convolved_before),
        cmocka_unit_test(only_the_class_token_passes_the_last_block),
        cmocka_unit_test(max_pools_do_less),
        cmocka_unit_test(counted_padding_is_checked),
        cmocka_unit_test(nothing_fuses_across_a_pin),
        cmocka_unit_test(options_keep_layers_apart),
        cmocka_unit_test(a_layer_keeps_the_names_merged_into_it),
        cmocka_unit_test(a_long_chain_takes_linear_work),
    };
    return cmocka_run_group_tests(tests, NULL, finish);
}
