/* Functions of one and two values, and the last step of every layer on real values. */
#include "runtime/lanes/maths.h"

#define MAP(expression)                                                                            \
    RT_MAP(out, in, count, expression)                                                             \
    break

#define MAP_LONG(expression)                                                                       \
    RT_MAP_LONG(out, in, count, expression)                                                        \
    break

void rt_apply(int function, float a, float b, const float *in, float *out, int count)
{
    vf zero = vf_set(0), one = vf_set(1);
    int i;
    switch (function) {
    case FN_LEAKY: MAP(vf_if_less(x, zero, x * a, x));
    case FN_SIGMOID: MAP_LONG(vf_sigmoid(x));
    case FN_TANH: MAP_LONG(vf_tanh(x));
    case FN_HARD_SIGMOID: MAP(vf_clamp(x * a + b, 0, 1));
    case FN_SILU: MAP_LONG(x / vf_sigmoid_divisor(x, a));
    case FN_HARD_SWISH: MAP(x * vf_clamp(x * a + b, 0, 1));
    case FN_GELU: MAP_LONG(vf_gelu(x));
    case FN_GELU_TANH: MAP_LONG(x * vf_sigmoid(1.59576912F * (x + 0.044715F * x * x * x)));
    case FN_MISH: MAP(x * vf_tanh(vf_softplus(x)));
    case FN_ELU: MAP(b * vf_if_less(x, zero, a * vf_expm1(x), x));
    case FN_SOFTPLUS: MAP(vf_softplus(x));
    case FN_ABS: MAP(vf_abs(x));
    case FN_SIGN: MAP(vf_if_less(x, zero, -one, vf_if_less(zero, x, one, x)));
    case FN_FLOOR: MAP(vf_floor(x));
    case FN_CEIL: MAP(-vf_floor(-x));
    case FN_ROUND: MAP(vf_round(x));
    case FN_TRUNCATE: MAP(vf_with_sign(vf_floor(vf_abs(x)), x));
    case FN_SQRT: MAP(vf_sqrt(x));
    case FN_RSQRT: MAP(1.0F / vf_sqrt(x));
    case FN_RECIPROCAL: MAP(1.0F / x);
    case FN_EXP: MAP_LONG(vf_exp(x));
    case FN_LOG: MAP(vf_log(x));
    case FN_ERF: MAP(vf_erf(x));
    case FN_SIN: MAP(vf_sin(x, 0));
    case FN_COS: MAP(vf_sin(x, 1));
    case FN_TAN: MAP(vf_sin(x, 0) / vf_sin(x, 1));
    case FN_ASIN: MAP(vf_atan(x / vf_sqrt((1.0F - x) * (1.0F + x))));
    case FN_ACOS: MAP(2.0F * vf_atan(vf_sqrt((1.0F - x) / (1.0F + x))));
    case FN_ATAN: MAP(vf_atan(x));
    case FN_SINH: MAP(0.5F * (vf_expm1(x) - vf_expm1(-x)));
    case FN_COSH: MAP(0.5F * (vf_exp(x) + vf_exp(-x)));
    case FN_ASINH: MAP(vf_asinh(x));
    default: MAP(x);
    }
}

#define COMBINE(expression)                                                                        \
    for (i = 0; i < count; i += LANES) {                                                           \
        vf x = vf_load(a + i, count - i), y = vf_load(b + i, count - i);                           \
        vf_store(out + i, expression, count - i);                                                  \
    }                                                                                              \
    break

void rt_combine(int binary, const float *a, const float *b, float *out, int count)
{
    vf zero = vf_set(0), one = vf_set(1);
    int i;
    switch (binary) {
    case BINARY_ADD: COMBINE(x + y);
    case BINARY_SUB: COMBINE(x - y);
    case BINARY_MUL: COMBINE(x * y);
    case BINARY_DIV: COMBINE(x / y);
    case BINARY_MIN: COMBINE(vf_if_equal(x, x, vf_min(x, y), x));
    case BINARY_MAX: COMBINE(vf_if_equal(x, x, vf_max(x, y), x));
    case BINARY_POW: COMBINE(vf_pow(x, y));
    case BINARY_EQUAL: COMBINE(vf_if_equal(x, y, one, zero));
    case BINARY_LESS: COMBINE(vf_if_less(x, y, one, zero));
    default: COMBINE(vf_if_less(x, y, one, vf_if_equal(x, y, one, zero)));
    }
}

void rt_finish_tile(const rt_job *job, const rt_finish *f, const rt_plane *residual,
                    const rt_tile *t, const float *values, float *work, float *spare)
{
    int channels = t->channels, count = t->pixels * channels, i, k;
    float low = f->low, high = f->high;
    work = rt_target(job->out, t, work);
    if (f->slopes) {
        const float *slopes = RT_ITEMS(job, float, f->slopes) + t->c;
        for (k = 0; k < count; k += channels)
            RT_MAP(work + k, values + k, channels,
                   vf_if_less(x, vf_set(0), x * vf_load(slopes + i, channels - i), x))
        values = work;
    } else if (f->function) {
        rt_apply(f->function, f->a, f->b, values, work, count);
        values = work;
    }
    if (residual) {
        rt_combine(BINARY_ADD, values, rt_load(residual, t, spare), work, count);
        values = work;
    }
    if (low > -RT_INFINITY || high < RT_INFINITY) {
        RT_MAP(work, values, count, vf_clamp(x, low, high))
        values = work;
    }
    if (f->highs) {
        const float *highs = RT_ITEMS(job, float, f->highs) + t->c;
        for (k = 0; k < count; k += channels)
            RT_MAP(work + k, values + k, channels, vf_min(vf_load(highs + i, channels - i), x))
        values = work;
    }
    rt_store(job->out, t, values);
}

static void run_elementwise(const rt_job *job)
{
    const rt_elementwise *p = (const rt_elementwise *)job->params;
    float *buffer = (float *)job->scratch;
    rt_tile t;
    int i;
    t.pixels = 0;
    while (rt_next_tile(job, job->out, RT_TILE, &t)) {
        int count = t.pixels * t.channels;
        float *work = rt_target(job->out, &t, buffer);
        const float *a = rt_load(job->in, &t, work);
        if (job->input_count > 1) {
            const float *b = rt_load(job->in + 1, &t, buffer + RT_TILE);
            if (job->input_count == 2) {
                rt_combine(p->binary, a, b, work, count);
            } else {
                const float *c = rt_load(job->in + 2, &t, buffer + RT_TILE + RT_TILE);
                RT_MAP(
                    work, a, count,
                    vf_if_equal(x, vf_set(0), vf_load(c + i, count - i), vf_load(b + i, count - i)))
            }
            a = work;
        }
        rt_finish_tile(job, &p->finish, NULL, &t, a, buffer, NULL);
    }
}

void RT_NAME(rt_choose_elementwise)(const rt_job *job, rt_choice *choice)
{
    choice->run = run_elementwise;
    choice->scratch_bytes = (rt_u32)job->input_count * RT_TILE * 4;
}
