/* Sums of errors over any number of frames, in memory that depends only on the channels. */
#ifndef TIDLC_ANALYZE_TALLY_H
#define TIDLC_ANALYZE_TALLY_H

#include "analyze/listing.h"

typedef struct {
    int channels;
    size_t run; /* neighbouring values of one channel: 1 unless the tensor is planar */
    double *signal, *noise;
} tally;

tally tally_new(pool *p, const ir_shape *s, bool planar);

/* Infinities count as no signal, and as no error where both have them. */
void tally_add(tally *t, const float *want, const float *got, size_t count);

double tally_noise(const tally *t);
double tally_ratio(const tally *t); /* noise over signal */
double tally_db(const tally *t);
double ratio_db(double ratio); /* within VERIFY_EXACT_DB of 0, also for a NaN */

/* The channel with the lowest SQNR. Those that are nearly dead are not taken at their word. */
int tally_worst_channel(pool *p, const tally *t, double *db);

/* How many times the strongest channel's amplitude is the median one's, after dividing by the
 * layer's factors. */
double tally_outlier(pool *p, const tally *t, const net_layer *l, int *channel);

#define HISTOGRAM_BINS 60
#define HISTOGRAM_MARGIN 10 /* bins on either side of the range; the outermost take the rest */

/* Where real values lie in the range that a layer can store: for one in float, that of its first
 * frame. Each channel is measured against its own range. */
typedef struct {
    int channels;
    float *low, *high, *step; /* by channel */
    bool fixed;
    double count, saturated, clipping_noise;
    double overshoot; /* the factor by which the ranges would have to grow */
    double bins[HISTOGRAM_BINS];
} coverage;

coverage coverage_new(pool *p, const net_layer *l);
void coverage_add(coverage *c, const float *values, size_t count);
float coverage_clamp(const coverage *c, size_t index, float value); /* of the tensor's elements */

#endif
