/* The quant-params prototxt. It states a net by ranges, widths and biases; scales follow from the
 * ranges and the style, and are written only for the reader. */
#include "base/map.h"
#include "ir/ops.h"
#include "quantize/observe.h"
#include "wire/textformat.h"

#include <math.h>
#include <string.h>

static bool is_listed(const quantizer *q, const ir_node *n)
{
    return n->out_count && (is_chosen(q, n->out[0]) || (n->op == OP_CONV && weight_bits(q, n)));
}

static void write_name(text *t, const char *name)
{
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        text_printf(t, *c < ' ' || *c == '"' || *c == '\\' ? "\\%03o" : "%c", *c);
}

static void write_tensor(text *t, const char *field, range r, const ir_tensor *tensor, int type)
{
    text_printf(t, "  %s {\n    min: %.9g\n    max: %.9g\n    size: %zu\n    element_type: %d\n",
                field, r.low, r.high, ir_elements(&tensor->shape), type);
}

static void write_layer(const quantizer *q, text *t, const ir_node *n)
{
    const ir_tensor *y = n->out[0];
    text_printf(t, "layers {\n  layer_name: \"");
    write_name(t, ir_node_name(n));
    text_printf(t, "\"\n  layer_type: \"%s\"\n  bit_depth: %d\n", ir_ops[n->op].name,
                n->fixed ? weight_bits(q, n) : 8 * (int)tidlc_type_size(y->quant.type));
    if (is_chosen(q, y)) {
        write_tensor(t, "outputs", q->ranges[group_of(q, y)], y, y->quant.type);
        text_printf(t, "    scale: %.9g\n    zero_point: %d\n  }\n", 1.0 / y->quant.scale[0],
                    y->quant.zero[0]);
    }
    if (n->fixed) {
        float limit = weights_limit(q, n);
        write_tensor(t, "weights", (range){-limit, limit}, n->in[1],
                     n->fixed->bits == 8 ? TIDLC_S8 : TIDLC_S16);
        text_printf(t, "  }\n");
        write_tensor(t, "bias", values_range(n->fixed->bias, (size_t)ir_channels(y)), n->in[2],
                     TIDLC_F32);
        for (int o = 0; o < ir_channels(y); o++)
            text_printf(t, "    value: %.9g\n", n->fixed->bias[o]);
        text_printf(t, "  }\n");
    }
    text_printf(t, "}\n");
}

char *params_write(const quantizer *q)
{
    text t = {.pool = q->g->pool};
    int count = 0;
    IR_FOR_EACH(q->g, n)
        count += is_listed(q, n);
    text_printf(&t, "num_layers: %d\nquant_type: %s\ncalib_type: %s\n", count,
                q->settings.symmetric ? "SYMMETRIC" : "ASYMMETRIC",
                q->settings.symmetric ? "PERTENSOR" : "PERCHANNEL");
    IR_FOR_EACH(q->g, n)
        if (is_listed(q, n))
            write_layer(q, &t, n);
    return t.chars;
}

#define REMEDY "; correct the file, or delete it to calibrate again"

/* Layers that have the same name are matched in order. */
typedef struct entry {
    const txt_field *layer;
    struct entry *same;
} entry;

static const txt_field *take_layer(const map *layers, const ir_node *n)
{
    for (int i = MAX(n->name_count, 1) - 1; i >= 0; i--) {
        entry *e = map_get(layers, n->name_count ? n->names[i] : ir_node_name(n));
        if (!e)
            continue;
        const txt_field *layer = e->layer;
        if (e->same)
            *e = *e->same;
        return layer;
    }
    return NULL;
}

static map index_layers(const quantizer *q, const txt_field *root)
{
    int count = txt_count(root, "layers"), stated = txt_int(root, "num_layers", count), i = 0;
    if (stated != count)
        txt_fail(root, "num_layers is %d, but %d layers follow" REMEDY, stated, count);
    entry *entries = POOL_NEW(q->pool, entry, count);
    TXT_FOR_EACH(root, "layers", layer)
        entries[i++].layer = layer;
    map layers = {.pool = q->pool};
    while (i--) {
        const char *name = txt_text(entries[i].layer, "layer_name", "");
        entries[i].same = map_get(&layers, name);
        map_set(&layers, name, &entries[i]);
    }
    return layers;
}

static range read_range(const txt_field *layer, const char *field)
{
    const txt_field *tensor = txt_next(layer, NULL, field);
    double low = txt_real(tensor, "min", NAN), high = txt_real(tensor, "max", NAN);
    if (!(low <= high && low > -1e37 && high < 1e37))
        txt_fail(layer, "\"%s\" has no range for its %s" REMEDY, txt_text(layer, "layer_name", ""),
                 field);
    return (range){(float)MIN(low, 0), (float)MAX(high, 0)};
}

static void read_weights(quantizer *q, ir_node *n, const txt_field *layer)
{
    range r = read_range(layer, "weights");
    q->wide_weights[n->id] |= txt_int(layer, "bit_depth", 8) > 8;
    weights_round(q, n, MAX(-r.low, r.high));
    float *bias;
    int count = txt_reals(txt_next(layer, NULL, "bias"), "value", &bias);
    if (count != ir_channels(n->out[0]))
        txt_fail(layer, "\"%s\" has %d bias values for %d channels" REMEDY, ir_node_name(n), count,
                 ir_channels(n->out[0]));
    for (int o = 0; o < count; o++) {
        if (!isfinite(bias[o]))
            txt_fail(layer, "a bias of \"%s\" is not finite" REMEDY, ir_node_name(n));
        n->fixed->bias[o] = bias[o];
    }
}

void params_read(quantizer *q, span content)
{
    const txt_field *root = txt_parse(q->pool, content, q->settings.params_path);
    map layers = index_layers(q, root);
    const txt_field **found = POOL_NEW(q->pool, const txt_field *, q->g->node_count);
    FOR_EACH_RESULT(q->g, t) {
        const ir_node *n = t->producer;
        bool weighted = n->op == OP_CONV && q->plans[n->in[0]->id].role != STORE_REAL;
        if (!is_chosen(q, t) && !weighted)
            continue;
        const txt_field *layer = found[n->id] = take_layer(&layers, n);
        if (!layer)
            txt_fail(root, "there is no layer \"%s\"" REMEDY, ir_node_name(n));
        if (!is_chosen(q, t))
            continue;
        int group = group_of(q, t);
        int type = txt_int(txt_next(layer, NULL, "outputs"), "element_type", TIDLC_U8);
        q->ranges[group] = range_union(q->ranges[group], read_range(layer, "outputs"));
        q->wide[group] |= type == TIDLC_U16 || type == TIDLC_S16;
    }
    grids_apply(q);
    IR_FOR_EACH(q->g, n)
        if (n->op == OP_CONV && found[n->id] && weight_bits(q, n))
            read_weights(q, n, found[n->id]);
}
