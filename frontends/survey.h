/* Which nodes of a model a net could compute in the framework's stead. */
#ifndef TIDLC_FRONTENDS_SURVEY_H
#define TIDLC_FRONTENDS_SURVEY_H

#include "frontends/frontend.h"

typedef enum {
    YIELDS_DATA,
    YIELDS_CONSTANTS,
    YIELDS_SIZES /* constants too, but only for one size of the inputs */
} node_yield;

typedef struct {
    const char *refusal; /* NULL if it is supported */
    node_yield yield;
    bool detects; /* it becomes a detection layer */
} node_verdict;

typedef struct {
    node_verdict *nodes;
    bool *portable;    /* by tensor: it could be an input or output of a net */
    bool prequantized; /* the model rounds its own activations */
} survey;

typedef void fold_fn(ir_graph *g, ir_node *n, float *const *outputs);

/* Translates each node on trial, going on behind those that fail. The model describes all its
 * tensors, and has its nodes in running order. `refusals` has NULL or a reason for each node.
 * Sizes that the inputs leave open are guessed. */
survey frontend_survey(pool *p, const src_model *model, const char *const *refusals,
                       const options *o, fold_fn *fold);

#endif
