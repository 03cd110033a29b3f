/* Fits a layer's last step to the integer epilogue of reference/requant.h. */
#include "compile/lower.h"

#include "runtime/lanes/lanes.h"

#include <math.h>

#define SURE_RANGE 16384.0 /* what the first product always reaches before it saturates */

sum_spec new_sum_spec(compiler *c, int channels, int groups, const ir_epilogue *e,
                      const ir_quant *out)
{
    double *room = POOL_NEW(c->pool, double, 3 * (size_t)channels);
    return (sum_spec){channels, groups, room, room + channels, room + 2 * (ptrdiff_t)channels, 0,
                      e,        out,    NULL};
}

int padded_index(const sum_spec *s, int channel)
{
    int size = s->channels / s->groups;
    return channel / size * RT_ROUND_UP(size, RT_BLOCK) + channel % size;
}

int padded_count(const sum_spec *s)
{
    return padded_index(s, s->channels);
}

rt_finish make_finish(compiler *c, const ir_epilogue *e, int channels)
{
    return (rt_finish){e->function,
                       e->a,
                       e->b,
                       e->slopes ? writer_copy(&c->writer, e->slopes, (size_t)channels, 4) : 0,
                       e->low,
                       e->highs ? INFINITY : e->high,
                       e->highs ? writer_copy(&c->writer, e->highs, (size_t)channels, 4) : 0};
}

/* A function as max(x, 0) + curve(|x|), or as centre + sign(x) curve(|x|), where the curve is flat
 * from `domain` on; or a hard swish with its knee there. */
typedef struct {
    rt_requant_kind kind;
    double domain, centre;
    double x_unit, y_unit;
} shape;

static shape shape_of(const sum_spec *s)
{
    const ir_epilogue *e = s->epilogue;
    bool hard = e->a > 0 && e->b == 0.5F;
    double knee = 0.5 / e->a * RT_SEGMENTS / (RT_SEGMENTS - 1); /* on the last segment's start */
    switch (e->function) {
    case FN_IDENTITY: return (shape){s->residual ? RT_LINEAR : RT_PLAIN};
    case FN_LEAKY: return (shape){RT_SLOPES};
    case FN_SILU: return (shape){e->a > 0 ? RT_EVEN : RT_REAL, 10 / e->a};
    case FN_GELU:
    case FN_GELU_TANH: return (shape){RT_EVEN, 4.5};
    case FN_HARD_SWISH: return (shape){hard ? RT_GATED : RT_REAL, 0.5 / e->a};
    case FN_SIGMOID: return (shape){RT_ODD, 10, 0.5};
    case FN_TANH: return (shape){RT_ODD, 5};
    case FN_HARD_SIGMOID: return (shape){hard ? RT_ODD : RT_REAL, knee, 0.5};
    default: return (shape){RT_REAL};
    }
}

/* The values before the residual add that can still change the output. */
static void useful_range(const sum_spec *s, int channel, double *low, double *high)
{
    double scale = scale_at(s->out, channel), zero = zero_at(s->out, channel);
    *low = (-1 - zero) * scale;
    *high = (256 - zero) * scale;
    if (s->residual) {
        *low -= (255 - zero_at(s->residual, channel)) * scale_at(s->residual, channel);
        *high += zero_at(s->residual, channel) * scale_at(s->residual, channel);
    }
}

/* Picks a channel's unit of x: as fine as its range allows, with 2^bits to a segment or the knee.
 * Returns those bits, or -1. */
static int fit_unit(const sum_spec *s, int channel, shape *f)
{
    double low, high, length = f->kind == RT_GATED ? f->domain : f->domain / RT_SEGMENTS;
    useful_range(s, channel, &low, &high);
    double least = MAX(f->domain, f->kind == RT_ODD ? 0 : high + 0.3) / SURE_RANGE;
    int bits = MIN(ilogb(length / MAX(least, s->unit[channel] * 1.0001)), 14);
    f->x_unit = ldexp(length, -bits);
    return bits < (f->kind == RT_GATED ? 0 : 1) ? -1 : bits;
}

