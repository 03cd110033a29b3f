/* The size, type and layout of a graph's inputs and outputs. */
#include "frontends/driver.h"
#include "ir/ops.h"

#include <string.h>

#define MAX_IMAGE_CHANNELS 4

enum { CHANNELS, HEIGHT, WIDTH, SIZE_KEYS };
static const option_key size_keys[SIZE_KEYS] = {OPT_inNumChannels, OPT_inHeight, OPT_inWidth};
static const char *const size_key_names[SIZE_KEYS] = {"inNumChannels", "inHeight", "inWidth"};

/* The axis that a size key sets, or a negative number if there is none. */
static int axis_of(int key, int rank, bool channels_last)
{
    return channels_last ? (key == CHANNELS ? rank - 1 : rank - 4 + key) : rank - SIZE_KEYS + key;
}

/* How well the shape and the keys speak for one layout. */
static int evidence(const ir_shape *s, const int *wanted, bool channels_last)
{
    int channels = s->dim[axis_of(CHANNELS, s->rank, channels_last)];
    int agreed = 0;
    for (int key = 0; key < SIZE_KEYS; key++)
        agreed += wanted[key] && wanted[key] == s->dim[axis_of(key, s->rank, channels_last)];
    return agreed == SIZE_KEYS ? 3 : channels <= 0 ? 0 : channels <= MAX_IMAGE_CHANNELS ? 2 : 1;
}

/* Before translation there is only the shape to go by. */
static bool looks_channels_last(const translation *s, const ir_shape *shape, const int *wanted)
{
    if (shape->rank < 3 || shape->rank > 4)
        return false;
    int last = evidence(shape, wanted, true), first = evidence(shape, wanted, false);
    if (shape->rank == 3)
        return last >= 2 && last >= first && shape->dim[0] != 1;
    return last == first ? s->dialect->image_layout == TIDLC_LAYOUT_NHWC : last > first;
}

static bool apply_size_keys(translation *s, const char *name, ir_shape *shape, int index)
{
    int wanted[SIZE_KEYS];
    double product = 1;
    for (int key = 0; key < SIZE_KEYS; key++) {
        /* One value for several inputs is meant for the images among them. */
        bool shared = s->input_count > 1 && opt_count(s->options, size_keys[key]) == 1;
        bool vector = shape->rank == 0 ||
                      (shape->rank > 0 && shape->rank < 3 && shape->dim[shape->rank - 1] > 0);
        product *= wanted[key] =
            shared && vector ? 0 : opt_int(s->options, size_keys[key], index, 0);
    }
    if (shape->rank < 0 && !product)
        ctx_fail(s->g->ctx, TIDLC_ERROR_INVALID,
                 "%s: input \"%s\" has no shape; set inWidth, inHeight and inNumChannels",
                 s->model->path, name);
    if (shape->rank < 0)
        *shape = IR_SHAPE(-1, -1, -1, -1);
    bool channels_last = looks_channels_last(s, shape, wanted);
    if (shape->rank < 4 && shape_is_known(shape) && product == (double)ir_elements(shape))
        return channels_last; /* a vector's length may be given in any of the keys */
    for (int key = 0; key < SIZE_KEYS; key++) {
        int axis = axis_of(key, shape->rank, channels_last);
        if (axis < 0 && wanted[key] > 1)
            ctx_fail(s->g->ctx, TIDLC_ERROR_INVALID,
                     "%s: input \"%s\" has only %d axes, so %s cannot be %d; remove that key",
                     s->model->path, name, shape->rank, size_key_names[key], wanted[key]);
        if (axis >= 0 && wanted[key])
            shape->dim[axis] = wanted[key];
    }
    return channels_last;
}

