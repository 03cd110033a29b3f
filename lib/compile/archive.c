#include "compile/archive.h"

#include "compile/stream.h"
#include "ir/build.h"
#include "ir/ops.h"
#include "runtime/kernel.h"

#include <math.h>
#include <string.h>

#define PROBES 6

typedef struct {
    stream s;
    /* Writing. */
    const compiler *c;
    int *numbers; /* by tensor id: its number here, from 1 */
    /* Reading. */
    const tidlc_net *net;
    ir_graph *g;
    ir_tensor **tensors; /* by number, less 1 */
    int tensor_count;
} archive;

static void require(const archive *a, bool holds)
{
    stream_require(&a->s, holds || !a->g);
}

/* Passes a number from `low` to `high`. */
static int pass_number(archive *a, int value, int low, int high)
{
    pass_word(&a->s, &value);
    require(a, value >= low && value <= high);
    return value;
}

static bool pass_flag(archive *a, bool value)
{
    return pass_number(a, value, 0, 1);
}

static void pass_fields(archive *a, void *words, size_t bytes)
{
    for (size_t i = 0; i < bytes; i += 4)
        pass_word(&a->s, (char *)words + i);
}

/* NULL, or as many words as expected. */
static const void *pass_optional(archive *a, const void *words, int64_t expected)
{
    int count = words ? (int)expected : 0;
    words = pass_words(&a->s, words, &count);
    require(a, !count || count == expected);
    return count ? words : NULL;
}

static const void *pass_required(archive *a, const void *words, int64_t expected)
{
    words = pass_optional(a, words, expected);
    require(a, words);
    return words;
}

static ir_shape pass_shape(archive *a, ir_shape shape)
{
    shape.rank = pass_number(a, shape.rank, 0, IR_MAX_RANK);
    double count = 1;
    for (int k = 0; k < shape.rank; k++)
        count *= shape.dim[k] = pass_number(a, shape.dim[k], 1, IR_MAX_ELEMENTS);
    require(a, count <= IR_MAX_ELEMENTS);
    return shape;
}

static void require_grid(const archive *a, const ir_quant *q, const ir_shape *shape)
{
    require(a, q->type >= 0 && q->type <= TIDLC_BOOL);
    require(a, q->count <= 1 ||
                   (q->axis >= 0 && q->axis < shape->rank && q->count == shape->dim[q->axis]));
    for (int c = 0; c < q->count; c++)
        require(a, q->scale[c] > 0 && q->zero[c] >= INT16_MIN && q->zero[c] <= UINT16_MAX);
}

static ir_quant pass_grid(archive *a, ir_quant q, const ir_shape *shape)
{
    pass_word(&a->s, &q.type);
    pass_word(&a->s, &q.axis);
    q.scale = pass_words(&a->s, q.scale, &q.count);
    q.zero = q.count ? pass_required(a, q.zero, q.count) : NULL;
    require_grid(a, &q, shape);
    return q;
}

static void number(archive *a, ir_tensor *t)
{
    if (a->g)
        *POOL_PUSH(a->g->pool, a->tensors, a->tensor_count) = t;
    else
        a->numbers[t->id] = ++a->tensor_count;
}

/* Where the net holds a constant as floats; or 0. */
static rt_ref constant_ref(const compiler *c, const ir_tensor *t)
{
    const view *v = c->views[t->id];
    return v && v->buffer->region == RT_WORDS ? (rt_ref)(v->buffer->offset / sizeof(float)) : 0;
}

static ir_tensor *pass_constant(archive *a, ir_tensor *t)
{
    ir_tensor facts = t ? *t : (ir_tensor){0};
    ir_shape shape = pass_shape(a, facts.shape);
    ir_quant grid = pass_grid(a, facts.quant, &shape);
    bool integer = pass_flag(a, facts.integer);
    size_t count = ir_elements(&shape);
    rt_ref ref = t ? constant_ref(a->c, t) : 0;
    pass_word(&a->s, &ref);
    float *whole = facts.ints && !ref ? POOL_NEW(a->s.out.pool, float, count) : NULL;
    for (size_t i = 0; whole && i < count; i++)
        whole[i] = (float)facts.ints[i];
    const float *values =
        ref ? NULL : pass_required(a, whole ? whole : facts.reals, (int64_t)count);
    if (t)
        return t;
    require(a, !ref || rt_holds(a->net, ref, (rt_u32)count, sizeof(float)));
    t = ir_reals(a->g, shape, ref ? rt_items(a->net, ref, sizeof(float)) : values);
    t->quant = grid;
    return ir_cast(a->g, t, integer);
}

