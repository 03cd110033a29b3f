/* The division of a host's graph into subgraphs, each of which becomes a net. */
#ifndef TIDLC_OFFLOAD_PARTITION_H
#define TIDLC_OFFLOAD_PARTITION_H

#include "offload/host_graph.h"

enum { ON_HOST = -1 };

typedef struct {
    int *homes;           /* by node: its subgraph, or ON_HOST */
    const char **reasons; /* by node, for those on the host */
    tensor_lists *ports;  /* by subgraph */
    int count;
} partition;

/* The fewest subgraphs that the survey and the options allow, in running order. No path leaves one
 * and comes back to it. */
partition partition_graph(pool *p, const host_graph *g, const survey *s, const options *o);

/* One subgraph with every node, whether it is supported or not. */
partition partition_whole(pool *p, const host_graph *g);

/* The model of one subgraph, whose inputs have these shapes. It shares memory with the graph. */
const src_model *partition_model(pool *p, const host_graph *g, const partition *parts, int subgraph,
                                 const ir_shape *shapes);

/* Its first line is a summary. */
char *partition_report(pool *p, const host_graph *g, const partition *parts);

#endif
