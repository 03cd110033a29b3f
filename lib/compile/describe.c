/* Writes and reads the notes: little-endian words and zero-terminated names. One function goes both
 * ways, so the two cannot disagree. */
#include "compile/describe.h"

#include "compile/lower.h"
#include "ir/ops.h"
#include "runtime/kernel.h"

#include <string.h>

typedef struct {
    text out; /* its pool also holds what is read */
    span in;  /* no data: writing */
} stream;

static void require(const stream *s, bool holds)
{
    if (!holds)
        ctx_fail(pool_context(s->out.pool), TIDLC_ERROR_INVALID,
                 "the net's layer descriptions are damaged; import it again");
}

static void pass_word(stream *s, void *word)
{
    uint32_t value = 0;
    if (!s->in.data) {
        memcpy(&value, word, 4);
        text_append(&s->out,
                    (uint8_t[]){(uint8_t)value, (uint8_t)(value >> 8), (uint8_t)(value >> 16),
                                (uint8_t)(value >> 24)},
                    4);
        return;
    }
    require(s, s->in.size >= 4);
    for (int i = 0; i < 4; i++, s->in.size--)
        value |= (uint32_t)*s->in.data++ << 8 * i;
    memcpy(word, &value, 4);
}

static void pass_name(stream *s, const char **name)
{
    if (!s->in.data) {
        text_append(&s->out, *name, strlen(*name) + 1);
        return;
    }
    size_t length = strnlen(*name = (const char *)s->in.data, s->in.size) + 1;
    require(s, length <= s->in.size);
    s->in = (span){s->in.data + length, s->in.size - length};
}

/* An array's length, then room for it: the array itself when writing. */
static void *pass_array(stream *s, const void *array, int *count, size_t size, size_t least_bytes)
{
    pass_word(s, count);
    require(s, !s->in.data || (size_t)*count <= s->in.size / least_bytes);
    return s->in.data ? pool_alloc(s->out.pool, (size_t)*count, size) : (void *)(uintptr_t)array;
}

static const void *pass_words(stream *s, const void *array, int *count)
{
    uint32_t *words = pass_array(s, array, count, 4, 4);
    for (int i = 0; i < *count; i++)
        pass_word(s, &words[i]);
    return words;
}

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
    void *words[] = {&l->first_layer, &l->layer_count, &l->input_bits,
                     &l->output_bits, &l->weight_bits, macs,
                     macs + 1};
    for (int i = 0; i < COUNT_OF(words); i++)
        pass_word(s, words[i]);
    l->macs = (int64_t)((uint64_t)macs[1] << 32 | macs[0]);
    for (int i = 0; i < 2; i++) {
        ir_shape *shape = i ? &l->output_shape : &l->input_shape;
        pass_word(s, &shape->rank);
        require(s, shape->rank >= 0 && shape->rank <= IR_MAX_RANK);
        for (int k = 0; k < shape->rank; k++)
            pass_word(s, &shape->dim[k]);
    }
    int zero_count = l->scale_count;
    l->inputs = pass_words(s, l->inputs, &l->input_count);
    l->output_scales = pass_words(s, l->output_scales, &l->scale_count);
    l->output_zeros = pass_words(s, l->output_zeros, &zero_count);
    require(s, zero_count == l->scale_count);
}

static void pass_description(stream *s, net_description *d)
{
    d->layers = pass_array(s, d->layers, &d->layer_count, sizeof *d->layers, 50);
    for (int i = 0; i < d->layer_count; i++)
        pass_layer(s, &d->layers[i]);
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
                   .macs = ir_macs(n)};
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

void write_notes(compiler *c, const ir_node *const *nodes, const int *first_layers, int count)
{
    net_description d = {POOL_NEW(c->pool, net_layer, count), count};
    int *data_ids = POOL_NEW(c->pool, int, c->g->tensor_count);
    for (int i = 0; i < c->g->input_count; i++)
        data_ids[c->g->inputs[i].tensor->id] = i;
    for (int i = 0; i < count; i++) {
        d.layers[i] = describe_node(c, nodes[i], data_ids);
        d.layers[i].first_layer = first_layers[i];
        d.layers[i].layer_count = first_layers[i + 1] - first_layers[i];
        for (int k = 0; k < nodes[i]->out_count; k++)
            data_ids[nodes[i]->out[k]->id] = c->g->input_count + i;
    }
    stream s = {.out.pool = c->pool};
    pass_description(&s, &d);
    c->writer.header->notes = writer_copy(&c->writer, s.out.chars, s.out.length, 1);
    c->writer.header->note_bytes = (rt_u32)s.out.length;
}

net_description net_describe(pool *p, const tidlc_net *net)
{
    const rt_header *h = net->header;
    net_description d = {.arena_bytes = (size_t)h->arena_bytes + h->ring_bytes};
    stream s = {{.pool = p}, {rt_items(net, h->notes, 1), h->note_bytes}};
    if (h->notes)
        pass_description(&s, &d);
    return d;
}
