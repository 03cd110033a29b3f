#include "passes/rewrite.h"

#include <math.h>

enum { MAX_SWEEPS = 8, EDITS_PER_NODE = 256 };

static bool apply_first(rewriter *r, ir_node *n, rw_rule *const *rules)
{
    if (n->out_count != 1 || n->op == OP_UNSUPPORTED ||
        (n->op != OP_UNARY && rw_is_stored(n->out[0])))
        return false;
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i]->unknown || !ir_elements(&n->in[i]->shape))
            return false;
    for (; *rules; rules++)
        if ((*rules)(r, n))
            return true;
    return false;
}

static bool sweep(ir_graph *g, const options *o, rw_rule *const *rules, int64_t *edits_left)
{
    bool changed = false;
    for (ir_node *n = g->first; n && *edits_left > 0;) {
        rewriter r = {g, o, pool_new(g->pool), g->tensor_count};
        int first_node = g->node_count;
        g->origin = g->cursor = n;
        if (apply_first(&r, n, rules)) {
            changed = true;
            --*edits_left;
            /* The cursor is still the node, or has moved on because the node is gone. */
            n = r.revisit ? r.revisit : g->cursor;
            for (ir_node *p = n ? n->prev : g->last; p && p->id >= first_node; p = p->prev)
                n = p;
        } else {
            n = n->next;
        }
        for (int i = r.first_tensor; i < g->tensor_count; i++)
            ir_release_constant(g->tensors[i]);
        pool_free(r.scratch);
    }
    g->origin = g->cursor = NULL;
    return changed;
}

void rw_run(ir_graph *g, const options *o, rw_rule *const *rules)
{
    /* The graph is right after every edit, so stopping early can cost only speed. */
    int64_t edits_left = EDITS_PER_NODE;
    IR_FOR_EACH(g, n)
        edits_left += EDITS_PER_NODE;
    for (int i = 0; i < MAX_SWEEPS && sweep(g, o, rules, &edits_left);)
        i++;
    if (edits_left <= 0)
        ctx_log(g->ctx, LOG_DEBUG, "a stage of rewrites did not settle");
#ifndef __OPTIMIZE__
    ir_verify(g);
#endif
}

static bool is_unread(const ir_node *n)
{
    for (int i = 0; i < n->out_count; i++)
        if (n->out[i]->use_count || n->out[i]->output_count)
            return false;
    return true;
}

/* Front ends wrap other layers in transposes and reshapes, which then carry those layers' names. */
static void inherit_names(ir_graph *g, ir_node *heir, const ir_node *from)
{
    bool wrapper = from->op == OP_TRANSPOSE || from->op == OP_RESHAPE;
    for (int i = 0; heir && !wrapper && i < from->name_count; i++)
        ir_add_name(g, heir, from->names[i]);
}

/* Removes what only led to `t`, and lists it in `dead`, readers first. */
static int remove_unread(rewriter *r, ir_tensor *t, ir_node ***dead)
{
    int count = 0;
    ir_tensor **in = &t;
    for (int next = 0, in_count = 1;; next++) {
        for (int i = 0; i < in_count; i++) {
            ir_node *n = in[i]->producer;
            ir_release_constant(in[i]);
            if (n && is_unread(n)) {
                ir_remove(r->g, n);
                for (int k = 0; k < n->out_count; k++)
                    n->out[k]->producer = NULL;
                *POOL_PUSH(r->scratch, *dead, count) = n;
            }
        }
        if (next == count)
            return count;
        in = (*dead)[next]->in;
        in_count = (*dead)[next]->in_count;
    }
}

bool rw_replace(rewriter *r, ir_node *n, ir_tensor *with)
{
    ir_graph *g = r->g;
    ir_tensor *old = n->out[0];
    if (!rw_can_stand_for(with, old)) {
        with = rw_convert(g, with);
        with->quant = old->quant;
    }
    for (int i = r->first_tensor; i < g->tensor_count; i++) {
        ir_tensor *t = g->tensors[i];
        const ir_node *p = t->producer;
        if (p)
            t->internal |= ir_ops[p->op].flags & OPF_MOVES ? p->in[0]->internal : old->internal;
    }
    ir_replace(g, old, with);
    ir_node **dead = NULL, *heir = with->producer;
    int count = remove_unread(r, old, &dead);
    if (with->id < r->first_tensor) {
        inherit_names(g, heir, n);
    } else if (heir && !r->copied && count > 1 && !(ir_ops[heir->op].flags & OPF_MOVES)) {
        heir->name_count = 0;
        while (--count)
            inherit_names(g, heir, dead[count]);
        for (int i = 0; i < n->name_count; i++)
            ir_add_name(g, heir, n->names[i]);
    }
    return true;
}

bool rw_absorb(rewriter *r, ir_node *producer, ir_node *reader)
{
    ir_absorb(r->g, producer, reader);
    for (int i = 0; i < reader->in_count; i++)
        ir_release_constant(reader->in[i]);
    return true;
}

