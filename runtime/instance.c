/* An instance's memory, and the caller's buffers. */
#include "runtime/objects.h"

#include <string.h>

#define MAX_WORKERS 1024

/* Each structure gets the room that it needs with 64-bit pointers, so that a size worked out on
 * the host holds on the target. */
enum {
    INSTANCE_ROOM = 128,
    BINDING_ROOM = 24,
    WORKER_ROOM = 40,
    PLANE_ROOM = 88,
    CURSOR_ROOM = 96
};
typedef char
    rooms_suffice[sizeof(tidlc_instance) <= INSTANCE_ROOM && sizeof(rt_binding) <= BINDING_ROOM &&
                          sizeof(rt_worker) <= WORKER_ROOM && sizeof(rt_plane) <= PLANE_ROOM &&
                          sizeof(rt_cursor) <= CURSOR_ROOM
                      ? 1
                      : -1];

typedef struct {
    const rt_header *header;
    rt_u32 planes, scratch_bytes;
    int workers;
    int has_levels; /* otherwise the caller gives them */
    rt_u8 *base;    /* NULL while measuring */
    rt_u32 used;
} layout;

static void *carve(layout *l, rt_u32 count, rt_u32 size)
{
    rt_u8 *piece = l->base ? l->base + l->used : NULL;
    l->used = rt_plus(l->used, RT_ROUND_UP(rt_times(count, size), RT_ALIGN));
    return piece;
}

/* Kernels may read a little past a tensor. */
static rt_u32 with_slack(rt_u32 bytes)
{
    return bytes ? bytes + RT_ALIGN : 0;
}

/* Measures, and with a base also builds the instance there. */
static rt_u32 lay_out(layout *l)
{
    const rt_header *h = l->header;
    rt_u32 ports = h->port_count[0] + h->port_count[1], k;
    tidlc_instance instance;
    int i;
    l->used = 0;
    carve(l, 1, INSTANCE_ROOM);
    memset(&instance, 0, sizeof instance);
    instance.worker_count = l->workers;
    instance.step = h->chip_bytes[0] || h->chip_bytes[1] ? rt_step_on_chip : NULL;
    instance.bindings = (rt_binding *)carve(l, ports, BINDING_ROOM);
    instance.workers = (rt_worker *)carve(l, (rt_u32)l->workers, WORKER_ROOM);
    for (i = 0; l->has_levels && i < TIDLC_LEVEL_COUNT; i++)
        instance.levels[i] = (rt_u8 *)carve(l, with_slack(rt_level_bytes(h, i)), 1);
    for (i = 0; i < l->workers; i++) {
        rt_worker w;
        w.planes = (rt_plane *)carve(l, l->planes, PLANE_ROOM);
        w.cursors = (rt_cursor *)carve(l, l->planes / 2, CURSOR_ROOM);
        w.gains = (rt_gain *)carve(l, h->gain_count, sizeof(rt_gain));
        w.rings = i ? (rt_u8 *)carve(l, with_slack(h->ring_bytes), 1) : NULL;
        w.scratch = (rt_u8 *)carve(l, l->scratch_bytes, 1);
        if (!l->base)
            continue;
        for (k = 0; k < h->gain_count; k++) {
            w.gains[k].value = 1;
            w.gains[k].needed = 0;
        }
        instance.workers[i] = w;
    }
    if (l->base) {
        memset(instance.bindings, 0, ports * sizeof(rt_binding));
        memcpy(l->base, &instance, sizeof instance);
    }
    return l->used + RT_ALIGN;
}

rt_u32 rt_instance_bytes(const rt_header *h, int most_planes, rt_u32 scratch_bytes)
{
    layout l = {NULL, 0, 0, 1, 1, NULL, 0};
    l.header = h;
    l.planes = (rt_u32)most_planes;
    l.scratch_bytes = scratch_bytes;
    return lay_out(&l);
}

