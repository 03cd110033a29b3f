/* From the interpreter's structures to a graph. */
#ifndef TIDLC_DELEGATE_DESCRIBE_H
#define TIDLC_DELEGATE_DESCRIBE_H

#include "interpreter.h"

#include <tidlc/graph.h>

/* Tensors keep their numbers, and nodes are numbered by their place in the plan. */
tidlc_status describe_graph(lite_context *context, const lite_ints *plan, tidlc_graph *graph);

#endif
