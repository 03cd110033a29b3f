/* The folder that the compile phase leaves: a net for each subgraph, and an index that ties them to
 * the model, the options and each other. */
#ifndef TIDLC_OFFLOAD_ARTIFACTS_H
#define TIDLC_OFFLOAD_ARTIFACTS_H

#include "offload/partition.h"

typedef struct {
    partition parts;
    span *nets; /* by subgraph */
} artifacts;

/* `given` are the options of the open runtimes, which name the folder. */
bool artifacts_exist(pool *p, const options *given);

/* Fails if they are damaged, or are of another model or of other options. */
artifacts artifacts_read(pool *p, const host_graph *g, const options *given);

/* Makes the folder, and fails unless ours could be written there without harm. */
void artifacts_check_folder(pool *p, const options *given);

/* The values of outputNetFile and outputParamsFile. */
const char *artifacts_net_path(pool *p, const options *given, int subgraph);
const char *artifacts_descriptor_prefix(pool *p, const options *given, int subgraph);

/* The index and the report, once the nets are written. */
void artifacts_write_index(pool *p, const host_graph *g, const options *given, const artifacts *a);

#endif
