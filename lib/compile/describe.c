/* Writes and reads the notes. */
#include "compile/describe.h"

#include "compile/archive.h"
#include "compile/lower.h"
#include "compile/stream.h"
#include "ir/ops.h"
#include "runtime/kernel.h"

#include <math.h>

static void pass_layer(stream *s, net_layer *l)
{
    pass_name(s, &l->name);
    pass_name(s, &l->type);
    pass_name(s, &l->function);
    const char **names = pass_array(s, l->names, &l->name_count, sizeof *names, 1);
    for (int i = 0; i < l->name_count; i++)
        pass_name(s, &names[i]);
    l->names = names;
    uint32_t macs[] = {(uint32_t)l->macs, (uint32_t)(l->macs >> 32)};
    void *words[] = {&l->first_layer,  &l->layer_count,  &l->input_bits,
                     &l->output_bits,  &l->weight_bits,  macs,
                     macs + 1,         &l->output_type,  &l->planar,
                     &l->place.buffer, &l->place.offset, &l->constant_bytes};
    for (int i = 0; i < COUNT_OF(words); i++)
        pass_word(s, words[i]);
    l->macs = (int64_t)((uint64_t)macs[1] << 32 | macs[0]);
    for (int i = 0; i < 2; i++) {
        ir_shape *shape = i ? &l->output_shape : &l->input_shape;
        pass_word(s, &shape->rank);
        stream_require(s, shape->rank >= 0 && shape->rank <= IR_MAX_RANK);
        for (int k = 0; k < shape->rank; k++)
            pass_word(s, &shape->dim[k]);
    }
    for (int k = 0; k < l->output_shape.rank; k++)
        pass_word(s, &l->place.stride[k]);
    l->factors = pass_words(s, l->factors, &l->factor_count);
    int zero_count = l->scale_count;
    l->inputs = pass_words(s, l->inputs, &l->input_count);
    l->output_scales = pass_words(s, l->output_scales, &l->scale_count);
    l->output_zeros = pass_words(s, l->output_zeros, &zero_count);
    stream_require(s, zero_count == l->scale_count);
}

static void pass_description(stream *s, net_description *d)
{
    d->layers = pass_array(s, d->layers, &d->layer_count, sizeof *d->layers, 50);
    for (int i = 0; i < d->layer_count; i++)
        pass_layer(s, &d->layers[i]);
    d->writes = pass_records(s, d->writes, &d->write_count, sizeof *d->writes);
    d->buffers = pass_records(s, d->buffers, &d->buffer_count, sizeof *d->buffers);
    d->outputs = pass_words(s, d->outputs, &d->output_count);
    pass_bytes(s, &d->archive);
    pass_word(s, &d->live_bytes);
    device *chip = &d->device;
    pass_name(s, &chip->name);
    int *words[] = {&chip->kilobytes[TIDLC_LEVEL_MSMC],
                    &chip->kilobytes[TIDLC_LEVEL_L2],
                    &chip->panel,
                    &chip->clock_mhz,
                    &chip->ddr_mhz,
                    &chip->ddr_ports,
                    &chip->keeps_weights,
                    &chip->symmetric};
    for (int i = 0; i < COUNT_OF(words); i++)
        pass_word(s, words[i]);
}

static int bits_of(const compiler *c, const ir_tensor *t)
{
    return 8 * (int)tidlc_type_size(compile_storage(t, c->options).type);
}