/* A tensor that has come before, or a new constant. `t` is NULL when reading. */
static ir_tensor *pass_operand(archive *a, ir_tensor *t)
{
    int known = pass_number(a, t ? a->numbers[t->id] : 0, 0, a->tensor_count);
    if (known)
        return t ? t : a->tensors[known - 1];
    number(a, t = pass_constant(a, t));
    return t;
}

static void pass_resize(archive *a, ir_resize_attrs *r, const ir_shape *input)
{
    for (int k = 0; k < 2; k++) {
        ir_resize_axis *axis = &r->axis[k];
        axis->size = pass_number(a, axis->size, 1, IR_MAX_ELEMENTS);
        axis->taps = pass_number(a, axis->taps, 1, IR_MAX_ELEMENTS);
        int64_t count = (int64_t)axis->size * axis->taps;
        axis->index = pass_required(a, axis->index, count);
        axis->weight = pass_optional(a, axis->weight, count);
        for (int i = 0; i < count; i++)
            require(a, axis->index[i] >= -1 && axis->index[i] < input->dim[1 + k]);
    }
    pass_word(&a->s, &r->fill);
}

#define FIELDS(field) pass_fields(a, &n->field, sizeof n->field)
#define FLAG(field) (n->field = pass_flag(a, n->field))
#define CHOICE(field, count) (n->field = pass_number(a, (int)n->field, 0, (count)-1))

static void pass_attributes(archive *a, ir_node *n, const ir_tensor *x)
{
    switch (n->op) {
    case OP_CONV:
        FIELDS(conv.window);
        FIELDS(conv.groups);
        n->conv.pad_value = pass_optional(a, n->conv.pad_value, ir_channels(x));
        break;
    case OP_POOL:
        FIELDS(pool.window);
        FLAG(pool.average);
        FIELDS(pool.counted_before);
        FIELDS(pool.counted_after);
        break;
    case OP_BINARY: CHOICE(binary, BINARY_COUNT); break;
    case OP_REDUCE:
        CHOICE(reduce.kind, REDUCE_COUNT);
        FIELDS(reduce.axes);
        break;
    case OP_SOFTMAX:
        FIELDS(softmax.axis);
        FLAG(softmax.log);
        break;
    case OP_NORMALIZE: FIELDS(normalize); break;
    case OP_RESHAPE:
    case OP_EXPAND: n->shape = pass_shape(a, n->shape); break;
    case OP_TRANSPOSE: FIELDS(perm); break;
    case OP_SLICE: FIELDS(slice); break;
    case OP_CONCAT:
    case OP_GATHER: FIELDS(axis); break;
    case OP_PAD:
        CHOICE(pad.mode, PAD_WRAP + 1);
        FIELDS(pad.before);
        FIELDS(pad.after);
        FIELDS(pad.value);
        break;
    case OP_RESIZE: pass_resize(a, &n->resize, &x->shape); break;
    case OP_TOP_K:
        FIELDS(top_k.k);
        FLAG(top_k.smallest);
        break;
    case OP_SCATTER:
        FLAG(scatter.combines);
        CHOICE(scatter.by, BINARY_COUNT);
        break;
    case OP_SAMPLE: FLAG(sample.nearest); break;
    case OP_NMS: FIELDS(nms); break;
    default: require(a, n->op != OP_DECONV);
    }
}

static void pass_epilogue(archive *a, ir_node *n)
{
    ir_epilogue *e = &n->epilogue;
    CHOICE(epilogue.function, FN_COUNT);
    float *words[] = {&e->a, &e->b, &e->low, &e->high};
    for (int i = 0; i < COUNT_OF(words); i++)
        pass_word(&a->s, words[i]);
    e->slopes = pass_optional(a, e->slopes, ir_channels(n->out[0]));
    e->highs = pass_optional(a, e->highs, ir_channels(n->out[0]));
}

