/* The keys that describe ports, each with its effect on the values. */
#include "support.h"

#include <math.h>
#include <string.h>

enum { SIDE = 4, PIXELS = SIDE * SIDE, VALUES = 3 * PIXELS };

static void set(const char *const *pairs)
{
    for (; *pairs; pairs += 2)
        options_set(opts, pairs[0], pairs[1]);
}
#define SET(...) set((const char *const[]){__VA_ARGS__, NULL})

static ir_tensor *planar_input(void)
{
    begin(1);
    return input(IR_SHAPE(1, 3, SIDE, SIDE), TIDLC_LAYOUT_NCHW);
}

static void adapt(void *unused)
{
    (void)unused;
    passes_adapt_ports(g, opts, false);
    passes_optimize(g, opts);
}

static float *random_pixels(void)
{
    float *pixels = POOL_NEW(g->pool, float, VALUES);
    for (int i = 0; i < VALUES; i++)
        pixels[i] = (float)pick(256);
    return pixels;
}

static void assert_gives(const float *inputs, const float *wanted)
{
    size_t count;
    const float *got = run(inputs, &count);
    assert_close(got, wanted, count);
}

static void assert_port(const ir_port *port, int type, float scale, int zero)
{
    const ir_quant *q = &port->tensor->quant;
    assert_true(q->pinned);
    assert_int_equal(q->type, type);
    assert_float_equal(*q->scale, scale, 1e-9);
    assert_int_equal(*q->zero, zero);
}

TEST(normalization_folds_with_exact_borders)
{
    static const float mean[] = {91.5F, 104.25F, 118.75F}, scale[] = {0.0142F, -0.0171F, 0.0196F};
    output(to_nhwc(conv(planar_input(), 4, square(3, 1, 1), 1)));
    float *pixels = random_pixels(), normalized[VALUES], interleaved[VALUES];
    for (int i = 0; i < VALUES; i++) {
        normalized[i] = (pixels[i] - mean[i / PIXELS]) * scale[i / PIXELS];
        interleaved[i % PIXELS * 3 + i / PIXELS] = pixels[i];
    }
    size_t count;
    const float *wanted = run(normalized, &count);
    SET("inDataNorm", "1", "inMean", "91.5 104.25 118.75", "inScale", "0.0142 -0.0171 0.0196",
        "inLayout", "1");
    adapt(NULL);
    assert_string_equal(outline(), "Conv");
    assert_port(g->inputs, TIDLC_U8, 1, 0);
    assert_gives(interleaved, wanted);
}

TEST(pixels_on_the_models_grid_are_read_directly)
{
    for (int lands = 0; lands < 2; lands++) {
        ir_tensor *x = planar_input();
        x->quant = ir_uniform_quant(g, TIDLC_S8, 0.0078125F, -1);
        x->quant.pinned = dyadic = true;
        output(to_nhwc(conv(ir_pin(g, x, x->quant), 4, square(3, 1, 1), 1)));
        float *pixels = random_pixels(), normalized[VALUES];
        for (int i = 0; i < VALUES; i++)
            normalized[i] = (pixels[i] - 127) / (lands ? 128 : 64);
        size_t count;
        const float *wanted = run(normalized, &count);
        SET("inDataNorm", "1", "inMean", "127", "inScale", lands ? "0.007813" : "0.015625");
        adapt(NULL);
        assert_string_equal(outline(), lands ? "Transpose Conv" : "Transpose Mul Add Conv");
        assert_gives(pixels, wanted);
    }
}

TEST(types_scales_and_layouts_apply_on_both_sides)
{
    static const char *const types[] = {"0", "1", "2", "3"};
    for (int type = TIDLC_U8; type <= TIDLC_S16; type++) {
        output(with(BINARY_MUL, planar_input(), 1.25F));
        SET("inElementType", types[type], "inQuantFactor", "4", "inZeroPoint", "20",
            "outElementType", types[3 - type], "outTensorScale", "2", "outZeroPoint", "30",
            "outLayout", "1");
        adapt(NULL);
        assert_port(g->inputs, type, 0.25F, 20);
        assert_port(g->outputs, 3 - type, 0.5F, 30);
        assert_float_equal(g->inputs->info.pixel_scale, 0.25F, 0);
        float x[VALUES], wanted[VALUES];
        for (int i = 0; i < VALUES; i++) {
            x[i] = (float)(i - 8) / 4;
            wanted[i % PIXELS * 3 + i / PIXELS] = rintf(x[i] * 2.5F) / 2;
        }
        assert_gives(x, wanted);
    }
}

