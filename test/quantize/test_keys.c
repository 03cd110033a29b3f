/* Each of TIDL's keys has the effect that it names. */
#include "base/file.h"
#include "test/quantize/fixture.h"

#include <stdio.h>
#include <stdlib.h>

#define MIN_MAX "calibrationOption 0 "

static const char *const convs[] = {"stem", "depthwise", "project", "mix", "head"};

static bool is_power_of_two(float x)
{
    int exponent;
    return frexpf(x, &exponent) == 0.5F;
}

static bool has_one_unit(const ir_node *n)
{
    for (int o = 1; o < ir_channels(n->out[0]); o++)
        if (n->fixed->unit[o] != n->fixed->unit[0])
            return false;
    return true;
}

static int largest_weight(const ir_node *n)
{
    int most = 0;
    for (size_t i = 0; i < ir_elements(&n->in[1]->shape); i++)
        most = MAX(most, abs(n->fixed->weights[i]));
    return most;
}

static double input_high(const trial *t)
{
    const ir_quant *q = &layer(t, "stem")->in[0]->quant;
    return (255 - q->zero[0]) * (double)q->scale[0];
}

static void symmetric_styles(void **state)
{
    (void)state;
    static const char *const keys[] = {
        MIN_MAX "quantizationStyle 2", "quantizationStyle 2 numParamBits 8",
        MIN_MAX "quantizationStyle 3", "quantizationStyle 3 numParamBits 8"};
    double figures[4];
    for (int k = 0; k < 4; k++) {
        trial *t = QUANTIZED(.keys = keys[k]);
        int p2_units = 0;
        for (int i = 0; i < COUNT_OF(convs); i++) {
            const ir_node *n = layer(t, convs[i]);
            const ir_quant *x = &n->in[0]->quant;
            assert_true(x->type == TIDLC_U8 && x->count == 1 && is_power_of_two(x->scale[0]));
            assert_int_equal(x->zero[0], i == 0 || i == 3 ? 128 : 0);
            assert_true(has_one_unit(n));
            p2_units += is_power_of_two(n->fixed->unit[0]);
        }
        assert_int_equal(p2_units, k < 2 ? 0 : COUNT_OF(convs));
        assert_above(sqnr(t, true), 110); /* equalization keeps the function, caps included */
        figures[k] = sqnr(t, false);
    }
    assert_above(figures[1], figures[0] + 1);
    assert_above(figures[3], figures[2] + 1);
}

static void asymmetric_style(void **state)
{
    (void)state;
    trial *t = QUANTIZED(.keys = "quantizationStyle 6 numParamBits 8");
    const ir_quant *q = grid(t, "project");
    assert_true(q->count == 1 && q->zero[0] > 0 && !is_power_of_two(q->scale[0]));
    assert_false(has_one_unit(layer(t, "mix")));
    assert_above(sqnr(t, false), 30);
}

static void bounded_net(trial *t)
{
    ir_tensor *x = ir_pin(t->g, add_input(t), ir_uniform_quant(t->g, TIDLC_U8, 1 / 128.F, 128));
    x = clamped(add_conv(t, "first", x, 8, 3, 1, 1), 0, 6);
    add_output(t, add_conv(t, "head", x, 4, 1, 1, 1));
}

static void supplied_ranges(void **state)
{
    (void)state;
    trial *t = QUANTIZED(.keys = "quantizationStyle 0", .build = bounded_net);
    assert_false(t->needed_frames);
    assert_near(grid(t, "first")->scale[0], 6 / 255., 1e-7);
    assert_above(sqnr(t, false), 30);
    t = ATTEMPT(.keys = "quantizationStyle 0");
    assert_contains(t->ctx.message, "\n  sum\n  mix");
    assert_null(strstr(t->ctx.message, "depthwise"));
}

