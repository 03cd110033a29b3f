/* Models that arrive node by node, as they do in a delegate or an execution provider.
 *
 * A graph collects the nodes, in the terms of their own framework. An importer takes it in place of
 * a file. An offload does all that a host's plug-in needs: it divides the graph between the host
 * and tidlc, calibrates, keeps the nets in a folder, and runs them. The rules of tidlc.h apply. */
#ifndef TIDLC_GRAPH_H
#define TIDLC_GRAPH_H

#include <tidlc/tidlc.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The graph ---- */

typedef struct tidlc_graph tidlc_graph;

/* The numbers of modelType. */
enum { TIDLC_MODEL_ONNX = 2, TIDLC_MODEL_TFLITE = 3 };

typedef struct tidlc_tensor {
    size_t struct_size;
    const char *name; /* one that is missing or taken gets "#<number>" appended */
    int type;         /* TIDLC_F32 and so on; -1 for any other */
    int rank;         /* -1 if it is unknown */
    const int *dims;  /* -1 for an unknown size */

    /* A constant's elements, in C order. NULL for any other tensor. */
    const void *data;
    size_t bytes;
    int borrowed; /* not 0: the data outlives the graph, which then makes no copy */

    /* TFLite's quantization: no scale, one, or one for each index of `axis`. */
    int scale_count;
    int axis;
    const float *scales;
    const int *zero_points;
} tidlc_tensor;

typedef struct tidlc_node {
    size_t struct_size;
    const char *name;   /* NULL or empty: that of its first output */
    const char *type;   /* "Conv", "CONV_2D" */
    const char *domain; /* NULL or empty for the framework's own operators */
    int version;        /* of the operator, or of its operator set */
    int input_count;
    int output_count;
    const int *inputs; /* numbers of tensors; -1 for one that is omitted */
    const int *outputs;
    const char *refusal; /* NULL, or why the host must keep this node */
    int stateful;        /* not 0: the host keeps it, and runs all such nodes in their order */
} tidlc_node;

/* What an attribute's values are: int64_t, float, const char *, or one tidlc_tensor. */
enum {
    TIDLC_ATTRIBUTE_INTS = 0,
    TIDLC_ATTRIBUTE_REALS = 1,
    TIDLC_ATTRIBUTE_TEXTS = 2,
    TIDLC_ATTRIBUTE_TENSOR = 3
};

/* `name` stands for the model in messages. */
TIDLC_API tidlc_status tidlc_graph_create(int model_type, const char *name, tidlc_graph **graph);
TIDLC_API void tidlc_graph_destroy(tidlc_graph *graph); /* takes NULL */
TIDLC_API const char *tidlc_graph_message(const tidlc_graph *graph);

/* Tensors and nodes are numbered from 0 as they are added, and all is copied. A tensor that has no
 * data and that no node writes is an input of the graph. `number` may be NULL. */
TIDLC_API tidlc_status tidlc_graph_add_tensor(tidlc_graph *graph, const tidlc_tensor *tensor,
                                              int *number);
TIDLC_API int tidlc_graph_find_tensor(const tidlc_graph *graph, const char *name); /* or -1 */

/* A constant's elements; NULL for any other tensor. */
TIDLC_API const void *tidlc_graph_constant(const tidlc_graph *graph, int tensor, size_t *bytes);

/* Nodes come in an order in which they can run. */
TIDLC_API tidlc_status tidlc_graph_add_node(tidlc_graph *graph, const tidlc_node *node);

/* For the last node, by the name that ONNX or TFLite's schema gives it. The value of one of
 * TFLite's enumerations is a text, such as "SAME". */
TIDLC_API tidlc_status tidlc_graph_add_attribute(tidlc_graph *graph, const char *name, int kind,
                                                 const void *values, int count);

/* A node as TFLite's interpreter holds it, with all its attributes. `code` is its builtin code, and
 * `data` its builtin_data. A custom operator has its name in node->type, and `bytes` of
 * custom_initial_data. */
