/* From a graph to the bytes of a net. Any mix of storage compiles: conversions are added where a
 * kernel needs them. */
#ifndef TIDLC_COMPILE_COMPILE_H
#define TIDLC_COMPILE_COMPILE_H

#include "ir/graph.h"

typedef struct {
    bool floating; /* ignores storage and integer weights, except what is pinned */
    enum { CHAINS_FASTEST, CHAINS_NONE, CHAINS_LONGEST } chains; /* the last goes row by row */
    bool exact;     /* even float layers give the same bits everywhere, as in a fixed-point net */
    bool transient; /* for running at once: no layer descriptions, and no ranges that move */
    size_t budget;  /* if not 0, the most bytes that an instance of one worker may take */
    const struct device *device; /* if not NULL, the net is planned for its memory levels */
    const int *ddr_layers;       /* data ids (see describe.h) that stay in its DDR */
    int ddr_layer_count;
} compile_options;

/* What the keys about bits and memory ask for. */
struct options;
compile_options compile_options_from(pool *p, const struct options *o);

/* The nodes that lead from `inputs` to `outputs`, which may be any tensors of the graph. Each is a
 * dense port in its own storage. The result is one block of `p`. */
span compile_part(pool *p, const ir_graph *g, ir_tensor *const *inputs, int input_count,
                  ir_tensor *const *outputs, int output_count, const compile_options *o);

/* The whole graph, with its own ports. */
span compile_graph(pool *p, const ir_graph *g, const compile_options *o);

/* A tensor's storage under these options. */
ir_quant compile_storage(const ir_tensor *t, const compile_options *o);

#endif
