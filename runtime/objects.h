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

/* A layer's progress through the band that a worker has taken: it has reached row job.y1. */
typedef struct {
    rt_job job;
    void (*run)(const rt_job *job);
    int end;
} rt_cursor;

typedef struct {
    rt_u8 *rings; /* NULL for the first worker, whose rings are in the arena */
    rt_u8 *scratch;
    rt_plane *planes;
    rt_cursor *cursors;
    rt_gain *gains;
} rt_worker;

/* Does one step of a layer. `fresh` is true until the layer has had a step in this pass. */
typedef void rt_step_fn(const tidlc_instance *instance, int layer, const rt_job *job, int fresh);

struct tidlc_instance {
    const tidlc_weights *weights;
    rt_u8 *levels[TIDLC_LEVEL_COUNT];
    rt_binding *bindings; /* inputs, then outputs */
    rt_worker *workers;
    int worker_count;
    int loaded;       /* the resident weights are on the chip */
    rt_step_fn *step; /* NULL calls the kernel */
    tidlc_parallel_fn *parallel;
    void *user;
    tidlc_copy_fn *copy;
    void *copy_user;
};

/* What tidlc_instance_size gives for one worker. It is the same on every processor. */
rt_u32 rt_instance_bytes(const rt_header *h, int most_planes, rt_u32 scratch_bytes);

/* At least what tidlc_weights_size gives, on any processor, with kernels that prepare nothing. */
#define RT_BARE_WEIGHTS_BYTES(layers) (24 + RT_ALIGN + 16 * (size_t)(layers))

/* One-to-one in both arguments, so no change of a single word goes unnoticed. */
RT_INLINE rt_u32 rt_mix(rt_u32 state, rt_u32 word)
{
    state = (state ^ word) * 0x9e3779b1U;
    return state << 13 | state >> 19;
}

/* digest.c: from now on each layer adds what it writes to its sum. It takes the place of threads.
 */
void rt_watch_layers(tidlc_instance *instance, rt_u32 *sums);

/* levels.c: the step of a net that uses the chip's levels, and the copy before its first run. */
rt_step_fn rt_step_on_chip;
void rt_load_residents(const tidlc_instance *instance);

/* The bytes that an rt_staging has room for, and the sizes of its layer's weights. */
rt_u32 rt_measure_staging(const tidlc_net *net, const rt_layer *layer, rt_conv_sizes *s);

/* An instruction set: a chooser for each kernel, or NULL to leave it to the next one. */
typedef struct {
    const char *name;
    int (*is_present)(void);
    rt_choose_fn *const *choosers;
} rt_isa;

/* Fastest first. The last is the reference, and has no is_present. */
extern const rt_isa rt_isas[];

RT_INLINE const rt_tensor *rt_layer_tensors(const tidlc_net *net, const rt_layer *l)
{
    return (const rt_tensor *)rt_items(net, l->tensors, 4);
}

/* A plane without its base or gain. */
void rt_describe_plane(const tidlc_net *net, const rt_tensor *t, rt_plane *plane);

/* A job for all of a layer, without its prepared data and scratch. */
void rt_start_job(const tidlc_net *net, const rt_layer *layer, const rt_plane *planes, rt_job *job);

/* The same on described planes, of which there is room for RT_MAX_TENSORS. */
void rt_describe_job(const tidlc_net *net, const rt_layer *layer, rt_plane *planes, rt_job *job);

rt_u32 rt_port_bytes(const rt_port *port);
rt_u32 rt_port_row_bytes(const rt_port *port);
const rt_port *rt_find_port(const tidlc_net *net, int direction, int index);

/* Everything but the header, which has been checked. Sets most_planes. */
int rt_validate(tidlc_net *net);

#endif