static void moving_ranges(void **state)
{
    (void)state;
    trial *t = QUANTIZED(.keys = "quantizationStyle 1 quantRangeUpdateFactor 0.25");
    assert_near(t->g->range_update, 0.25, 1e-9);
    assert_above(sqnr(t, false), 20);
    assert_true(QUANTIZED(.keys = "quantizationStyle 1")->g->range_update > 0);
    assert_true(QUANTIZED(.keys = MIN_MAX "quantRangeUpdateFactor 0.25")->g->range_update == 0);
}

#define MOVING "quantizationStyle 1 quantRangeUpdateFactor "

static void ranges_follow_the_frames(void **state)
{
    (void)state;
    static const char *const keys[][2] = {
        {MOVING "0 numParamBits 8", MOVING "0.5 numParamBits 8"},
        {MOVING "0 numParamBits 16", MOVING "0.5 numParamBits 16"},
        {MOVING "0 numParamBits 16 numFeatureBits 8",
         MOVING "0.5 numParamBits 16 numFeatureBits 8"}};
    for (int k = 0; k < COUNT_OF(keys); k++) {
        float gain = k == 1 ? 24 : 3; /* beyond the room that calibration leaves */
        trial *t = QUANTIZED(.keys = keys[k][1], .unseen_gain = gain);
        double first = sqnr(t, false);
        assert_above(first, sqnr(QUANTIZED(.keys = keys[k][0], .unseen_gain = gain), false) + 6);
        assert_near(sqnr(t, false), first, 1e-9); /* a new instance starts afresh */
    }
}

static float rising(int frame)
{
    return (float)(frame + 1);
}

