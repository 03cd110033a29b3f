/* Lowers the operators whose addresses depend on the data. Their kernels take floats only. */
#include "compile/lower.h"

static void emit_on_floats(compiler *c, const ir_node *n, rt_kernel kernel, const void *params,
                           size_t size)
{
    view views[5], results[2];
    for (int i = 0; i < n->in_count; i++)
        views[i] = packed(c, stored_as(c, view_of(c, n->in[i]), float_storage));
    for (int i = 0; i < n->out_count; i++) {
        const ir_tensor *t = n->out[i];
        results[i] = storage_of(c, t).type == TIDLC_F32 ? result_view(c, t)
                                                        : fresh_view(c, t->shape, float_storage);
        views[n->in_count + i] = results[i];
    }
    if (kernel == RT_TOP_K)
        view_fold(views, 3, 1);
    emit(c, kernel, views, n->in_count, n->out_count, 0, params, size)->split = RT_SPLIT_NOTHING;
    for (int i = 0; i < n->out_count; i++)
        if (storage_of(c, n->out[i]).type != TIDLC_F32)
            convert(c, results[i], result_view(c, n->out[i]));
}

void lower_top_k(compiler *c, const ir_node *n)
{
    emit_on_floats(c, n, RT_TOP_K, &(rt_top_k){n->top_k.smallest}, sizeof(rt_top_k));
}

void lower_scatter(compiler *c, const ir_node *n)
{
    rt_scatter params = {n->scatter.combines ? (int)n->scatter.by : -1};
    emit_on_floats(c, n, RT_SCATTER, &params, sizeof params);
}

void lower_sample(compiler *c, const ir_node *n)
{
    emit_on_floats(c, n, RT_SAMPLE, &(rt_sample){n->sample.nearest}, sizeof(rt_sample));
}

void lower_nms(compiler *c, const ir_node *n)
{
    rt_nms params = {n->nms.per_class, n->nms.iou_threshold, n->nms.score_threshold};
    emit_on_floats(c, n, RT_NMS, &params, sizeof params);
}
