/* The engine that applies rules to a graph, and what the rules share.
 *
 * A rule looks at one node and at what leads to it. It either leaves the graph alone and returns
 * false, or edits it and returns true; new nodes go before that node and are looked at next.
 * Until the last stage only inputs and plain OP_UNARY nodes have a storage of their own, so a rule
 * that matches through rw_from cannot cross a pinned rounding. */
#ifndef TIDLC_PASSES_REWRITE_H
#define TIDLC_PASSES_REWRITE_H

#include "base/options.h"
#include "ir/build.h"
#include "ir/ops.h"

/* Bounds on how far a rule looks, which keep a sweep linear. */
#define RW_DEPTH 12
#define RW_READERS 8

/* The output channels that a convolution kernel computes at once. */
#define RW_VECTOR 16

typedef struct {
    ir_graph *g;
    const options *options;
    pool *scratch;    /* freed after each edit */
    int first_tensor; /* ids from here on were made by the present rule */
    bool copied;      /* the rule has cloned a node other than its own, names included */
    ir_node *revisit; /* an edited node, just before the rule's own, to look at next */
} rewriter;

typedef bool rw_rule(rewriter *r, ir_node *n);

/* Sweeps the graph until no rule of the NULL-ended list applies. Earlier rules go first. */
void rw_run(ir_graph *g, const options *o, rw_rule *const *rules);
#define RW_RUN(g, o, ...) rw_run(g, o, (rw_rule *const[]){__VA_ARGS__, NULL})

/* Edits. Each removes the nodes and frees the constants that it leaves unread. They return true,
 * so that a rule can end with one. */
bool rw_replace(rewriter *r, ir_node *n, ir_tensor *with);
bool rw_absorb(rewriter *r, ir_node *producer, ir_node *reader);
bool rw_set_input(rewriter *r, ir_node *n, int index, ir_tensor *t);

/* A node like `model`, which may be an edited copy of one, with its names and its storage. */
ir_tensor *rw_clone(rewriter *r, const ir_node *model, ir_tensor *const *in);
ir_tensor *rw_clone_on(rewriter *r, const ir_node *model, ir_tensor *first_input);
ir_tensor *rw_convert(ir_graph *g, ir_tensor *x); /* an OP_UNARY that changes no value */

/* Matching. */
bool rw_is_stored(const ir_tensor *t);                              /* pinned, or an integer port */
bool rw_can_stand_for(const ir_tensor *with, const ir_tensor *old); /* keeps a port as it is */
ir_node *rw_from(const ir_tensor *t, ir_op op);         /* its producer, unless it is stored */
ir_node *rw_private_from(const ir_tensor *t, ir_op op); /* and only if it has one reader */
bool rw_is_binary(const ir_node *n, rt_binary op);      /* on reals, without an epilogue */
ir_node *rw_binary(const ir_tensor *t, rt_binary op);
ir_node *rw_function(const ir_tensor *t, rt_function f); /* alone: no clamp and no slopes */
bool rw_has_clamp(const ir_epilogue *e);
bool rw_is_pin(const ir_node *n);
bool rw_scalar(const ir_tensor *t, float *value); /* a constant whose values are all equal */
bool rw_per_channel(const ir_tensor *t);          /* only its last axis may exceed 1 */
bool rw_near(double value, double wanted);        /* as constants typed with few digits are */
bool rw_is_nearest(const ir_node *resize);        /* it only repeats or drops pixels */

/* The producer's input if `t` is a reshape, and otherwise `t`. */
ir_tensor *rw_unshaped(ir_tensor *t);

/* Whether a transpose leaves every element where it is. */
bool rw_is_trivial(const ir_shape *s, const int *perm);

/* The uniform pinned grid that all values of `t` are known to lie on, or NULL (pins.c). */
const ir_quant *rw_grid(const ir_tensor *t);

/* The resize or broadcast that makes an image from fewer pixels, or NULL; and the same of another
 * image, which may have other channels (upsample.c). */
const ir_node *rw_upsampling(const ir_tensor *t);
ir_tensor *rw_upsample_like(rewriter *r, const ir_node *up, ir_tensor *x);

/* TI's styles round where the model has a tensor and nowhere else, so sums are not regrouped, and
 * only clamps are fused. */
bool rw_rounds_as_tidl(const rewriter *r);

/* x * scale + shift, by index of the last axis (arithmetic.c). */
typedef struct {
    ir_tensor *x;
    float *scale, *shift; /* NULL when there is none */
} rw_affine;

/* Of one Mul or Add with a finite constant. */
bool rw_affine_of(rewriter *r, const ir_node *n, rw_affine *a);
/* Of a Mul, an Add or the two in that order; with neither, `x` is `t`. */
rw_affine rw_peel_affine(rewriter *r, ir_tensor *t);

/* Weights (weights.c). Zeroed ones whose row i has the grid of row rows[i] of `old`; NULL keeps
 * the rows. */
ir_tensor *rw_new_weights(rewriter *r, const ir_tensor *old, ir_shape shape, const int *rows,
                          float **fill);
ir_tensor *rw_scaled_rows(rewriter *r, const ir_tensor *weights, const float *factors);
ir_tensor *rw_pick(rewriter *r, ir_tensor *x, int axis, const int *indices, int count);
const float *rw_pick_reals(rewriter *r, const float *values, const int *indices, int count);
/* The given output channels of an ungrouped or depthwise convolution, on the input `x`. */
ir_tensor *rw_conv_rows(rewriter *r, const ir_node *conv, ir_tensor *x, const int *rows, int count);
bool rw_all_equal(const float *values, int count);
bool rw_all_positive(const float *values, int count);

/* Whether fold_scale or fuse_function would merge a reader into `producer`. */
bool rw_takes_affine(const rewriter *r, const ir_node *producer, const rw_affine *a);
bool rw_takes_epilogue(const rewriter *r, const ir_node *producer, const ir_epilogue *e);

#endif
