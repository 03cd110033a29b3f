#include "ir/ops.h"

#include <math.h>

static void print_list(text *out, const char *label, const int *values, int count)
{
    text_printf(out, "%s%s", label, dims_text(out->pool, values, count));
}

char *ir_shape_text(pool *p, const ir_shape *s)
{
    return dims_text(p, s->dim, MIN(s->rank, IR_MAX_RANK));
}

static void print_result(text *out, const ir_tensor *t)
{
    text_printf(out, "%%%d", t->id);
    print_list(out, "", t->shape.dim, t->shape.rank);
    if (t->quant.count)
        text_printf(out, ":%d%s%s", 8 * (int)tidlc_type_size(t->quant.type),
                    t->quant.count > 1 ? " by channel" : "", t->quant.pinned ? " pinned" : "");
}

static void print_window(text *out, const ir_window *w)
{
    print_list(out, " kernel", w->kernel, 2);
    print_list(out, " stride", w->stride, 2);
    if (w->dilation[0] > 1 || w->dilation[1] > 1)
        print_list(out, " dilation", w->dilation, 2);
    print_list(out, " pad",
               (int[]){w->pad_before[0], w->pad_before[1], w->pad_after[0], w->pad_after[1]}, 4);
}

static void print_attributes(text *out, const ir_node *n)
{
    int rank = n->in_count ? n->in[0]->shape.rank : 0;
    switch (n->op) {
    case OP_CONV:
    case OP_DECONV:
        if (!ir_is_pointwise(&n->conv))
            print_window(out, &n->conv.window);
        if (n->conv.groups > 1)
            text_printf(out, " groups %d", n->conv.groups);
        break;
    case OP_POOL: print_window(out, &n->pool.window); break;
    case OP_TRANSPOSE: print_list(out, " perm", n->perm, rank); break;
    case OP_SLICE:
        print_list(out, " start", n->slice.start, rank);
        print_list(out, " step", n->slice.step, rank);
        break;
    case OP_PAD: print_list(out, " before", n->pad.before, rank); break;
    case OP_SOFTMAX: text_printf(out, " axis %d", n->softmax.axis); break;
    case OP_CONCAT:
    case OP_GATHER: text_printf(out, " axis %d", n->axis); break;
    default: break;
    }
    const ir_epilogue *e = &n->epilogue;
    if (e->function && n->op != OP_UNARY)
        text_printf(out, " %s", ir_function_names[e->function]);
    if (!isinf(e->low) || !isinf(e->high))
        text_printf(out, " clamp[%g, %g]", e->low, e->high);
}

char *ir_print(pool *p, const ir_graph *g)
{
    text out = {.pool = p};
    text_append(&out, "", 0);
    for (int i = 0; i < g->input_count; i++) {
        print_result(&out, g->inputs[i].tensor);
        text_printf(&out, " = input \"%s\"\n", g->inputs[i].name);
    }
    IR_FOR_EACH(g, n) {
        for (int i = 0; i < n->out_count; i++) {
            print_result(&out, n->out[i]);
            text_printf(&out, " ");
        }
        text_printf(&out, "= %s(", ir_type_name(n));
        for (int i = 0; i < n->in_count; i++) {
            text_printf(&out, "%s", i ? ", " : "");
            if (ir_is_constant(n->in[i]))
                print_list(&out, "const", n->in[i]->shape.dim, n->in[i]->shape.rank);
            else
                text_printf(&out, "%%%d", n->in[i]->id);
        }
        text_printf(&out, ")");
        print_attributes(&out, n);
        text_printf(&out, " \"%s\"\n", ir_node_name(n));
    }
    for (int i = 0; i < g->output_count; i++)
        text_printf(&out, "output \"%s\" = %%%d\n", g->outputs[i].name, g->outputs[i].tensor->id);
    return out.chars;
}
