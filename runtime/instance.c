/* An instance's memory, and the caller's buffers. */
#include "runtime/objects.h"

#include <string.h>

#define MAX_WORKERS 1024

typedef struct {
    rt_u8 *base; /* NULL while measuring */
    rt_u32 used;
} carver;

static void *carve(carver *c, rt_u32 count, rt_u32 size)
{
    rt_u8 *piece = c->base ? c->base + c->used : NULL;
    c->used = rt_plus(c->used, RT_ROUND_UP(rt_times(count, size), RT_ALIGN));
    return piece;
}

/* Measures, and with a base also builds the instance there. */
static rt_u32 lay_out(rt_u8 *base, const tidlc_weights *weights, int workers)
{
    const tidlc_net *net = weights->net;
    const rt_header *h = net->header;
    rt_u32 ports = h->port_count[0] + h->port_count[1], k;
    tidlc_instance instance;
    carver c;
    int i;
    c.base = base;
    c.used = 0;
    carve(&c, 1, sizeof instance);
    memset(&instance, 0, sizeof instance);
    instance.weights = weights;
    instance.worker_count = workers;
    instance.bindings = (rt_binding *)carve(&c, ports, sizeof(rt_binding));
    instance.workers = (rt_worker *)carve(&c, (rt_u32)workers, sizeof(rt_worker));
    instance.arena = (rt_u8 *)carve(&c, h->arena_bytes + RT_ALIGN, 1);
    for (i = 0; i < workers; i++) {
        rt_worker w;
        w.planes = (rt_plane *)carve(&c, (rt_u32)net->most_planes, sizeof(rt_plane));
        w.cursors = (rt_cursor *)carve(&c, (rt_u32)net->most_planes / 2, sizeof(rt_cursor));
        w.gains = (rt_gain *)carve(&c, h->gain_count, sizeof(rt_gain));
        w.rings = (rt_u8 *)carve(&c, h->ring_bytes + RT_ALIGN, 1);
        w.scratch = (rt_u8 *)carve(&c, weights->scratch_bytes, 1);
        if (!base)
            continue;
        for (k = 0; k < h->gain_count; k++) {
            w.gains[k].value = 1;
            w.gains[k].needed = 0;
        }
        instance.workers[i] = w;
    }
    if (base) {
        memset(instance.bindings, 0, ports * sizeof(rt_binding));
        memcpy(base, &instance, sizeof instance);
    }
    return c.used;
}

tidlc_status tidlc_instance_size(const tidlc_weights *weights, int workers, size_t *size)
{
    if (!weights || !size || workers < 1 || workers > MAX_WORKERS)
        return TIDLC_ERROR_CALL;
    *size = lay_out(NULL, weights, workers) + RT_ALIGN;
    return *size < RT_TOO_LARGE ? TIDLC_OK : TIDLC_ERROR_MEMORY;
}

tidlc_status tidlc_instance_init(void *memory, size_t size, const tidlc_weights *weights,
                                 int workers, tidlc_instance **result)
{
    size_t needed;
    tidlc_status status =
        memory && result ? tidlc_instance_size(weights, workers, &needed) : TIDLC_ERROR_CALL;
    if (status)
        return status;
    if (size < needed)
        return TIDLC_ERROR_MEMORY;
    lay_out(rt_align(memory), weights, workers);
    *result = (tidlc_instance *)rt_align(memory);
    return TIDLC_OK;
}

tidlc_status tidlc_instance_set_parallel(tidlc_instance *instance, tidlc_parallel_fn *parallel,
                                         void *user)
{
    if (!instance)
        return TIDLC_ERROR_CALL;
    instance->parallel = parallel;
    instance->user = user;
    return TIDLC_OK;
}

/* A pitch can replace the row size in a tensor's strides if each of its axes either jumps whole
 * rows or stays inside one, and those that kernels were chosen for do the latter. */
static int follows_rows(const rt_tensor *t, rt_s32 row, int kernel)
{
    rt_s32 low = (rt_s32)(t->offset % (rt_u32)row), high = low;
    int axis;
    for (axis = 0; axis < RT_AXES; axis++) {
        rt_s32 reach = (t->dim[axis] - 1) * t->stride[axis];
        if (t->ring || (t->stride[axis] % row == 0 &&
                        (axis <= RT_Y || kernel == RT_COPY || kernel == RT_ELEMENTWISE)))
            continue;
        low += RT_MIN(reach, 0);
        high += RT_MAX(reach, 0);
    }
    return !t->ring && low >= 0 && high < row;
}

static int takes_pitch(const tidlc_net *net, int port, rt_u32 row)
{
    rt_u32 i;
    int k;
    for (i = 0; i < net->header->layer_count; i++) {
        const rt_layer *layer = net->layers + i;
        const rt_tensor *t = rt_layer_tensors(net, layer);
        for (k = 0; k < layer->input_count + layer->output_count; k++)
            if (t[k].region == RT_REGION_PORT + port &&
                !follows_rows(t + k, (rt_s32)row, layer->kernel))
                return 0;
    }
    return 1;
}

tidlc_status tidlc_instance_bind(tidlc_instance *instance, int direction, int index,
                                 const tidlc_buffer *buffer)
{
    const tidlc_net *net = instance ? instance->weights->net : NULL;
    const rt_port *port = rt_find_port(net, direction, index);
    size_t size;
    rt_binding b;
    rt_u32 extent;
    if (!net || !port || !buffer || buffer->struct_size < sizeof *buffer || !buffer->data)
        return TIDLC_ERROR_CALL;
    size = tidlc_type_size(port->type);
    b.data = (rt_u8 *)buffer->data;
    b.row_bytes = rt_port_row_bytes(port);
    b.pitch = buffer->pitch ? (rt_u32)RT_MIN(buffer->pitch, RT_TOO_LARGE) : b.row_bytes;
    if (port->layout == TIDLC_LAYOUT_PLAIN || !rt_port_bytes(port))
        b.pitch = b.row_bytes;
    b.item_bytes = b.row_bytes ? rt_times(rt_port_bytes(port) / b.row_bytes, b.pitch) : 0;
    extent = rt_times(b.item_bytes, net->header->batches);
    index = (int)(port - net->ports);
    if (buffer->type != port->type || buffer->layout != port->layout || (size_t)b.data % size ||
        b.pitch % size || b.pitch < b.row_bytes || extent >= RT_TOO_LARGE ||
        buffer->bytes < extent - (b.pitch - b.row_bytes) ||
        (b.pitch != b.row_bytes && !takes_pitch(net, index, b.row_bytes)))
        return TIDLC_ERROR_BUFFER;
    instance->bindings[index] = b;
    return TIDLC_OK;
}
