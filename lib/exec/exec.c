#include "exec/exec.h"

#include "compile/lower.h"
#include "ir/build.h"
#include "runtime/lanes/lanes.h"

#include <stdatomic.h>
#include <string.h>

struct exec_private {
    pool *pool;
    workers *workers;
    tidlc_instance **solo; /* one for each worker, made when frames are first divided */
};

static void require(const pool *p, tidlc_status status, const char *step)
{
    if (status)
        ctx_fail(pool_context(p), status, "%s: %s", step, tidlc_status_text(status));
}

static tidlc_instance *new_instance(pool *p, const tidlc_weights *weights, int count)
{
    size_t size;
    tidlc_instance *instance;
    require(p, tidlc_instance_size(weights, count, &size), "sizing the net's memory");
    require(p, tidlc_instance_init(pool_alloc(p, size, 1), size, weights, count, &instance),
            "starting the net");
    return instance;
}

exec *exec_open(pool *p, span bytes, const char *isa, workers *w)
{
    exec *e = POOL_NEW(p, exec, 1);
    e->rest = POOL_COPY(p, struct exec_private, (&(struct exec_private){p, w}), 1);
    size_t size;
    require(p, tidlc_net_size(bytes.data, bytes.size, &size), "reading the net");
    require(p, tidlc_net_init(pool_alloc(p, size, 1), size, bytes.data, bytes.size, &e->net),
            "reading the net");
    require(p, tidlc_weights_size(e->net, isa, &size), "choosing the kernels");
    require(p, tidlc_weights_init(pool_alloc_resident(p, size), size, e->net, isa, &e->weights),
            "choosing the kernels");
    e->instance = new_instance(p, e->weights, workers_count(w));
    tidlc_instance_set_parallel(e->instance, workers_run, w);
    return e;
}

exec *exec_part(pool *p, const ir_graph *g, ir_tensor *const *inputs, int input_count,
                ir_tensor *const *outputs, int output_count, bool floating)
{
    compile_options o = {.floating = floating, .transient = true};
    return exec_open(p, compile_part(p, g, inputs, input_count, outputs, output_count, &o), NULL,
                     g->ctx->workers);
}

typedef struct {
    const exec *e;
    const void *const *inputs;
    void *const *outputs;
    int frames;
    atomic_int next, status;
} batch;

static void run_frame(batch *b, tidlc_instance *instance, int frame)
{
    tidlc_status status = TIDLC_OK;
    for (int direction = 0; direction < 2; direction++) {
        for (int i = 0; i < tidlc_net_port_count(b->e->net, direction) && !status; i++) {
            tidlc_port port = {sizeof port};
            tidlc_net_port(b->e->net, direction, i, &port);
            uint8_t *data =
                direction == TIDLC_OUTPUT ? b->outputs[i] : (void *)(uintptr_t)b->inputs[i];
            tidlc_buffer bound = {sizeof bound, data + (size_t)frame * port.bytes, port.bytes,
                                  port.type, port.layout};
            status = tidlc_instance_bind(instance, direction, i, &bound);
        }
    }
    status = status ? status : tidlc_instance_run(instance);
    if (status)
        b->status = status;
}

static void run_frames(void *job, int worker)
{
    batch *b = job;
    for (int frame; (frame = b->next++) < b->frames;)
        run_frame(b, b->e->rest->solo[worker], frame);
}

void exec_run(exec *e, const void *const *inputs, void *const *outputs, int frames)
{
    struct exec_private *rest = e->rest;
    int count = workers_count(rest->workers);
    batch b = {e, inputs, outputs, frames};
    /* Ranges that follow the frames need them in order. */
    if (count > 1 && frames >= count && !e->net->header->gain_count) {
        if (!rest->solo) {
            tidlc_instance **solo = POOL_NEW(rest->pool, tidlc_instance *, count);
            for (int i = 0; i < count; i++)
                solo[i] = i ? new_instance(rest->pool, e->weights, 1) : e->instance;
            rest->solo = solo;
        }
        tidlc_instance_set_parallel(e->instance, NULL, NULL);
        workers_run(rest->workers, run_frames, &b, count);
        tidlc_instance_set_parallel(e->instance, workers_run, rest->workers);
    } else {
        for (int frame = 0; frame < frames; frame++)
            run_frame(&b, e->instance, frame);
    }
    require(rest->pool, b.status, "running the net");
}

/* Calls the runtime's conversion on blocks of channels, whose grid fits on the stack. */
static void convert_values(const ir_quant *q, uint8_t *stored, float *reals, size_t count,
                           bool storing)
{
    enum { MOST = 256 };
    int size = (int)tidlc_type_size(q->type), channels = MAX(q->count, 1);
    for (int c = 0; c < channels; c += MOST) {
        int n = MIN(MOST, channels - c),
            rows = (int)MIN(count / (size_t)channels, n == channels ? 1U << 20 : 1);
        float grid[3 * MOST];
        for (int i = 0; i < n; i++) {
            grid[i] = (float)scale_at(q, c + i);
            grid[n + i] = 1 / grid[i];
            grid[2 * n + i] = (float)zero_at(q, c + i);
        }
        for (size_t at = (size_t)c; at < count; at += (size_t)rows * (size_t)channels) {
            rt_tile tile = {.pixels =
                                (int)MIN((size_t)rows, (count - at + (size_t)c) / (size_t)channels),
                            .channels = n};
            rt_plane plane = {stored + at * (size_t)size,
                              0,
                              (ptrdiff_t)n * size,
                              size,
                              1,
                              tile.pixels,
                              n,
                              q->type,
                              size,
                              .grid = grid,
                              .grid_axis = n > 1 ? RT_C : 0};
            if (storing)
                rt_store(&plane, &tile, reals + at);
            else
                memmove(reals + at, rt_load(&plane, &tile, reals + at),
                        (size_t)tile.pixels * (size_t)n * 4);
        }
    }
}

void exec_store(const ir_quant *q, const float *reals, void *stored, size_t count)
{
    convert_values(q, stored, (float *)(uintptr_t)reals, count, true);
}

void exec_load(const ir_quant *q, const void *stored, float *reals, size_t count)
{
    convert_values(q, (uint8_t *)(uintptr_t)stored, reals, count, false);
}

/* The node runs in a graph of its own, so the cost does not grow with the model. */
void exec_fold(ir_graph *g, ir_node *n, float *const *outputs)
{
    ir_graph *small = ir_graph_new(g->pool);
    ir_tensor **in = POOL_NEW(small->pool, ir_tensor *, n->in_count);
    for (int i = 0; i < n->in_count; i++) {
        const ir_tensor *t = n->in[i];
        in[i] = ir_new_tensor(small, t->shape);
        in[i]->integer = t->integer;
        in[i]->reals = t->reals;
        in[i]->ints = t->ints;
        in[i]->storage = t->storage;
    }
    ir_node *copy = ir_new_node(small, n, in, n->in_count, n->out_count);
    for (int i = 0; i < n->out_count; i++)
        copy->out[i]->shape = n->out[i]->shape;
    /* Without fused multiply-adds, so that a net does not depend on where it was made. */
    compile_options o = {.transient = true, .exact = true};
    span net = compile_part(small->pool, small, NULL, 0, copy->out, n->out_count, &o);
    exec_run(exec_open(small->pool, net, NULL, NULL), NULL, (void *const *)outputs, 1);
    pool_free(small->pool);
}
