/* Removes transposes. Sinking carries each one towards the outputs, where it meets its inverse;
 * hoisting then takes those that remain back to wherever they move the least data. */
#include "passes/rules.h"

#include <string.h>

typedef struct {
    int of[IR_MAX_RANK];
} axes;

static const int to_planar[] = {0, 3, 1, 2};

static axes inverse(const int *perm, int rank)
{
    axes back = {0};
    for (int k = 0; k < rank; k++)
        back.of[perm[k]] = k;
    return back;
}

static axes composed(const int *first, const int *second, int rank)
{
    axes both = {0};
    for (int k = 0; k < rank; k++)
        both.of[k] = first[second[k]];
    return both;
}

static void permute(int *values, const int *perm, int rank)
{
    memcpy(values, composed(values, perm, rank).of, (size_t)rank * sizeof *values);
}

static bool is_to_planar(const int *perm, int rank)
{
    return rank == 4 && !memcmp(perm, to_planar, sizeof to_planar);
}

/* A transpose that keeps the innermost axis copies runs, or is a view. */
static int64_t own_cost(const ir_shape *s, const int *perm)
{
    if (rw_is_trivial(s, perm))
        return 0;
    int from = s->rank - 1, to = s->rank - 1;
    while (s->dim[from] == 1)
        from--;
    while (s->dim[perm[to]] == 1)
        to--;
    return (int64_t)ir_elements(s) * (perm[to] == from ? 1 : 4);
}

/* How many of its inputs, the first ones, are transposed along with a node's output; 0 if the node
 * cannot work in that order of axes. */
static int inputs_that_follow(const ir_node *n, const int *perm)
{
    const ir_tensor *y = n->out[0];
    int last = y->shape.rank - 1;
    bool keeps_last = last < 0 || perm[last] == last;
    if ((rw_is_stored(y) && (y->output_count || n->op != OP_UNARY)) ||
        (!keeps_last && (n->epilogue.slopes || y->quant.count > 1)))
        return 0;
    switch (n->op) {
    case OP_UNARY:
    case OP_BINARY:
    case OP_SELECT:
    case OP_CONCAT: return n->in_count;
    case OP_REDUCE:
    case OP_SLICE:
    case OP_EXPAND:
    case OP_PAD:
    case OP_GATHER: return 1;
    case OP_SOFTMAX: return keeps_last || n->softmax.axis != last; /* it is fastest on the last */
    case OP_NORMALIZE: return keeps_last;
    case OP_CONV: return keeps_last && ir_is_pointwise(&n->conv) && n->in_count == 3;
    default: return 0;
    }
}

/* The node on inputs that were transposed by `perm`. */
static ir_tensor *permuted(rewriter *r, const ir_node *n, ir_tensor *const *in, const int *perm)
{
    int rank = n->out[0]->shape.rank;
    axes place = inverse(perm, rank);
    ir_node m = *n;
    switch (n->op) {
    case OP_CONCAT:
    case OP_GATHER: m.axis = place.of[n->axis]; break;
    case OP_SOFTMAX: m.softmax.axis = place.of[n->softmax.axis]; break;
    case OP_EXPAND: permute(m.shape.dim, perm, rank); break;
    case OP_REDUCE:
        m.reduce.axes = 0;
        for (int k = 0; k < rank; k++)
            m.reduce.axes |= (n->reduce.axes >> perm[k] & 1) << k;
        break;
    case OP_SLICE:
        permute(m.slice.start, perm, rank);
        permute(m.slice.step, perm, rank);
        permute(m.slice.size, perm, rank);
        break;
    case OP_PAD:
        permute(m.pad.before, perm, rank);
        permute(m.pad.after, perm, rank);
        break;
    default: break;
    }
    return rw_clone(r, &m, in);
}

/* reshape(transpose(x, perm), to) as transpose(reshape(transpose(x, inner), middle), outer), where
 * `inner` is trivial if the axes that the reshape merges are neighbours in x. */
typedef struct {
    axes inner, outer;
    ir_shape middle;
} regrouping;

/* Sorts indices by key, keeping the order of equals. */
static axes sorted_by(const int *key, int count)
{
    axes order = {0};
    for (int i = 0; i < count; i++) {
        int k = i;
        for (; k && key[order.of[k - 1]] > key[i]; k--)
            order.of[k] = order.of[k - 1];
        order.of[k] = i;
    }
    return order;
}

