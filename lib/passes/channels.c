/* Shuffles, splits and flattenings of channels. Each is first written as a selection, a gather or
 * a slice of the last axis, and selections then go into the weights on either side. */
#include "passes/rules.h"

enum { MAX_GATHERED = 4096 }; /* channels; beyond it a transpose is the better copy */

/* The input channel of each output channel, or NULL if `n` is not a selection. */
static int *selection(rewriter *r, const ir_node *n)
{
    if (!n || (n->op != OP_SLICE && n->op != OP_GATHER) || rw_is_stored(n->out[0]) ||
        !n->in[0]->shape.rank)
        return NULL;
    const ir_shape *from = &n->in[0]->shape;
    int last = from->rank - 1, count = ir_channels(n->out[0]);
    if (n->op == OP_GATHER && (n->axis != last || !ir_is_constant(n->in[1])))
        return NULL;
    for (int k = 0; n->op == OP_SLICE && k < last; k++)
        if (n->slice.size[k] != from->dim[k] || n->slice.start[k])
            return NULL;
    int *index = POOL_NEW(r->scratch, int, count);
    for (int i = 0; i < count; i++)
        index[i] = n->op == OP_SLICE
                       ? n->slice.start[last] + i * n->slice.step[last]
                       : ((int)ir_value(n->in[1], (size_t)i) + from->dim[last]) % from->dim[last];
    return index;
}

static bool is_view(const ir_node *selecting)
{
    return selecting->op == OP_SLICE &&
           selecting->slice.step[selecting->in[0]->shape.rank - 1] == 1;
}

/* An ungrouped convolution whose output channels may be chosen freely. */
static ir_node *free_conv(const ir_tensor *t)
{
    ir_node *conv = rw_from(t, OP_CONV);
    return conv && conv->conv.groups == 1 && conv->in_count == 3 ? conv : NULL;
}

/* The first of the last axes that together have `count` elements, or -1. */
static int trailing_axes(const ir_shape *s, int count)
{
    for (int k = 0; k < s->rank; k++)
        if (ir_elements_between(s, k, s->rank) == (size_t)count)
            return k;
    return -1;
}

/* The numbers of the channels, in the shape of the axes in `mask`. */
static ir_tensor *numbered(ir_graph *g, ir_shape shape, unsigned mask)
{
    for (int k = 0; k < shape.rank; k++)
        shape.dim[k] = mask >> k & 1 ? shape.dim[k] : 1;
    int64_t *values;
    ir_tensor *t = ir_new_ints(g, shape, &values);
    for (size_t i = 0, count = ir_elements(&shape); i < count; i++)
        values[i] = (int64_t)i;
    return t;
}

/* Splits a transpose into a reordering of the axes in `mask` among themselves, and a rest, which
 * keeps their order. False if there is no such reordering. */
static bool split_transpose(const ir_node *n, unsigned mask, ir_shape *reordered, int *rest)
{
    const ir_shape *s = &n->in[0]->shape;
    int within[IR_MAX_RANK] = {0};
    *reordered = *s;
    for (int k = 0; k < s->rank; k++)
        within[k] = k;
    for (int k = 0, next = 0; k < s->rank; k++) {
        rest[k] = n->perm[k];
        if (!(mask >> n->perm[k] & 1))
            continue;
        while (!(mask >> next & 1))
            next++;
        within[next] = n->perm[k];
        reordered->dim[next] = s->dim[n->perm[k]];
        rest[k] = next++;
    }
    return !rw_is_trivial(s, within);
}

static ir_tensor *gathered(ir_graph *g, ir_tensor *x, ir_tensor *numbers)
{
    return ir_gather(g, x, ir_reshape(g, numbers, IR_SHAPE(-1)), -1);
}

