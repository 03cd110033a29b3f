/* The runtime's own functions against the C library's, in double precision. */
#include "runtime/lanes/lanes.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define COUNT 20001

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double silu(double x)
{
    return x * sigmoid(x);
}

static double gelu(double x)
{
    return x * erfc(-x / sqrt(2)) / 2;
}

static double softplus(double x)
{
    return log1p(exp(x));
}

/* An error counts against the true value's size, or against `floor` where that is larger. */
static const struct {
    rt_function function;
    double (*exact)(double);
    float from, to;
    double floor, tolerance;
} cases[] = {
    {FN_EXP, exp, -80, 88, 0, 4e-7},
    {FN_LOG, log, 1e-3F, 1e3F, 1e-3, 4e-7},
    {FN_SIGMOID, sigmoid, -8, 20, 0, 1e-6},
    {FN_SIGMOID, sigmoid, -200, 200, 1e-30, 1e-5},
    {FN_SILU, silu, -200, 200, 1e-2, 1e-6},
    {FN_TANH, tanh, -12, 12, 0, 5e-7},
    {FN_ERF, erf, -5, 5, 1, 6e-7},
    {FN_GELU, gelu, -9, 9, 1, 5e-7},
    {FN_SOFTPLUS, softplus, -50, 50, 0, 1e-6},
    {FN_SIN, sin, -100, 100, 1, 5e-7},
    {FN_COS, cos, -100, 100, 1, 5e-7},
    {FN_ATAN, atan, -30, 30, 0, 6e-7},
    {FN_ASINH, asinh, -1e3F, 1e3F, 0, 6e-7},
    {FN_ROUND, rint, -2500, 2500, 1, 0},
    {FN_FLOOR, floor, -2500, 2500, 1, 0},
};

static void functions_are_accurate(void **state)
{
    static float x[COUNT], y[COUNT];
    (void)state;
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        for (int i = 0; i < COUNT; i++)
            x[i] = (float)(cases[k].from + ((double)cases[k].to - cases[k].from) * i / (COUNT - 1));
        rt_apply(cases[k].function, 1, 0, x, y, COUNT);
        for (int i = 0; i < COUNT; i++) {
            double exact = cases[k].exact(x[i]);
            if (!(fabs(y[i] - exact) <= cases[k].tolerance * fmax(fabs(exact), cases[k].floor)))
                fail_msg("case %zu at %.9g: %.9g, not %.9g", k, x[i], y[i], exact);
        }
    }
}

static void a_nan_stays_one(void **state)
{
    (void)state;
    for (int function = 0; function < FN_COUNT; function++) {
        float x = NAN;
        rt_apply(function, 1, 0.5F, &x, &x, 1);
        if (!isnan(x))
            fail_msg("function %d gives %g", function, x);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(functions_are_accurate),
                                       cmocka_unit_test(a_nan_stays_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
