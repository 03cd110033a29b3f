/* The model's own roundings. One that can change no value goes; the others become the storage of
 * the node that computes the value. */
#include "passes/rules.h"

#include <math.h>

static bool is_level(const ir_quant *q, float value)
{
    double low, high, steps = rintf(value / *q->scale);
    ir_type_range(q->type, &low, &high);
    return steps + *q->zero >= low && steps + *q->zero <= high && (float)steps * *q->scale == value;
}

static const ir_quant *grid_within(const ir_tensor *t, int depth);

/* The grid of a node that only passes on values, if all of them have the same. */
static const ir_quant *passed_grid(const ir_node *n, int depth)
{
    bool passes = ir_ops[n->op].flags & OPF_MOVES || (n->op == OP_POOL && !n->pool.average) ||
                  (n->op == OP_RESIZE && rw_is_nearest(n));
    if (!passes)
        return NULL;
    depth = n->op == OP_CONCAT ? MIN(depth / 2, n->in_count > RW_READERS ? 1 : depth) : depth - 1;
    const ir_quant *q = grid_within(n->in[0], depth);
    for (int i = 1; q && n->op == OP_CONCAT && i < n->in_count; i++) {
        const ir_quant *other = grid_within(n->in[i], depth);
        q = other && ir_same_quant(q, other) ? q : NULL;
    }
    return q && n->op == OP_PAD && n->pad.mode == PAD_CONSTANT && !is_level(q, n->pad.value) ? NULL
                                                                                             : q;
}

static const ir_quant *grid_within(const ir_tensor *t, int depth)
{
    const ir_quant *q = &t->quant;
    if (rw_is_stored(t))
        return q->pinned && q->count == 1 && (q->type == TIDLC_U8 || q->type == TIDLC_S16) ? q
                                                                                           : NULL;
    return t->producer && depth > 0 ? passed_grid(t->producer, depth) : NULL;
}

const ir_quant *rw_grid(const ir_tensor *t)
{
    return grid_within(t, RW_DEPTH);
}

bool drop_pin(rewriter *r, ir_node *n)
{
    if (!rw_is_pin(n))
        return false;
    ir_tensor *x = n->in[0], *y = n->out[0];
    const ir_quant *q = x->quant.pinned ? &x->quant : rw_grid(x);
    return q && ir_same_quant(q, &y->quant) && x->integer == y->integer && rw_can_stand_for(x, y) &&
           rw_replace(r, n, x);
}

bool merge_pin(rewriter *r, ir_node *n)
{
    const ir_tensor *x = n->in[0];
    ir_node *p = x->producer;
    return rw_is_pin(n) && p && p->out_count == 1 && !(ir_ops[p->op].flags & OPF_FLOAT) &&
           ir_is_private(x) && !rw_is_stored(x) && !x->integer && rw_absorb(r, p, n);
}

/* Gives back their storage to the tensors whose pins were dropped, or moved before them. */
void spread_pins(ir_graph *g)
{
    IR_FOR_EACH(g, n) {
        ir_tensor *y = n->out[0];
        const ir_quant *q =
            rw_is_stored(y) || y->output_count || y->integer ? NULL : passed_grid(n, 1);
        if (q) {
            y->quant = *q;
            y->quant.axis = MAX(y->shape.rank - 1, 0);
        }
    }
}
