/* Collects the nodes and constants of an ONNX model, and writes the file. Tensors go by name. */
#ifndef TIDLC_EXPORT_ONNX_FILE_H
#define TIDLC_EXPORT_ONNX_FILE_H

#include "base/map.h"
#include "ir/graph.h"

/* A list of integers if it has `ints`, a text if it has one, and else a number. */
typedef struct {
    const char *name;
    int integer;
    const int *ints;
    int count;
    const char *text;
    bool is_real;
    float real;
} onnx_attribute;

#define ONNX_INT(name, value)                                                                      \
    {                                                                                              \
        name, .integer = (value)                                                                   \
    }
#define ONNX_INTS(name, values, size)                                                              \
    {                                                                                              \
        name, .ints = (values), .count = (size)                                                    \
    }
#define ONNX_REAL(name, value)                                                                     \
    {                                                                                              \
        name, .is_real = true, .real = (value)                                                     \
    }
#define ONNX_TEXT(name, value)                                                                     \
    {                                                                                              \
        name, .text = (value)                                                                      \
    }
#define ONNX_ATTRIBUTES(...) ((const onnx_attribute[]){__VA_ARGS__, {NULL}})
#define ONNX_INPUTS(...) ((const char *const[]){__VA_ARGS__, NULL}) /* "" is an omitted one */

/* Start from (onnx_file){p, .names = {p}, .renamed = {p}}. */
typedef struct {
    pool *pool;
    const char *stem; /* of the names made from now on */
    map names, renamed;
    struct onnx_item *items;
    int item_count;
    struct onnx_port *ports;
    int port_count;
} onnx_file;

/* Keeps a name for a port. Returns false if it is taken. */
bool onnx_reserve(onnx_file *f, const char *name);
const char *onnx_new_name(onnx_file *f, const char *suffix);

/* These return the new tensor. A node's second output, if it has one, goes to *second. */
const char *onnx_node(onnx_file *f, const char *type, const char *const *inputs,
                      const onnx_attribute *attributes);
const char *onnx_node_of_two(onnx_file *f, const char *type, const char *const *inputs,
                             const onnx_attribute *attributes, const char **second);
const char *onnx_reals(onnx_file *f, ir_shape shape, const float *values);
const char *onnx_integers(onnx_file *f, int type, ir_shape shape, const int *values);
const char *onnx_real(onnx_file *f, float value);
const char *onnx_list(onnx_file *f, const int *values, int count); /* of int64 */

int onnx_data_type(int type);

void onnx_add_input(onnx_file *f, const char *name, int type, ir_shape shape);
void onnx_add_output(onnx_file *f, const char *name, const char *tensor, int type, ir_shape shape);

/* Leaves out what no output needs. */
span onnx_write(onnx_file *f, int opset);

#endif
