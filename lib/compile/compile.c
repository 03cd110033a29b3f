/* The steps of a compilation. */
#include "compile/plan.h"

#include "ir/ops.h"

#include <string.h>

static lower_fn *const lowerings[OP_COUNT] = {
    [OP_CONV] = lower_conv,          [OP_MATMUL] = lower_matmul,   [OP_POOL] = lower_pool,
    [OP_UNARY] = lower_unary,        [OP_BINARY] = lower_binary,   [OP_SELECT] = lower_binary,
    [OP_REDUCE] = lower_reduce,      [OP_SOFTMAX] = lower_softmax, [OP_NORMALIZE] = lower_normalize,
    [OP_RESHAPE] = lower_view,       [OP_TRANSPOSE] = lower_view,  [OP_SLICE] = lower_view,
    [OP_EXPAND] = lower_view,        [OP_CONCAT] = lower_concat,   [OP_PAD] = lower_remap,
    [OP_GATHER] = lower_gather,      [OP_RESIZE] = lower_resize,   [OP_TOP_K] = lower_top_k,
    [OP_SCATTER] = lower_scatter,    [OP_SAMPLE] = lower_sample,   [OP_NMS] = lower_nms,
    [OP_DETECTION] = lower_detection};

/* The ports of what is being compiled: inputs, then outputs. */
typedef struct {
    ir_port *ports;
    int count[2];
    int batches;
} boundary;

/* The nodes that the outputs need, in order. The inputs have their views. */
static const ir_node **find_nodes(compiler *c, const boundary *b, int *count)
{
    bool *needed = POOL_NEW(c->pool, bool, c->g->tensor_count);
    const ir_node **end = POOL_NEW(c->pool, const ir_node *, c->g->node_count) + c->g->node_count,
                  **nodes = end;
    for (int i = 0; i < b->count[TIDLC_OUTPUT]; i++)
        needed[b->ports[b->count[TIDLC_INPUT] + i].tensor->id] = true;
    IR_FOR_EACH_REVERSE(c->g, n) {
        bool wanted = false;
        for (int i = 0; i < n->out_count; i++)
            wanted |= needed[n->out[i]->id] && !c->views[n->out[i]->id];
        for (int i = 0; wanted && i < n->in_count; i++) {
            const ir_tensor *t = n->in[i];
            needed[t->id] = true;
            if (!lowerings[n->op] || !(t->producer || ir_is_constant(t) || c->views[t->id]))
                ctx_fail(c->g->ctx, TIDLC_ERROR_INTERNAL,
                         "internal error: \"%s\" cannot be compiled; please report this",
                         ir_node_name(n));
        }
        if (wanted)
            *--nodes = n;
        c->exact |= n->fixed && !c->options->floating;
    }
    *count = (int)(end - nodes);
    return nodes;
}

static void offer_home(compiler *c, const ir_tensor *t, view v)
{
    v.quant = storage_of(c, t);
    if (t->producer && !c->homes[t->id] && !c->views[t->id])
        c->homes[t->id] = POOL_COPY(c->pool, view, &v, 1);
}

/* Attention ends in a transpose and a reshape, which need no copy if the product knows of them. */
static bool joins_heads(const ir_node *n)
{
    const ir_node *t = n->op == OP_RESHAPE ? n->in[0]->producer : NULL;
    return t && t->op == OP_TRANSPOSE && t->in[0]->producer && t->in[0]->producer->op == OP_MATMUL;
}

