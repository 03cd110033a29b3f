/* A rough time for each node on one core with wide vectors. Only its ratios mean anything. */
#ifndef TIDLC_QUANTIZE_LATENCY_H
#define TIDLC_QUANTIZE_LATENCY_H

#include "ir/graph.h"

/* In nanoseconds, for the present storage of its tensors. `weight_bits` is 0 for float weights. */
double estimate_latency(const ir_node *n, int weight_bits);

#endif
