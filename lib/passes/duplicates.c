/* Merges nodes that compute the same thing from the same inputs. */
#include "base/map.h"
#include "passes/rules.h"

#include <string.h>

static void add_bytes(text *key, const void *data, size_t size)
{
    for (const uint8_t *p = data; size--; p++)
        text_append(key, (char[]){(char)('a' + (*p >> 4)), (char)('a' + (*p & 15))}, 2);
}

#define ADD(value) add_bytes(key, &(value), sizeof(value))
#define ADD_AXES(array) add_bytes(key, array, (size_t)y->shape.rank * sizeof(int))

/* Spells out all that the node's result depends on. False for the nodes that models seldom repeat.
 */
static bool describe(text *key, const ir_node *n)
{
    const ir_tensor *y = n->out[0];
    const ir_epilogue *e = &n->epilogue;
    if (n->out_count != 1 || y->output_count || y->quant.count > 1 || e->slopes)
        return false;
    switch (n->op) {
    case OP_UNARY:
    case OP_SELECT:
    case OP_MATMUL:
    case OP_RESHAPE:
    case OP_EXPAND: break;
    case OP_BINARY: ADD(n->binary); break;
    case OP_REDUCE: ADD(n->reduce); break;
    case OP_TRANSPOSE: ADD_AXES(n->perm); break;
    case OP_CONCAT:
    case OP_GATHER: ADD(n->axis); break;
    case OP_SLICE: ADD_AXES(n->slice.start), ADD_AXES(n->slice.step); break;
    case OP_PAD: ADD(n->pad.mode), ADD(n->pad.value), ADD_AXES(n->pad.before); break;
    case OP_POOL:
        ADD(n->pool.window), ADD(n->pool.average);
        ADD(n->pool.counted_before), ADD(n->pool.counted_after);
        break;
    default: return false;
    }
    text_append(key, ":", 1);
    ADD(n->op), ADD(y->shape.rank), ADD_AXES(y->shape.dim), ADD(y->integer), ADD(y->internal);
    ADD(e->function), ADD(e->a), ADD(e->b), ADD(e->low), ADD(e->high), ADD(y->quant.type);
    if (y->quant.count)
        ADD(*y->quant.scale), ADD(*y->quant.zero);
    for (int i = 0; i < n->in_count; i++) {
        const ir_tensor *x = n->in[i];
        bool by_value = x->reals && ir_elements(&x->shape) == 1;
        text_append(key, by_value ? "=" : "#", 1);
        add_bytes(key, by_value ? (const void *)x->reals : &x->id, 4);
    }
    return true;
}

void merge_duplicates(ir_graph *g, const options *o)
{
    rewriter r = {g, o, pool_new(g->pool), g->tensor_count};
    map seen = {.pool = r.scratch};
    IR_FOR_EACH(g, n) {
        text key = {.pool = r.scratch};
        if (!describe(&key, n))
            continue;
        const ir_node *twin = map_get(&seen, key.chars);
        if (twin)
            rw_replace(&r, n, twin->out[0]);
        else
            map_set(&seen, key.chars, n);
    }
    pool_free(r.scratch);
}
