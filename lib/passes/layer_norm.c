/* LayerNorm from its parts. The gain and the offset after it fold in later, like a batch norm. */
#include "passes/rules.h"

#include <math.h>

typedef struct {
    ir_tensor *x;
    unsigned axes;
    float epsilon;
} moments;

static const ir_node *mean_of(const ir_tensor *t)
{
    const ir_node *n = rw_from(t, OP_REDUCE);
    return n && n->reduce.kind == REDUCE_MEAN ? n : NULL;
}

static bool is_mean(const ir_tensor *t, const moments *m)
{
    const ir_node *mean = mean_of(t);
    return mean && mean->in[0] == m->x && mean->reduce.axes == m->axes;
}

static bool is_centred(const ir_tensor *t, const moments *m)
{
    const ir_node *difference = rw_binary(t, BINARY_SUB);
    return difference && difference->in[0] == m->x && is_mean(difference->in[1], m);
}

static const ir_tensor *squared(const ir_tensor *t)
{
    const ir_node *n = rw_binary(t, BINARY_MUL);
    return n && n->in[0] == n->in[1] ? n->in[0] : NULL;
}

static bool is_mean_square(const ir_tensor *t, const ir_tensor **of, unsigned *axes)
{
    const ir_node *mean = mean_of(t), *square = mean ? rw_binary(mean->in[0], BINARY_MUL) : NULL;
    if (!square)
        return false;
    of[0] = square->in[0];
    of[1] = square->in[1];
    *axes = mean->reduce.axes;
    return true;
}

/* mean(d^2) for centred values d, or mean(d^2) - mean(d)^2 for any, perhaps kept above zero. */
static bool is_variance(const ir_tensor *t, moments *m)
{
    const ir_node *clamp = rw_from(t, OP_UNARY);
    if (clamp && !clamp->epilogue.function && clamp->epilogue.low <= 0 &&
        clamp->epilogue.high == INFINITY)
        t = clamp->in[0];
    const ir_node *corrected = rw_binary(t, BINARY_SUB);
    const ir_tensor *d[2], *root = corrected ? squared(corrected->in[1]) : NULL;
    const ir_node *mean = root ? mean_of(root) : NULL;
    if (!is_mean_square(mean ? corrected->in[0] : t, d, &m->axes) ||
        (mean && mean->reduce.axes != m->axes))
        return false;
    const ir_node *difference = rw_binary(d[0], BINARY_SUB);
    m->x = difference ? difference->in[0] : NULL;
    if (m->x && is_centred(d[0], m))
        return is_centred(d[1], m) && (!mean || is_centred(mean->in[0], m));
    m->x = mean ? mean->in[0] : NULL;
    return d[0] == m->x && d[1] == m->x;
}

/* f(variance + epsilon) */
static bool is_of_variance(const ir_tensor *t, rt_function f, moments *m)
{
    const ir_node *root = rw_function(t, f);
    const ir_node *sum = root ? rw_binary(root->in[0], BINARY_ADD) : NULL;
    return sum && rw_scalar(sum->in[1], &m->epsilon) && m->epsilon > 0 &&
           is_variance(sum->in[0], m);
}

static bool is_inverse_deviation(const ir_tensor *t, moments *m)
{
    const ir_node *reciprocal = rw_function(t, FN_RECIPROCAL), *quotient = rw_binary(t, BINARY_DIV);
    float one;
    if (quotient)
        return rw_scalar(quotient->in[0], &one) && one == 1 &&
               is_of_variance(quotient->in[1], FN_SQRT, m);
    return reciprocal ? is_of_variance(reciprocal->in[0], FN_SQRT, m)
                      : is_of_variance(t, FN_RSQRT, m);
}

static bool is_gain_over_deviation(const ir_tensor *t, moments *m, ir_tensor **gain)
{
    const ir_node *scaled = rw_binary(t, BINARY_MUL);
    *gain = scaled && scaled->in[1]->reals ? scaled->in[1] : NULL;
    return is_inverse_deviation(*gain ? scaled->in[0] : t, m);
}

/* The other operand of a product, if one is `factor`. */
static ir_tensor *cofactor(const ir_tensor *t, const ir_tensor *factor)
{
    const ir_node *n = rw_binary(t, BINARY_MUL);
    return !n ? NULL : n->in[0] == factor ? n->in[1] : n->in[1] == factor ? n->in[0] : NULL;
}

/* Keras: x * k + (offset - mean * k), where k is the gain over the deviation. */
static bool is_distributed(const ir_node *sum, moments *m, ir_tensor **gain, ir_tensor **offset)
{
    const ir_node *product = rw_binary(sum->in[0], BINARY_MUL),
                  *rest = rw_binary(sum->in[1], BINARY_SUB);
    if (!product || !rest || !rest->in[0]->reals)
        return false;
    const ir_tensor *k = product->in[1], *mean = cofactor(rest->in[1], k);
    *offset = rest->in[0];
    return mean && is_gain_over_deviation(k, m, gain) && product->in[0] == m->x && is_mean(mean, m);
}

bool match_layer_norm(rewriter *r, ir_node *n)
{
    moments m = {0};
    ir_tensor *gain = NULL, *offset = NULL;
    bool found = rw_is_binary(n, BINARY_DIV)
                     ? is_of_variance(n->in[1], FN_SQRT, &m) && is_centred(n->in[0], &m)
                     : rw_is_binary(n, BINARY_ADD) && is_distributed(n, &m, &gain, &offset);
    for (int i = 0; i < 2 && !found && rw_is_binary(n, BINARY_MUL); i++)
        found = is_gain_over_deviation(n->in[i], &m, &gain) && is_centred(n->in[!i], &m);
    if (!found || m.x->integer || !ir_same_shape(&m.x->shape, &n->out[0]->shape))
        return false;

    /* The reduced axes go last for the layer. */
    int rank = m.x->shape.rank, kept = 0, to[IR_MAX_RANK] = {0}, back[IR_MAX_RANK] = {0};
    for (int k = 0; k < rank; k++)
        kept += !(m.axes >> k & 1);
    for (int k = 0, outer = 0, inner = kept; k < rank; k++) {
        back[k] = m.axes >> k & 1 ? inner++ : outer++;
        to[back[k]] = k;
    }
    ir_graph *g = r->g;
    ir_tensor *y = ir_normalize(g, ir_transpose(g, m.x, to), kept, NULL, NULL, m.epsilon);
    y = ir_transpose(g, y, back);
    y = gain ? ir_binary(g, BINARY_MUL, y, gain) : y;
    return rw_replace(r, n, offset ? ir_binary(g, BINARY_ADD, y, offset) : y);
}
