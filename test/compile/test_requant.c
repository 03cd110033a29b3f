/* The integer epilogue against exact arithmetic, for channels of very different ranges. */
#include "graphs.h"

#include "compile/lower.h"
#include "runtime/reference/requant.h"

#include <math.h>

#define CHANNELS 48
#define SAMPLES 2000

static double exact(const ir_epilogue *e, double x)
{
    double gate = fmin(fmax(e->a * x + e->b, 0), 1);
    switch (e->function) {
    case FN_LEAKY: return x < 0 ? e->a * x : x;
    case FN_SIGMOID: return 1 / (1 + exp(-x));
    case FN_TANH: return tanh(x);
    case FN_HARD_SIGMOID: return gate;
    case FN_HARD_SWISH: return x * gate;
    case FN_SILU: return x / (1 + exp(-x));
    case FN_GELU: return x * erfc(-x / sqrt(2)) / 2;
    default: return x;
    }
}

/* Inputs reach from 0.7 to 200. Rounding alone has a mean square error of 1/12 step. */
static void check(ir_epilogue e, bool with_residual)
{
    maker *m = maker_new(1, true);
    compiler c = {.pool = m->pool, .g = m->g, .writer = writer_start(m->pool)};
    float scales[CHANNELS], other_scales[CHANNELS];
    int zeros[CHANNELS];
    ir_quant out = {.type = TIDLC_U8, .count = CHANNELS, .scale = scales, .zero = zeros};
    ir_quant other = {.type = TIDLC_U8, .count = CHANNELS, .scale = other_scales, .zero = zeros};
    sum_spec s = new_sum_spec(&c, CHANNELS, 1, &e, &out);
    s.residual = with_residual ? &other : NULL;
    s.reach = 1e6;
    for (int i = 0; i < CHANNELS; i++) {
        double reach = 0.7 * pow(1.128, i), low = 0, high = 0;
        for (int k = -100; k <= 100; k++) {
            low = fmin(low, exact(&e, reach * k / 100));
            high = fmax(high, exact(&e, reach * k / 100));
        }
        scales[i] = (float)((high - low) / 255);
        other_scales[i] = scales[i] * (float)draw(m, 5, 15) / 10;
        zeros[i] = (int)lrint(-low / scales[i]);
        s.unit[i] = reach / draw(m, 200000, 400000);
        s.offset[i] = reach * draw(m, -10, 10) / 100;
    }
    rt_requant r;
    assert_true(fit_requant(&c, &s, &r));
    span file = writer_finish(&c.writer, m->pool);
    const rt_header *h = (const rt_header *)file.data;
    tidlc_net net = {{file.data, file.data + h->section_end[RT_WORDS]}};
    rt_job job = {&net};
    for (int i = 0; i < CHANNELS; i++) {
        double squares = 0;
        for (int k = 0; k < SAMPLES; k++) {
            int sum = draw(m, -200000, 200000), residual = with_residual ? draw(m, 0, 255) : 0;
            double y = exact(&e, sum * s.unit[i] + s.offset[i]);
            y += with_residual ? (residual - zeros[i]) * (double)other_scales[i] : 0;
            double steps = fmin(fmax(y / scales[i] + zeros[i], 0), 255), nearest = rint(steps);
            int found =
                rt_requantize(&job, &r, i, sum + RT_ITEMS(&job, rt_s32, r.bias)[i], residual);
            assert_true(fabs(found - nearest) <= 1);
            squares += (pow(found - steps, 2) - pow(nearest - steps, 2)) / SAMPLES;
        }
        if (squares > 0.2 / 12)
            fail_msg("function %d, channel %d: %g of the rounding's error is added", e.function, i,
                     squares * 12);
    }
    maker_free(m);
}

static void each_function_adds_little_to_rounding(void **state)
{
    static const struct {
        rt_function function;
        float a, b;
    } cases[] = {{FN_IDENTITY},
                 {FN_LEAKY, 0.1F},
                 {FN_SIGMOID},
                 {FN_TANH},
                 {FN_SILU, 1},
                 {FN_GELU},
                 {FN_HARD_SIGMOID, 0.2F, 0.5F},
                 {FN_HARD_SWISH, 1 / 6.0F, 0.5F}};
    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        ir_epilogue e = ir_no_epilogue();
        e.function = cases[i / 2].function;
        e.a = cases[i / 2].a;
        e.b = cases[i / 2].b;
        check(e, i % 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_function_adds_little_to_rounding)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