/* The stored weights of a convolution, in the graph's order. Undoes lower_conv.c's packing. */
static void unpack(const archive *a, const ir_node *n, weight_place place, float *to)
{
    const int *d = n->in[1]->shape.dim;
    int length = d[1] * d[2] * d[3], run = RT_CLAMP(place.run_taps, 1, d[2]) * d[3];
    rt_conv p = {make_window(&n->conv.window), place.arithmetic, n->conv.groups,
                 MAX(place.run_taps, 1)};
    rt_conv_sizes z;
    require(a, place.run_taps ? place.run_taps == 1 ||
                                    (place.run_taps >= d[2] && place.run_taps <= IR_MAX_WINDOW)
                              : d[3] == 1);
    p.window.size[1] = MAX(d[2], place.run_taps);
    rt_measure_conv(&p, ir_channels(n->in[0]), d[0], &z);
    size_t size = (size_t)z.weight_size, per_step = 4 / size;
    size_t count = place.run_taps ? z.bytes / size : (size_t)d[0] * (size_t)length;
    require(a, rt_holds(a->net, place.weights, (rt_u32)count, (rt_u32)size));
    const void *from = rt_items(a->net, place.weights, (rt_u32)size);
    for (int o = 0; o < d[0]; o++) {
        size_t lane = (size_t)padded_index(&(sum_spec){d[0], p.groups}, o);
        for (int k = 0; k < length; k++) {
            size_t step = (lane / RT_BLOCK * z.runs + k / run) * z.run_steps + k % run / per_step;
            size_t i = place.run_taps
                           ? (step * RT_BLOCK + lane % RT_BLOCK) * per_step + k % run % per_step
                           : (size_t)k * d[0] + o;
            *to++ = size == 4   ? ((const float *)from)[i]
                    : size == 2 ? (float)((const int16_t *)from)[i]
                                : (float)((const int8_t *)from)[i];
        }
    }
}

/* Only 8-bit arithmetic stores the integers as they are. `values` end up as zeros. */
static void restore_integers(ir_graph *g, ir_node *n, int arithmetic, float *values)
{
    ir_fixed *f = n->fixed;
    size_t count = ir_elements(&n->in[1]->shape), length = count / (size_t)ir_channels(n->out[0]);
    f->weights = POOL_NEW(g->pool, int16_t, count);
    for (size_t i = 0, o = 0; i < count; o = ++i / length) {
        double w = values[i];
        if (arithmetic >= RT_F32)
            w *= scale_at(&n->in[0]->quant, (int)o) / f->unit[o];
        w += arithmetic != RT_Q8 && f->zero ? f->zero[o] : 0;
        f->weights[i] = (int16_t)fmax(fmin(rint(w), INT16_MAX), INT16_MIN);
        values[i] = 0;
    }
}

/* A few of the weights, so that a layout which `unpack` does not know cannot pass for right. */
static void pass_probes(archive *a, const ir_node *n, bool integers)
{
    size_t count = ir_elements(&n->in[1]->shape);
    for (size_t k = 1; k <= PROBES; k++) {
        size_t i = (count - 1) * k * k / PROBES / PROBES;
        float own = integers ? (float)n->fixed->weights[i] : n->in[1]->reals[i], noted = own;
        pass_word(&a->s, &noted);
        require(a, !(fabsf(noted - own) > (float)integers)); /* 16 bits lose their lowest value */
    }
}

static void *writable(const void *words)
{
    return (void *)(uintptr_t)words;
}

/* `values` has room for the weights, and is NULL when writing. */
static void pass_weights(archive *a, ir_node *n, float *values)
{
    int outputs = ir_channels(n->out[0]), type = n->in[0]->quant.type;
    weight_place place = a->c ? a->c->weights[n->id] : (weight_place){0};
    pass_fields(a, &place, sizeof place);
    require(a, place.arithmetic >= RT_Q8 && place.arithmetic <= RT_F32_FAST);
    ir_fixed f = n->fixed && (type == TIDLC_U8 || type == TIDLC_S16) ? *n->fixed : (ir_fixed){0};
    f.bits = pass_number(a, f.bits, 0, 16);
    f.bias = writable(pass_required(a, f.bits ? f.bias : n->in[2]->reals, outputs));
    f.unit = f.bits ? writable(pass_required(a, f.unit, outputs)) : NULL;
    f.zero = writable(pass_optional(a, f.zero, outputs));
    if (values) {
        ir_set_input(a->g, n, 2, ir_reals(a->g, IR_SHAPE(outputs), f.bias));
        unpack(a, n, place, values);
    }
    if (values && f.bits) {
        require(a, place.arithmetic < RT_F32 || ir_is_depthwise(n));
        n->fixed = POOL_COPY(a->g->pool, ir_fixed, &f, 1);
        restore_integers(a->g, n, place.arithmetic, values);
    }
    pass_probes(a, n, f.bits);
}

static void pass_result(archive *a, ir_tensor *t)
{
    const char *name = t->name ? t->name : "";
    pass_name(&a->s, &name);
    bool integer = pass_flag(a, t->integer);
    if (a->g) {
        t->name = *name ? name : NULL;
        t->integer = integer;
    }
    number(a, t);
}

