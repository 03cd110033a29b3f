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

static void find_plane(const task *job, const rt_worker *w, const rt_tensor *t, int image,
                       rt_plane *plane)
{
    const tidlc_instance *instance = job->instance;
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
        plane->base = b->data + (size_t)job->item * b->item_bytes;
    } else if (t->region == RT_REGION_RINGS) {
        plane->base = w->rings ? w->rings : instance->levels[TIDLC_LEVEL_DDR] + job->chain->rings;
    } else if (t->region >= RT_REGION_ARENA) {
        plane->base = instance->levels[t->region - RT_REGION_ARENA];
    } else { /* validation has proved that no layer writes a constant */
        plane->base = (rt_u8 *)(size_t)net->section[t->region];
    }
    plane->base += offset;
    if (t->gain)
        plane->gain = w->gains + t->gain - 1;
}

/* Makes each layer's job, so that a step has only its rows to set. */
static void start_jobs(const task *t, const rt_worker *w, int image)
{
    const tidlc_weights *weights = t->instance->weights;
    rt_plane *plane = w->planes;
    int i, k;
    for (i = 0; i < t->chain->count; i++) {
        const rt_layer *layer = weights->net->layers + t->chain->first + i;
        const rt_routine *routine = weights->routines + t->chain->first + i;
        rt_job *job = &w->cursors[i].job;
        for (k = 0; k < layer->input_count + layer->output_count; k++)
            find_plane(t, w, rt_layer_tensors(weights->net, layer) + k, image, plane + k);
        rt_start_job(weights->net, layer, plane, job);
        job->prepared = routine->prepared;
        job->scratch = w->scratch;
        w->cursors[i].run = routine->run;
        plane += k;
    }
}

RT_INLINE void take_step(const task *t, const rt_cursor *cursor, int index, int image)
{
    if (t->instance->step)
        t->instance->step(t->instance, t->chain->first + index, &cursor->job,
                          !image && !cursor->job.y0);
    else
        cursor->run(&cursor->job);
}

static void run_lone_layer(const task *t, rt_cursor *cursor, int image, int part, int parts)
{
    rt_job *job = &cursor->job;
    if (parts > 1 && t->chain->split == RT_SPLIT_CHANNELS) {
        int blocks = RT_DIVIDE_UP(job->c1, RT_BLOCK);
        job->c0 = share(blocks, part, parts) * RT_BLOCK;
        job->c1 = RT_MIN(job->c1, share(blocks, part + 1, parts) * RT_BLOCK);
    } else if (parts > 1) {
        job->y0 = share(job->y1, part, parts);
        job->y1 = share(job->y1, part + 1, parts);
    }
    if (job->y0 < job->y1 && job->c0 < job->c1)
        take_step(t, cursor, 0, image);
}

/* The chain's steps, cut down to the rows that a band needs. Leaving rows out keeps the order of
 * the rest, so rings that suffice for the whole suffice for any band. */
static void run_band(const task *t, rt_cursor *cursors, int image, int part, int parts)
{
    const rt_chain *c = t->chain;
    const tidlc_net *net = t->instance->weights->net;
    const rt_u32 *step = (const rt_u32 *)rt_items(net, c->steps, 4), *last = step + c->step_count;
    const rt_u32 *cuts = (const rt_u32 *)rt_items(net, c->cuts, 4);
    const rt_u32 *top = cuts + (ptrdiff_t)share(c->bands, part, parts) * c->count;
    const rt_u32 *bottom = cuts + (ptrdiff_t)share(c->bands, part + 1, parts) * c->count;
    int i;
    for (i = 0; i < c->count; i++) {
        cursors[i].job.y1 = (int)(top[i] >> 16);
        cursors[i].end = (int)(bottom[i] & 0xffff);
    }
    for (; step < last; step++) {
        rt_cursor *cursor = cursors + (*step >> 16);
        int end = RT_MIN((int)(*step & 0xffff), cursor->end);
        if (end > cursor->job.y1) {
            cursor->job.y0 = cursor->job.y1;
            cursor->job.y1 = end;
            take_step(t, cursor, (int)(*step >> 16), image);
        }
    }
}

static void run_part(const task *t, const rt_worker *w, int image, int part, int parts)
{
    start_jobs(t, w, image);
    if (t->chain->count == 1)
        run_lone_layer(t, w->cursors, image, part, parts);
    else
        run_band(t, w->cursors, image, part, parts);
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
    t.workers = instance->parallel && !instance->step
                    ? RT_CLAMP(t.chain->most_workers, 1, instance->worker_count)
                    : 1;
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
    for (k = 0; RT_REALS && k < h->gain_count; k++) {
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

static tidlc_status run_chains(tidlc_instance *instance, int first, int end)
{
    const rt_header *h = instance->weights->net->header;
    rt_u32 i;
    int chain;
    for (i = 0; i < h->port_count[0] + h->port_count[1]; i++)
        if (!instance->bindings[i].data)
            return TIDLC_ERROR_BUFFER;
    if (instance->step && !instance->loaded)
        rt_load_residents(instance);
    instance->loaded = 1;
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