/* A transpose of axes that were split from the channels: a shuffle, or part of a pixel shuffle. */
static bool match_shuffle(rewriter *r, ir_node *n, ir_tensor *x, unsigned mask)
{
    ir_shape shape;
    int rest[IR_MAX_RANK] = {0};
    if (!split_transpose(n, mask, &shape, rest))
        return false;
    if (!(ir_is_private(n->in[0]) && ir_is_private(x) && free_conv(x)) &&
        !(rw_is_trivial(&shape, rest) && ir_channels(x) <= MAX_GATHERED))
        return false;
    ir_graph *g = r->g;
    ir_tensor *y = gathered(g, x, ir_transpose(g, numbered(g, n->in[0]->shape, mask), n->perm));
    y = ir_reshape(g, y, shape);
    return rw_replace(r, n,
                      rw_is_trivial(&shape, rest) ? ir_reshape(g, y, n->out[0]->shape)
                                                  : ir_transpose(g, y, rest));
}

/* A slice of such axes, if the channels that it takes are evenly spaced. */
static bool match_split(rewriter *r, ir_node *n, ir_tensor *x, unsigned mask)
{
    ir_node on_numbers = *n;
    for (int k = 0; k < n->in[0]->shape.rank; k++) {
        if (mask >> k & 1)
            continue;
        if (n->slice.size[k] != n->in[0]->shape.dim[k] || n->slice.start[k])
            return false;
        on_numbers.slice.size[k] = 1;
    }
    ir_tensor *numbers = numbered(r->g, n->in[0]->shape, mask);
    numbers = *ir_emit(r->g, &on_numbers, &numbers, 1);
    const int64_t *index = numbers->ints;
    for (size_t i = 2, count = ir_elements(&numbers->shape); i < count; i++)
        if (index[i] - index[i - 1] != index[1] - index[0])
            return false;
    return rw_replace(r, n, ir_reshape(r->g, gathered(r->g, x, numbers), n->out[0]->shape));
}

/* A transpose that only changes the order in which a dense layer sees its inputs. */
static bool match_flatten(rewriter *r, ir_node *n)
{
    const ir_node *t = rw_private_from(n->in[0], OP_TRANSPOSE);
    const ir_tensor *y = n->out[0];
    int first = t ? trailing_axes(&n->in[0]->shape, ir_channels(y)) : -1, rest[IR_MAX_RANK] = {0};
    if (first < 0 || !y->uses || y->output_count || y->use_count > RW_READERS)
        return false;
    IR_FOR_EACH_USE(y, u)
        if (u->node->op != OP_CONV || u->index || u->node->conv.groups > 1)
            return false;
    unsigned mask = 0;
    for (int k = first; k < n->in[0]->shape.rank; k++)
        mask |= (unsigned)(n->in[0]->shape.dim[k] > 1) << t->perm[k];
    const ir_shape *from = &t->in[0]->shape;
    int inner = trailing_axes(from, ir_channels(y));
    for (int k = 0; k < from->rank; k++) /* the same axes must be innermost before it */
        if (inner < 0 || (from->dim[k] > 1 && (mask >> k & 1) != (k >= inner)))
            return false;
    ir_shape shape;
    if (!split_transpose(t, mask, &shape, rest) || !rw_is_trivial(&shape, rest))
        return false;
    ir_graph *g = r->g;
    ir_tensor *numbers = ir_transpose(g, numbered(g, t->in[0]->shape, mask), t->perm);
    return rw_replace(r, n, gathered(g, ir_reshape(g, t->in[0], y->shape), numbers));
}

bool match_channel_move(rewriter *r, ir_node *n)
{
    if (n->op == OP_RESHAPE)
        return match_flatten(r, n);
    ir_tensor *x = rw_unshaped(n->in[0]);
    if (x == n->in[0] || ir_channels(x) == 1 || (n->op != OP_TRANSPOSE && n->op != OP_SLICE))
        return false;
    int first = trailing_axes(&n->in[0]->shape, ir_channels(x));
    return first >= 0 && (n->op == OP_SLICE ? match_split : match_shuffle)(r, n, x, ~0U << first);
}

/* Whether a piece of a convolution's output would fuse with something, or needs its own scale. */
static bool gains_from_own_conv(const ir_tensor *t)
{
    for (int depth = 0; depth < RW_DEPTH && ir_is_private(t); depth++) {
        const ir_node *n = t->uses->node;
        if (n->op != OP_RESHAPE && n->op != OP_TRANSPOSE && n->op != OP_CONCAT)
            return n->op == OP_MATMUL || (n->op == OP_UNARY && ir_has_epilogue(n)) ||
                   (n->op == OP_BINARY && n->in[1]->reals);
        t = n->out[0];
    }
    return false;
}