static void range_keys(void **state)
{
    (void)state;
    /* Frame n reaches n + 1. */
    static const struct {
        const char *keys;
        double high;
    } cases[] = {{MIN_MAX, 2.5},
                 {"calibrationOption 128", 4},
                 {MIN_MAX "quantRangeUpdateFactor 0", 1},
                 {MIN_MAX "quantRangeUpdateFactor 0.5", 3.125},
                 {MIN_MAX "quantRangeExpansionFactor 1.2", 3}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_near(input_high(QUANTIZED(.keys = cases[i].keys, .frames = 4, .gain = rising)),
                    cases[i].high, 0.03);
    assert_near(
        grid(QUANTIZED(.keys = "quantRangeExpansionFactor 2 numParamBits 8"), "stem")->scale[0],
        2 * grid(QUANTIZED(.keys = "numParamBits 8"), "stem")->scale[0], 1e-6);
}

static void percentile_keys(void **state)
{
    (void)state;
    /* The spike is one value in 432. */
    assert_near(input_high(QUANTIZED(.keys = "calibrationOption 1", .spike = 50)), 50, 0.2);
    const char *keys = "calibrationOption 1 percentileActRangeShrink 0.3";
    assert_near(input_high(QUANTIZED(.keys = keys, .spike = 50)), 1, 0.1);
    assert_near(input_high(QUANTIZED(.keys = keys, .frames = 4, .gain = rising)), 2.5, 0.2);
    keys = "calibrationOption 1 percentileActRangeShrink 0.3 activationRangeMethod 1";
    assert_near(input_high(QUANTIZED(.keys = keys, .frames = 4, .gain = rising)), 4, 0.3);
    assert_contains(QUANTIZED(.keys = MIN_MAX "percentileActRangeShrink 1")->warnings,
                    "percentileActRangeShrink has no effect");
}

static void outlier_net(trial *t)
{
    ir_tensor *y = add_conv(t, "stem", add_input(t), 16, 3, 1, 1);
    constant_of(y, 1)[0] = 100;
    add_output(t, y);
}

static double weight_range(const char *keys)
{
    const ir_node *n = layer(QUANTIZED(.keys = keys, .build = outlier_net), "stem");
    return 128. * n->fixed->unit[0] / n->in[0]->quant.scale[0];
}

static void weight_range_keys(void **state)
{
    (void)state;
    assert_near(weight_range("quantizationStyle 2 calibrationOption 0"), 100, 1e-3);
    assert_near(weight_range("quantizationStyle 3 calibrationOption 0"), 128, 1e-3);
    /* 16 times the median is about 3, and rounds up to 4. */
    assert_near(weight_range("quantizationStyle 2 calibrationOption 2"), 3, 1e-3);
    assert_near(weight_range("quantizationStyle 2 calibrationOption 2 weightRangeMethod 0"), 100,
                0.1);
    assert_near(weight_range("quantizationStyle 2 calibrationOption 2 weightRangeMethod 0 "
                             "percentileWtRangeShrink 0.5"),
                0.7, 0.2);
}

#define COARSE "numParamBits 5 quantizationStyle 6 calibrationOption "

static void bias_keys(void **state)
{
    (void)state;
    double plain = sqnr(QUANTIZED(.keys = COARSE "0"), false);
    trial *t = QUANTIZED(.keys = COARSE "4");
    assert_int_equal(t->reads, 20 * (2 + 50));
    assert_above(sqnr(t, false), plain + 1);
    t = QUANTIZED(.keys = COARSE "4 biasCalibrationIterations 3 numFramesBiasCalibration 5 "
                                 "biasCalibrationFactor 0");
    assert_int_equal(t->reads, 20 + 5 * (1 + 3));
    assert_near(sqnr(t, false), plain, 1e-9);
}

static void huge_bias_net(trial *t)
{
    ir_tensor *y = add_conv(t, "stem", add_input(t), 4, 3, 1, 1);
    constant_of(y, 2)[0] = 1e7F;
    add_output(t, y);
}

static void layer_bits(void **state)
{
    (void)state;
    trial *t = QUANTIZED(.keys = "quantizationStyle 2 calibrationOption 8");
    assert_true(!has_one_unit(layer(t, "depthwise")) && has_one_unit(layer(t, "mix")));
    for (int k = 0; k < 2; k++) {
        t = QUANTIZED(.keys = k ? "calibrationOption 16" : "calibrationOption 32");
        for (int i = 0; i < COUNT_OF(convs); i++)
            assert_int_equal(layer(t, convs[i])->fixed->bits, i == k ? 16 : 8);
    }
    t = QUANTIZED(.keys = "quantizationStyle 2 calibrationOption 0", .build = huge_bias_net);
    assert_in_range(largest_weight(layer(t, "stem")), 0, 2);
    t = QUANTIZED(.keys = "quantizationStyle 2 calibrationOption 64", .build = huge_bias_net);
    assert_in_range(largest_weight(layer(t, "stem")), 127, 128);
}

static void widths(void **state)
{
    (void)state;
    static const struct {
        const char *keys;
        int type, largest;
        double db;
    } cases[] = {{"numParamBits 4", TIDLC_U8, 8, 15},
                 {"numParamBits 8", TIDLC_U8, 128, 33},
                 {"numParamBits 12", TIDLC_S16, 2048, 55},
                 {"numParamBits 16", TIDLC_S16, 32768, 60},
                 {"numParamBits 8 numFeatureBits 16", TIDLC_S16, 32768, 55},
                 {"numParamBits 12 numFeatureBits 8", TIDLC_U8, 2048, 33}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        trial *t = QUANTIZED(.keys = cases[i].keys);
        assert_int_equal(layer(t, "mix")->in[0]->quant.type, cases[i].type);
        assert_in_range(largest_weight(layer(t, "mix")), MIN(cases[i].largest * 9 / 10, 1500),
                        cases[i].largest);
        assert_above(sqnr(t, false), cases[i].db);
    }
    trial *t = QUANTIZED(.keys = "numParamBits 32");
    assert_false(t->needed_frames || layer(t, "mix")->fixed);
    assert_above(sqnr(t, false), 110);
}

static void name_lists(void **state)
{
    (void)state;
    for (int k = 0; k < 2; k++) {
        trial *t = QUANTIZED(.keys = k ? MIN_MAX "outputFeature16bitNamesList project"
                                       : MIN_MAX "outputFeature16bitNamesList sum");
        for (int i = 0; i < COUNT_OF(convs); i++)
            assert_int_equal(layer(t, convs[i])->fixed->bits, i == 2 || i == 3 ? 16 : 8);
        assert_int_equal(grid(t, "project")->type, TIDLC_S16);
    }
    trial *t = QUANTIZED(.keys = MIN_MAX "params16bitNamesList stem,head");
    for (int i = 0; i < COUNT_OF(convs); i++)
        assert_int_equal(layer(t, convs[i])->fixed->bits, i == 0 || i == 4 ? 16 : 8);
    assert_int_equal(grid(t, "stem")->type, TIDLC_U8);
}

static void refusals(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"params16bitNamesList stem,stern", "no layer is called \"stern\""},
        {"numParamBits 20", "numParamBits"},
        {"numFeatureBits 12", "numFeatureBits"},
        {"quantizationStyle 4", "style 4"},
        {"quantizationStyle 5", "no quantization of its own"},
        {"preQuantizedModel 1", "no quantization of its own"},
        {"mixedPrecisionFactor 0.5", "1 or more"},
        {"mixedPrecisionFactor -1 targetSqnr 30", "forbids"},
        {"quantRangeUpdateFactor -0.5", "running mean"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        trial *t = ATTEMPT(.keys = cases[i][0]);
        assert_int_not_equal(t->ctx.status, TIDLC_OK);
        assert_contains(t->ctx.message, cases[i][1]);
    }
}

