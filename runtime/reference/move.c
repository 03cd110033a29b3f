/* Kernels that move elements of any type. */
#include "runtime/reference/reference.h"

#include <string.h>

static void run_copy(const rt_job *job)
{
    const rt_plane *in = job->in, *out = job->out;
    int packed = in->channel_step == in->size && out->channel_step == in->size, y, x, c;
    size_t run = (size_t)in->size * (size_t)(packed ? in->channels : 1);
    for (y = job->y0; y < job->y1; y++) {
        for (x = 0; x < out->width; x++) {
            const rt_u8 *from = rt_pixel(in, y, x);
            rt_u8 *to = rt_pixel(out, y, x);
            for (c = 0; c < (packed ? 1 : in->channels); c++)
                memmove(to + c * out->channel_step, from + c * in->channel_step, run);
        }
    }
}

static void run_remap(const rt_job *job)
{
    const rt_remap *p = (const rt_remap *)job->params;
    const rt_s32 *rows = RT_ITEMS(job, rt_s32, p->index[0]),
                 *columns = RT_ITEMS(job, rt_s32, p->index[1]);
    const rt_s32 *channels = RT_ITEMS(job, rt_s32, p->index[2]);
    size_t size = (size_t)job->out->size, count = (size_t)job->out->channels, c;
    const rt_u8 *fill = (const rt_u8 *)rt_items(job->net, p->fill, (rt_u32)size);
    int y, x;
    for (y = job->y0; y < job->y1; y++) {
        for (x = 0; x < job->out->width; x++) {
            int iy = rows ? rows[y] : y, ix = columns ? columns[x] : x;
            const rt_u8 *from = iy < 0 || ix < 0 ? fill : rt_pixel(job->in, iy, ix);
            rt_u8 *to = rt_pixel(job->out, y, x);
            if (!channels || from == fill)
                memmove(to, from, count * size);
            for (c = 0; channels && from != fill && c < count; c++)
                memmove(to + c * size,
                        channels[c] < 0 ? fill + c * size : from + (size_t)channels[c] * size,
                        size);
        }
    }
}

RT_ALWAYS(rt_choose_copy_reference, run_copy)
RT_ALWAYS(rt_choose_remap_reference, run_remap)