ir_shape input_shape(translation *s, const char *name, ir_shape declared, int index, int *repeats)
{
    ir_shape shape = declared;
    bool channels_last = apply_size_keys(s, name, &shape, index);
    bool batched = shape.rank > 1 && !(shape.rank == 3 && channels_last);
    *repeats = opt_int(s->options, OPT_numBatches, index, 0);
    if (batched && *repeats > 0 && *repeats == shape.dim[0])
        *repeats = 1;
    else if (batched && (*repeats || shape.dim[0] <= 0))
        shape.dim[0] = 1;

    text keys = {s->pool};
    for (int axis = 0; axis < shape.rank; axis++) {
        int key = 0;
        while (key < SIZE_KEYS && axis_of(key, shape.rank, channels_last) != axis)
            key++;
        if (shape.dim[axis] <= 0)
            text_printf(&keys, "%s%s", keys.length ? " and " : "",
                        key < SIZE_KEYS ? size_key_names[key] : "a fixed size in the exporter");
        s->resized |=
            axis < declared.rank && declared.dim[axis] > 0 && declared.dim[axis] != shape.dim[axis];
    }
    if (keys.length)
        ctx_fail(s->g->ctx, TIDLC_ERROR_INVALID,
                 "%s: input \"%s\" has the shape %s, where -1 is unknown; set %s", s->model->path,
                 name, ir_shape_text(s->pool, &shape), keys.chars);
    return shape;
}

static ir_quant port_grid(const translation *s, const src_tensor *d)
{
    if (d->quant.count > 1)
        ctx_fail(s->g->ctx, TIDLC_ERROR_UNSUPPORTED,
                 "%s: \"%s\" has a scale for each channel, which an input or output cannot; cut "
                 "the model elsewhere",
                 s->model->path, d->name);
    ir_quant q = d->quant.count ? ir_uniform_quant(s->g, d->type, *d->quant.scale, *d->quant.zero)
                                : ir_uniform_quant(s->g, d->type, 1, 0);
    q.pinned = true;
    return q;
}

static ir_port *add_port(translation *s, int direction, const char *name, ir_tensor *t, int type)
{
    if (t->shape.rank > TIDLC_MAX_RANK || (!t->unknown && !ir_elements(&t->shape)))
        ctx_fail(s->g->ctx, TIDLC_ERROR_UNSUPPORTED,
                 "%s: \"%s\" has the shape %s; an input or output must have some elements and at "
                 "most %d axes",
                 s->model->path, name, ir_shape_text(s->pool, &t->shape), TIDLC_MAX_RANK);
    ir_port *port = ir_add_port(s->g, direction, pool_text(s->g->pool, name, strlen(name)), t);
    port->source_type = type;
    return port;
}

void add_input(translation *s, symbol *y, ir_shape shape)
{
    int type = y->described ? y->described->type : TIDLC_F32;
    if (type < 0 && !y->producer)
        ctx_fail(s->g->ctx, TIDLC_ERROR_UNSUPPORTED,
                 "%s: input \"%s\" is not a tensor of numbers; name a later one in inDataNamesList",
                 s->model->path, y->name);
    type = type < 0 ? TIDLC_F32 : type;
    ir_tensor *t = ir_new_tensor(s->g, shape);
    t->name = add_port(s, TIDLC_INPUT, y->name, t, type)->name;
    if (type <= TIDLC_S16 && y->described) {
        t->quant = port_grid(s, y->described);
        t = ir_pin(s->g, t, t->quant); /* checks the grid, and leads to the graph's own storage */
    } else {
        t->integer = type_is_integer(type);
    }
    symbol_bind(s, y, t);
}

void add_output(translation *s, symbol *y, const char *name)
{
    ir_tensor *t = symbol_value(s, y);
    const src_tensor *d = y->described;
    int type = d && d->type >= 0 ? d->type : t->integer ? TIDLC_S32 : TIDLC_F32;
    if (d && d->quant.count && type <= TIDLC_S16 && !t->unknown && !ir_is_constant(t) &&
        t->quant.type != type) {
        s->g->origin = t->producer;
        t = *ir_emit(s->g, &(ir_node){.op = OP_UNARY, .epilogue = ir_no_epilogue()}, &t, 1);
        s->g->origin = NULL;
        t->quant = port_grid(s, d);
    }
    add_port(s, TIDLC_OUTPUT, name, t, type);
}

