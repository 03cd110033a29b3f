/* From ONNX Runtime's view of a model to a graph. */
#ifndef TIDLC_PROVIDER_DESCRIBE_H
#define TIDLC_PROVIDER_DESCRIBE_H

#include <onnxruntime_c_api.h>
#include <tidlc/graph.h>

#define MAX_HOST_RANK 16

/* A run of calls that stops at the first failure, and frees its memory at the end. */
typedef struct {
    const OrtApi *api;
    OrtStatus *failure;
    struct block *blocks;
} steps;

#define ORT(s, call) (!(s)->failure && !((s)->failure = (s)->api->call))

/* Fills `items` and `count` through the pair of calls that the API has for each list. */
#define ORT_LIST(s, Owner, List, owner, items, count)                                              \
    ((count) = 0, ORT(s, Owner##_GetNum##List(owner, &(count))) &&                                 \
                      ((items) = steps_allocate(s, count, sizeof *(items))) &&                     \
                      (!(count) || ORT(s, Owner##_Get##List(owner, items, count))))

void *steps_allocate(steps *s, size_t count, size_t size); /* zeroed; NULL after a failure */
bool steps_check(steps *s, tidlc_status status, const char *message);
OrtStatus *steps_end(steps *s);

typedef struct {
    int type, rank; /* as in a tidlc_tensor */
    int dims[MAX_HOST_RANK];
} tensor_form;

tensor_form form_of_info(steps *s, const OrtValueInfo *info);
tensor_form form_of_value(steps *s, const OrtValue *value);

/* Nodes are numbered by their place in Graph_GetNodes. */
void describe_graph(steps *s, const OrtGraph *source, tidlc_graph *graph);

#endif