TIDLC_API tidlc_status tidlc_graph_add_tflite_node(tidlc_graph *graph, const tidlc_node *node,
                                                   int code, const void *data, size_t bytes);

TIDLC_API tidlc_status tidlc_graph_add_output(tidlc_graph *graph, int tensor);

/* TIDLC_OK if a net would compute this node as its framework does, with the shapes and constants
 * that it has in this graph. Otherwise TIDLC_ERROR_UNSUPPORTED, and the message says why. The first
 * call after a change answers for all nodes, so build first and ask afterwards. */
TIDLC_API tidlc_status tidlc_graph_supports(tidlc_graph *graph, int node);

/* In place of a model file. The graph can no longer change, and must outlive the importer. */
TIDLC_API tidlc_status tidlc_importer_load_graph(tidlc_importer *importer, tidlc_graph *graph);

/* ---- The offload: the subgraphs of a host's graph that tidlc runs ---- */

typedef struct tidlc_offload tidlc_offload;

TIDLC_API tidlc_status tidlc_offload_create(tidlc_offload **offload);

/* Takes NULL. Logs a warning if the compile phase had too few frames to write its artifacts. */
TIDLC_API void tidlc_offload_destroy(tidlc_offload *offload);
TIDLC_API const char *tidlc_offload_message(const tidlc_offload *offload);

/* The log gets warnings, and with debug_level also notes and the report. */
TIDLC_API tidlc_status tidlc_offload_set_callbacks(tidlc_offload *offload, tidlc_log_fn *log,
                                                   tidlc_progress_fn *progress, void *user);

/* An option of the open runtimes, or an import key that leaves the inputs and outputs as they are.
 * NULL or an empty value unsets it. Options come before the graph. */
TIDLC_API tidlc_status tidlc_offload_set_option(tidlc_offload *offload, const char *key,
                                                const char *value);

/* Chooses the subgraphs: those of the artifacts if they fit the graph, else the fewest possible.
 * The graph can no longer change, and must outlive the offload. */
TIDLC_API tidlc_status tidlc_offload_partition(tidlc_offload *offload, tidlc_graph *graph);

TIDLC_API int tidlc_offload_subgraph_count(const tidlc_offload *offload);
TIDLC_API int tidlc_offload_subgraph_of(const tidlc_offload *offload, int node); /* -1: the host */

/* The numbers of the tensors that a subgraph takes from the host, or gives to it. */
TIDLC_API const int *tidlc_offload_tensors(const tidlc_offload *offload, int subgraph,
                                           int direction, int *count);

/* Lists the subgraphs, and each node that is left to the host with the reason. */
TIDLC_API tidlc_status tidlc_offload_report(tidlc_offload *offload, const char **answer);

/* Begins the phase that the options ask for. Fails if that needs artifacts, and they are missing,
 * damaged or another model's. `threads` counts unless num_threads is set; 0 is one a processor. */
TIDLC_API tidlc_status tidlc_offload_open(tidlc_offload *offload, int threads);

/* Give each input its present shape, then ask for those of the outputs, which makes the net if
 * need be. `dims` has room for TIDLC_MAX_RANK. A calibrated net refuses any shapes but its own. */
TIDLC_API tidlc_status tidlc_offload_set_shape(tidlc_offload *offload, int subgraph, int input,
                                               int rank, const int *dims);
TIDLC_API tidlc_status tidlc_offload_get_shape(tidlc_offload *offload, int subgraph, int output,
                                               int *rank, int *dims);

/* One inference, on dense buffers of the tensors' own types and those shapes. In the compile phase
 * it runs in float and keeps the inputs, and the last such run calibrates and writes the nets. */
TIDLC_API tidlc_status tidlc_offload_run(tidlc_offload *offload, int subgraph,
                                         const void *const *inputs, void *const *outputs);

#ifdef __cplusplus
}
#endif

#endif
