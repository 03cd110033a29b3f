/* Sets of channels that must be treated alike, across tensors. A channel is an index of a tensor's
 * last axis. Join what belongs together, then call channels_finish. */
#ifndef TIDLC_QUANTIZE_CHANNELS_H
#define TIDLC_QUANTIZE_CHANNELS_H

#include "ir/graph.h"

typedef struct {
    bool split; /* otherwise all channels of a tensor are in one set from the start */
    int *first; /* by tensor id: its place in `set` */
    int *set;
    int size;
    int count; /* of sets, once finished. They are numbered in the order of the tensors */
} channel_sets;

channel_sets *channels_new(pool *p, const ir_graph *g, bool split);

/* Joins all channels of a tensor. */
void channels_merge(channel_sets *s, const ir_tensor *t);

/* Joins each channel of a node's output with those of its input `index` that it takes values
 * from. The node moves values, or works on each channel by itself. */
void channels_follow(channel_sets *s, const ir_node *n, int index);

void channels_finish(channel_sets *s);

int common_divisor(int a, int b);

static inline int channel_set(const channel_sets *s, const ir_tensor *t, int channel)
{
    return s->set[s->first[t->id] + (s->split ? channel : 0)];
}

#endif
