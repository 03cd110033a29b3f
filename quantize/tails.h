/* How far the extremes of frames not yet seen will reach, and the limit that suits that. */
#ifndef TIDLC_QUANTIZE_TAILS_H
#define TIDLC_QUANTIZE_TAILS_H

#include "base/pool.h"

#define KEPT_PEAKS 32

/* One side of a channel: each frame's largest magnitude. Start from zeros. */
typedef struct {
    int frames;
    double sum, squares;
    float most;
    float kept[KEPT_PEAKS]; /* of the first frames */
} peaks;

void peaks_add(peaks *p, float magnitude);

/* In deviations above its channel's mean, a peak passes `start` with this `chance`, and then by an
 * exponential excess with the mean `excess`. */
typedef struct {
    double start, chance, excess;
    double doubt; /* a deviation that adds to each channel's own */
} tail;

/* The tail that some channels have in common. */
tail tail_of(pool *scratch, const peaks *const *channels, int count);

/* The limit r with the least sum of `weight` times the square of each frame's excess, and the
 * square of the grid's `width`, which grows with r. */
double tail_limit(const tail *t, const peaks *p, double weight, double width);

#endif
