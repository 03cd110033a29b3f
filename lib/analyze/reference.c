#include "analyze/reference.h"

#include "exec/exec.h"

typedef struct {
    exec *exec;
    ir_tensor **tensors; /* the distinct inputs that are not constant, then the outputs */
    int input_count, count;
} step;

typedef struct {
    size_t size;
    int readers; /* still to come; 0 is free */
} slot;

struct reference {
    pool *pool;
    const ir_graph *g;
    step *steps; /* by node id */
    slot *slots;
    int slot_count;
    int *slot_of; /* by tensor id, from 1 */
};

/* The free slot that is nearest in size, or a new one. */
static void place(reference *r, const ir_tensor *t, bool kept)
{
    size_t size = ir_elements(&t->shape), least_waste = SIZE_MAX;
    slot *best = NULL;
    for (slot *s = r->slots; s && s < r->slots + r->slot_count; s++) {
        size_t waste = MAX(s->size, size) - MIN(s->size, size);
        if (!s->readers && waste < least_waste) {
            best = s;
            least_waste = waste;
        }
    }
    best = best ? best : POOL_PUSH(r->pool, r->slots, r->slot_count);
    *best = (slot){MAX(best->size, size), MAX(t->use_count, 1) + kept};
    r->slot_of[t->id] = (int)(best - r->slots) + 1;
}

static step compile_step(const reference *r, const ir_node *n)
{
    step s = {.tensors = POOL_NEW(r->pool, ir_tensor *, n->in_count + n->out_count)};
    for (int i = 0; i < n->in_count; i++) {
        bool known = ir_is_constant(n->in[i]);
        for (int k = 0; k < s.count; k++)
            known |= s.tensors[k] == n->in[i];
        if (!known)
            s.tensors[s.count++] = n->in[i];
    }
    s.input_count = s.count;
    for (int i = 0; i < n->out_count; i++)
        s.tensors[s.count++] = n->out[i];
    s.exec = exec_part(r->pool, r->g, s.tensors, s.input_count, n->out, n->out_count, true);
    return s;
}

reference *reference_new(pool *p, const ir_graph *g, const bool *kept)
{
    reference *r = POOL_NEW(p, reference, 1);
    *r = (reference){p, g, POOL_NEW(p, step, g->node_count),
                     .slot_of = POOL_NEW(p, int, g->tensor_count)};
    for (int i = 0; i < g->input_count; i++)
        place(r, g->inputs[i].tensor, true);
    IR_FOR_EACH(g, n) {
        r->steps[n->id] = compile_step(r, n);
        for (int i = 0; i < n->out_count; i++)
            place(r, n->out[i], kept[n->out[i]->id]);
        for (int i = 0; i < n->in_count; i++)
            if (!ir_is_constant(n->in[i]))
                r->slots[r->slot_of[n->in[i]->id] - 1].readers--;
    }
    return r;
}

float **reference_values(const reference *r, pool *p)
{
    float **rooms = POOL_NEW(p, float *, r->slot_count + 1),
          **values = POOL_NEW(p, float *, r->g->tensor_count);
    for (int i = 0; i < r->slot_count; i++)
        rooms[i + 1] = POOL_NEW(p, float, r->slots[i].size);
    for (int id = 0; id < r->g->tensor_count; id++)
        values[id] = rooms[r->slot_of[id]];
    return values;
}

void reference_step(const reference *r, const ir_node *n, float *const *from, float *const *to)
{
    const step *s = &r->steps[n->id];
    const compile_options floating = {.floating = true};
    pool *p = pool_new(r->pool);
    void **ports = POOL_NEW(p, void *, s->count);
    /* What the model itself rounds is stored as integers. */
    for (int i = 0; i < s->count; i++) {
        const ir_tensor *t = s->tensors[i];
        ir_quant q = compile_storage(t, &floating);
        size_t count = ir_elements(&t->shape);
        ports[i] = q.type != TIDLC_F32 ? pool_alloc(p, count, tidlc_type_size(q.type))
                                       : (i < s->input_count ? from : to)[t->id];
        if (q.type != TIDLC_F32 && i < s->input_count)
            exec_store(&q, from[t->id], ports[i], count);
    }
    exec_run(s->exec, (const void *const *)ports, ports + s->input_count, 1);
    for (int i = s->input_count; i < s->count; i++) {
        const ir_tensor *t = s->tensors[i];
        ir_quant q = compile_storage(t, &floating);
        if (q.type != TIDLC_F32)
            exec_load(&q, ports[i], to[t->id], ir_elements(&t->shape));
    }
    pool_free(p);
}