/* Backwards from outputs and concats: where a tensor must be computed for them to need no copy. */
static void pass_home_back(compiler *c, const ir_node *n)
{
    const ir_tensor *y = n->out[0];
    if ((n->op == OP_CONCAT || joins_heads(n)) && !c->homes[y->id])
        offer_home(c, y, fresh_view(c, y->shape, storage_of(c, y)));
    if (!c->homes[y->id])
        return;
    view home = *c->homes[y->id];
    if (n->op == OP_CONCAT) {
        for (int i = 0, start = 0; i < n->in_count; start += n->in[i++]->shape.dim[n->axis])
            if (moves_unchanged(c, n, i))
                offer_home(c, n->in[i], concat_part(home, n, i, start));
    } else if (n->op == OP_TRANSPOSE && moves_unchanged(c, n, 0)) {
        int inverse[IR_MAX_RANK] = {0};
        for (int k = 0; k < y->shape.rank; k++)
            inverse[n->perm[k]] = k;
        offer_home(c, n->in[0], view_transposed(home, inverse));
    } else if ((n->op == OP_RESHAPE || ir_only_converts(n)) && moves_unchanged(c, n, 0) &&
               view_reshape(&home, n->in[0]->shape)) {
        offer_home(c, n->in[0], home);
    }
}

static rt_port make_port(compiler *c, const ir_port *port, const ir_quant *q)
{
    const tidlc_port *info = &port->info;
    const ir_shape *shape = &port->tensor->shape;
    const char *name = port->name ? port->name : "";
    rt_port p = {writer_copy(&c->writer, name, strlen(name) + 1, 1),
                 q->type,
                 info->layout,
                 shape->rank,
                 .scale = (float)scale_at(q, 0),
                 .zero_point = zero_at(q, 0),
                 info->colour_order,
                 info->resize_type,
                 info->resize_width,
                 info->resize_height,
                 info->pad_value,
                 info->yuv_matrix,
                 info->pixel_scale};
    if (shape->rank > TIDLC_MAX_RANK && !c->options->transient)
        ctx_fail(c->g->ctx, TIDLC_ERROR_UNSUPPORTED,
                 "\"%s\" has %d axes, and an input or output may have %d; reshape it", name,
                 shape->rank, TIDLC_MAX_RANK);
    for (int k = 0; k < shape->rank; k++) /* a tap's last axes merge */
        p.dims[MIN(k, TIDLC_MAX_RANK - 1)] =
            shape->dim[k] * (k < TIDLC_MAX_RANK ? 1 : p.dims[TIDLC_MAX_RANK - 1]);
    p.rank = MIN(p.rank, TIDLC_MAX_RANK);
    return p;
}

static view *place_ports(compiler *c, const boundary *b)
{
    rt_header *h = c->writer.header;
    int count = b->count[TIDLC_INPUT] + b->count[TIDLC_OUTPUT];
    rt_port *records = writer_add(&c->writer, (size_t)count, sizeof(rt_port), &h->ports);
    view *views = POOL_NEW(c->pool, view, count);
    for (int i = 0; i < count; i++) {
        const ir_tensor *t = b->ports[i].tensor;
        ir_quant q = storage_of(c, t);
        records[i] = make_port(c, &b->ports[i], &q);
        require_size(c, ir_elements(&t->shape) * tidlc_type_size(q.type) * MAX(b->batches, 1));
        views[i] = view_dense(new_buffer(c, RT_REGION_PORT + i, 0, 0), t->shape, q);
        if (i < b->count[TIDLC_INPUT])
            set_view(c, t, views[i]);
        else
            offer_home(c, t, views[i]);
    }
    h->port_count[TIDLC_INPUT] = (rt_u32)b->count[TIDLC_INPUT];
    h->port_count[TIDLC_OUTPUT] = (rt_u32)b->count[TIDLC_OUTPUT];
    return views;
}

/* Copies the outputs that `n` has made, or with NULL all that are left, unless they are in place.
 */
static void fill_outputs(compiler *c, const boundary *b, view *ports, const ir_node *n)
{
    for (int i = b->count[TIDLC_INPUT]; i < b->count[TIDLC_INPUT] + b->count[TIDLC_OUTPUT]; i++) {
        const ir_tensor *t = b->ports[i].tensor;
        if (ports[i].buffer && (!n || t->producer == n)) {
            convert(c, view_of(c, t), ports[i]);
            ports[i].buffer = NULL;
        }
    }
}