static net_layer describe_node(compiler *c, const ir_node *n, const int *data_ids)
{
    ir_quant q = storage_of(c, n->out[0]);
    const ir_tensor *x = n->in[n->in_count > 1 && ir_is_constant(n->in[0]) && n->op != OP_MATMUL];
    net_layer l = {.name = ir_node_name(n),
                   .names = n->names,
                   .name_count = n->name_count,
                   .type = ir_type_name(n),
                   .function = ir_function_names[n->epilogue.function],
                   .input_shape = x->shape,
                   .output_shape = n->out[0]->shape,
                   .input_bits = bits_of(c, x),
                   .output_bits = bits_of(c, n->out[0]),
                   .output_scales = q.scale,
                   .output_zeros = q.zero,
                   .scale_count = q.count,
                   .macs = ir_macs(n),
                   .output_type = q.type,
                   .factors = n->out[0]->factors};
    for (int k = 0; l.factors && k < ir_channels(n->out[0]); k++)
        if (l.factors[k] != 1)
            l.factor_count = ir_channels(n->out[0]);
    const view *v = c->views[n->out[0]->id];
    l.place = (net_place){v->buffer->id, (int)v->offset};
    for (int k = 0; k < v->shape.rank; k++)
        l.place.stride[k] = (int)v->stride[k];
    if (!n->epilogue.function && n->epilogue.low == 0)
        l.function = "Relu";
    if (n->op == OP_CONV)
        l.weight_bits = n->fixed && !c->options->floating ? n->fixed->bits : 32;
    else if (n->op == OP_MATMUL)
        l.weight_bits = bits_of(c, n->in[1]);
    int *inputs = POOL_NEW(c->pool, int, n->in_count);
    for (int i = 0; i < n->in_count; i++)
        if (!ir_is_constant(n->in[i]))
            inputs[l.input_count++] = data_ids[n->in[i]->id];
    l.inputs = inputs;
    return l;
}

static void spread_layout(const ir_node *n, bool *planar)
{
    bool keeps = ir_ops[n->op].flags & OPF_ELEMENTWISE || n->op == OP_CONCAT || n->op == OP_SLICE ||
                 n->op == OP_PAD || n->op == OP_SOFTMAX || n->op == OP_REDUCE;
    for (int i = 0; keeps && i < n->in_count; i++)
        if (planar[n->in[i]->id] || planar[n->out[0]->id])
            planar[n->in[i]->id] = planar[n->out[0]->id] = true;
}

/* By id: the NCHW ports, and the tensors joined to them by nodes that keep the axes. */
static const bool *find_planar(compiler *c)
{
    const ir_graph *g = c->g;
    bool *planar = POOL_NEW(c->pool, bool, g->tensor_count);
    for (int i = 0; i < g->input_count + g->output_count; i++) {
        const ir_port *port = i < g->input_count ? &g->inputs[i] : &g->outputs[i - g->input_count];
        planar[port->tensor->id] = port->info.layout == TIDLC_LAYOUT_NCHW;
    }
    IR_FOR_EACH(g, n)
        spread_layout(n, planar);
    IR_FOR_EACH_REVERSE(g, n)
        spread_layout(n, planar);
    return planar;
}

static void describe_memory(compiler *c, net_description *d)
{
    net_write *writes = NULL;
    for (int i = 0; i < c->layer_count; i++)
        for (int k = 0; c->layers[i].places && k < c->layers[i].record.output_count; k++)
            *POOL_PUSH(c->pool, writes, d->write_count) = (net_write){i, k, c->layers[i].places[k]};
    net_buffer *buffers = POOL_NEW(c->pool, net_buffer, c->buffer_count);
    for (; d->buffer_count < c->buffer_count; d->buffer_count++) {
        const buffer *b = c->buffers[d->buffer_count];
        buffers[b->id] = (net_buffer){b->region, (int)b->offset, (int)b->bytes, b->first, b->last};
    }
    d->writes = writes;
    d->buffers = buffers;
}

