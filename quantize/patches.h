/* What a convolution reads at some of its output pixels, in the fixed-point net and the float one.
 */
#ifndef TIDLC_QUANTIZE_PATCHES_H
#define TIDLC_QUANTIZE_PATCHES_H

#include "quantize/stream.h"

/* A row for each pixel: first those of the fitted frames, then those of the judges. */
typedef struct {
    int fitted, rows;
    int stride;      /* of `inputs` and `drifts`: whole lanes, padded with zeros */
    float *inputs;   /* by tap, then channel: the fixed-point net's, in steps from the zero point */
    float *drifts;   /* the float net's, less those */
    float *residual; /* [rows, whole lanes of outputs] the drift of what is added to the sums, as
                        real values; otherwise 0 */
} patches;

/* Takes up to `rows` fitted pixels, spread evenly, and the input channels of `groups` groups. */
patches patches_gather(pool *p, const ir_node *conv, const stream *exact, const stream *fixed,
                       sample frames, int rows, int first_group, int groups);

#endif
