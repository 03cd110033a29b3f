/* A sample of frames on its way through the graph, one node at a time. It holds only the tensors
 * that later nodes read. */
#ifndef TIDLC_QUANTIZE_STREAM_H
#define TIDLC_QUANTIZE_STREAM_H

#include "quantize/quantizer.h"

/* Some of the frames: first those to fit on, then those that judge. */
typedef struct {
    int fitted, judges;
} sample;

/* As many as there are, up to these numbers and what memory allows. */
sample sample_of(const quantizer *q, int fitted, int judges);

typedef struct {
    const quantizer *q;
    pool *pool;
    bool floating;
    int frames;
    void **values; /* by tensor id: frame after frame, in the tensor's storage; or NULL */
    struct stream_private *rest;
} stream;

stream *stream_open(const quantizer *q, pool *p, sample frames, bool floating);

/* Runs the next node, if a later one needs its results. Nodes in the tail are left out. */
void stream_step(stream *s, const ir_node *n);

/* Runs on to tensors further down, without advancing. Their values belong to `p`. */
void **stream_peek(const stream *s, pool *p, ir_tensor *const *tensors, int count);

#endif