static bool is_spatial(const ir_node *n)
{
    return ir_ops[n->op].flags & OPF_WEIGHTS || n->op == OP_POOL || n->op == OP_SAMPLE;
}

static bool keeps_axes(const ir_node *n)
{
    return n->op != OP_RESHAPE && n->op != OP_MATMUL && n->op != OP_UNSUPPORTED &&
           n->op != OP_DETECTION;
}

/* `channel_axis` has, for each 4-D tensor, the axis that spatial operators take for its channels,
 * or 0. This carries it across a node: to the output, or back to the inputs. */
static void carry(int *channel_axis, const ir_node *n, bool forward)
{
    if (!keeps_axes(n) || n->out[0]->shape.rank != 4)
        return;
    int *after = &channel_axis[n->out[0]->id];
    for (int i = 0; i < (is_spatial(n) ? 1 : n->in_count); i++) {
        int *before = &channel_axis[n->in[i]->id];
        int *from = forward ? before : after, *to = forward ? after : before;
        if (*to || n->in[i]->shape.rank != 4)
            continue;
        *to = is_spatial(n) ? 3 : *from;
        for (int k = 0; n->op == OP_TRANSPOSE && *from && k < 4; k++)
            if (*from == (forward ? n->perm[k] : k))
                *to = forward ? k : n->perm[k];
    }
}

static int layout_of(const translation *s, const ir_tensor *t, int channel_axis)
{
    if (t->shape.rank != 4)
        return TIDLC_LAYOUT_PLAIN;
    return channel_axis == 1   ? TIDLC_LAYOUT_NCHW
           : channel_axis == 3 ? TIDLC_LAYOUT_NHWC
                               : s->dialect->image_layout;
}

/* The size keys were applied by the look of the shape; the use of the input has the last word. */
static void confirm_size_keys(const translation *s, int index)
{
    const ir_port *port = &s->g->inputs[index];
    for (int key = 0; port->info.layout != TIDLC_LAYOUT_PLAIN && key < SIZE_KEYS; key++) {
        int wanted = opt_int(s->options, size_keys[key], index, 0);
        int axis = axis_of(key, 4, port->info.layout == TIDLC_LAYOUT_NHWC);
        if (wanted && wanted != port->tensor->shape.dim[axis])
            ctx_fail(s->g->ctx, TIDLC_ERROR_INVALID,
                     "%s: %s = %d does not fit input \"%s\" of shape %s, which the model reads as "
                     "%s; correct the key, or export the model at that size",
                     s->model->path, size_key_names[key], wanted, port->name,
                     ir_shape_text(s->pool, &port->tensor->shape),
                     port->info.layout == TIDLC_LAYOUT_NHWC ? "NHWC" : "NCHW");
    }
}

void find_layouts(translation *s)
{
    ir_graph *g = s->g;
    int *by_use = POOL_NEW(s->pool, int, g->tensor_count);
    int *by_origin = POOL_NEW(s->pool, int, g->tensor_count);
    IR_FOR_EACH_REVERSE(g, n)
        carry(by_use, n, false);
    for (int i = 0; i < g->input_count; i++) {
        const ir_tensor *t = g->inputs[i].tensor;
        int wanted[SIZE_KEYS], axis = by_use[t->id];
        for (int key = 0; key < SIZE_KEYS; key++)
            wanted[key] = opt_int(s->options, size_keys[key], i, 0);
        if (axis != 1 && axis != 3 && t->shape.rank == 4)
            axis = looks_channels_last(s, &t->shape, wanted) ? 3 : 1;
        g->inputs[i].info.layout = layout_of(s, t, by_origin[t->id] = axis);
        confirm_size_keys(s, i);
    }
    IR_FOR_EACH(g, n)
        carry(by_origin, n, true);
    for (int i = 0; i < g->output_count; i++) {
        const ir_tensor *t = g->outputs[i].tensor;
        g->outputs[i].info.layout = layout_of(s, t, by_origin[t->id]);
    }
}
