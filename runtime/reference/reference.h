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

int rt_check_detection(const rt_job *job);

#endif
