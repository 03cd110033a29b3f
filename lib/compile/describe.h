/* The strippable section of a net: its layers in the source model's terms. */
#ifndef TIDLC_COMPILE_DESCRIBE_H
#define TIDLC_COMPILE_DESCRIBE_H

#include "ir/graph.h"

/* One node of the graph that was compiled. It became any number of the runtime's layers: none, if
 * it is only a view. */
typedef struct {
    const char *name;
    const char *const *names; /* all that were merged into it */
    int name_count;
    const char *type;     /* "Conv", "Add", "Pad"... */
    const char *function; /* of its epilogue, or "" */
    int first_layer, layer_count;
    /* Data ids: input port i is i, and the outputs of entry k are input count + k. */
    const int *inputs;
    int input_count;
    ir_shape input_shape, output_shape; /* of the first of each */
    int input_bits, output_bits;
    int weight_bits; /* 0 unless it is a convolution or a matrix product */
    const float *output_scales;
    const int *output_zeros;
    int scale_count;
    int64_t macs;
} net_layer;

typedef struct {
    net_layer *layers;
    int layer_count;
    size_t arena_bytes; /* for one worker, without the tuned kernels' scratch */
} net_description;

net_description net_describe(pool *p, const tidlc_net *net);

#endif
