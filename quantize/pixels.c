/* Pixels that were normalized as (p - 127.5) * k lie halfway between the steps of the one grid that
 * could hold them, since a zero point is whole: each would be rounded by the most possible. Such an
 * input is moved by half a step, and the convolutions that read it take that back. */
#include "ir/build.h"
#include "quantize/observe.h"

#include <math.h>

#define INSPECTED_FRAMES 4
#define MOST_HALF_STEPS 511
#define FEWEST_HALF_STEPS 31 /* with fewer, a grid that holds them all is found anyway */

static bool only_rearranges(const ir_node *n)
{
    return n->op == OP_TRANSPOSE || n->op == OP_RESHAPE || n->op == OP_SLICE;
}

/* The convolution that alone reads a tensor, directly or rearranged; or NULL. */
static ir_node *sole_convolution(const ir_tensor *t)
{
    while (ir_is_private(t) && !t->quant.pinned && only_rearranges(t->uses->node))
        t = t->uses->node->out[0];
    ir_node *n = ir_is_private(t) && !t->quant.pinned && !t->uses->index ? t->uses->node : NULL;
    return n && n->op == OP_CONV && n->conv.groups == 1 ? n : NULL;
}

/* The value of which all are odd multiples; 0 if there is none. */
static float half_step(const float *values, size_t count)
{
    float least = INFINITY, most = 0;
    for (size_t i = 0; i < count; i++) {
        least = MIN(fabsf(values[i]), least);
        most = MAX(fabsf(values[i]), most);
    }
    float multiple = rintf(most / least), half = most / multiple;
    if (!(multiple >= FEWEST_HALF_STEPS && multiple <= MOST_HALF_STEPS))
        return 0;
    for (size_t i = 0; i < count; i++) {
        float steps = (values[i] / half + 1) / 2;
        if (!(fabsf(steps - round_even(steps)) < 0.01F))
            return 0;
    }
    return half;
}

static void shift(ir_graph *g, ir_tensor *x, ir_node *conv, float by)
{
    ir_node *reader = x->uses->node;
    g->cursor = reader;
    g->origin = NULL;
    ir_tensor *moved = ir_binary(g, BINARY_ADD, x, ir_scalar(g, by));
    g->cursor = NULL;
    name_rounding(g, moved->producer, x);
    ir_set_input(g, reader, 0, moved);

    conv_sizes z = sizes_of(conv);
    float *bias;
    ir_tensor *biases = ir_new_reals(g, conv->in[2]->shape, &bias);
    for (int o = 0; o < z.outputs; o++) {
        double sum = 0;
        for (int k = 0; k < z.length; k++)
            sum += conv->in[1]->reals[(size_t)o * z.length + k];
        bias[o] = (float)(conv->in[2]->reals[o] - sum * by);
    }
    ir_set_input(g, conv, 2, biases);
    const ir_window *w = &conv->conv.window;
    if (ir_is_padded(w)) {
        float *pad = POOL_NEW(g->pool, float, z.depth);
        for (int c = 0; c < z.depth; c++)
            pad[c] = (conv->conv.pad_value ? conv->conv.pad_value[c] : 0) + by;
        conv->conv.pad_value = pad;
    }
}

void pixels_align(quantizer *q)
{
    ir_graph *g = q->g;
    pool *p = pool_new(q->pool);
    int frames = MIN(q->frames->count, INSPECTED_FRAMES);
    void **inputs = NULL;
    for (int i = 0; i < g->input_count; i++) {
        ir_tensor *x = g->inputs[i].tensor;
        ir_node *conv = x->quant.type == TIDLC_F32 && !x->integer ? sole_convolution(x) : NULL;
        if (!conv)
            continue;
        if (!inputs) {
            inputs = frame_buffers(q, p, frames);
            for (int frame = 0; frame < frames; frame++)
                read_frame(q, frame, inputs, frame);
        }
        float half = half_step(inputs[i], ir_elements(&x->shape) * (size_t)frames);
        if (half > 0)
            shift(g, x, conv, half);
    }
    pool_free(p);
}
