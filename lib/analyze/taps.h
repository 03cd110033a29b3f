/* Runs a net as it is, with its chains and its memory plan, and keeps what every layer computes. */
#ifndef TIDLC_ANALYZE_TAPS_H
#define TIDLC_ANALYZE_TAPS_H

#include "analyze/listing.h"

typedef struct {
    const listing *list;
    void **inputs; /* dense buffers for the listing's ports, for the caller to fill */
    struct taps_private *rest;
} taps;

/* `bytes` must stay in place. `isa` may be NULL. */
taps *taps_open(pool *p, span bytes, const char *isa);

/* One inference, on one thread. Ranges that follow the frames start from calibration's each time.
 */
void taps_run(taps *t);

/* The dense output of an item of the listing: as it is stored, or in the source model's units. */
void taps_stored(const taps *t, int id, void *values);
void taps_reals(const taps *t, int id, float *values);
void taps_load(const net_layer *l, const void *stored, float *values); /* from one to the other */

/* The least time that an item's kernels have taken in a run, in seconds. */
double taps_seconds(const taps *t, int id);

#endif
