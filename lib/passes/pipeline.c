#include "passes/passes.h"
#include "passes/rules.h"

/* Every stage tidies up after its own rules. */
#define TIDY simplify_move, simplify_arithmetic, drop_pin
#define STAGE(...) RW_RUN(g, o, TIDY, __VA_ARGS__)

void passes_optimize(ir_graph *g, const options *o)
{
    ir_prune(g);

    /* Layout: transposes sink until they cancel, and those left over rise to where they cost least.
     */
    merge_duplicates(g, o);
    STAGE(sink_transpose, match_activation, match_layer_norm);
    merge_duplicates(g, o);
    STAGE(hoist_transpose);
    merge_duplicates(g, o);

    /* Idioms become the operators that they spell. */
    STAGE(transpose_as_reshape, sink_reshape, match_activation, match_layer_norm, match_upsample,
          match_channel_move, fold_pad, fold_space_to_depth, factor_gate);
    merge_duplicates(g, o);

    /* Convolutions take over the work of their neighbours. */
    STAGE(sink_reshape, fold_scale, fuse_function, fuse_residual, push_to_conv, fold_pad,
          fold_input_scale, match_channel_move, fold_channel_move, simplify_window);

    /* Nothing is computed twice, or for no reader. */
    STAGE(hoist_slice, cheapen_max_pool, resize_as_expand, delay_upsample, convolve_coarsely,
          fuse_residual, fuse_function);

    /* What remains takes the form that the kernels run best. */
    STAGE(lower_deconv, transpose_as_reshape, push_to_conv, fold_scale, scale_as_depthwise,
          fuse_function, fuse_into_scale, regroup_conv, merge_siblings, delay_upsample,
          cheapen_max_pool);

    RW_RUN(g, o, merge_pin);
    spread_pins(g);
    ir_prune(g);
    ir_verify(g);
}
