/* The rules that TI's importer has for a QDQ file. */
#include "export/onnx_graph.h"

#include "ir/ops.h"

/* Runtimes and TI's importer need no pair after these. */
static bool only_moves(const ir_node *n)
{
    return n->op == OP_RESHAPE || n->op == OP_TRANSPOSE || n->op == OP_SLICE || n->op == OP_PAD ||
           ir_only_converts(n);
}

static bool is_symmetric(const ir_quant *q)
{
    return !has_grid(q) || !q->zero[0] || (q->type == TIDLC_U8 && q->zero[0] == 128);
}

static const char *storage_fault(const ir_node *n, const ir_tensor *t)
{
    const ir_quant *q = &t->quant;
    if (!has_grid(q) || ir_is_constant(t))
        return NULL;
    if (q->type > TIDLC_S8)
        return "it has 16 bits; numParamBits = 8 without the 16-bit lists avoids that";
    if (q->count > 1)
        return "it has a scale for each channel";
    if (!is_symmetric(q) && !ir_takes_zero_point(n, t))
        return "it has a zero point, which TI's layer of this type cannot";
    return NULL;
}

static const char *weight_fault(const ir_node *n)
{
    if (!n->fixed)
        return "its weights are floats";
    if (n->fixed->bits > 8)
        return "its weights have 16 bits; numParamBits = 8 without the 16-bit lists avoids that";
    for (int o = 0; n->fixed->zero && o < ir_channels(n->out[0]); o++)
        if (n->fixed->zero[o])
            return "its weights have a zero point";
    return NULL;
}

/* The first tensor with a grid, if the node makes or reads it from an input. */
static const ir_tensor *rounded_input(const ir_node *n)
{
    const ir_tensor *x = n->in[0];
    if (!x->producer && has_grid(&x->quant))
        return x;
    while (x->producer && !has_grid(&x->quant) && only_moves(x->producer))
        x = x->producer->in[0];
    return only_moves(n) && !x->producer && !has_grid(&x->quant) ? n->out[0] : NULL;
}

const char *tidl_deviation(const ir_node *n)
{
    const ir_tensor *y = n->out[0], *input = rounded_input(n);
    const char *fault = n->op == OP_CONV ? weight_fault(n) : NULL;
    if (!fault && !only_moves(n) && !has_grid(&y->quant) && !y->integer)
        return "it runs in float, so no pair follows it";
    for (int i = 0; !fault && i <= n->in_count; i++)
        fault = storage_fault(n, i < n->in_count ? n->in[i] : y);
    if (fault)
        return fault;
    if (input && !ir_is_constant(input) && !is_symmetric(&input->quant))
        return "it takes an input that has a zero point";
    if (only_moves(n))
        return NULL;
    if (n->in_count > 3 && n->op == OP_CONV)
        return "no pair lies between it and the Add that it includes";
    if (n->op != OP_UNARY && n->epilogue.function)
        return "no pair lies between it and the function that it includes";
    for (int i = 0; i < n->in_count; i++)
        if (!has_grid(&n->in[i]->quant) && !n->in[i]->integer && !ir_is_constant(n->in[i]))
            return "it reads floats";
    return NULL;
}
