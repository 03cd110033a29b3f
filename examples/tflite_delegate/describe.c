#include "describe.h"

#include <stdlib.h>

static int element_type(const lite_tensor *t)
{
    /* By TfLiteType. */
    static const int types[] = {-1,        TIDLC_F32,  TIDLC_S32, TIDLC_U8,  TIDLC_S64,
                                -1,        TIDLC_BOOL, TIDLC_S16, -1,        TIDLC_S8,
                                TIDLC_F16, TIDLC_F64,  -1,        TIDLC_U64, -1,
                                -1,        TIDLC_U32,  TIDLC_U16, -1,        TIDLC_BF16};
    bool plain = !t->sparsity && !t->is_variable && t->quantization.kind <= LITE_AFFINE;
    return plain && (size_t)t->type < sizeof types / sizeof *types ? types[t->type] : -1;
}

static tidlc_status add_tensor(tidlc_graph *graph, const lite_tensor *t)
{
    bool constant = t->allocation_type == LITE_READ_ONLY;
    const lite_ints *dims =
        !constant && t->signature && t->signature->size ? t->signature : t->dims;
    tidlc_tensor tensor = {sizeof tensor, t->name, element_type(t), dims ? dims->size : -1,
                           dims ? dims->data : NULL};
    if (constant) {
        tensor.data = t->data ? t->data : "";
        tensor.bytes = t->bytes;
        tensor.borrowed = 1;
    }
    const lite_affine *q = t->quantization.kind == LITE_AFFINE ? t->quantization.parameters : NULL;
    if (!q || !q->scales || !q->zero_points || !q->zero_points->size)
        return tidlc_graph_add_tensor(graph, &tensor, NULL);

    /* One zero point may stand for all. */
    int *zero_points = calloc((size_t)q->scales->size + 1, sizeof *zero_points);
    if (!zero_points)
        return TIDLC_ERROR_MEMORY;
    for (int c = 0; c < q->scales->size; c++)
        zero_points[c] = q->zero_points->data[c % q->zero_points->size];
    tensor.scale_count = q->scales->size;
    tensor.axis = q->axis;
    tensor.scales = q->scales->data;
    tensor.zero_points = zero_points;
    tidlc_status status = tidlc_graph_add_tensor(graph, &tensor, NULL);
    free(zero_points);
    return status;
}

static tidlc_status add_node(lite_context *context, int index, tidlc_graph *graph)
{
    lite_node *n;
    lite_registration *r;
    if (context->get_node(context, index, &n, &r))
        return TIDLC_ERROR_INTERNAL;
    bool custom = r->builtin_code == LITE_CUSTOM, delegated = r->builtin_code == LITE_DELEGATE;
    const tidlc_node node = {sizeof node,
                             .type = custom ? r->custom_name : NULL,
                             .version = r->version,
                             .input_count = n->inputs->size,
                             .output_count = n->outputs->size,
                             .inputs = n->inputs->data,
                             .outputs = n->outputs->data,
                             .refusal = delegated ? "another delegate has it" : NULL,
                             .stateful = n->might_have_side_effect};
    return tidlc_graph_add_tflite_node(graph, &node, r->builtin_code,
                                       custom ? n->custom_data : n->builtin_data,
                                       custom ? (size_t)n->custom_data_size : 0);
}

tidlc_status describe_graph(lite_context *context, const lite_ints *plan, tidlc_graph *graph)
{
    tidlc_status status = TIDLC_OK;
    for (size_t i = 0; !status && i < context->tensor_count; i++)
        status = add_tensor(graph, &context->tensors[i]);
    for (int i = 0; !status && i < plan->size; i++)
        status = add_node(context, plan->data[i], graph);

    /* A delegate learns the graph's outputs only as those of a subset with every node. */
    lite_subset *subsets;
    int count = 0;
    if (!status && context->preview_subsets(context, plan, &subsets, &count))
        return TIDLC_ERROR_INTERNAL;
    for (int s = 0; s < count; s++)
        for (int i = 0; !status && i < subsets[s].outputs->size; i++)
            status = tidlc_graph_add_output(graph, subsets[s].outputs->data[i]);
    return status;
}