/* A convolution whose readers all select from it computes what each one wants. */
static bool select_in_producer(rewriter *r, ir_node *n, const int *index)
{
    ir_tensor *x = n->in[0];
    const ir_node *conv = free_conv(x);
    if (!conv || x->output_count || x->use_count > 4)
        return false;
    int total = 0;
    bool gains = x->use_count == 1;
    IR_FOR_EACH_USE(x, u) {
        if (!selection(r, u->node))
            return false;
        total += ir_channels(u->node->out[0]);
        gains |= gains_from_own_conv(u->node->out[0]);
    }
    if (total > ir_channels(x) || (total == ir_channels(x) && !gains))
        return false;
    return rw_replace(r, n, rw_conv_rows(r, conv, conv->in[0], index, ir_channels(n->out[0])));
}

/* Finding an order for the channels of a tensor in which the wanted ones are neighbours. */
typedef struct {
    rewriter *r;
    const int *wanted; /* by old channel: not negative */
    int *order;        /* the old channel of each new one */
    bool started;      /* an earlier part holds a wanted channel */
    bool commit;
} arrangement;

/* Replaces a selection by another of the same input, where it stands. */
static void reselect(rewriter *r, ir_node *n, const int *index)
{
    ir_graph *g = r->g;
    ir_node *own = g->cursor;
    g->origin = g->cursor = n;
    ir_tensor *y = rw_pick(r, n->in[0], -1, index, ir_channels(n->out[0]));
    rw_replace(r, n, y);
    g->origin = g->cursor = own;
}

static void arrange(arrangement *a, ir_tensor *t, int offset, int depth)
{
    ir_node *n = t->producer;
    int count = ir_channels(t), *order = a->order + offset;
    bool own = n && depth < RW_DEPTH && (!depth || ir_is_private(t));
    if (own && n->op == OP_UNARY && !n->epilogue.slopes && t->quant.count <= 1) {
        arrange(a, n->in[0], offset, depth + 1);
        return;
    }
    if (own && rw_from(t, OP_CONCAT) && n->axis == t->shape.rank - 1) {
        for (int i = 0; i < n->in_count; offset += ir_channels(n->in[i++]))
            arrange(a, n->in[i], offset, depth + 1);
        return;
    }
    /* The first part with wanted channels ends with them, and later parts begin with theirs. */
    int *index = own && n->op == OP_GATHER ? selection(a->r, n) : NULL;
    bool movable = index || (own && free_conv(t)), any = false;
    int *local = POOL_NEW(a->r->scratch, int, count), filled = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int c = 0; c < count; c++) {
            bool wanted = a->wanted[offset + c] >= 0;
            any |= wanted;
            if (pass == (movable && wanted != a->started)) {
                order[filled] = offset + c;
                local[filled++] = index ? index[c] : c;
            }
        }
    }
    a->started |= any;
    if (a->commit && index) {
        reselect(a->r, n, local);
    } else if (a->commit && movable) {
        n->epilogue.slopes = rw_pick_reals(a->r, n->epilogue.slopes, local, count);
        for (int i = 1; i < 3; i++)
            rw_set_input(a->r, n, i, rw_pick(a->r, n->in[i], 0, local, count));
    }
}

static bool is_dense_enough(int first, int last, int count)
{
    return last - first < count + count / 4;
}

/* Reorders the producers of `x`, which only selections read, so that the channels that one of them
 * takes lie together. In a ShuffleNet that leaves one gather of half the channels for each block.
 */
