/* Checksums of what each layer writes. They depend on the values, not on the byte order. */
#include "runtime/objects.h"

#include <string.h>

static rt_u32 add_element(rt_u32 sum, const rt_plane *p, const rt_u8 *element)
{
    rt_u32 words[2] = {0, 0};
    rt_u16 half;
    if (p->size == 1)
        return rt_mix(sum, *element);
    if (p->size == 2) {
        memcpy(&half, element, 2);
        return rt_mix(sum, half);
    }
    memcpy(words, element, (size_t)p->size);
    if (p->type == TIDLC_F32 && (words[0] & 0x7fffffff) > 0x7f800000)
        words[0] = 0x7fc00000; /* processors make different NaNs */
    return rt_mix(sum, words[0] + words[1]);
}

static void digest_step(const tidlc_instance *instance, int index, const rt_job *job, int fresh)
{
    rt_u32 *sum = (rt_u32 *)instance->user + index;
    const rt_layer *layer = job->net->layers + index;
    const rt_plane *p;
    int y, x, c;
    rt_step_on_chip(instance, index, job, fresh);
    /* RT_PACK's words hold bytes, and a transfer may carry them. */
    if (layer->kernel == RT_PACK ||
        (layer->transfer && rt_layer_tensors(job->net, layer)[1].region < RT_REGION_PORT))
        return;
    for (p = job->out; p < job->out + job->output_count; p++) {
        for (y = job->y0; y < (p == job->out ? job->y1 : p->height); y++) {
            const rt_u8 *row = rt_row(p, y);
            for (x = 0; x < p->width; x++)
                for (c = 0; c < p->channels; c++)
                    *sum = add_element(*sum, p, row + x * p->step + c * p->channel_step);
        }
    }
}

void rt_watch_layers(tidlc_instance *instance, rt_u32 *sums)
{
    memset(sums, 0, instance->weights->net->header->layer_count * sizeof *sums);
    instance->step = digest_step;
    instance->user = sums;
}
