/* The runtime's objects, and what its own files share. */
#ifndef TIDLC_RUNTIME_OBJECTS_H
#define TIDLC_RUNTIME_OBJECTS_H

#include "runtime/kernel.h"

typedef struct {
    void (*run)(const rt_job *job);
    const void *prepared;
} rt_routine;

struct tidlc_weights {
    const tidlc_net *net;
    rt_routine *routines; /* by layer */
    rt_u32 scratch_bytes;
};

typedef struct {
    rt_u8 *data;
    rt_u32 row_bytes, pitch, item_bytes;
} rt_binding;

/* A layer's progress through the band that a worker has taken. */
typedef struct {
    const rt_plane *planes;
    int row, end;
} rt_cursor;

typedef struct {
    rt_u8 *rings, *scratch;
    rt_plane *planes;
    rt_cursor *cursors;
    rt_gain *gains;
} rt_worker;

struct tidlc_instance {
    const tidlc_weights *weights;
    rt_u8 *arena;
    rt_binding *bindings; /* inputs, then outputs */
    rt_worker *workers;
    int worker_count;
    tidlc_parallel_fn *parallel;
    void *user;
};

/* An instruction set: a chooser for each kernel, or NULL to leave it to the next one. */
typedef struct {
    const char *name;
    int (*is_present)(void);
    rt_choose_fn *const *choosers;
} rt_isa;

/* Fastest first. The last is the reference, and has no is_present. */
extern const rt_isa rt_isas[];

RT_INLINE const rt_tensor *rt_layer_tensors(const tidlc_net *net, const rt_layer *layer)
{
    return (const rt_tensor *)rt_items(net, layer->tensors, 4);
}

/* A plane without its base or gain. */
void rt_describe_plane(const tidlc_net *net, const rt_tensor *t, rt_plane *plane);

/* A job for all of a layer, on such planes, of which there is room for RT_MAX_TENSORS. */
void rt_describe_job(const tidlc_net *net, const rt_layer *layer, rt_plane *planes, rt_job *job);

rt_u32 rt_port_bytes(const rt_port *port);
rt_u32 rt_port_row_bytes(const rt_port *port);
const rt_port *rt_find_port(const tidlc_net *net, int direction, int index);

/* Everything but the header, which has been checked. Sets most_planes. */
int rt_validate(tidlc_net *net);

#endif