/* Interpolates each segment at its Chebyshev points. */
static void fit_curve(const sum_spec *s, shape *f, int16_t *terms)
{
    f->y_unit = f->kind == RT_EVEN ? f->domain / SURE_RANGE / 8 : (1 - f->centre) / 32000;
    const double side = sqrt(3) / 4;
    for (int k = 0; k < RT_SEGMENTS; k++) {
        float x[3], y[3];
        double v[3];
        for (int i = 0; i < 3; i++)
            x[i] = (float)((k + 0.5 + (i - 1) * side) * f->domain / RT_SEGMENTS);
        rt_apply((int)s->epilogue->function, s->epilogue->a, s->epilogue->b, x, y, 3);
        for (int i = 0; i < 3; i++)
            v[i] = ((double)y[i] - (f->kind == RT_EVEN ? x[i] : f->centre)) / f->y_unit;
        double bend = (v[0] - 2 * v[1] + v[2]) / (2 * side * side),
               slope = (v[2] - v[0]) / (2 * side);
        terms[k] = (int16_t)lrint(v[1] - slope / 2 + bend / 4);
        terms[RT_SEGMENTS + k] = (int16_t)lrint(slope - bend);
        terms[2 * RT_SEGMENTS + k] = (int16_t)lrint(bend);
    }
}

enum { BIAS, SCALE, LIMITS, REST, GAINS, ARRAYS };

static int32_t halves(double high, double low)
{
    return (int32_t)((uint32_t)lrint(high) << 16 | ((uint32_t)lrint(low) & 0xffff));
}

/* The first step: v = real value / v_unit + lift, with a multiplier of `bits` bits or more. */
static bool fit_product(const sum_spec *s, int channel, double v_unit, double lift, int bits,
                        int32_t *words)
{
    double ratio = s->unit[channel] / v_unit;
    if (!(ratio > 0x1p-40 && ratio < 1))
        return false;
    int shift = MIN(MAX(bits - 16 - ilogb(ratio), 0), 31);
    double multiplier = MIN(rint(ldexp(ratio, 15 + shift)), 32767);
    double rest =
        rint(s->offset[channel] / s->unit[channel] + ldexp(lift / multiplier, 15 + shift)) +
        floor(ldexp(0.5, shift));
    /* A channel whose offset always saturates it does so with a smaller one too. */
    double room = 0x1p31 - 1 - s->reach;
    if (fabs(rest) > room && room - s->reach >= ldexp(1, 15 + shift))
        rest = copysign(floor(room), rest);
    if (!(fabs(rest) <= room))
        return false;
    words[BIAS] = (int32_t)(uint32_t)(int64_t)(rest + s->start[channel]); /* sums wrap */
    words[SCALE] = halves(multiplier, shift);
    return true;
}

