/* Lowering: each node becomes views and layers. */
#ifndef TIDLC_COMPILE_LOWER_H
#define TIDLC_COMPILE_LOWER_H

#include "compile/compile.h"
#include "compile/describe.h"
#include "compile/view.h"
#include "compile/writer.h"
#include "runtime/layers.h"

/* The rows of its first input that a layer's output row y reads: `taps` entries of a table, or a
 * window. All zero is row y, as for every other input. */
typedef struct {
    int stride, pad, extent;
    const int *table;
    int taps;
} row_map;

typedef struct {
    rt_layer record;
    rt_tensor *tensors; /* their region and offset are settled last */
    buffer **buffers;
    net_place *places; /* of its outputs, as they were lowered; NULL if it only serves the plan */
    int split;
    row_map rows;
    double work; /* roughly, in nanoseconds */
    size_t weight_bytes;
    const void *params; /* a copy of the record's */
    int node;           /* its place among those compiled; their count for a copy to a port */
} layer;

/* Where a convolution's weights lie: in RT_CONV's blocks, or with no run_taps as [tap][channel].
 * A run that is longer than the window was widened, and starts with the window's own weights. */
typedef struct {
    rt_ref weights;
    rt_s32 arithmetic, run_taps;
} weight_place;

typedef struct {
    const ir_graph *g;
    const compile_options *options;
    pool *pool; /* ends with the compilation */
    writer writer;
    const ir_node *node;   /* being lowered */
    view **views, **homes; /* by tensor id: where it is, and where a later node would like it */
    weight_place *weights; /* by node id */
    layer *layers;
    int layer_count;
    buffer **buffers;
    int buffer_count;
    const float **gains; /* the scales that move at run time */
    int gain_count;
    size_t live_bytes; /* of the plan */
    bool exact; /* a fixed-point net, whose float layers must give the same bits everywhere */
} compiler;

typedef void lower_fn(compiler *c, const ir_node *n);

lower_fn lower_conv, lower_matmul, lower_pool, lower_unary, lower_binary, lower_reduce,
    lower_softmax, lower_normalize, lower_view, lower_concat, lower_remap, lower_gather,
    lower_resize, lower_top_k, lower_scatter, lower_sample, lower_nms, lower_detection;

extern const ir_quant float_storage;

/* lower.c */
ir_quant storage_of(const compiler *c, const ir_tensor *t);
int gain_of(compiler *c, const ir_quant *q); /* 0 for a grid that does not move */
bool same_storage(compiler *c, const ir_quant *a, const ir_quant *b);
bool is_fixed_u8(compiler *c, const ir_quant *q);
double scale_at(const ir_quant *q, int channel);
int zero_at(const ir_quant *q, int channel);

/* Real values as the runtime would store them on a grid along the last axis. */
void store_reals(const ir_quant *q, const float *reals, void *stored, int count);

void require_size(const compiler *c, uint64_t bytes); /* of a tensor or a port */
buffer *new_buffer(compiler *c, int region, size_t offset, size_t bytes);
view fresh_view(compiler *c, ir_shape shape, ir_quant q);
view constant_view(compiler *c, const ir_tensor *t, ir_quant q);
view view_of(compiler *c, const ir_tensor *t); /* a constant is F32 */
void set_view(compiler *c, const ir_tensor *t, view v);

/* Where to compute a tensor, with packed channels; it becomes the tensor's view. */
view result_view(compiler *c, const ir_tensor *t);

/* Adds a layer. Each view's last three axes are its rows, columns and channels, and those before
 * count images. `real` has a bit for each view whose grid the kernel needs (ALL_REAL for all). The
 * layer starts out divisible by rows; the result is valid until the next call. */
#define ALL_REAL UINT64_MAX
layer *emit(compiler *c, rt_kernel kernel, const view *views, int input_count, int output_count,
            uint64_t real, const void *params, size_t param_bytes);

/* convert.c */
void convert(compiler *c, view from, view to); /* one shape; any strides and storage */
view stored_as(compiler *c, view v, ir_quant q);
view packed(compiler *c, view v);
view reshaped(compiler *c, view v, ir_shape shape); /* F32 if it loses its grid's axis */

/* lower_moves.c: whether each element of a moving node's input keeps its stored value. */
bool moves_unchanged(compiler *c, const ir_node *n, int input);
view concat_part(view whole, const ir_node *n, int input, int start);

/* requant.c */
typedef struct {
    int channels, groups;
    /* By channel: real value = (sum + start) * unit + offset, and |sum + start| <= reach. */
    double *unit, *offset, *start;
    double reach;
    const ir_epilogue *epilogue;
    const ir_quant *out, *residual; /* the second may be NULL */
} sum_spec;

sum_spec new_sum_spec(compiler *c, int channels, int groups, const ir_epilogue *e,
                      const ir_quant *out);
int padded_index(const sum_spec *s, int channel); /* into arrays by channel */
int padded_count(const sum_spec *s);
bool fit_requant(compiler *c, const sum_spec *s, rt_requant *r); /* false if 16 bits cannot do it */
rt_finish make_finish(compiler *c, const ir_epilogue *e, int channels);

/* lower_conv.c: out = epilogue(factor * (the mean of x's window) + offset [+ residual]) in
 * integers, on views [image..., y, x, c]. Factors and offsets are by channel; NULL is 1 and 0.
 * False if that cannot be done. */
bool emit_affine(compiler *c, const view *views, int input_count, const ir_window *w,
                 const double *factor, const double *offset, const ir_epilogue *e);
rt_window make_window(const ir_window *w);
row_map window_rows(const ir_window *w);

/* widen.c: an integer convolution as it runs best, with its views changed to match. The result's
 * `in` and `out` keep their shapes, but for the weights. */
const ir_node *widen_conv(compiler *c, const ir_node *n, view *views, int inputs);

/* describe.c. `constant_bytes` is what each node added to the net. */
void write_notes(compiler *c, const ir_node *const *nodes, const int *constant_bytes, int count);

#endif
