/* A model as its framework describes it: what a reader makes from a file, or a delegate from its
 * host's structures, and what a translator takes. Nodes and tensors are joined by name. */
#ifndef TIDLC_FRONTENDS_SOURCE_H
#define TIDLC_FRONTENDS_SOURCE_H

#include "base/map.h"
#include "ir/graph.h"

#define SRC_MAX_NODES (1 << 20)

/* The numbers of modelType. */
typedef enum { DIALECT_CAFFE, DIALECT_TENSORFLOW, DIALECT_ONNX, DIALECT_TFLITE } src_dialect;

typedef struct {
    const char *name;
    int type;       /* TIDLC_F32 and so on; -1 for one that we do not have */
    ir_shape shape; /* -1 for an unknown size or rank */
    bool constant;
    span data;      /* little-endian, unaligned. TensorFlow's short forms are expanded */
    ir_quant quant; /* count 0, or the grid that the stored integers of this tensor lie on */
} src_tensor;

bool type_is_integer(int type); /* booleans too */

/* One of the arrays has `count` values. Caffe's nested fields have dotted names. */
typedef struct {
    const char *name;
    int count;
    const int64_t *ints;
    const float *reals;
    const char *const *texts;
    const src_tensor *tensors;
} src_attr;

typedef struct {
    const char *name, *type;
    const char *domain; /* NULL for the dialect's own operators */
    int version;        /* of the operator, or of its operator set */
    /* An omitted one is NULL. No two nodes have the same output. */
    const char **inputs, **outputs;
    int input_count, output_count;
    src_attr *attrs;
    int attr_count;
} src_node;

typedef struct {
    src_dialect dialect;
    const char *path; /* for messages */
    src_node *nodes;  /* in any order */
    int node_count;
    src_tensor *tensors; /* constants, inputs, and any other tensor that the model describes */
    int tensor_count;
    const char **inputs, **outputs;
    int input_count, output_count;
} src_model;

/* TFLite joins tensors by number, so their names may be empty or repeated. */
const char *src_unique_name(const map *taken, const char *name, int number);

/* Gives a tensor, which has its type and shape, the grid that TFLite states for it. The arrays
 * become its own. False if they do not fit the shape. */
bool src_set_grid(src_tensor *t, int count, int axis, float *scales, const int *zeros);

#endif
