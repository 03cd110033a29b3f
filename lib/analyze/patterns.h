/* Tells how one tensor differs from another, where the difference has a shape of its own. */
#ifndef TIDLC_ANALYZE_PATTERNS_H
#define TIDLC_ANALYZE_PATTERNS_H

#include "ir/graph.h"

/* Two tensors of one shape, [images, height, width, channels]. */
typedef struct {
    const float *want, *got;
    int images, height, width, channels;
} tensor_pair;

/* With `planar`, the channels are axis 1 of 4, and the values are copied. */
tensor_pair pair_of(pool *p, const float *want, const float *got, const ir_shape *s, bool planar);

typedef struct {
    const char *kind; /* negated, swapped, factor, affine, shifted or borders; NULL for none */
    const char *what; /* "channel 3 is negated" */
    const char *hint; /* its usual cause */
} pattern;

/* `rounded` leaves out what coarse weights do as well: they scale and shift channels, and err
 * differently at the borders. */
pattern pattern_find(pool *p, const tensor_pair *t, bool rounded);

#endif
