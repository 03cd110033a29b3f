/* Runs chains: finds each tensor's rows, and divides the work among the workers. */
#include "runtime/objects.h"

/* One chain's run, as its workers see it. */
typedef struct {
    const tidlc_instance *instance;
    const rt_chain *chain;
    int item, images, workers;
} task;

/* Where part `index` of `parts` starts. */
static int share(int total, int index, int parts)
{
    return total / parts * index + total % parts * index / parts;
}

static ptrdiff_t with_pitch(const rt_binding *b, ptrdiff_t stride)
{
    ptrdiff_t row = (ptrdiff_t)b->row_bytes;
    return stride % row ? stride : stride / row * (ptrdiff_t)b->pitch;
}

static void find_plane(const tidlc_instance *instance, const rt_worker *w, const rt_tensor *t,
                       int item, int image, rt_plane *plane)
{
    const tidlc_net *net = instance->weights->net;
    ptrdiff_t offset = (ptrdiff_t)t->offset;
    int axis;
    rt_describe_plane(net, t, plane);
    for (axis = RT_Y - 1; image; image /= t->dim[axis--])
        offset += (ptrdiff_t)(image % t->dim[axis]) * t->stride[axis];
    if (t->region >= RT_REGION_PORT) {
        const rt_binding *b = instance->bindings + (t->region - RT_REGION_PORT);
        if (b->pitch != b->row_bytes) {
            ptrdiff_t column = offset % (ptrdiff_t)b->row_bytes;
            offset = with_pitch(b, offset - column) + column;
            plane->pitch = with_pitch(b, plane->pitch);
            plane->step = plane->width > 1 ? with_pitch(b, plane->step) : plane->step;
            if (plane->channels > 1)
                plane->channel_step = with_pitch(b, plane->channel_step);
        }
        plane->base = b->data + (size_t)item * b->item_bytes + offset;
    } else if (t->region >= RT_REGION_ARENA) {
        plane->base = (t->region == RT_REGION_ARENA ? instance->arena : w->rings) + offset;
    } else { /* validation has proved that no layer writes a constant */
        plane->base = (rt_u8 *)(size_t)net->section[t->region] + offset;
    }
    if (t->gain)
        plane->gain = w->gains + t->gain - 1;
}

static void run_layer(const task *t, const rt_worker *w, int index, int y1, int part, int parts)
{
    const tidlc_weights *weights = t->instance->weights;
    const rt_layer *layer = weights->net->layers + t->chain->first + index;
    const rt_routine *routine = weights->routines + t->chain->first + index;
    rt_cursor *cursor = w->cursors + index;
    rt_job job;
    job.net = weights->net;
    job.params = rt_items(job.net, layer->params, 4);
    job.in = cursor->planes;
    job.out = job.in + layer->input_count;
    job.input_count = layer->input_count;
    job.output_count = layer->output_count;
    job.prepared = routine->prepared;
    job.scratch = w->scratch;
    job.y0 = cursor->row;
    job.y1 = cursor->row = y1;
    job.c0 = 0;
    job.c1 = job.out->channels;
    if (parts > 1) {
        int blocks = RT_DIVIDE_UP(job.c1, RT_BLOCK);
        job.c0 = share(blocks, part, parts) * RT_BLOCK;
        job.c1 = RT_MIN(job.c1, share(blocks, part + 1, parts) * RT_BLOCK);
    }
    if (job.y0 < job.y1 && job.c0 < job.c1)
        routine->run(&job);
}

static void run_lone_layer(const task *t, const rt_worker *w, int part, int parts)
{
    const rt_layer *layer = t->instance->weights->net->layers + t->chain->first;
    int rows = w->planes[layer->input_count].height;
    if (t->chain->split == RT_SPLIT_CHANNELS) {
        w->cursors->row = 0;
        run_layer(t, w, 0, rows, part, parts);
    } else {
        w->cursors->row = share(rows, part, parts);
        run_layer(t, w, 0, share(rows, part + 1, parts), 0, 1);
    }
}

/* The chain's steps, cut down to the rows that a band needs. Leaving rows out keeps the order of
 * the rest, so rings that suffice for the whole suffice for any band. */
