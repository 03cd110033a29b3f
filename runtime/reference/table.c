#include "runtime/lanes/lanes.h"
#include "runtime/reference/reference.h"

/* In the order of rt_kernel. */
rt_choose_fn *const rt_choosers_reference[RT_KERNELS] = {
    rt_choose_conv_reference,        rt_choose_depthwise_reference, rt_choose_pack_reference,
    rt_choose_multiply_reference,    rt_choose_sum_reference,       rt_choose_max_pool_reference,
    rt_choose_lookup_reference,      rt_choose_copy_reference,      rt_choose_remap_reference,
    rt_choose_elementwise_reference, rt_choose_window_reference,    rt_choose_reduce_reference,
    rt_choose_softmax_reference,     rt_choose_normalize_reference, rt_choose_resize_reference,
    rt_choose_gather_reference,      rt_choose_scatter_reference,   rt_choose_top_k_reference,
    rt_choose_sample_reference,      rt_choose_nms_reference,       rt_choose_detection_reference,
    rt_choose_softmax8_reference};
