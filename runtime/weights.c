/* Chooses each layer's kernel for this processor, and lets it prepare. */
#include "runtime/objects.h"

#include <string.h>

static const rt_isa *present_isa(int index)
{
    const rt_isa *isa;
    for (isa = rt_isas; isa->is_present; isa++)
        if (isa->is_present() && !index--)
            return isa;
    return index ? NULL : isa;
}

const char *tidlc_isa_name(int index)
{
    const rt_isa *isa = present_isa(index);
    return isa ? isa->name : NULL;
}

static const rt_isa *find_isa(const char *name)
{
    const rt_isa *isa;
    int i = 0;
    while ((isa = present_isa(i++)) != NULL && name && strcmp(name, isa->name) != 0)
        continue;
    return isa;
}

static void choose(const rt_isa *isa, const rt_job *job, int kernel, rt_choice *choice)
{
    rt_u32 limit = job->net->header->scratch_limit;
    for (;; isa++) {
        memset(choice, 0, sizeof *choice);
        if (isa->choosers[kernel] && (!isa->is_present || isa->is_present()))
            isa->choosers[kernel](job, choice);
        if (!isa->is_present || (choice->run && (!limit || choice->scratch_bytes <= limit)))
            return;
    }
}

/* Measures, and with `weights` also fills the memory that follows it. */
static tidlc_status lay_out(const tidlc_net *net, const char *name, tidlc_weights *weights,
                            size_t *size)
{
    const rt_isa *isa = find_isa(name);
    rt_u32 i, used, scratch = 0;
    if (!net || !size)
        return TIDLC_ERROR_CALL;
    if (!isa)
        return TIDLC_ERROR_UNSUPPORTED;
    used = rt_plus(sizeof *weights, rt_times(net->header->layer_count, sizeof(rt_routine)));
    for (i = 0; i < net->header->layer_count; i++) {
        rt_plane planes[RT_MAX_TENSORS];
        rt_job job;
        rt_choice choice;
        rt_describe_job(net, net->layers + i, planes, &job);
        choose(isa, &job, net->layers[i].kernel, &choice);
        if (!choice.run)
            return TIDLC_ERROR_UNSUPPORTED;
        if (choice.prepare)
            used = RT_ROUND_UP(used, RT_ALIGN);
        if (weights) {
            weights->routines[i].run = choice.run;
            weights->routines[i].prepared = (rt_u8 *)weights + used;
            if (choice.prepare)
                choice.prepare(&job, (rt_u8 *)weights + used);
        }
        used = rt_plus(used, choice.prepared_bytes);
        scratch = RT_MAX(scratch, choice.scratch_bytes);
    }
    if (weights)
        weights->scratch_bytes = scratch;
    *size = used + RT_ALIGN;
    return RT_MAX(used, scratch) < RT_TOO_LARGE ? TIDLC_OK : TIDLC_ERROR_MEMORY;
}

tidlc_status tidlc_weights_size(const tidlc_net *net, const char *isa, size_t *size)
{
    return lay_out(net, isa, NULL, size);
}

tidlc_status tidlc_weights_init(void *memory, size_t size, const tidlc_net *net, const char *isa,
                                tidlc_weights **result)
{
    size_t needed;
    tidlc_status status = memory && result ? lay_out(net, isa, NULL, &needed) : TIDLC_ERROR_CALL;
    if (status)
        return status;
    if (size < needed)
        return TIDLC_ERROR_MEMORY;
    *result = (tidlc_weights *)rt_align(memory);
    (*result)->net = net;
    (*result)->routines = (rt_routine *)(*result + 1);
    return lay_out(net, isa, *result, &needed);
}