static void run_band(const task *t, const rt_worker *w, int part, int parts)
{
    const rt_chain *c = t->chain;
    const tidlc_net *net = t->instance->weights->net;
    const rt_u32 *steps = (const rt_u32 *)rt_items(net, c->steps, 4);
    const rt_u32 *cuts = (const rt_u32 *)rt_items(net, c->cuts, 4);
    const rt_u32 *top = cuts + (ptrdiff_t)share(c->bands, part, parts) * c->count;
    const rt_u32 *bottom = cuts + (ptrdiff_t)share(c->bands, part + 1, parts) * c->count;
    rt_u32 i;
    for (i = 0; i < (rt_u32)c->count; i++) {
        w->cursors[i].row = (int)(top[i] >> 16);
        w->cursors[i].end = (int)(bottom[i] & 0xffff);
    }
    for (i = 0; i < c->step_count; i++) {
        int layer = (int)(steps[i] >> 16);
        int end = RT_MIN((int)(steps[i] & 0xffff), w->cursors[layer].end);
        if (end > w->cursors[layer].row)
            run_layer(t, w, layer, end, 0, 1);
    }
}

static void run_part(const task *t, const rt_worker *w, int image, int part, int parts)
{
    const tidlc_net *net = t->instance->weights->net;
    rt_plane *plane = w->planes;
    int i, k;
    for (i = 0; i < t->chain->count; i++) {
        const rt_layer *layer = net->layers + t->chain->first + i;
        w->cursors[i].planes = plane;
        for (k = 0; k < layer->input_count + layer->output_count; k++)
            find_plane(t->instance, w, rt_layer_tensors(net, layer) + k, t->item, image, plane++);
    }
    if (t->chain->count == 1)
        run_lone_layer(t, w, part, parts);
    else
        run_band(t, w, part, parts);
}

/* Workers take whole images as far as those divide evenly, and share each of the rest. */
static void work(void *job, int worker)
{
    const task *t = (const task *)job;
    const rt_worker *w = t->instance->workers + worker;
    int whole = t->chain->split ? t->images - t->images % t->workers : t->images, i;
    for (i = share(whole, worker, t->workers); i < share(whole, worker + 1, t->workers); i++)
        run_part(t, w, i, 0, 1);
    for (i = whole; i < t->images; i++)
        run_part(t, w, i, worker, t->workers);
}

static void run_chain(const tidlc_instance *instance, int item, int index)
{
    const tidlc_net *net = instance->weights->net;
    task t;
    t.instance = instance;
    t.item = item;
    t.chain = net->chains + index;
    t.images = rt_image_count(rt_layer_tensors(net, net->layers + t.chain->first));
    t.workers = instance->parallel ? RT_CLAMP(t.chain->most_workers, 1, instance->worker_count) : 1;
    if (!t.chain->split)
        t.workers = RT_MIN(t.workers, t.images);
    else if (t.chain->count > 1)
        t.workers = RT_MIN(t.workers, t.chain->bands);
    if (t.workers > 1)
        instance->parallel(instance->user, work, &t, t.workers);
    else
        work(&t, 0);
}

/* Moves each range towards what this frame needed. */
static void update_gains(const tidlc_instance *instance)
{
    const rt_header *h = instance->weights->net->header;
    rt_u32 k;
    int i;
    for (k = 0; k < h->gain_count; k++) {
        rt_gain next = instance->workers->gains[k];
        for (i = 1; i < instance->worker_count; i++)
            next.needed = RT_MAX(next.needed, instance->workers[i].gains[k].needed);
        if (next.needed > 0) /* a blank frame says nothing about the range */
            next.value += h->range_update * (RT_CLAMP(next.needed, 1e-6F, 1e6F) - next.value);
        next.needed = 0;
        for (i = 0; i < instance->worker_count; i++)
            instance->workers[i].gains[k] = next;
    }
}

static tidlc_status run_chains(const tidlc_instance *instance, int first, int end)
{
    const rt_header *h = instance->weights->net->header;
    rt_u32 i;
    int chain;
    for (i = 0; i < h->port_count[0] + h->port_count[1]; i++)
        if (!instance->bindings[i].data)
            return TIDLC_ERROR_BUFFER;
    for (i = 0; i < h->batches; i++)
        for (chain = first; chain < end; chain++)
            run_chain(instance, (int)i, chain);
    if ((rt_u32)end == h->chain_count)
        update_gains(instance);
    return TIDLC_OK;
}

tidlc_status tidlc_instance_run(tidlc_instance *instance)
{
    return instance ? run_chains(instance, 0, tidlc_net_chain_count(instance->weights->net))
                    : TIDLC_ERROR_CALL;
}

tidlc_status tidlc_instance_run_chain(tidlc_instance *instance, int chain)
{
    if (!instance || chain < 0 || chain >= tidlc_net_chain_count(instance->weights->net))
        return TIDLC_ERROR_CALL;
    return run_chains(instance, chain, chain + 1);
}
