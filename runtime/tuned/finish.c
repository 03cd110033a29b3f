#include "runtime/tuned/finish.h"

#include "runtime/lanes/maths.h"

typedef struct {
    vf factor, offset;
} scaling;

RT_INLINE scaling load_scaling(const rt_job *job, const real_sums *s, int c)
{
    float gain = job->in->gain ? job->in->gain->value : 1;
    return (scaling){s->unit ? vf_load(s->unit + c, LANES) * gain : vf_set(1),
                     s->offset ? vf_load(s->offset + c, LANES) : vf_set(-0.0F)};
}

RT_INLINE vf load_sum(const float *p, bool whole, scaling by)
{
    vf x = vf_load(p, LANES);
    return (whole ? vf_from_int(vf_bits(x)) : x) * by.factor + by.offset;
}

/* To dense values, if `dense` is not NULL; or else in place. */
static void scale_sums(const rt_job *job, const rt_tile *t, const real_sums *s, float *dense)
{
    for (int c = 0; c < t->channels; c += LANES) {
        scaling by = load_scaling(job, s, c);
        float *from = s->values + c, *to = dense ? dense + c : from;
        ptrdiff_t stride = s->stride, step = dense ? t->channels : stride;
        int n = dense ? t->channels - c : LANES;
        for (int k = t->pixels; k > 0; k--, from += stride, to += step)
            vf_store(to, load_sum(from, s->whole, by), n);
    }
}

static bool is_simple(const rt_plane *p)
{
    return !p || (!p->gain && p->channel_step == p->size && has_simple_grid(p));
}

/* The scales (part 0), their reciprocals (1) or the zero points (2) of some channels. */
RT_INLINE vf load_grid(const rt_plane *p, int part, int c, int n)
{
    if (p->type == TIDLC_F32)
        return vf_set(0);
    return p->grid_axis ? vf_load(p->grid + part * p->channels + c, n) : vf_set(p->grid[part]);
}

/* All that follows the function, for one vector of channels. Without `extras` there is no
 * residual or slope, and no NaN that must become an integer. */
RT_INLINE void store_channels(const rt_job *job, const rt_tile *t, const real_sums *s, int c, int n,
                              int type, bool extras)
{
    const rt_finish *f = s->finish;
    const rt_plane *other = extras ? s->residual : NULL;
    const float *from = s->values + c;
    scaling by = load_scaling(job, s, c);
    c += t->c;
    rt_u8 *out = rt_pixel(job->out, t->y, t->x) + c * job->out->size;
    const rt_u8 *residual = other ? rt_pixel(other, t->y, t->x) + c * other->size : NULL;
    vf low = vf_set(f->low), high = vf_set(f->high), zero = load_grid(job->out, 2, c, n);
    vf inverse = load_grid(job->out, 1, c, n), slope = vf_set(f->a);
    vf other_scale = other ? load_grid(other, 0, c, n) : low;
    vf other_zero = other ? load_grid(other, 2, c, n) : low;
    bool whole = s->whole, leaks = extras && (f->slopes || f->function == FN_LEAKY);
    if (f->slopes)
        slope = vf_load(RT_ITEMS(job, float, f->slopes) + c, n);
    if (f->highs)
        high = vf_min(vf_load(RT_ITEMS(job, float, f->highs) + c, n), high);
    ptrdiff_t stride = s->stride, step = job->out->step;
    if (!extras && type != TIDLC_F32) { /* clamps of integers leave the multipliers free */
        vi base = vf_bits(RT_ROUNDER - zero);
        vi least = vi_quantize(low, type, inverse, zero) + base;
        vi most = vi_quantize(high, type, inverse, zero) + base;
        for (int k = t->pixels; k > 0; k--, from += stride, out += step) {
            vi x = vf_bits(load_sum(from, whole, by) * inverse + RT_ROUNDER);
            x = vi_min(vi_max(x, least), most) - base;
            type == TIDLC_U8 ? vi_store_u8(out, x, n) : vi_store_s16((rt_s16 *)out, x, n);
        }
        return;
    }
    for (int k = t->pixels; k > 0; k--, from += stride, out += step) {
        vf x = load_sum(from, whole, by);
        if (leaks)
            x = vf_if_less(x, vf_set(0), x * slope, x);
        if (other) {
            x = x + vf_load_stored(residual, other->type, other_scale, other_zero, n);
            residual += other->step;
        }
        vf_store_stored(out, type, vf_min(high, vf_max(low, x)), inverse, zero, n);
    }
}

RT_INLINE void store_tile(const rt_job *job, const rt_tile *t, const real_sums *s, int type)
{
    int function = s->finish->function;
    bool nan = type != TIDLC_F32 && (job->in->type == TIDLC_F32 || function > FN_GELU_TANH);
    bool extras = s->residual || s->finish->slopes || function == FN_LEAKY || nan;
    for (int c = 0; c < t->channels; c += LANES) {
        if (extras || t->channels - c < LANES)
            store_channels(job, t, s, c, t->channels - c, type, true);
        else
            store_channels(job, t, s, c, LANES, type, false);
    }
}

void rt_finish_sums(const rt_job *job, const rt_tile *t, const real_sums *sums)
{
    const rt_finish *f = sums->finish;
    real_sums s = *sums;
    /* A function of a few channels is cheaper on dense values. */
    if (!is_simple(job->out) || !is_simple(s.residual) ||
        (f->function && 2 * t->channels <= LANES)) {
        _Alignas(VBYTES) float buffer[MOST_SUMS], spare[MOST_SUMS];
        scale_sums(job, t, &s, buffer);
        rt_finish_tile(job, f, s.residual, t, buffer, buffer, spare);
        return;
    }
    if (f->function > FN_LEAKY && !f->slopes) {
        int length = RT_ROUND_UP(t->channels, LANES), runs = length < s.stride ? t->pixels : 1;
        if (s.unit || s.offset || s.whole)
            scale_sums(job, t, &s, NULL);
        for (float *run = s.values; run < s.values + runs * s.stride; run += s.stride)
            rt_apply(f->function, f->a, f->b, run, run, length * t->pixels / runs);
        s.unit = s.offset = NULL;
        s.whole = false;
    }
    BY_TYPE(job->out->type, store_tile, job, t, &s);
}