static ir_node *make_node(archive *a, const ir_node *proto, ir_tensor **in, const net_layer *l)
{
    ir_node *n = ir_new_node(a->g, proto, in, proto->in_count, proto->out_count);
    ir_add_name(a->g, n, l->name);
    if (n->op == OP_DETECTION)
        return n;
    ir_infer(a->g, n);
    ir_tensor *y = n->out[0];
    require(a, ir_elements(&y->shape));
    y->quant = (ir_quant){l->output_type, l->scale_count, y->shape.rank - 1, l->output_scales,
                          l->output_zeros};
    require_grid(a, &y->quant, &y->shape);
    return n;
}

/* `given` is NULL when reading, and `l` when writing. */
static void pass_node(archive *a, const ir_node *given, const net_layer *l)
{
    ir_node copy = given ? *given : (ir_node){0}, *n = &copy;
    CHOICE(op, OP_UNSUPPORTED);
    const ir_op_info *op = &ir_ops[n->op];
    ir_tensor **in = pass_array(&a->s, n->in, &n->in_count, sizeof(ir_tensor *), 1);
    require(a, n->in_count >= op->min_inputs);
    n->out_count = op->outputs > 0 ? op->outputs : pass_number(a, n->out_count, 1, RT_MAX_TENSORS);
    for (int i = 0; i < n->in_count; i++)
        if (n->op != OP_CONV || i == 0 || i > 2)
            in[i] = pass_operand(a, in[i]);
    pass_attributes(a, n, in[0]);
    float *weights = NULL, *bias;
    if (n->op == OP_CONV) {
        ir_shape shape = pass_shape(a, given ? in[1]->shape : (ir_shape){0});
        if (!given) {
            in[1] = ir_new_reals(a->g, shape, &weights);
            in[2] = ir_new_reals(a->g, IR_SHAPE(shape.dim[0]), &bias);
        }
    }
    n = given ? n : make_node(a, n, in, l);
    if (op->flags & OPF_EPILOGUE)
        pass_epilogue(a, n);
    if (n->op == OP_CONV)
        pass_weights(a, n, weights);
    for (int i = 0; i < n->out_count; i++)
        pass_result(a, n->out[i]);
}

static ir_tensor *pass_input(archive *a, ir_tensor *t)
{
    ir_shape shape = pass_shape(a, t ? t->shape : (ir_shape){0});
    ir_quant grid = pass_grid(a, t ? t->quant : (ir_quant){0}, &shape);
    if (!t) {
        t = ir_new_tensor(a->g, shape);
        t->quant = grid;
    }
    pass_result(a, t);
    return t;
}

static void pass_ports(archive *a, int direction, const ir_port *ports, int count)
{
    for (int i = 0; i < count; i++) {
        ir_tensor *t = ports ? ports[i].tensor : NULL;
        t = direction == TIDLC_INPUT ? pass_input(a, t) : pass_operand(a, t);
        tidlc_port port = {sizeof port};
        if (a->g && tidlc_net_port(a->net, direction, i, &port) == TIDLC_OK)
            ir_add_port(a->g, direction, port.name, t)->info = port;
    }
}

span archive_write(compiler *c, const ir_node *const *nodes, int count)
{
    const ir_graph *g = c->g;
    archive a = {{.out.pool = c->pool}, c, POOL_NEW(c->pool, int, g->tensor_count)};
    pass_word(&a.s, &(int){g->style});
    pass_ports(&a, TIDLC_INPUT, g->inputs, g->input_count);
    for (int i = 0; i < count; i++)
        pass_node(&a, nodes[i], NULL);
    pass_ports(&a, TIDLC_OUTPUT, g->outputs, g->output_count);
    return (span){(const uint8_t *)a.s.out.chars, a.s.out.length};
}

ir_graph *archive_read(pool *p, const tidlc_net *net, const net_description *d)
{
    if (!d->archive.size)
        ctx_fail(pool_context(p), TIDLC_ERROR_UNSUPPORTED,
                 "the net has no layer descriptions; use the file that `tidlc import` wrote");
    ir_graph *g = ir_graph_new(p);
    archive a = {{{g->pool}, d->archive}, .net = net, .g = g};
    g->batches = (int)net->header->batches;
    pass_word(&a.s, &g->style);
    pass_ports(&a, TIDLC_INPUT, NULL, tidlc_net_port_count(net, TIDLC_INPUT));
    for (int i = 0; i < d->layer_count; i++)
        pass_node(&a, NULL, &d->layers[i]);
    pass_ports(&a, TIDLC_OUTPUT, NULL, tidlc_net_port_count(net, TIDLC_OUTPUT));
    return g;
}
