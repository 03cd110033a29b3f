#include "compile/lower.h"

#include "ir/detection.h"

static ir_shape one_row(const ir_tensor *t, int channels)
{
    size_t values = ir_elements_between(&t->shape, 1, t->shape.rank);
    return IR_SHAPE(t->shape.dim[0], 1, (int)(values / (size_t)channels), channels);
}

void lower_detection(compiler *c, const ir_node *n)
{
    const ir_detection *d = n->detection;
    view *views = POOL_NEW(c->pool, view, n->in_count + n->out_count), *out = views + n->in_count;
    for (int i = 0; i < n->in_count; i++) {
        const ir_tensor *x = n->in[i];
        views[i] = packed(c, reshaped(c, view_of(c, x), one_row(x, ir_channels(x))));
    }
    for (int i = 0; i < n->out_count; i++) {
        int columns = 0;
        for (int k = 0; k < d->column_count; k++)
            columns += d->columns[k].output == i;
        out[i] = fresh_view(c, one_row(n->out[i], columns), float_storage);
    }

    size_t priors = 0;
    for (int h = 0; h < d->head_count; h++)
        priors += (size_t)d->heads[h].priors;
    writer *w = &c->writer;
    rt_detection params = {d->rules, d->head_count, d->column_count};
    params.heads = writer_copy(w, d->heads, (size_t)d->head_count, sizeof *d->heads);
    params.priors = writer_copy(w, d->priors, 4 * priors, sizeof(float));
    params.columns = writer_copy(w, d->columns, (size_t)d->column_count, sizeof *d->columns);
    if (d->rules.keypoints)
        params.keypoint_scales =
            writer_copy(w, d->keypoint_scales, 2 * (size_t)d->rules.keypoints, sizeof(float));
    uint64_t inputs = ((uint64_t)1 << n->in_count) - 1;
    emit(c, RT_DETECTION, views, n->in_count, n->out_count, inputs, &params, sizeof params)->split =
        RT_SPLIT_NOTHING;

    for (int i = 0; i < n->out_count; i++) {
        ir_quant storage = storage_of(c, n->out[i]);
        set_view(c, n->out[i], stored_as(c, reshaped(c, out[i], n->out[i]->shape), storage));
    }
}