static regrouping regroup(const ir_shape *x, const int *perm, const ir_shape *to)
{
    /* A group is a run of axes on each side with equal products. Its key is the place in x of its
     * longest axis. New axes of size 1 stay behind their neighbour, but never behind x's last. */
    int from_key[IR_MAX_RANK], to_key[IR_MAX_RANK], key = -1;
    for (int k = 0; k < IR_MAX_RANK; k++)
        from_key[k] = to_key[k] = -1;
    for (int i = 0, j = 0; j < to->rank;) {
        if (to->dim[j] == 1) {
            to_key[j++] = key == x->rank - 1 ? -1 : key;
            continue;
        }
        int first_i = i, first_j = j;
        int64_t taken = 1, given = to->dim[j++];
        for (key = perm[i]; taken != given;) {
            if (taken > given) {
                given *= to->dim[j++];
                continue;
            }
            key = x->dim[perm[i]] >= x->dim[key] ? perm[i] : key;
            taken *= x->dim[perm[i++]];
        }
        while (first_i < i)
            from_key[first_i++] = key;
        while (first_j < j)
            to_key[first_j++] = key;
    }
    axes order = sorted_by(to_key, to->rank);
    regrouping result = {composed(perm, sorted_by(from_key, x->rank).of, x->rank),
                         inverse(order.of, to->rank), *to};
    permute(result.middle.dim, order.of, to->rank);
    return result;
}

/* The transpose of a reshape's input that has the same effect as `perm` on its output. */
static bool before_reshape(const ir_node *reshape, const int *perm, axes *earlier)
{
    ir_shape result = reshape->shape;
    const ir_shape *source = &reshape->in[0]->shape;
    permute(result.dim, perm, result.rank);
    regrouping parts = regroup(&result, inverse(perm, result.rank).of, source);
    *earlier = inverse(parts.outer.of, source->rank);
    return rw_is_trivial(&result, parts.inner.of);
}

static ir_tensor *existing_transpose(const rewriter *r, const ir_tensor *t, const int *perm)
{
    int looked = 0;
    for (const ir_use *u = t->uses; u && looked++ < RW_READERS; u = u->next) {
        const ir_node *n = u->node;
        if (n != r->g->cursor && n->op == OP_TRANSPOSE &&
            !memcmp(n->perm, perm, (size_t)t->shape.rank * sizeof *perm))
            return n->out[0];
    }
    return NULL;
}

/* Of a transpose right after t, which merges with one that makes t. */
static int64_t added_cost(const ir_tensor *t, const int *perm)
{
    const ir_node *n = rw_from(t, OP_TRANSPOSE);
    if (!n)
        return own_cost(&t->shape, perm);
    const ir_shape *source = &n->in[0]->shape;
    return own_cost(source, composed(n->perm, perm, source->rank).of) -
           (ir_is_private(t) ? own_cost(source, n->perm) : 0);
}

static int64_t cost(const rewriter *r, const ir_tensor *t, const int *perm, int depth);

/* Of transposing the inputs of t's producer instead of t. */
static int64_t cost_before(const rewriter *r, const ir_tensor *t, const int *perm, int depth)
{
    const ir_node *n = t->producer;
    axes earlier;
    if (!n || !ir_is_private(t) || depth <= 0 || n->out_count != 1)
        return INT64_MAX;
    if (rw_from(t, OP_RESHAPE))
        return before_reshape(n, perm, &earlier) ? cost(r, n->in[0], earlier.of, depth - 1)
                                                 : INT64_MAX;
    int count = inputs_that_follow(n, perm);
    int64_t sum = count ? 0 : INT64_MAX;
    for (int i = 0; i < count; i++)
        sum += cost(r, n->in[i], perm, depth - 1);
    return sum;
}

/* The least copying that it adds to have t transposed. */
static int64_t cost(const rewriter *r, const ir_tensor *t, const int *perm, int depth)
{
    if (ir_is_constant(t) || existing_transpose(r, t, perm))
        return 0;
    int64_t here = added_cost(t, perm);
    /* An input's readers share one transpose. It wins ties, so that the preprocessing ends up next
     * to the first convolution. */
    if (!t->producer && here)
        return here / MIN(t->use_count, RW_READERS) - 1;
    int64_t before = cost_before(r, t, perm, depth);
    return MIN(here, before);
}