static bool fit_channel(const sum_spec *s, shape f, int channel, int32_t *words)
{
    const ir_epilogue *e = s->epilogue;
    double scale = scale_at(s->out, channel), zero = zero_at(s->out, channel), low, high;
    float inverse = 1 / (float)scale, top = e->highs ? e->highs[channel] : e->high;
    double most = RT_CLAMP(rintf(top * inverse) + zero, 0, 255);
    words[LIMITS] = (int)most << 8 | (int)RT_CLAMP(rintf(e->low * inverse) + zero, 0, most);
    /* Few bits in the multiplier leave fraction bits in what it multiplies, so that the one
     * rounding that matters is the last. */
    if (f.kind == RT_PLAIN)
        return fit_product(s, channel, scale, zero, 11, words);

    int bits = f.kind >= RT_GATED ? fit_unit(s, channel, &f) : 0;
    if (bits < 0)
        return false;
    double gain[2] = {f.kind == RT_GATED ? -1 : 1, f.kind == RT_ODD ? -1 : 1};
    if (f.kind == RT_GATED || f.kind == RT_EVEN) {
        gain[1] = f.y_unit / f.x_unit;
        f.y_unit = f.x_unit;
    }
    useful_range(s, channel, &low, &high);
    if (f.kind == RT_SLOPES) {
        gain[1] = e->slopes ? e->slopes[channel] : e->a;
        double below = gain[1] ? (gain[1] > 0 ? -low : high) / fabs(gain[1]) : 0;
        double reach = MAX(high, MIN(below, 16 * (high - low)));
        f.x_unit = f.y_unit = MAX(reach / SURE_RANGE, s->unit[channel] * 1.0001);
    }
    /* As many fraction bits as leave room for the residual, and keep each factor below 1. */
    double ratio = s->residual ? scale_at(s->residual, channel) / scale : 0;
    double factor = f.kind == RT_LINEAR ? s->unit[channel] : f.y_unit * MAX(1, fabs(gain[1]));
    double finest = MAX(256 / SURE_RANGE * MAX(ratio, 1), 1.0001 * factor / scale);
    if (!(finest < (s->residual ? 0.5 : 1)))
        return false;
    /* The last multiplier may be larger, if that makes the offset a nearly whole number. */
    double v_unit = 0, lift = 0.5;
    for (int least = (int)ceil(finest * 32768), last = MIN(least, 32767);
         last <= MIN(least * 5 / 4, 32767); last += 1 + least / 256) {
        double unit = last * scale / 32768, residual = rint(ratio * 256 * 32768 / last);
        double offset = (zero * scale + f.centre) / unit -
                        (s->residual ? zero_at(s->residual, channel) * residual / 256 : 0);
        if (!v_unit || fabs(remainder(offset, 1)) < fabs(remainder(lift, 1))) {
            v_unit = unit;
            lift = offset;
            words[REST] = halves(residual, last);
        }
        if (f.kind == RT_LINEAR || fabs(remainder(lift, 1)) * v_unit < 0.01 * scale)
            break;
    }
    if (f.kind == RT_LINEAR)
        return fit_product(s, channel, v_unit, lift, 15, words);
    words[LIMITS] |= halves(lift, 0);
    words[GAINS] = halves(gain[0] * f.y_unit / v_unit * 32768, gain[1] * f.y_unit / v_unit * 32768);
    bool fits = fabs(lift) < SURE_RANGE + 256 && fit_product(s, channel, f.x_unit, 0, 15, words);
    words[SCALE] |= bits << 8;
    return fits;
}

bool fit_requant(compiler *c, const sum_spec *s, rt_requant *r)
{
    shape f = shape_of(s);
    int16_t terms[3 * RT_SEGMENTS];
    *r = (rt_requant){RT_REAL};
    if (f.kind == RT_REAL || !is_fixed_u8(c, s->out) ||
        (s->residual && !is_fixed_u8(c, s->residual)))
        return false;
    if (f.kind >= RT_EVEN)
        fit_curve(s, &f, terms);
    size_t count = (size_t)padded_count(s);
    int32_t *arrays = POOL_NEW(c->pool, int32_t, ARRAYS * count);

    for (int i = 0; i < s->channels; i++) {
        int32_t words[ARRAYS] = {0};
        if (!fit_channel(s, f, i, words))
            return false;
        r->clamps |= (words[LIMITS] & 0xffff) != 0xff00;
        for (size_t k = 0; k < ARRAYS; k++)
            arrays[k * count + (size_t)padded_index(s, i)] = words[k];
    }
    rt_ref *refs[ARRAYS] = {&r->bias, &r->scale, &r->limits, &r->rest, &r->gains};
    bool used[ARRAYS] = {true, true, r->clamps || f.kind != RT_PLAIN, f.kind >= RT_LINEAR,
                         f.kind >= RT_SLOPES};
    for (size_t k = 0; k < ARRAYS; k++)
        *refs[k] = used[k] ? writer_copy(&c->writer, arrays + k * count, count, 4) : 0;
    r->curve = f.kind >= RT_EVEN ? writer_copy(&c->writer, terms, COUNT_OF(terms), 2) : 0;
    r->kind = f.kind;
    return true;
}
