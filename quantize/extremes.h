/* How each channel's extremes vary between the fitted frames, in the float net. */
#ifndef TIDLC_QUANTIZE_EXTREMES_H
#define TIDLC_QUANTIZE_EXTREMES_H

#include "quantize/observe.h"
#include "quantize/tails.h"

typedef struct {
    peaks sides[2]; /* below 0, and above */
    double nonzero; /* values, less those that only repeat a neighbour */
    bool varies;    /* within a frame */
    int awake;      /* frames with a value that is not 0 */
    float gap;      /* the least difference between neighbours; 0 in a deep tensor */
    range now;      /* of the frame in hand */
    range ever;     /* of all frames, odd ones too */
} tally;

typedef struct extremes {
    const quantizer *q;
    tensor_list tensors;
    const channel_sets *sets[2]; /* the channels and the groups */
    tally *tallies[2];           /* by set */
    int *groups[2];              /* by tally */
    float *most;                 /* by group: the widest range that a frame may claim */
    float excess; /* the most that one passed it by, as a ratio; where, and on which frame */
    int odd_group, odd_frame;
} extremes;

#endif
