#include "graphs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SCALE (1.0F / 32)
#define MOST_NODES 16

maker *maker_new(uint64_t seed, bool fixed)
{
    maker *m = calloc(1, sizeof *m);
    *m = (maker){.seed = seed, .fixed = fixed};
    m->pool = pool_root(&m->ctx);
    m->g = ir_graph_new(m->pool);
    return m;
}

void maker_free(maker *m)
{
    pool_free(m->pool);
    free(m);
}

static uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(((*seed ^ *seed >> 31) * 0xbf58476d1ce4e5b9) >> 33);
}

int draw(maker *m, int low, int high)
{
    return low + (int)(next_random(&m->seed) % (uint32_t)(high - low + 1));
}

ir_tensor *stored(maker *m, ir_tensor *t)
{
    if (m->fixed && !t->quant.count)
        t->quant = ir_uniform_quant(m->g, TIDLC_U8, SCALE, 120);
    return t;
}

ir_tensor *add_input(maker *m, ir_shape shape)
{
    ir_tensor *t = stored(m, ir_new_tensor(m->g, shape));
    ir_add_port(m->g, TIDLC_INPUT, "in", t)->info.layout = TIDLC_LAYOUT_NHWC;
    return t;
}

void add_output(maker *m, ir_tensor *t)
{
    ir_add_port(m->g, TIDLC_OUTPUT, "out", t)->info.layout = TIDLC_LAYOUT_PLAIN;
}

static ir_window same_window(const ir_tensor *x, int kernel, int stride)
{
    ir_window w = ir_unit_window();
    w.kernel[0] = w.kernel[1] = kernel;
    w.stride[0] = w.stride[1] = stride;
    ir_pad_same(&w, x->shape.dim[1], x->shape.dim[2], false);
    return w;
}

ir_tensor *add_conv(maker *m, ir_tensor *x, int channels, int kernel, int stride)
{
    int inputs = channels ? ir_channels(x) : 1, outputs = channels ? channels : ir_channels(x);
    int depth = kernel * kernel * inputs;
    float *weights, step = 1 / (73 * sqrtf((float)depth)); /* keeps the values' spread */
    ir_tensor *w = ir_new_reals(m->g, IR_SHAPE(outputs, kernel, kernel, inputs), &weights);
    ir_fixed f = {8, POOL_NEW(m->pool, int16_t, outputs * depth), NULL,
                  POOL_NEW(m->pool, float, outputs), POOL_NEW(m->pool, float, outputs)};
    for (int i = 0; i < outputs * depth; i++)
        weights[i] = step * (float)(f.weights[i] = (int16_t)draw(m, -127, 127));
    for (int i = 0; i < outputs; i++) {
        f.unit[i] = step * SCALE;
        f.bias[i] = (float)draw(m, -8, 8) / 16;
    }
    ir_conv_attrs a = {same_window(x, kernel, stride), channels ? 1 : outputs};
    ir_tensor *y = ir_conv(m->g, x, w, ir_reals(m->g, IR_SHAPE(outputs), f.bias), a);
    y->producer->fixed = m->fixed ? POOL_COPY(m->pool, ir_fixed, &f, 1) : NULL;
    return stored(m, y);
}

ir_tensor *add_residual(maker *m, ir_tensor *conv, ir_tensor *other)
{
    ir_set_input(m->g, conv->producer, 3, other);
    return conv;
}

ir_tensor *add_bottleneck(maker *m, ir_tensor *x, int expanded, int channels, int stride)
{
    ir_tensor *y = add_conv(m, add_conv(m, x, expanded, 1, 1), 0, 3, stride);
    y->producer->epilogue.low = -1;
    y = add_conv(m, y, channels, 1, 1);
    return ir_same_shape(&x->shape, &y->shape) ? add_residual(m, y, x) : y;
}

void draw_mobile_net(maker *m, int size)
{
    static const int blocks[][2] = {{24, 2}, {24, 1}, {32, 2}, {32, 1}, {64, 2}, {64, 1}};
    ir_tensor *x = add_conv(m, add_input(m, IR_SHAPE(1, size, size, 3)), 32, 3, 2);
    x = add_conv(m, add_conv(m, x, 0, 3, 1), 16, 1, 1);
    for (int i = 0; i < COUNT_OF(blocks); i++)
        x = add_bottleneck(m, x, 6 * ir_channels(x), blocks[i][0], blocks[i][1]);
    add_output(m, add_conv(m, stored(m, ir_reduce(m->g, REDUCE_MEAN, x, 6, true)), 100, 1, 1));
}