#define PARAMS "quantize_test_params.prototxt"

/* Writes the file that `first` made, with the first `from` after `place` replaced by `to`. */
static void save_params(const trial *first, const char *place, const char *from, const char *to)
{
    const char *all = first->report.params, *at = strstr(strstr(all, place), from);
    char *edited =
        pool_printf(first->pool, "%.*s%s%s", (int)(at - all), all, to, at + strlen(from));
    file_write(first->pool, PARAMS, text_bytes(edited), "parameters");
}

static void params_file(void **state)
{
    (void)state;
    static const char *const keys[] = {
        "quantParamsPrototxtFile " PARAMS " mixedPrecisionFactor 1.3",
        "quantParamsPrototxtFile " PARAMS " quantizationStyle 3 calibrationOption 23",
        "quantParamsPrototxtFile " PARAMS " quantizationStyle 2 numParamBits 8"};
    trial *first = NULL;
    for (int k = 0; k < COUNT_OF(keys); k++) {
        (void)remove(PARAMS);
        first = QUANTIZED(.keys = keys[k]);
        save_params(first, "", "", "");
        trial *second = QUANTIZED(.keys = keys[k]);
        assert_false(second->needed_frames || second->report.params);
        span a = net_bytes(first), b = net_bytes(second);
        assert_int_equal(a.size, b.size);
        assert_memory_equal(a.data, b.data, a.size);
    }
    save_params(first, "\"mix\"", "max:", "max: 256 old:");
    assert_near(grid(QUANTIZED(.keys = keys[2]), "mix")->scale[0], 1, 1e-9);
    static const char *const faults[][3] = {{"mix", "mux", "no layer \"mix\""},
                                            {"max:", "mux:", "no range for its outputs"},
                                            {"value:", "other:", "23 bias values for 24"},
                                            {"layers {", "others {", "num_layers is"}};
    for (int i = 0; i < COUNT_OF(faults); i++) {
        save_params(first, "\"mix\"", faults[i][0], faults[i][1]);
        assert_contains(ATTEMPT(.keys = keys[2])->ctx.message, faults[i][2]);
    }
    assert_int_equal(remove(PARAMS), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRIAL_TEST(symmetric_styles), TRIAL_TEST(asymmetric_style),
        TRIAL_TEST(supplied_ranges),  TRIAL_TEST(moving_ranges),
        TRIAL_TEST(range_keys),       TRIAL_TEST(ranges_follow_the_frames),
        TRIAL_TEST(percentile_keys),  TRIAL_TEST(weight_range_keys),
        TRIAL_TEST(bias_keys),        TRIAL_TEST(layer_bits),
        TRIAL_TEST(widths),           TRIAL_TEST(name_lists),
        TRIAL_TEST(refusals),         TRIAL_TEST(params_file)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
