/* The reference kernels, in C89. They define the arithmetic; any other must give the same bits. */
#ifndef TIDLC_RUNTIME_REFERENCE_REFERENCE_H
#define TIDLC_RUNTIME_REFERENCE_REFERENCE_H

#include "runtime/kernel.h"

rt_choose_fn rt_choose_conv_reference, rt_choose_depthwise_reference, rt_choose_pack_reference,
    rt_choose_multiply_reference, rt_choose_sum_reference, rt_choose_max_pool_reference,
    rt_choose_lookup_reference, rt_choose_copy_reference, rt_choose_remap_reference,
    rt_choose_gather_reference, rt_choose_scatter_reference, rt_choose_top_k_reference,
    rt_choose_sample_reference, rt_choose_nms_reference, rt_choose_detection_reference,
    rt_choose_softmax8_reference;

/* The two loops in which the detection layer spends its time. */
typedef struct {
    /* The first cell from `cell` on in which any of `count` channels from `first` on, `step` apart,
     * reaches its gate; or the width. The gates are by channel, in the input's type. */
    int (*skip)(const rt_plane *in, const void *gates, int cell, int first, int count, int step);
    void (*exp)(float *values, int count);
} rt_detection_loops;

int rt_skip_cells(const rt_plane *in, const void *gates, int cell, int first, int count, int step);
void rt_detect(const rt_job *job, const rt_detection_loops *loops);

int rt_check_detection(const rt_job *job);

#endif
