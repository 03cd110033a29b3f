/* The float function of a graph, one node at a time, on values that may come from anywhere. */
#ifndef TIDLC_ANALYZE_REFERENCE_H
#define TIDLC_ANALYZE_REFERENCE_H

#include "ir/graph.h"

typedef struct reference reference;

/* The nodes must stay as they are. Tensors marked in `kept`, by id, keep their values to the end.
 */
reference *reference_new(pool *p, const ir_graph *g, const bool *kept);

/* Room for one pass through the nodes: real values, by tensor id. A tensor's room is used again
 * after its last reader. */
float **reference_values(const reference *r, pool *p);

/* Computes a node's outputs into `to`, from its inputs in `from`. The two may be the same. */
void reference_step(const reference *r, const ir_node *n, float *const *from, float *const *to);

#endif