static tidlc_status measure(layout *l, const tidlc_weights *weights, int workers, int has_levels,
                            size_t *size)
{
    if (!weights || !size || workers < 1 || workers > MAX_WORKERS)
        return TIDLC_ERROR_CALL;
    l->header = weights->net->header;
    l->planes = (rt_u32)weights->net->most_planes;
    l->scratch_bytes = weights->scratch_bytes;
    l->workers = workers;
    l->has_levels = has_levels;
    l->base = NULL;
    *size = lay_out(l);
    return *size < RT_TOO_LARGE ? TIDLC_OK : TIDLC_ERROR_MEMORY;
}

static tidlc_status build(void *memory, size_t size, const tidlc_weights *weights, int workers,
                          int has_levels, tidlc_instance **result)
{
    size_t needed;
    layout l;
    tidlc_status status =
        memory && result ? measure(&l, weights, workers, has_levels, &needed) : TIDLC_ERROR_CALL;
    if (status)
        return status;
    if (size < needed)
        return TIDLC_ERROR_MEMORY;
    l.base = rt_align(memory);
    lay_out(&l);
    *result = (tidlc_instance *)l.base;
    (*result)->weights = weights;
    return TIDLC_OK;
}

tidlc_status tidlc_instance_size(const tidlc_weights *weights, int workers, size_t *size)
{
    layout l;
    return measure(&l, weights, workers, 1, size);
}

tidlc_status tidlc_instance_init(void *memory, size_t size, const tidlc_weights *weights,
                                 int workers, tidlc_instance **instance)
{
    return build(memory, size, weights, workers, 1, instance);
}

static size_t level_size(const tidlc_weights *weights, int level)
{
    rt_u32 bytes = with_slack(rt_level_bytes(weights->net->header, level));
    return bytes ? bytes + RT_ALIGN : 0;
}

tidlc_status tidlc_instance_level_sizes(const tidlc_weights *weights, size_t *size,
                                        size_t level_sizes[TIDLC_LEVEL_COUNT])
{
    layout l;
    int i;
    tidlc_status status = level_sizes ? measure(&l, weights, 1, 0, size) : TIDLC_ERROR_CALL;
    for (i = 0; !status && i < TIDLC_LEVEL_COUNT; i++)
        level_sizes[i] = level_size(weights, i);
    return status;
}

tidlc_status tidlc_instance_init_levels(void *memory, size_t size, const tidlc_weights *weights,
                                        void *const levels[TIDLC_LEVEL_COUNT],
                                        const size_t level_sizes[TIDLC_LEVEL_COUNT],
                                        tidlc_instance **instance)
{
    tidlc_status status;
    int i;
    if (!weights || !levels || !level_sizes)
        return TIDLC_ERROR_CALL;
    for (i = 0; i < TIDLC_LEVEL_COUNT; i++)
        if ((levels[i] ? level_sizes[i] : 0) < level_size(weights, i))
            return TIDLC_ERROR_MEMORY;
    status = build(memory, size, weights, 1, 0, instance);
    for (i = 0; !status && i < TIDLC_LEVEL_COUNT; i++)
        (*instance)->levels[i] = levels[i] ? rt_align(levels[i]) : NULL;
    return status;
}

tidlc_status tidlc_instance_set_copy(tidlc_instance *instance, tidlc_copy_fn *copy, void *user)
{
    if (!instance)
        return TIDLC_ERROR_CALL;
    instance->copy = copy;
    instance->copy_user = user;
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
    for (axis = 0; axis < RT_AXES && !t->ring; axis++) {
        rt_s32 reach = (t->dim[axis] - 1) * t->stride[axis];
        if (t->stride[axis] % row == 0 &&
            (axis <= RT_Y || ((kernel == RT_COPY || kernel == RT_ELEMENTWISE) &&
                              (size_t)t->stride[axis] != tidlc_type_size(t->type))))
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