TEST(unset_keys_keep_the_models_ports)
{
    ir_tensor *x = planar_input();
    output(pin(x, 0.5F, 3));
    output(pin(x, 0.5F, 3));
    output(ir_reduce(g, REDUCE_ARG_MAX, x, 2, false));
    g->outputs[1].source_type = TIDLC_U8;
    g->outputs[2].source_type = TIDLC_S64;
    g->inputs->source_type = TIDLC_F16;
    adapt(NULL);
    assert_int_equal(g->inputs->tensor->quant.type, TIDLC_F32);
    assert_float_equal(g->inputs->info.pixel_scale, 0, 0);
    assert_int_equal(g->outputs[0].tensor->quant.type, TIDLC_F32);
    assert_port(&g->outputs[1], TIDLC_U8, 0.5F, 3);
    assert_port(&g->outputs[2], TIDLC_S64, 1, 0);
}

TEST(an_output_without_a_scale_is_left_to_calibration)
{
    output(relu(planar_input()));
    SET("outElementSize", "2");
    adapt(NULL);
    const ir_quant *q = &g->outputs->tensor->quant;
    assert_true(q->type == TIDLC_S16 && !q->pinned && !q->count);
}

TEST(nv12_gives_the_colours_of_each_matrix)
{
    /* Y, U and V of the colour 200, 100, 50, and what those decode to. */
    static const struct {
        const char *matrix;
        float yuv[3], rgb[3];
    } cases[] = {{"0", {123, 91, 175}, {200, 101, 50}},
                 {"1", {117, 96, 174}, {200, 100, 50}},
                 {"2", {124, 86, 182}, {200, 100, 50}},
                 {"3", {118, 92, 180}, {200, 100, 51}}};
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        output(planar_input());
        SET("inYuvFormat", "0", "inYuvMatrix", cases[i / 2].matrix, "inDataFormat",
            i % 2 ? "1" : "0");
        adapt(NULL);
        assert_true(ir_same_shape(&g->inputs->tensor->shape, &IR_SHAPE(1, SIDE * 3 / 2, SIDE)));
        /* The top right block has the colour, but for one black pixel; the rest is white. */
        float frame[PIXELS * 3 / 2], wanted[VALUES];
        for (int k = 0; k < PIXELS * 3 / 2; k++)
            frame[k] = k < PIXELS ? 255 : 128;
        frame[2] = frame[3] = frame[SIDE + 2] = frame[SIDE + 3] = cases[i / 2].yuv[0];
        frame[PIXELS + 2] = cases[i / 2].yuv[1];
        frame[PIXELS + 3] = cases[i / 2].yuv[2];
        frame[PIXELS - 2] = 0;
        for (int k = 0; k < VALUES; k++) {
            int at = k % PIXELS, channel = i % 2 ? k / PIXELS : 2 - k / PIXELS;
            wanted[k] = at / SIDE < 2 && at % SIDE >= 2 ? cases[i / 2].rgb[channel] : frame[at];
        }
        assert_gives(frame, wanted);
    }
}

TEST(contradictions_name_their_key)
{
    static const char *const cases[][8] = {
        {"inMean", "1 2", "inDataNorm", "1", "inScale", "1 1 1"},
        {"inElementType", "1", "inDataNorm", "1", "inMean", "0"},
        {"inElementType", "3", "inYuvFormat", "0"},
        {"inLayout", "0 1"},
        {"inZeroPoint", "300", "inElementType", "0"},
        {"inZeroPoint", "3"},
        {"resizeWidth", "3"},
        {"outTensorScale", "2"},
        {"outZeroPoint", "2", "outElementType", "0"},
        {"outElementSize", "2", "outElementType", "0"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        output(planar_input());
        set(cases[i]);
        assert_int_equal(ctx_try(g->ctx, adapt, NULL), TIDLC_ERROR_INVALID);
        assert_non_null(strstr(g->ctx->message, cases[i][0]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(normalization_folds_with_exact_borders),
        cmocka_unit_test(pixels_on_the_models_grid_are_read_directly),
        cmocka_unit_test(types_scales_and_layouts_apply_on_both_sides),
        cmocka_unit_test(unset_keys_keep_the_models_ports),
        cmocka_unit_test(an_output_without_a_scale_is_left_to_calibration),
        cmocka_unit_test(nv12_gives_the_colours_of_each_matrix),
        cmocka_unit_test(contradictions_name_their_key),
    };
    return cmocka_run_group_tests(tests, NULL, finish);
}
