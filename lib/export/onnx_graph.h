/* What the files of the ONNX export share.
 *
 * The graph is channels-last and ONNX is not, so each tensor is written with its axes in an order
 * of its own. A transpose only changes that order, and a Transpose is written where an operator
 * needs another. */
#ifndef TIDLC_EXPORT_ONNX_GRAPH_H
#define TIDLC_EXPORT_ONNX_GRAPH_H

#include "export/onnx_file.h"

typedef struct {
    int axis[IR_MAX_RANK]; /* for each axis in the file, the graph's */
} axis_order;

extern const axis_order own_order, planar_order;

typedef struct {
    const char *name;
    int type; /* TIDLC_F32, unless an operator gave indices or booleans */
    ir_shape shape;
    axis_order order;
    /* If it comes from a DequantizeLinear: the grid, in the graph's axes, and the integers. */
    ir_quant grid;
    const char *stored;
} value;

typedef struct {
    onnx_file *file;
    ir_graph *g;
    const ir_node *node;     /* being written */
    value *values;           /* by tensor id */
    map reordered;           /* values, by name and order */
    const char **deviations; /* by node id: why it is not in TI's form, or NULL */
    bool wide;               /* some tensor has 16 bits */
} exporter;

/* onnx_values.c */

bool has_grid(const ir_quant *q);
int file_axis(const value *v, int axis);
ir_shape file_shape(const value *v);
/* For each axis in the file, the item of a list that goes by the graph's axes. */
void file_list(const value *v, const int *list, int *ordered);

/* A real result in the shape and order of `like`. */
value result_like(value like, const char *name);
value converted(exporter *e, value v, int type);
value reordered(exporter *e, value v, axis_order order);
value reshaped_to(exporter *e, value v, ir_shape shape);
value rounded(exporter *e, value v, ir_quant grid); /* as it is, without a grid */
/* A DequantizeLinear of stored values. `grid` has their type, and its axis is the file's. */
const char *dequantized(exporter *e, const char *stored, ir_quant grid);

/* A tensor with a scale for each channel, divided by those scales. */
const char *in_steps(exporter *e, const value *v);
/* A tensor or a constant as real values. */
value operand(exporter *e, ir_tensor *t, axis_order order);
/* The order that suits the node's inputs best. */
axis_order leading_order(const exporter *e, const ir_node *n);
/* A constant with a value for each channel of v, which broadcasts to it. */
const char *by_channel(exporter *e, const value *v, const float *values);

void deviate(exporter *e, const char *reason);

/* onnx_functions.c: applies the node's function, residual (or NULL) and clamp, and rounds. */
value finished(exporter *e, value v, const value *residual);

/* onnx_blocks.c: if a reshape ends a DepthToSpace, sets *y to the elements that it takes. */
bool write_depth_to_space(exporter *e, const ir_node *reshape, value *y);

/* onnx_products.c and onnx_layers.c */
value write_conv(exporter *e, const ir_node *n);
void write_layer(exporter *e, const ir_node *n);

#define NODE(type, ...) onnx_node(e->file, type, ONNX_INPUTS(__VA_ARGS__), NULL)

/* tidl_form.c: why a node is not as TI's importer wants it in a QDQ file, or NULL. */
const char *tidl_deviation(const ir_node *n);

#endif
