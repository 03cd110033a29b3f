/* Rewrites of the graph. None changes what it computes in float, or removes a pinned rounding. */
#ifndef TIDLC_PASSES_PASSES_H
#define TIDLC_PASSES_PASSES_H

#include "base/options.h"
#include "ir/graph.h"

/* Gives the ports the types, layouts and preprocessing that the options ask for: normalization,
 * NV12 conversion, and an OP_UNARY for each change of storage. Afterwards a port's tensor is F32,
 * or pinned with the type that the caller sees. An integer output whose scale calibration must find
 * has that type, is not pinned and has a count of 0. `images`, which may be NULL, says of each
 * input whether calibration reads images for it. */
void passes_adapt_ports(ir_graph *g, const options *o, const bool *images);

/* The pipeline. Leaves no OP_DECONV. */
void passes_optimize(ir_graph *g, const options *o);

#endif
