/* What checks, choosers and kernels share. */
#include "runtime/objects.h"

int rt_holds(const tidlc_net *net, rt_ref ref, rt_u32 count, rt_u32 size)
{
    return ref && rt_plus(rt_times(ref, RT_MIN(size, 4)), rt_times(count, size)) <=
                      net->section_bytes[rt_section_of(size)];
}

void rt_describe_plane(const tidlc_net *net, const rt_tensor *t, rt_plane *plane)
{
    plane->base = NULL;
    plane->pitch = t->stride[RT_Y];
    /* A column of pixels is then in line, like any image without gaps. */
    plane->step = t->stride[t->dim[RT_X] > 1 ? RT_X : RT_Y];
    plane->channel_step = t->stride[RT_C];
    plane->height = t->dim[RT_Y];
    plane->width = t->dim[RT_X];
    plane->channels = t->dim[RT_C];
    plane->type = t->type;
    plane->size = (int)tidlc_type_size(t->type);
    plane->ring = t->ring;
    plane->slack = t->region >= RT_REGION_ARENA && t->region < RT_REGION_PORT;
    plane->grid = (const float *)rt_items(net, t->grid, 4);
    plane->grid_axis = t->grid_axis;
    plane->gain = NULL;
}

void rt_start_job(const tidlc_net *net, const rt_layer *layer, const rt_plane *planes, rt_job *job)
{
    job->net = net;
    job->params = rt_items(net, layer->params, 4);
    job->in = planes;
    job->out = planes + layer->input_count;
    job->input_count = layer->input_count;
    job->output_count = layer->output_count;
    job->prepared = job->scratch = NULL;
    job->weights = NULL;
    job->y0 = job->c0 = 0;
    job->y1 = job->out->height;
    job->c1 = job->out->channels;
}

void rt_describe_job(const tidlc_net *net, const rt_layer *layer, rt_plane *planes, rt_job *job)
{
    int i;
    for (i = 0; i < layer->input_count + layer->output_count; i++)
        rt_describe_plane(net, rt_layer_tensors(net, layer) + i, planes + i);
    rt_start_job(net, layer, planes, job);
}

void rt_measure_conv(const rt_conv *p, int input_channels, int output_channels, rt_conv_sizes *s)
{
    rt_u32 run_bytes;
    s->weight_size = p->arithmetic == RT_Q8 ? 1 : p->arithmetic == RT_Q16 ? 2 : 4;
    s->inputs = input_channels / p->groups;
    s->outputs = output_channels / p->groups;
    s->blocks = RT_DIVIDE_UP(s->outputs, RT_BLOCK);
    s->runs = p->window.size[0] * p->window.size[1] / p->run_taps;
    run_bytes = rt_times((rt_u32)s->inputs, (rt_u32)(p->run_taps * s->weight_size));
    s->run_steps = (int)RT_DIVIDE_UP(run_bytes, 4);
    s->block_bytes = rt_times(rt_times((rt_u32)s->runs, (rt_u32)s->run_steps), 4 * RT_BLOCK);
    s->bytes = rt_times(s->block_bytes, (rt_u32)(s->blocks * p->groups));
}

const rt_u8 *rt_conv_weights(const rt_job *job, const rt_conv_sizes *s)
{
    const rt_conv *p = (const rt_conv *)job->params;
    if (job->weights)
        return job->weights;
    return p->weights ? (const rt_u8 *)rt_items(job->net, p->weights, (rt_u32)s->weight_size)
                      : job->in[job->input_count - 1].base;
}

const rt_s32 *rt_conv_bias(const rt_job *job, const rt_conv_sizes *s)
{
    const rt_conv *p = (const rt_conv *)job->params;
    if (p->arithmetic != RT_Q8)
        return NULL;
    return p->weights ? RT_ITEMS(job, rt_s32, p->requant.bias)
                      : (const rt_s32 *)(rt_conv_weights(job, s) + s->bytes);
}
