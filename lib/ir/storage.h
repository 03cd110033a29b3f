/* Private to the IR: the values of constants, and folding. */
#ifndef TIDLC_IR_STORAGE_H
#define TIDLC_IR_STORAGE_H

#include "ir/graph.h"

struct ir_storage {
    int owners;
    void *values;
};

/* Makes a tensor constant, with zeroed values of the kind that its `integer` says. */
void *ir_make_constant(ir_graph *g, ir_tensor *t);

void ir_check_shape(ir_graph *g, const ir_shape *s);
int64_t ir_truncate(double value); /* saturates */

/* Turns the outputs of a node with constant inputs into constants, if it can. */
bool ir_fold(ir_graph *g, ir_node *n);

#endif