void write_notes(compiler *c, const ir_node *const *nodes, const int *constant_bytes, int count)
{
    net_description d = {POOL_NEW(c->pool, net_layer, count), count};
    int *data_ids = POOL_NEW(c->pool, int, c->g->tensor_count);
    for (int i = 0; i < c->g->input_count; i++)
        data_ids[c->g->inputs[i].tensor->id] = i;
    const bool *planar = find_planar(c);
    describe_memory(c, &d);
    for (int i = 0; i < count; i++) {
        d.layers[i] = describe_node(c, nodes[i], data_ids);
        d.layers[i].planar = planar[nodes[i]->out[0]->id];
        d.layers[i].constant_bytes = constant_bytes[i];
        for (int k = 0; k < nodes[i]->out_count; k++)
            data_ids[nodes[i]->out[k]->id] = c->g->input_count + i;
    }
    for (int i = c->layer_count - 1; i >= 0; i--) {
        if (c->layers[i].node < count) {
            d.layers[c->layers[i].node].first_layer = i;
            d.layers[c->layers[i].node].layer_count++;
        }
    }
    int *outputs = POOL_NEW(c->pool, int, c->g->output_count);
    for (; d.output_count < c->g->output_count; d.output_count++) {
        const ir_tensor *t = c->g->outputs[d.output_count].tensor;
        outputs[d.output_count] = ir_is_constant(t) ? -1 : data_ids[t->id];
    }
    d.outputs = outputs;
    d.live_bytes = (int)c->live_bytes;
    d.device = c->options->device ? *c->options->device : (device){""};
    d.archive = archive_write(c, nodes, count);
    stream s = {.out.pool = c->pool};
    pass_description(&s, &d);
    c->writer.header->notes = writer_copy(&c->writer, s.out.chars, s.out.length, 1);
    c->writer.header->note_bytes = (rt_u32)s.out.length;
}

static bool is_below(int64_t value, int64_t end)
{
    return value >= 0 && value < end;
}

static bool is_shape(const ir_shape *shape)
{
    double elements = 1;
    for (int k = 0; k < shape->rank; k++)
        elements *= shape->dim[k] < 0 ? INFINITY : MAX(shape->dim[k], 1);
    return elements <= IR_MAX_ELEMENTS;
}

/* The runtime does not look at the notes, so what they refer to is checked here. */
static void check_description(const stream *s, const net_description *d, const tidlc_net *net)
{
    const rt_header *h = net->header;
    for (int i = 0; i < d->layer_count; i++) {
        const net_layer *l = &d->layers[i];
        stream_require(
            s, l->first_layer >= 0 &&
                   is_below(l->layer_count, (int64_t)h->layer_count + 1 - l->first_layer) &&
                   is_shape(&l->input_shape) && is_shape(&l->output_shape) &&
                   is_below(l->place.buffer, d->buffer_count) &&
                   is_below(l->output_type, TIDLC_BOOL + 1) && is_below(l->macs, INT64_C(1) << 58));
        for (int k = 0; k < l->input_count; k++)
            stream_require(s, is_below(l->inputs[k], (int64_t)h->port_count[TIDLC_INPUT] + i));
    }
    for (const net_write *w = d->writes; w < d->writes + d->write_count; w++)
        stream_require(s, is_below(w->layer, h->layer_count) &&
                              is_below(w->output, net->layers[w->layer].output_count) &&
                              is_below(w->place.buffer, d->buffer_count));
}

net_description net_describe(pool *p, const tidlc_net *net)
{
    const rt_header *h = net->header;
    net_description d = {.arena_bytes =
                             (size_t)h->arena_bytes + h->chip_bytes[0] + h->chip_bytes[1],
                         .device.name = ""};
    stream s = {{.pool = p}, {rt_items(net, h->notes, 1), h->note_bytes}};
    if (h->notes) {
        pass_description(&s, &d);
        check_description(&s, &d, net);
    }
    return d;
}

const tidlc_net *net_open(pool *p, span bytes)
{
    size_t size;
    tidlc_net *net;
    if (tidlc_net_size(bytes.data, bytes.size, &size) ||
        tidlc_net_init(pool_alloc(p, size, 1), size, bytes.data, bytes.size, &net))
        ctx_fail(pool_context(p), TIDLC_ERROR_INTERNAL,
                 "the runtime refuses the compiled net; please report this, with the model");
    return net;
}

int net_chain_of(const tidlc_net *net, int index)
{
    for (int low = 0, high = tidlc_net_chain_count(net); low < high;) {
        int middle = (low + high) / 2, first, count;
        tidlc_net_chain(net, middle, &first, &count);
        if (index < first)
            high = middle;
        else if (index >= first + count)
            low = middle + 1;
        else
            return middle;
    }
    return -1;
}