bool rw_set_input(rewriter *r, ir_node *n, int index, ir_tensor *t)
{
    ir_tensor *old = n->in[index];
    ir_set_input(r->g, n, index, t);
    ir_node **dead = NULL;
    int count = remove_unread(r, old, &dead), own = n->name_count;
    if (!count || r->copied || own > 64)
        return true;
    const char **names = POOL_COPY(r->scratch, const char *, n->names, own);
    n->name_count = 0;
    while (count--)
        inherit_names(r->g, n, dead[count]);
    for (int i = 0; i < own; i++)
        *POOL_PUSH(r->g->pool, n->names, n->name_count) = names[i];
    return true;
}

ir_tensor *rw_clone(rewriter *r, const ir_node *model, ir_tensor *const *in)
{
    const ir_node *origin = r->g->origin;
    r->copied |= model->id != origin->id;
    r->g->origin = model;
    ir_tensor *y = *ir_emit(r->g, model, in, model->in_count);
    r->g->origin = origin;
    const ir_tensor *like = model->out[0];
    if (ir_is_constant(y))
        return like->quant.pinned ? ir_pin(r->g, y, like->quant) : ir_cast(r->g, y, like->integer);
    y->producer->epilogue = model->epilogue; /* to ir_emit, a clamp to zero looks like none */
    y->integer = like->integer;
    y->internal = like->internal;
    y->quant = like->quant;
    y->quant.axis = MAX(y->shape.rank - 1, 0);
    return y;
}

ir_tensor *rw_clone_on(rewriter *r, const ir_node *model, ir_tensor *first_input)
{
    ir_tensor **in = POOL_COPY(r->scratch, ir_tensor *, model->in, model->in_count);
    in[0] = first_input;
    return rw_clone(r, model, in);
}

ir_tensor *rw_convert(ir_graph *g, ir_tensor *x)
{
    ir_node proto = {.op = OP_UNARY, .epilogue = ir_no_epilogue()};
    ir_tensor *y = ir_new_node(g, &proto, &x, 1, 1)->out[0];
    y->shape = x->shape;
    y->integer = x->integer;
    return y;
}

bool rw_is_stored(const ir_tensor *t)
{
    return t->quant.pinned || t->quant.type != TIDLC_F32;
}

bool rw_can_stand_for(const ir_tensor *with, const ir_tensor *old)
{
    return !old->output_count ||
           (with->producer && !with->output_count && ir_same_quant(&with->quant, &old->quant));
}

ir_node *rw_from(const ir_tensor *t, ir_op op)
{
    return t->producer && t->producer->op == op && !rw_is_stored(t) ? t->producer : NULL;
}

ir_node *rw_private_from(const ir_tensor *t, ir_op op)
{
    return ir_is_private(t) ? rw_from(t, op) : NULL;
}

bool rw_is_binary(const ir_node *n, rt_binary op)
{
    return n && n->op == OP_BINARY && n->binary == op && !ir_has_epilogue(n) && !n->out[0]->integer;
}

ir_node *rw_binary(const ir_tensor *t, rt_binary op)
{
    return rw_is_binary(rw_from(t, OP_BINARY), op) ? t->producer : NULL;
}

ir_node *rw_function(const ir_tensor *t, rt_function f)
{
    ir_node *n = rw_from(t, OP_UNARY);
    return n && n->epilogue.function == f && !n->epilogue.slopes && !rw_has_clamp(&n->epilogue)
               ? n
               : NULL;
}

bool rw_has_clamp(const ir_epilogue *e)
{
    return e->low != -INFINITY || e->high != INFINITY;
}

bool rw_is_pin(const ir_node *n)
{
    if (!n || n->op != OP_UNARY || ir_has_epilogue(n))
        return false;
    const ir_quant *q = &n->out[0]->quant;
    return q->pinned && (q->type == TIDLC_U8 || q->type == TIDLC_S16);
}

bool rw_scalar(const ir_tensor *t, float *value)
{
    size_t count = ir_elements(&t->shape);
    if (!t->reals || !count || !rw_all_equal(t->reals, (int)count))
        return false;
    *value = t->reals[0];
    return true;
}

bool rw_per_channel(const ir_tensor *t)
{
    return ir_elements(&t->shape) == (size_t)ir_channels(t);
}

bool rw_near(double value, double wanted)
{
    return fabs(value - wanted) <= 2e-5 * fabs(wanted);
}

bool rw_is_nearest(const ir_node *resize)
{
    for (int k = 0; k < 2; k++) {
        const ir_resize_axis *a = &resize->resize.axis[k];
        if (a->taps != 1)
            return false;
        for (int i = 0; i < a->size; i++)
            if (a->index[i] < 0)
                return false;
    }
    return true;
}

ir_tensor *rw_unshaped(ir_tensor *t)
{
    return rw_from(t, OP_RESHAPE) ? t->producer->in[0] : t;
}

bool rw_is_trivial(const ir_shape *s, const int *perm)
{
    for (int k = 0, last = -1; k < s->rank; k++) {
        if (s->dim[perm[k]] == 1)
            continue;
        if (perm[k] < last)
            return false;
        last = perm[k];
    }
    return true;
}
