/* A source model that was built node by node, with its links by number. */
#ifndef TIDLC_OFFLOAD_HOST_GRAPH_H
#define TIDLC_OFFLOAD_HOST_GRAPH_H

#include "frontends/survey.h"

/* Numbers of tensors, by direction. */
typedef struct {
    int *tensors[2];
    int count[2];
} tensor_lists;

typedef struct {
    src_model model;       /* describes every tensor, and has its nodes in running order */
    tensor_lists *links;   /* by node; -1 for an omitted tensor */
    const char **refusals; /* by node: the host's own reason to keep it, or NULL */
    bool *stateful;        /* by node */
    int *producers;        /* by tensor; -1 if there is none */
    int *outputs;          /* the model's */
} host_graph;

/* `t` takes the number of each tensor that a node reads, or writes. */
#define FOR_EACH_LINK(g, node, direction, t)                                                       \
    for (int t##_at = 0, t; t##_at < (g)->links[node].count[direction]; t##_at++)                  \
        if (((t) = (g)->links[node].tensors[direction][t##_at]) >= 0)

#endif
