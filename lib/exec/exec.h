/* Runs nets, and any part of a graph, on the runtime's own kernels. */
#ifndef TIDLC_EXEC_EXEC_H
#define TIDLC_EXEC_EXEC_H

#include "base/workers.h"
#include "compile/compile.h"

/* A net with its weights and instances. It lives as long as its pool. */
typedef struct {
    tidlc_net *net;
    tidlc_weights *weights;
    tidlc_instance *instance; /* spreads one inference over the workers */
    struct exec_private *rest;
} exec;

/* `bytes` must stay in place. `isa` and `w` may be NULL. */
exec *exec_open(pool *p, span bytes, const char *isa, workers *w);

/* Compiles part of a graph (see compile_part), for the context's workers. The graph may change
 * afterwards. To tap a tensor, list it as an output. */
exec *exec_part(pool *p, const ir_graph *g, ir_tensor *const *inputs, int input_count,
                ir_tensor *const *outputs, int output_count, bool floating);

/* Runs `frames` inferences. Each pointer has that many dense tensors, one after another, in its
 * port's storage. The workers take whole frames when there are enough. */
void exec_run(exec *e, const void *const *inputs, void *const *outputs, int frames);

/* Between real values and storage, with the runtime's own rounding. `q` is per tensor, or per
 * index of a last axis that `count` is a multiple of. */
void exec_store(const ir_quant *q, const float *reals, void *stored, size_t count);
void exec_load(const ir_quant *q, const void *stored, float *reals, size_t count);

/* The graph's fold hook. */
void exec_fold(ir_graph *g, ir_node *n, float *const *outputs);

#endif
