/* The rules, by file. Each is described where it is defined. */
#ifndef TIDLC_PASSES_RULES_H
#define TIDLC_PASSES_RULES_H

#include "passes/rewrite.h"

rw_rule match_activation;                                  /* activations.c */
rw_rule fold_scale, fold_input_scale, scale_as_depthwise;  /* affine.c */
rw_rule simplify_arithmetic, factor_gate;                  /* arithmetic.c */
rw_rule match_channel_move, fold_channel_move;             /* channels.c */
rw_rule convolve_coarsely;                                 /* coarse.c */
rw_rule lower_deconv;                                      /* deconv.c */
rw_rule fuse_function, fuse_residual, fuse_into_scale;     /* epilogue.c */
rw_rule regroup_conv;                                      /* groups.c */
rw_rule match_layer_norm;                                  /* layer_norm.c */
rw_rule simplify_move, transpose_as_reshape, sink_reshape; /* moves.c */
rw_rule fold_pad;                                          /* pad.c */
rw_rule drop_pin, merge_pin;                               /* pins.c */
rw_rule push_to_conv;                                      /* push.c */
rw_rule merge_siblings;                                    /* siblings.c */
rw_rule hoist_slice;                                       /* slices.c */
rw_rule fold_space_to_depth;                               /* space_to_depth.c */
rw_rule sink_transpose, hoist_transpose;                   /* transposes.c */
rw_rule match_upsample, resize_as_expand, delay_upsample;  /* upsample.c */
rw_rule simplify_window, cheapen_max_pool;                 /* windows.c */

void merge_duplicates(ir_graph *g, const options *o); /* duplicates.c */
void spread_pins(ir_graph *g);                        /* pins.c */

#endif
