/* A union-find whose roots are the lowest members, so that one sweep numbers the sets. */
#include "quantize/channels.h"

#include "ir/ops.h"

#include <limits.h>

channel_sets *channels_new(pool *p, const ir_graph *g, bool split)
{
    channel_sets *s = POOL_NEW(p, channel_sets, 1);
    s->split = split;
    s->first = POOL_NEW(p, int, g->tensor_count);
    for (int i = 0; i < g->tensor_count; i++) {
        const ir_tensor *t = g->tensors[i];
        bool used = t->use_count || t->output_count || t->producer;
        int places = !split ? 1 : used && !ir_is_constant(t) ? MAX(ir_channels(t), 1) : 0;
        if (places > INT_MAX - s->size)
            ctx_fail(g->ctx, TIDLC_ERROR_UNSUPPORTED,
                     "the model has too many channels to search; set calibrationOption");
        s->first[i] = s->size;
        s->size += places;
    }
    s->set = POOL_NEW(p, int, s->size);
    for (int i = 0; i < s->size; i++)
        s->set[i] = i;
    return s;
}

static int root(channel_sets *s, const ir_tensor *t, int channel)
{
    int at = channel_set(s, t, channel);
    while (s->set[at] != at)
        at = s->set[at] = s->set[s->set[at]];
    return at;
}

static void join(channel_sets *s, const ir_tensor *a, int i, const ir_tensor *b, int j)
{
    int x = root(s, a, i), y = root(s, b, j);
    s->set[MAX(x, y)] = MIN(x, y);
}

void channels_merge(channel_sets *s, const ir_tensor *t)
{
    for (int c = 1; s->split && c < ir_channels(t); c++)
        join(s, t, 0, t, c);
}

int common_divisor(int a, int b)
{
    while (b) {
        int rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Joins channels that are equal modulo `period`, in both tensors. */
static void join_periodically(channel_sets *s, const ir_tensor *x, const ir_tensor *y, int period)
{
    for (int c = 0; c < ir_channels(y); c++)
        join(s, y, c, x, c % period);
    for (int c = period; c < ir_channels(x); c++)
        join(s, x, c, x, c % period);
}

/* Whether a node takes channels from places that are not known now, or from another axis. */
static bool scrambles(const ir_node *n, int last)
{
    if (n->op == OP_GATHER)
        return n->axis == last && !ir_is_constant(n->in[1]);
    return n->op == OP_TRANSPOSE && n->perm[last] != last;
}

/* The input channel of output channel c, or -1. A concatenation's input starts at `offset`. */
static int source(const ir_node *n, int last, int size, int offset, int c)
{
    if (n->op == OP_SLICE)
        return n->slice.start[last] + c * n->slice.step[last];
    if (n->op == OP_PAD)
        return ir_pad_source(n->pad.mode, c - n->pad.before[last], size);
    if (n->op == OP_GATHER && n->axis == last) {
        double index = ir_value(n->in[1], (size_t)c);
        return (int)MIN(MAX(index < 0 ? index + size : index, 0), size - 1);
    }
    return c - offset;
}

void channels_follow(channel_sets *s, const ir_node *n, int index)
{
    const ir_tensor *x = n->in[index], *y = n->out[0];
    int size = ir_channels(x), last = x->shape.rank - 1, offset = 0;
    if (!s->split || !size || !ir_channels(y) || last < 0) {
        channels_merge(s, y);
        join(s, x, 0, y, 0);
    } else if (scrambles(n, last)) {
        join_periodically(s, x, y, 1);
    } else if (n->op == OP_SLICE || n->op == OP_PAD || n->op == OP_GATHER || n->op == OP_CONCAT) {
        for (int i = 0; n->op == OP_CONCAT && n->axis == last && i < index; i++)
            offset += ir_channels(n->in[i]);
        int end = n->op == OP_CONCAT ? offset + size : ir_channels(y);
        for (int c = offset; c < end; c++) {
            int from = source(n, last, size, offset, c);
            if (from >= 0)
                join(s, y, c, x, from);
        }
    } else {
        join_periodically(s, x, y, common_divisor(size, ir_channels(y)));
    }
}

void channels_finish(channel_sets *s)
{
    for (int i = 0; i < s->size; i++)
        s->set[i] = s->set[i] == i ? s->count++ : s->set[s->set[i]];
}
