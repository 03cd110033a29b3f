/* The operator table. */
#ifndef TIDLC_IR_OPS_H
#define TIDLC_IR_OPS_H

#include "ir/graph.h"

enum {
    OPF_WEIGHTS = 1,     /* inputs 1 and 2 are weights and bias */
    OPF_EPILOGUE = 2,    /* can apply a function and a clamp */
    OPF_MOVES = 4,       /* every output value is an input value or a fill */
    OPF_ELEMENTWISE = 8, /* commutes with a transpose, per-channel slopes aside */
    OPF_FLOAT = 16,      /* its outputs are F32 in any net */
};

typedef struct {
    const char *name;
    int min_inputs, max_inputs, outputs; /* -1: any number */
    unsigned flags;
    /* Sets the outputs' shapes, or fails with TIDLC_ERROR_INVALID saying what does not fit. */
    void (*infer)(ir_graph *g, ir_node *n);
} ir_op_info;

extern const ir_op_info ir_ops[OP_COUNT];
extern const char *const ir_function_names[FN_COUNT];
extern const char *const ir_binary_names[BINARY_COUNT];

/* What listings call a node: "Conv", "Add", "Sigmoid", "MaxPool". */
const char *ir_type_name(const ir_node *n);

/* Checks a node and sets its outputs' shapes; again after an edit that changes them. */
void ir_infer(ir_graph *g, ir_node *n);

/* Multiply-accumulates of a convolution or matrix product; 0 for other nodes. */
int64_t ir_macs(const ir_node *n);

/* Whether TI's accelerator lets this input or output of the node have a zero point. */
bool ir_takes_zero_point(const ir_node *n, const ir_tensor *t);

/* The input index that each output index of a padded axis reads, or -1 for the fill. */
int ir_pad_source(ir_pad_mode mode, int index, int size);

#endif