/* An earlier tensor with the same image size, and channels too if `all`; or x itself. */
static ir_tensor *draw_partner(maker *m, ir_tensor **made, int count, ir_tensor *x, bool all)
{
    for (int i = draw(m, 0, count - 1); i < count; i++)
        if (made[i] != x && !memcmp(made[i]->shape.dim, x->shape.dim, (3 + all) * sizeof(int)))
            return made[i];
    return x;
}

static ir_tensor *draw_resize(maker *m, ir_tensor *x)
{
    ir_node n = {.op = OP_RESIZE};
    int taps = draw(m, 1, 2);
    for (int axis = 0; axis < 2; axis++) {
        int from = x->shape.dim[1 + axis], size = draw(m, from / 2 + 1, MIN(2 * from, 30));
        int *index = POOL_NEW(m->pool, int, size *taps);
        float *weight = POOL_NEW(m->pool, float, size *taps);
        for (int i = 0; i < size * taps; i++) {
            index[i] = MIN(i / taps * from / size + i % taps, from - 1);
            weight[i] = i % taps ? 0.25F : 0.75F;
        }
        n.resize.axis[axis] = (ir_resize_axis){size, taps, index, taps > 1 ? weight : NULL};
    }
    return *ir_emit(m->g, &n, &x, 1);
}

static ir_tensor *draw_slice(maker *m, ir_tensor *x)
{
    int axis = draw(m, 1, 3), size = x->shape.dim[axis], start = draw(m, 0, size / 2);
    switch (draw(m, 0, 3)) {
    case 0: return ir_slice(m->g, x, axis, size - 1, size, -1);
    case 1: return ir_slice(m->g, x, axis, start, (size - start + 1) / 2, 2);
    default:
        return ir_slice(m->g, x, axis, start, draw(m, (size - start + 1) / 2, size - start), 1);
    }
}

static ir_tensor *draw_node(maker *m, ir_tensor **made, int count)
{
    ir_graph *g = m->g;
    ir_tensor *x = made[draw(m, 0, 3) ? count - 1 : draw(m, 0, count - 1)];
    ir_tensor *twin = draw_partner(m, made, count, x, true);
    int stride = draw(m, 0, 5) ? 1 : draw(m, 2, 3), kernel = draw(m, 1, 5);
    ir_pad_attrs pad = {x->shape.dim[1] > 2 ? draw(m, PAD_CONSTANT, PAD_WRAP) : PAD_CONSTANT,
                        {0, draw(m, 0, 2)},
                        {0, draw(m, 0, 2), 1}};
    switch (draw(m, 0, 19)) {
    case 0: return ir_pool(g, x, (ir_pool_attrs){same_window(x, kernel, stride), draw(m, 0, 1)});
    case 1: return ir_unary(g, FN_TANH, x, 0, 0);
    case 2:
    case 3:
        return ir_binary(g, draw(m, BINARY_ADD, BINARY_MAX) == BINARY_ADD ? BINARY_MAX : BINARY_SUB,
                         x, twin);
    case 4: return ir_binary(g, BINARY_MUL, x, stored(m, ir_unary(g, FN_SIGMOID, twin, 0, 0)));
    case 5: return ir_binary(g, BINARY_MUL, x, stored(m, ir_reduce(g, REDUCE_MEAN, x, 6, true)));
    case 6:
    case 7: return ir_concat(g, (ir_tensor *[]){x, draw_partner(m, made, count, x, false)}, 2, 3);
    case 8: return x->shape.dim[1] < 16 ? ir_concat(g, (ir_tensor *[]){twin, x}, 2, 1) : x;
    case 9: return draw_slice(m, x);
    case 10: return ir_pad(g, x, pad);
    case 11: return draw_resize(m, x);
    case 12:
        return draw(m, 0, 1) ? ir_move_axis(g, x, 1, 2) : ir_softmax(g, x, draw(m, 2, 3), false);
    case 13:
        return ir_matmul(g, stored(m, ir_matmul(g, x, stored(m, ir_move_axis(g, twin, 2, 3)))), x);
    case 14: return add_residual(m, add_conv(m, x, ir_channels(x), draw(m, 1, 3), 1), twin);
    case 15: return add_bottleneck(m, x, draw(m, 8, 48), ir_channels(x), stride);
    case 16:
    case 17: return add_conv(m, x, 0, kernel, stride);
    default: return add_conv(m, x, draw(m, 1, 40), draw(m, 1, 3), stride);
    }
}