static ir_tensor *hoisted(rewriter *r, ir_tensor *t, const int *perm, int depth)
{
    const ir_node *n = t->producer;
    if (cost_before(r, t, perm, depth) >= own_cost(&t->shape, perm) ||
        existing_transpose(r, t, perm))
        return ir_transpose(r->g, t, perm);
    axes earlier;
    if (n->op == OP_RESHAPE && before_reshape(n, perm, &earlier)) {
        ir_shape shape = t->shape;
        permute(shape.dim, perm, shape.rank);
        return ir_reshape(r->g, hoisted(r, n->in[0], earlier.of, depth - 1), shape);
    }
    ir_tensor **in = POOL_COPY(r->scratch, ir_tensor *, n->in, n->in_count);
    for (int i = 0, count = inputs_that_follow(n, perm); i < count; i++)
        in[i] = hoisted(r, in[i], perm, depth - 1);
    return permuted(r, n, in, perm);
}

/* Moves a transpose before the nodes that lead to it, if less is copied there. */
bool hoist_transpose(rewriter *r, ir_node *n)
{
    ir_tensor *x = n->in[0];
    if (n->op != OP_TRANSPOSE || existing_transpose(r, x, n->perm) ||
        cost_before(r, x, n->perm, RW_DEPTH) >= own_cost(&x->shape, n->perm))
        return false;
    return rw_replace(r, n, hoisted(r, x, n->perm, RW_DEPTH));
}

static bool sink_through_reshape(rewriter *r, ir_node *n)
{
    const ir_node *t = rw_from(n->in[0], OP_TRANSPOSE);
    if (!t)
        return false;
    ir_tensor *x = t->in[0];
    regrouping parts = regroup(&x->shape, t->perm, &n->shape);
    /* A shuffle of a planar image is split in two, since a convolution will cancel one half. */
    if (!rw_is_trivial(&x->shape, parts.inner.of)) {
        if (!is_to_planar(parts.outer.of, n->shape.rank))
            return false;
        x = ir_transpose(r->g, x, parts.inner.of);
    }
    return rw_replace(r, n, ir_transpose(r->g, ir_reshape(r->g, x, parts.middle), parts.outer.of));
}

/* Moves the costliest transpose among a node's inputs behind the node. */
bool sink_transpose(rewriter *r, ir_node *n)
{
    if (n->op == OP_RESHAPE)
        return sink_through_reshape(r, n);
    const ir_node *lead = NULL;
    int64_t most = -1;
    for (int i = 0; i < (n->op == OP_GATHER || n->op == OP_CONV ? 1 : n->in_count); i++) {
        const ir_node *t = rw_from(n->in[i], OP_TRANSPOSE);
        int64_t copied = t ? own_cost(&t->in[0]->shape, t->perm) : -1;
        lead = copied > most ? t : lead;
        most = MAX(most, copied);
    }
    int rank = n->out[0]->shape.rank;
    if (!lead || lead->out[0]->shape.rank != rank)
        return false;
    axes back = inverse(lead->perm, rank);
    int count = inputs_that_follow(n, back.of);
    bool planar = is_to_planar(lead->perm, rank);
    /* Images are worth a new transpose of another operand: convolutions want them channels-last. */
    bool image = most && planar &&
                 (n->op == OP_CONCAT || ir_same_shape(&lead->out[0]->shape, &n->out[0]->shape));
    for (int i = 0; i < count && !image; i++) {
        const ir_tensor *x = n->in[i];
        const ir_node *t = rw_from(x, OP_TRANSPOSE);
        if (ir_is_constant(x) || (t && !memcmp(t->perm, lead->perm, (size_t)rank * sizeof(int))))
            continue;
        /* Trading one trivial transpose for another gains nothing, and could go on for ever. */
        if (added_cost(x, back.of) > 0 || (!most && !planar))
            return false;
    }
    if (!count)
        return false;
    ir_tensor **in = POOL_COPY(r->scratch, ir_tensor *, n->in, n->in_count);
    for (int i = 0; i < count; i++) {
        const ir_node *t = rw_from(in[i], OP_TRANSPOSE);
        r->g->origin = t ? t : n;
        in[i] = t ? ir_transpose(r->g, t->in[0], composed(t->perm, back.of, rank).of)
                  : ir_transpose(r->g, in[i], back.of);
    }
    r->g->origin = n;
    ir_tensor *y = permuted(r, n, in, back.of);
    r->g->origin = lead;
    return rw_replace(r, n, ir_transpose(r->g, y, lead->perm));
}
