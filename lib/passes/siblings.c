/* Narrow convolutions of one tensor, like a detector's heads, share the lanes of a vector. */
#include "passes/rules.h"

static bool is_narrow(const ir_node *n)
{
    const ir_tensor *y = n->out[0];
    return n->op == OP_CONV && n->in_count == 3 && !n->conv.pad_value && !n->in[1]->quant.pinned &&
           !n->epilogue.slopes && ir_channels(y) < RW_VECTOR && !rw_is_stored(y) && !y->internal;
}

static bool same_window(const ir_node *a, const ir_node *b)
{
    const ir_window *v = &a->conv.window, *w = &b->conv.window;
    bool same = true;
    for (int k = 0; k < 2; k++)
        same &= v->kernel[k] == w->kernel[k] && v->stride[k] == w->stride[k] &&
                v->dilation[k] == w->dilation[k] && v->pad_before[k] == w->pad_before[k] &&
                v->pad_after[k] == w->pad_after[k];
    return same;
}

static bool same_epilogue(const ir_epilogue *a, const ir_epilogue *b)
{
    return a->function == b->function && a->a == b->a && a->b == b->b && a->low == b->low &&
           a->high == b->high;
}

/* Only convolutions read it, or slices for them, so that it may be a view with its own scales. */
static bool may_be_view(const ir_tensor *t, bool through_slices)
{
    bool may = !t->output_count && t->use_count <= RW_VECTOR;
    for (const ir_use *u = t->uses; u && may; u = u->next)
        may = u->node->op == OP_SLICE ? through_slices && may_be_view(u->node->out[0], false)
                                      : u->node->op == OP_CONV && !u->index;
    return may;
}

/* Replaces convolutions by slices of one, on `x`, that has all their outputs. */
static bool merge(rewriter *r, ir_node *const *convs, int count, ir_tensor *x, bool depthwise)
{
    ir_graph *g = r->g;
    ir_node model = *convs[0];
    ir_tensor *in[3] = {x}, *parts[RW_VECTOR];
    bool shared = true;
    for (int i = 1; i < 3; i++) {
        for (int k = 0; k < count; k++) {
            parts[k] = convs[k]->in[i];
            shared &= same_epilogue(&convs[k]->epilogue, &model.epilogue);
        }
        in[i] = ir_concat(g, parts, count, 0);
    }
    model.conv.groups = depthwise ? ir_channels(x) : 1;
    model.epilogue = shared ? model.epilogue : ir_no_epilogue();
    g->cursor = x->producer ? x->producer->next : g->first;
    ir_tensor *all = rw_clone(r, &model, in);
    for (int k = 0, first = 0; k < count; first += ir_channels(parts[k++])) {
        g->origin = convs[k];
        for (int i = 0; i < convs[k]->name_count; i++)
            ir_add_name(g, all->producer, convs[k]->names[i]);
        parts[k] = ir_slice(g, all, -1, first, ir_channels(convs[k]->out[0]), 1);
    }
    r->copied = true;
    r->revisit = all->producer;
    for (int k = 0; k < count; k++) {
        g->origin = g->cursor = convs[k];
        rw_replace(r, convs[k], shared ? parts[k] : ir_activate(g, parts[k], convs[k]->epilogue));
    }
    return true;
}

static bool merge_dense(rewriter *r, ir_node *n)
{
    ir_tensor *x = n->in[0];
    ir_node *convs[RW_READERS] = {n};
    int count = 1, channels = ir_channels(n->out[0]);
    if (n->conv.groups > 1 || x->use_count > RW_READERS || !may_be_view(n->out[0], true))
        return false;
    IR_FOR_EACH_USE(x, u) {
        ir_node *other = u->node;
        if (other != n && !u->index && is_narrow(other) && other->conv.groups == 1 &&
            same_window(other, n) && same_epilogue(&other->epilogue, &n->epilogue) &&
            channels + ir_channels(other->out[0]) <= RW_VECTOR &&
            may_be_view(other->out[0], true)) {
            convs[count++] = other;
            channels += ir_channels(other->out[0]);
        }
    }
    return count > 1 && merge(r, convs, count, x, false);
}

/* The depthwise convolution of the channels of `x` from `first` on, by way of a slice. */
static ir_node *depthwise_at(const ir_tensor *x, int first)
{
    IR_FOR_EACH_USE(x, u) {
        const ir_node *slice = u->node;
        const ir_tensor *part = slice->out[0];
        if (slice->op != OP_SLICE || !ir_is_private(part) || slice->slice.start[3] != first)
            continue;
        bool whole = slice->slice.step[3] == 1;
        for (int k = 0; k < 3; k++)
            whole &= part->shape.dim[k] == x->shape.dim[k] && !slice->slice.start[k];
        ir_node *conv = part->uses->node;
        if (whole && is_narrow(conv) && !part->uses->index &&
            conv->conv.groups == ir_channels(part) &&
            ir_channels(conv->out[0]) == ir_channels(part))
            return conv;
    }
    return NULL;
}

static bool merge_depthwise(rewriter *r, ir_node *n)
{
    const ir_node *slice = rw_from(n->in[0], OP_SLICE);
    ir_tensor *x = slice ? slice->in[0] : NULL;
    if (!x || x->shape.rank != 4 || ir_channels(x) > RW_VECTOR || x->use_count > RW_VECTOR)
        return false;
    ir_node *convs[RW_VECTOR];
    int count = 0;
    for (int first = 0; first < ir_channels(x); first += ir_channels(convs[count++]->out[0]))
        if (!(convs[count] = depthwise_at(x, first)) || !same_window(convs[count], n))
            return false;
    return count > 1 && merge(r, convs, count, x, true);
}

bool merge_siblings(rewriter *r, ir_node *n)
{
    return is_narrow(n) && (merge_dense(r, n) || merge_depthwise(r, n));
}