static bool gather_together(rewriter *r, ir_tensor *x, const int *position, int count)
{
    ir_node *readers[RW_READERS];
    int reader_count = 0, channels = ir_channels(x), first = channels, last = 0;
    if (x->output_count || x->use_count > RW_READERS || !x->producer ||
        x->producer->op == OP_GATHER)
        return false;
    IR_FOR_EACH_USE(x, u)
        if (!selection(r, readers[reader_count++] = u->node) || is_view(u->node))
            return false;
    arrangement a = {r, position, POOL_NEW(r->scratch, int, channels)};
    arrange(&a, x, 0, 0);
    int *moved_to = POOL_NEW(r->scratch, int, channels);
    for (int c = 0; c < channels; c++) {
        moved_to[a.order[c]] = c;
        first = position[a.order[c]] >= 0 ? MIN(first, c) : first;
        last = position[a.order[c]] >= 0 ? c : last;
    }
    if (!is_dense_enough(first, last, count))
        return false;
    arrange(&(arrangement){r, position, a.order, .commit = true}, x, 0, 0);
    for (int i = 0; i < reader_count; i++) {
        int *index = selection(r, readers[i]);
        for (int c = 0; c < ir_channels(readers[i]->out[0]); c++)
            index[c] = moved_to[index[c]];
        reselect(r, readers[i], index);
    }
    return true;
}

/* A convolution reads the range that holds its channels, with zero weights for the others. */
static bool select_in_weights(rewriter *r, ir_node *n, ir_tensor *x, const int *position, int first,
                              int last)
{
    int count = ir_channels(n->in[0]), width = last - first + 1;
    int *columns = POOL_NEW(r->scratch, int, width), *sources = POOL_NEW(r->scratch, int, width);
    for (int c = 0; c < width; c++) {
        columns[c] = position[first + c] < 0 ? count : position[first + c];
        sources[c] = MAX(position[first + c], 0);
    }
    ir_tensor *weights = ir_pad(r->g, n->in[1], (ir_pad_attrs){.after[3] = width > count});
    n->conv.pad_value = rw_pick_reals(r, n->conv.pad_value, sources, width);
    rw_set_input(r, n, 1, rw_pick(r, weights, 3, columns, width));
    return rw_set_input(r, n, 0, ir_slice(r->g, x, -1, first, width, 1));
}

static bool select_in_reader(rewriter *r, ir_node *n)
{
    const ir_node *source = n->in[0]->producer;
    const int *index = selection(r, source);
    if (!index || is_view(source))
        return false;
    ir_tensor *x = source->in[0];
    int count = ir_channels(n->in[0]), channels = ir_channels(x), first = channels, last = 0;
    int *position = POOL_NEW(r->scratch, int, channels);
    for (int c = 0; c < channels; c++)
        position[c] = -1;
    for (int i = 0; i < count; i++) {
        if (position[index[i]] >= 0)
            return false;
        position[index[i]] = i;
        first = MIN(first, index[i]);
        last = MAX(last, index[i]);
    }
    if (n->op == OP_CONV && n->conv.groups == 1)
        return is_dense_enough(first, last, count)
                   ? select_in_weights(r, n, x, position, first, last)
                   : gather_together(r, x, position, count);
    /* A permutation passes a node that treats each channel alone, in search of a convolution. */
    if (count != channels || n->out[0]->output_count)
        return false;
    ir_tensor *y = NULL;
    if (n->op == OP_CONV && ir_is_depthwise(n) && n->in_count == 3)
        y = rw_conv_rows(r, n, x, position, count);
    else if (n->op == OP_UNARY && !n->epilogue.slopes && n->out[0]->quant.count <= 1 &&
             ir_is_private(n->in[0]))
        y = rw_clone_on(r, n, x);
    return y && rw_replace(r, n, rw_pick(r, y, -1, index, count));
}

bool fold_channel_move(rewriter *r, ir_node *n)
{
    if (n->op == OP_CONV || n->op == OP_UNARY)
        return select_in_reader(r, n);
    int *index = selection(r, n), *earlier = index ? selection(r, n->in[0]->producer) : NULL;
    if (!earlier)
        return index && select_in_producer(r, n, index);
    int count = ir_channels(n->out[0]);
    for (int i = 0; i < count; i++)
        index[i] = earlier[index[i]];
    return rw_replace(r, n, rw_pick(r, n->in[0]->producer->in[0], -1, index, count));
}
