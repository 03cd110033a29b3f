/* Styles 2, 3 and 6 round where TI's QDQ form has a pair, on grids that its layers can take. */
#include "ir/build.h"
#include "ir/ops.h"
#include "quantize/quantizer.h"

/* Not so a softmax, whose result is float on TI's devices too, nor what decodes boxes: arithmetic
 * with constants, and joins that would give boxes and scores one scale. */
static bool suits_eight_bits(const ir_node *n)
{
    switch (n->op) {
    case OP_UNARY: return n->epilogue.function <= FN_ABS;
    case OP_BINARY:
        return n->binary <= BINARY_MUL && !ir_is_constant(n->in[0]) && !ir_is_constant(n->in[1]);
    case OP_REDUCE: return n->reduce.kind < REDUCE_PRODUCT;
    case OP_POOL:
    case OP_RESIZE:
    case OP_NORMALIZE: return true;
    default: return ir_ops[n->op].flags & OPF_MOVES && n->op != OP_CONCAT;
    }
}

bool pairs_round_tail(const quantizer *q, const ir_node *n)
{
    bool rounds = q->settings.pairs && suits_eight_bits(n);
    for (int i = 0; i < n->in_count; i++)
        rounds &= ir_is_constant(n->in[i]) || q->plans[n->in[i]->id].role != STORE_REAL;
    return rounds;
}

static ir_tensor *convert_before(ir_graph *g, ir_node *place, ir_tensor *x)
{
    g->cursor = place;
    g->origin = NULL;
    ir_tensor *y = *ir_emit(g, &(ir_node){.op = OP_UNARY, .epilogue = ir_no_epilogue()}, &x, 1);
    g->cursor = NULL;
    return y;
}

static bool is_real_port(const ir_tensor *t)
{
    return t->quant.type == TIDLC_F32 && !t->integer && !ir_is_constant(t);
}

void pairs_open_ports(quantizer *q)
{
    ir_graph *g = q->g;
    int planned = g->tensor_count;
    for (ir_port *port = g->outputs; port < g->outputs + g->output_count; port++) {
        ir_tensor *x = port->tensor;
        const ir_node *n = x->id < planned ? x->producer : NULL;
        if (!n || !is_real_port(x) || ir_ops[n->op].flags & OPF_MOVES || ir_only_converts(n) ||
            !(is_product(n) || pairs_round_tail(q, n)))
            continue;
        ir_set_output(port, convert_before(g, n->next, x));
        port->tensor->name = x->name;
        ir_add_name(g, port->tensor->producer, pool_printf(g->pool, "%s/dequantize", port->name));
    }
    for (ir_port *port = g->inputs; port < g->inputs + g->input_count; port++) {
        ir_tensor *x = port->tensor;
        bool wanted = false;
        IR_FOR_EACH_USE(x, u)
            wanted |= u->node->op != OP_TRANSPOSE; /* which can round by itself */
        if (!wanted || !is_real_port(x) || q->plans[x->id].tail)
            continue;
        ir_tensor *y = convert_before(g, g->first, x);
        name_rounding(g, y->producer, x);
        IR_FOR_EACH_USE(x, u)
            if (u->node != y->producer)
                ir_set_input(g, u->node, u->index, y);
    }
}

bool *pairs_find_symmetric(const quantizer *q)
{
    bool *symmetric = POOL_NEW(q->pool, bool, q->groups->count);
    FOR_EACH_RESULT(q->g, t) {
        const ir_node *n = t->producer;
        if (!is_chosen(q, t))
            continue;
        symmetric[group_of(q, t)] |= !ir_takes_zero_point(n, t);
        for (int i = 0; i < n->in_count; i++)
            symmetric[group_of(q, t)] |= !n->in[i]->producer && !ir_is_constant(n->in[i]) &&
                                         (plan_copies(n, i) || ir_only_converts(n));
        IR_FOR_EACH_USE(t, u)
            symmetric[group_of(q, t)] |=
                !ir_takes_zero_point(u->node, t) &&
                (is_chosen(q, u->node->out[0]) || u->node->out[0]->integer ||
                 ir_ops[u->node->op].flags & OPF_MOVES);
    }
    return symmetric;
}
