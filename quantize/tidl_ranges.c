/* TIDL's activation ranges: each frame's extremes or percentiles, blended from frame to frame. */
#include "quantize/observe.h"

#include <math.h>

typedef struct {
    const quantizer *q;
    tensor_list tensors;
    double percent; /* dropped from each tail of a frame */
    double blend;   /* below 0: the running mean */
    bool outliers;  /* the overall extremes, in place of a blend */
    range *ranges;  /* by tensor, as `overall` */
    histogram *overall;
} tracker;

static size_t range_size(const ir_tensor *t)
{
    (void)t;
    return sizeof(range);
}

static size_t histogram_size(const ir_tensor *t)
{
    (void)t;
    return sizeof(histogram);
}

static void scan_range(void *user, int index, const void *values, void *digest)
{
    const tracker *k = user;
    const ir_tensor *t = k->tensors.items[index];
    size_t count = ir_elements(&t->shape);
    range r = telling_range(k->q, t, values, values_range(values, count));
    if (k->percent > 0 && isfinite(r.high - r.low)) {
        histogram h = {.span = r};
        histogram_add(&h, values, count);
        r = histogram_shrink(&h, k->percent);
    }
    *(range *)digest = r;
}

static void blend_ranges(void *user, int frame, void *const *digests)
{
    const tracker *k = user;
    double b = k->blend < 0 || !frame ? 1.0 / (frame + 1) : k->blend;
    for (int i = 0; i < k->tensors.count; i++) {
        range now = *(const range *)digests[i], *r = &k->ranges[i];
        require_finite(k->q, k->tensors.items[i], now, frame);
        *r = k->outliers ? range_union(*r, now)
                         : (range){(float)((1 - b) * r->low + b * now.low),
                                   (float)((1 - b) * r->high + b * now.high)};
    }
}

static void scan_histogram(void *user, int index, const void *values, void *digest)
{
    const tracker *k = user;
    histogram *h = digest;
    h->span = k->ranges[index];
    histogram_add(h, values, ir_elements(&k->tensors.items[index]->shape));
}

static void add_histograms(void *user, int frame, void *const *digests)
{
    (void)frame;
    const tracker *k = user;
    for (int i = 0; i < k->tensors.count; i++) {
        const histogram *h = digests[i];
        k->overall[i].span = h->span;
        for (int bin = 0; bin < HISTOGRAM_BINS; bin++)
            k->overall[i].bins[bin] += h->bins[bin];
    }
}

void tidl_ranges(quantizer *q)
{
    pool *p = pool_new(q->pool);
    const options *keys = q->options;
    bool outliers = q->settings.steps & KEEP_OUTLIERS;
    bool clips = q->settings.steps & CLIP_ACTIVATIONS && !outliers;
    bool pooled = clips && opt_int(keys, OPT_activationRangeMethod, 0, 0) == 1;
    double percent = opt_real(keys, OPT_percentileActRangeShrink, 0, 0.01);
    tracker k = {q, tensors_where(q, p, plan_is_measured), clips && !pooled ? percent : 0,
                 opt_real(keys, OPT_quantRangeUpdateFactor, 0, -1), outliers || pooled};
    k.ranges = POOL_NEW(p, range, k.tensors.count);
    observe(q, &(observer){k.tensors, true, q->fitted, "ranges", range_size, scan_range,
                           blend_ranges, &k});
    if (pooled) {
        k.overall = POOL_NEW(p, histogram, k.tensors.count);
        observe(q, &(observer){k.tensors, true, q->fitted, "histograms", histogram_size,
                               scan_histogram, add_histograms, &k});
    }
    for (int i = 0; i < k.tensors.count; i++) {
        range *shared = &q->ranges[group_of(q, k.tensors.items[i])];
        *shared =
            range_union(*shared, pooled ? histogram_shrink(&k.overall[i], percent) : k.ranges[i]);
    }
    pool_free(p);
}
