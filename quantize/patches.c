#include "quantize/patches.h"

#include "compile/compile.h"
#include "quantize/vector.h"

#define ROWS_A_TASK 64

/* Channels of one tensor of a stream: wanted = stored * gain + offset. */
typedef struct {
    const void *values;
    int type, channels, first, count;
    float *gain, *offset;
} view;

typedef struct {
    const ir_node *conv;
    patches out;
    sample frames;
    size_t pixels; /* of one frame of the output */
    view fixed, exact, fixed_residual, exact_residual;
    float *padding;
} gatherer;

/* Its values come as multiples of the scales of `unit`, or as real values. */
static view view_of(pool *p, const stream *s, const ir_tensor *t, int first, int count,
                    const ir_quant *unit)
{
    ir_quant grid = compile_storage(t, &(compile_options){.floating = s->floating});
    view v = {s->values[t->id],
              grid.type,
              ir_channels(t),
              first,
              count,
              POOL_NEW(p, float, count),
              POOL_NEW(p, float, count)};
    for (int c = 0; c < count; c++) {
        v.gain[c] = scale_at(&grid, first + c) / (unit ? scale_at(unit, first + c) : 1);
        v.offset[c] = (float)-zero_at(&grid, first + c) * v.gain[c];
    }
    return v;
}

/* Adds `sign` times a pixel to `from`. */
static inline __attribute__((always_inline)) void add_pixel(const view *v, size_t pixel, float sign,
                                                            const float *from, float *to)
{
    size_t at = pixel * (size_t)v->channels + (size_t)v->first;
    const float *gain = v->gain, *offset = v->offset;
    int count = v->count;
#define ADD(type)                                                                                  \
    _Pragma("omp simd") for (int c = 0; c < count; c++) to[c] =                                    \
        (float)((const type *)values)[at + c] * gain[c] + offset[c] + sign * from[c]
    const void *values = v->values;
    if (v->type == TIDLC_U8) {
        ADD(uint8_t);
    } else if (v->type == TIDLC_S16) {
        ADD(int16_t);
    } else {
        ADD(float);
    }
#undef ADD
}

/* One pixel from each of `rows` equal parts, at a place that follows no pattern of the image. */
static size_t pick(size_t total, int rows, int row)
{
    size_t first = total * (size_t)row / (size_t)rows,
           end = total * (size_t)(row + 1) / (size_t)rows;
    uint64_t hash = ((uint64_t)row + 1) * 0x9E3779B97F4A7C15U;
    hash = (hash ^ hash >> 29) * 0xBF58476D1CE4E5B9U;
    return first + (hash >> 32) % (end - first);
}

VECTOR_CLONES static void gather_row(const gatherer *g, int row)
{
    const patches *o = &g->out;
    const ir_node *n = g->conv;
    size_t fitted = g->pixels * (size_t)g->frames.fitted;
    size_t pixel = row < o->fitted ? pick(fitted, o->fitted, row)
                                   : fitted + pick(g->pixels * (size_t)g->frames.judges,
                                                   o->rows - o->fitted, row - o->fitted);
    float *input = o->inputs + (size_t)row * o->stride,
          *drift = o->drifts + (size_t)row * o->stride;
    if (g->fixed_residual.values) {
        float *residual = o->residual + (size_t)row * whole_lanes(g->fixed_residual.count);
        add_pixel(&g->fixed_residual, pixel, 0, residual, residual);
        add_pixel(&g->exact_residual, pixel, -1, residual, residual);
    }
    if (ir_is_pointwise(&n->conv)) {
        add_pixel(&g->fixed, pixel, 0, input, input);
        add_pixel(&g->exact, pixel, -1, input, drift);
        return;
    }
    const ir_window *w = &n->conv.window;
    const int *in = n->in[0]->shape.dim, *out = n->out[0]->shape.dim;
    size_t image = pixel / out[2] / out[1];
    int top = (int)(pixel / out[2] % out[1]) * w->stride[0] - w->pad_before[0];
    int left = (int)(pixel % out[2]) * w->stride[1] - w->pad_before[1];
    for (int ky = 0; ky < w->kernel[0]; ky++)
        for (int kx = 0; kx < w->kernel[1]; kx++) {
            int y = top + ky * w->dilation[0], x = left + kx * w->dilation[1];
            if (y >= 0 && y < in[1] && x >= 0 && x < in[2]) {
                size_t source = (image * in[1] + y) * in[2] + x;
                add_pixel(&g->fixed, source, 0, input, input);
                add_pixel(&g->exact, source, -1, input, drift);
            } else {
                for (int c = 0; c < g->fixed.count; c++)
                    input[c] = g->padding[c];
            }
            input += g->fixed.count;
            drift += g->fixed.count;
        }
}

static void gather_rows(void *job, int task)
{
    const gatherer *g = job;
    for (int row = task * ROWS_A_TASK; row < MIN((task + 1) * ROWS_A_TASK, g->out.rows); row++)
        gather_row(g, row);
}

patches patches_gather(pool *p, const ir_node *conv, const stream *exact, const stream *fixed,
                       sample frames, int rows, int first_group, int groups)
{
    conv_sizes z = sizes_of(conv);
    const ir_tensor *x = conv->in[0];
    int first = first_group * z.depth, count = groups * z.depth, outputs = groups * z.group_outputs;
    gatherer g = {.conv = conv,
                  .frames = frames,
                  .pixels = ir_elements(&conv->out[0]->shape) / (size_t)z.outputs,
                  .fixed = view_of(p, fixed, x, first, count, &x->quant),
                  .exact = view_of(p, exact, x, first, count, &x->quant),
                  .padding = POOL_NEW(p, float, count)};
    for (int c = 0; conv->conv.pad_value && c < count; c++)
        g.padding[c] = conv->conv.pad_value[c] / scale_at(&x->quant, c);
    if (conv->in_count > 3 && conv->epilogue.function == FN_IDENTITY) {
        int first_output = first_group * z.group_outputs;
        g.fixed_residual = view_of(p, fixed, conv->in[3], first_output, outputs, NULL);
        g.exact_residual = view_of(p, exact, conv->in[3], first_output, outputs, NULL);
    }
    patches *o = &g.out;
    o->fitted = (int)MIN((size_t)rows, g.pixels * (size_t)frames.fitted);
    o->rows = o->fitted + (int)MIN((size_t)rows / 4, g.pixels * (size_t)frames.judges);
    o->stride = whole_lanes(z.taps * count);
    o->inputs = POOL_NEW(p, float, (size_t)o->rows * o->stride + LANES);
    o->drifts = POOL_NEW(p, float, (size_t)o->rows * o->stride + LANES);
    o->residual = POOL_NEW(p, float, (size_t)o->rows *whole_lanes(outputs));
    parallel_for(pool_context(p), (o->rows + ROWS_A_TASK - 1) / ROWS_A_TASK, gather_rows, &g);
    return *o;
}
