/* The strippable section of a net: its layers in the source model's terms. */
#ifndef TIDLC_COMPILE_DESCRIBE_H
#define TIDLC_COMPILE_DESCRIBE_H

#include "compile/device.h"
#include "ir/graph.h"

/* Where elements lie in a buffer, in bytes, as if nothing had become a ring or shared its memory.
 * Buffer i is port i. */
typedef struct {
    int buffer, offset;
    int stride[IR_MAX_RANK];
} net_place;

/* One output of one of the runtime's layers, with strides for its RT_AXES. */
typedef struct {
    int layer, output;
    net_place place;
} net_write;

/* A buffer as it was planned. */
typedef struct {
    int region, offset, bytes;
    int first, last; /* the runtime's layers that use it; -1 if none does */
} net_buffer;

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
    int constant_bytes; /* that it adds to the net */
    /* Its first output. */
    net_place place;
    int output_type;
    int planar;           /* it has a port's NCHW layout; other images are channels-last */
    const float *factors; /* see ir_tensor */
    int factor_count;
} net_layer;

typedef struct {
    net_layer *layers;
    int layer_count;
    size_t arena_bytes; /* of tensors and rings on all levels, for one worker */
    int live_bytes;     /* the most that the first level holds at one time */
    device device;      /* without a name, if it was compiled for none */
    const net_write *writes;
    const net_buffer *buffers;
    int write_count, buffer_count;
    const int *outputs; /* the data id of each output port; -1 for a constant */
    int output_count;
    span archive; /* see archive.h */
} net_description;

/* A net that has just been compiled. */
const tidlc_net *net_open(pool *p, span bytes);

/* The scratch that lets a net run on the reference kernels, and on those of the DSPs. */
uint32_t net_portable_scratch(const tidlc_net *net);

net_description net_describe(pool *p, const tidlc_net *net);

/* The chain that holds a layer of the runtime, or -1. */
int net_chain_of(const tidlc_net *net, int index);

#endif