static void keep_in_ddr(compiler *c, const boundary *b, const ir_node *const *nodes, int count)
{
    for (int i = 0; i < c->options->ddr_layer_count; i++) {
        int id = c->options->ddr_layers[i], index = id - b->count[TIDLC_INPUT];
        if (index >= count)
            ctx_fail(
                c->g->ctx, TIDLC_ERROR_INVALID,
                "ddrLayers: there is no layer %d, as the last is %d; give ids that `tidlc dump` "
                "lists",
                id, b->count[TIDLC_INPUT] + count - 1);
        for (int k = 0; index >= 0 && k < nodes[index]->out_count; k++)
            c->views[nodes[index]->out[k]->id]->buffer->stays_in_ddr = true;
    }
}

static span compile(pool *p, const ir_graph *g, const boundary *b, const compile_options *o);

/* Kernels are asked about a finished net, and their scratch does not depend on the plan. */
static size_t measure_scratch(pool *p, const ir_graph *g, const boundary *b, compile_options o)
{
    pool *trial = pool_new(p);
    o.budget = 0;
    span bytes = compile(trial, g, b, &o);
    size_t size = net_portable_scratch(net_open(trial, bytes));
    pool_free(trial);
    return size;
}

static span compile(pool *p, const ir_graph *g, const boundary *b, const compile_options *o)
{
    size_t scratch_bytes = o->budget ? measure_scratch(p, g, b, *o) : 0;
    pool *scratch = pool_new(p);
    compiler c = {g,
                  o,
                  scratch,
                  writer_start(scratch),
                  .views = POOL_NEW(scratch, view *, g->tensor_count),
                  .homes = POOL_NEW(scratch, view *, g->tensor_count),
                  .weights = POOL_NEW(scratch, weight_place, g->node_count),
                  .exact = o->exact};
    view *ports = place_ports(&c, b);
    int count;
    const ir_node **nodes = find_nodes(&c, b, &count);
    for (int i = count - 1; i >= 0; i--)
        pass_home_back(&c, nodes[i]);
    int *constant_bytes = POOL_NEW(scratch, int, count + 1);
    for (int i = 0; i <= count; i++) {
        int first = c.layer_count;
        size_t before = writer_bytes(&c.writer);
        if (i < count) {
            c.node = nodes[i];
            lowerings[c.node->op](&c, c.node);
        }
        fill_outputs(&c, b, ports, i < count ? c.node : NULL);
        constant_bytes[i] = (int)(writer_bytes(&c.writer) - before);
        while (first < c.layer_count)
            c.layers[first++].node = i;
    }
    keep_in_ddr(&c, b, nodes, count);
    write_layers(&c, scratch_bytes);

    rt_header *h = c.writer.header;
    h->batches = (rt_u32)MAX(b->batches, 1);
    h->gain_count = (rt_u32)c.gain_count;
    h->range_update = c.gain_count ? g->range_update : 0;
    if (!o->transient)
        write_notes(&c, nodes, constant_bytes, count);
    span net = writer_finish(&c.writer, p);
    pool_free(scratch);
    return net;
}

span compile_part(pool *p, const ir_graph *g, ir_tensor *const *inputs, int input_count,
                  ir_tensor *const *outputs, int output_count, const compile_options *o)
{
    boundary b = {POOL_NEW(p, ir_port, input_count + output_count), {input_count, output_count}};
    for (int i = 0; i < input_count + output_count; i++)
        b.ports[i] = (ir_port){i < input_count ? inputs[i] : outputs[i - input_count],
                               .info.layout = TIDLC_LAYOUT_PLAIN};
    span net = compile(p, g, &b, o);
    pool_release(b.ports);
    return net;
}

span compile_graph(pool *p, const ir_graph *g, const compile_options *o)
{
    boundary b = {POOL_NEW(p, ir_port, g->input_count + g->output_count),
                  {g->input_count, g->output_count},
                  g->batches};
    for (int i = 0; i < g->input_count + g->output_count; i++)
        b.ports[i] = i < g->input_count ? g->inputs[i] : g->outputs[i - g->input_count];
    span net = compile(p, g, &b, o);
    pool_release(b.ports);
    return net;
}