void draw_random_graph(maker *m)
{
    ir_tensor *made[MOST_NODES];
    int count = draw(m, 3, MOST_NODES);
    made[0] = add_input(
        m, IR_SHAPE(draw(m, 0, 4) ? 1 : 3, draw(m, 2, 24), draw(m, 2, 12), draw(m, 1, 20)));
    for (int i = 1; i < count; i++)
        made[i] = stored(m, draw_node(m, made, i));
    for (int i = 1; i < count; i++)
        if (!made[i]->use_count || !draw(m, 0, 11))
            add_output(m, draw(m, 0, 5) ? made[i] : stored(m, ir_move_axis(m->g, made[i], 3, 1)));
    if (!m->g->output_count)
        add_output(m, made[count - 1]);
    ir_verify(m->g);
}

span compile_with(maker *m, compile_options o)
{
    o.exact = true;
    return compile_graph(m->pool, m->g, &o);
}

span run_instance(maker *m, const tidlc_net *net, tidlc_instance *instance)
{
    text all = {.pool = m->pool};
    span *outputs =
        POOL_NEW(m->pool, span, net->header->port_count[0] + net->header->port_count[1]);
    uint64_t seed = 1;
    for (int direction = TIDLC_INPUT; direction <= TIDLC_OUTPUT; direction++) {
        for (int i = 0; i < tidlc_net_port_count(net, direction); i++) {
            tidlc_port port = {sizeof port};
            tidlc_net_port(net, direction, i, &port);
            uint8_t *data = memset(pool_alloc(m->pool, port.bytes, 1), 0x55, port.bytes);
            for (size_t k = 0; !direction && k < port.bytes / tidlc_type_size(port.type); k++) {
                int value = (int)(next_random(&seed) % 128) + 56;
                if (port.type == TIDLC_F32)
                    ((float *)data)[k] = (float)(value - 120) * SCALE;
                else
                    data[k] = (uint8_t)value;
            }
            tidlc_buffer buffer = {sizeof buffer, data, port.bytes, port.type, port.layout};
            assert_int_equal(tidlc_instance_bind(instance, direction, i, &buffer), TIDLC_OK);
            outputs[i] = (span){data, port.bytes};
        }
    }
    assert_int_equal(tidlc_instance_run(instance), TIDLC_OK);
    for (int i = 0; i < tidlc_net_port_count(net, TIDLC_OUTPUT); i++)
        text_append(&all, outputs[i].data, outputs[i].size);
    return (span){(const uint8_t *)all.chars, all.length};
}

/* Workers one after another, the last first: any that relied on another's rows would show. */
static void run_backwards(void *user, tidlc_task_fn *task, void *job, int count)
{
    (void)user;
    while (count--)
        task(job, count);
}

span run_net(maker *m, span bytes, const char *isa, int threads)
{
    /* However little work a chain has, all workers take part. */
    uint8_t *copy = pool_copy(m->pool, bytes.data, MAX(bytes.size, 256), 1);
    const exec *e = exec_open(m->pool, (span){copy, bytes.size}, isa, NULL);
    for (int i = 0; i < tidlc_net_chain_count(e->net); i++)
        ((rt_chain *)e->net->chains)[i].most_workers = threads;
    size_t size;
    tidlc_instance *instance;
    assert_int_equal(tidlc_instance_size(e->weights, threads, &size), TIDLC_OK);
    void *memory = memset(pool_alloc(m->pool, size, 1), 0xa5, size);
    assert_int_equal(tidlc_instance_init(memory, size, e->weights, threads, &instance), TIDLC_OK);
    if (threads == 2)
        tidlc_instance_set_parallel(instance, workers_run, workers_new(m->pool, 2));
    else
        tidlc_instance_set_parallel(instance, run_backwards, NULL);
    return run_instance(m, e->net, instance);
}

void assert_same_bytes(span a, span b)
{
    assert_int_equal(a.size, b.size);
    size_t i = 0;
    while (i < a.size && a.data[i] == b.data[i])
        i++;
    if (i < a.size)
        fail_msg("byte %zu of %zu is %d and %d", i, a.size, a.data[i], b.data[i]);
}
