/* The last step of the kernels whose sums become real values. */
#ifndef TIDLC_RUNTIME_TUNED_FINISH_H
#define TIDLC_RUNTIME_TUNED_FINISH_H

#include "runtime/tuned/tuned.h"

#define MOST_SUMS (24 * VBYTES)

/* A tile's sums, which finishing may overwrite: at most MOST_SUMS, in whole vectors. */
typedef struct {
    float *values;
    ptrdiff_t stride;           /* between pixels */
    bool whole;                 /* they are integers */
    const float *unit, *offset; /* from the tile's first channel, in whole vectors; or NULL */
    const rt_finish *finish;
    const rt_plane *residual;
} real_sums;

/* Those of an rt_conv. `index` is the first channel's in its arrays. */
RT_INLINE real_sums conv_sums(const rt_job *job, void *values, ptrdiff_t stride, bool whole,
                              int index)
{
    const rt_conv *p = job->params;
    return (real_sums){values,
                       stride,
                       whole,
                       p->unit ? RT_ITEMS(job, float, p->unit) + index : NULL,
                       RT_ITEMS(job, float, p->offset) + index,
                       &p->finish,
                       p->residual ? job->in + 1 : NULL};
}

void RT_NAME(rt_finish_sums)(const rt_job *job, const rt_tile *t, const real_sums *sums);
#define rt_finish_sums RT_NAME(rt_finish_sums)

#endif
