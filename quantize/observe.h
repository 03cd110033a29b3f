/* Streams frames through the net and shows some of its tensors to the caller. Memory does not grow
 * with the number of frames. */
#ifndef TIDLC_QUANTIZE_OBSERVE_H
#define TIDLC_QUANTIZE_OBSERVE_H

#include "quantize/quantizer.h"
#include "quantize/vector.h"

typedef struct {
    ir_tensor **items;
    int count;
} tensor_list;

tensor_list tensors_where(const quantizer *q, pool *p,
                          bool (*wanted)(const quantizer *, const ir_tensor *));

typedef struct {
    tensor_list tensors;
    bool floating;
    int frames;        /* the first so many */
    const char *stage; /* for the progress report; may be NULL */
    size_t (*digest_size)(const ir_tensor *t);
    /* On any worker: sums up one frame of tensor `index`, in a digest that starts as zeros. */
    void (*scan)(void *user, int index, const void *values, void *digest);
    /* For each frame in turn, with a digest for each tensor. */
    void (*merge)(void *user, int turn, void *const *digests);
    void *user;
    bool spread; /* turn i has the frame that spread_frame gives, and not frame i */
} observer;

void observe(const quantizer *q, const observer *o);

size_t tensor_bytes(const ir_tensor *t, bool floating);

/* An order of the fitted frames in which the first few are spread over all, since neighbours in a
 * list may be frames of one video. */
int spread_frame(const quantizer *q, int turn);

/* A buffer for each input. */
void **frame_buffers(const quantizer *q, pool *p, int slots);

/* Reads one frame into place `slot` of each input's buffer. */
void read_frame(const quantizer *q, int frame, void *const *inputs, int slot);

/* Fails unless a tensor's range on a frame is finite. */
void require_finite(const quantizer *q, const ir_tensor *t, range r, int frame);

/* It includes 0, and ignores what is not a number. */
range values_range(const float *values, size_t count);

/* The part of a frame's range that the tensor's readers can tell apart. */
range telling_range(const quantizer *q, const ir_tensor *t, const float *values, range r);

/* Sorts the values, and returns the one at `rank`. */
float ranked(float *values, int count, int rank);

#define HISTOGRAM_BINS 4096

/* Start from zeros and a span that covers all values. */
typedef struct {
    range span;
    uint64_t bins[HISTOGRAM_BINS];
} histogram;

void histogram_add(histogram *h, const float *values, size_t count);

/* The span without so many percent of the values at each end that is not 0. */
range histogram_shrink(const histogram *h, double percent);

#endif
