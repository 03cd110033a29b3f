/* The other integer kernels on U8 tensors. */
#include "runtime/reference/reference.h"
#include "runtime/reference/requant.h"

#include <string.h>

static void run_multiply(const rt_job *job)
{
    const rt_product *p = (const rt_product *)job->params;
    const rt_s32 *zeros = RT_ITEMS(job, rt_s32, p->zeros);
    const rt_u32 *bias = RT_ITEMS(job, rt_u32, p->requant.bias);
    int y, x, c;
    for (y = job->y0; y < job->y1; y++) {
        for (x = 0; x < job->out->width; x++) {
            const rt_u8 *a = rt_pixel(job->in, y, x), *b = rt_pixel(job->in + 1, y, x);
            rt_u8 *out = rt_pixel(job->out, y, x);
            for (c = 0; c < job->out->channels; c++) {
                rt_s32 product = (a[c] - RT_HIGH(zeros[c])) * (b[c] - RT_LOW(zeros[c]));
                out[c] = rt_requantize(job, &p->requant, c, (rt_s32)(bias[c] + (rt_u32)product), 0);
            }
        }
    }
}

static void run_sum(const rt_job *job)
{
    const rt_product *p = (const rt_product *)job->params;
    int y, x, c;
    for (c = 0; c < job->out->channels; c++) {
        rt_u32 sum = 0;
        for (y = 0; y < job->in->height; y++) {
            const rt_u8 *in = rt_row(job->in, y) + c;
            for (x = 0; x < job->in->width; x++)
                sum += in[x * job->in->step];
        }
        sum = sum * p->weight + RT_ITEMS(job, rt_u32, p->requant.bias)[c];
        job->out->base[c] = rt_requantize(job, &p->requant, c, (rt_s32)sum, 0);
    }
}

static void run_max_pool(const rt_job *job)
{
    const rt_window *w = (const rt_window *)job->params;
    int channels = job->out->channels, y, x, tap, c;
    for (y = job->y0; y < job->y1; y++) {
        for (x = 0; x < job->out->width; x++) {
            rt_u8 *out = (rt_u8 *)memset(rt_pixel(job->out, y, x), 0, (size_t)channels);
            for (tap = 0; tap < w->size[0] * w->size[1]; tap++) {
                int iy = rt_tap(w, 0, y, tap / w->size[1]), ix = rt_tap(w, 1, x, tap % w->size[1]);
                const rt_u8 *in;
                if (iy < 0 || iy >= job->in->height || ix < 0 || ix >= job->in->width)
                    continue;
                in = rt_pixel(job->in, iy, ix);
                for (c = 0; c < channels; c++)
                    out[c] = RT_MAX(out[c], in[c]);
            }
        }
    }
}

static void run_lookup(const rt_job *job)
{
    const rt_u8 *table = RT_ITEMS(job, rt_u8, ((const rt_lookup *)job->params)->table);
    int channels = job->out->channels, y, x, c;
    for (y = job->y0; y < job->y1; y++) {
        for (x = 0; x < job->out->width; x++) {
            const rt_u8 *in = rt_pixel(job->in, y, x);
            rt_u8 *out = rt_pixel(job->out, y, x);
            for (c = 0; c < channels; c++)
                out[c] = table[in[c]];
        }
    }
}

RT_ALWAYS(rt_choose_multiply_reference, run_multiply)
RT_ALWAYS(rt_choose_sum_reference, run_sum)
RT_ALWAYS(rt_choose_max_pool_reference, run_max_pool)
RT_ALWAYS(rt_choose_lookup_reference, run_lookup)
