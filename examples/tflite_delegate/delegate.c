/* libtidlc_tflite_delegate.so: an external delegate for TFLite and LiteRT. */
#include "describe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    lite_delegate base;
    size_t option_count;
    char *options[]; /* keys and values in turn */
} delegate;

/* One application of the delegate to one interpreter. It ends with its last kernel. */
typedef struct {
    tidlc_graph *graph;
    tidlc_offload *offload;
    int references;
} session;

typedef struct {
    session *session;
    int subgraph;
    const int *tensors[2];
    int counts[2];
    void *buffers[]; /* of the inputs, then of the outputs */
} kernel;

/* The interpreter hands a kernel's init the delegate and nothing else of ours, and one delegate may
 * serve several threads. */
static _Thread_local kernel *newest_kernel;

static void log_line(void *user, int level, const char *text)
{
    (void)user;
    fprintf(stderr, "tidlc: %s%s\n", level == TIDLC_LOG_WARNING ? "warning: " : "", text);
}

static const char *explained(const char *message, tidlc_status status)
{
    return *message ? message : tidlc_status_text(status);
}

static int outcome(lite_context *context, const session *s, tidlc_status status)
{
    if (!status)
        return LITE_OK;
    const char *message = tidlc_graph_message(s->graph);
    context->report_error(
        context, "tidlc: %s",
        explained(*message ? message : tidlc_offload_message(s->offload), status));
    return LITE_ERROR;
}

static void leave_session(session *s)
{
    if (--s->references)
        return;
    tidlc_offload_destroy(s->offload);
    tidlc_graph_destroy(s->graph);
    free(s);
}

static lite_ints *new_ints(const int *values, int count)
{
    lite_ints *ints = malloc(sizeof *ints + (size_t)count * sizeof *values);
    if (ints)
        ints->size = count;
    for (int i = 0; ints && values && i < count; i++)
        ints->data[i] = values[i];
    return ints;
}

/* ---- The kernel of a subgraph */

static void *kernel_init(lite_context *context, const char *parameters, size_t length)
{
    (void)context, (void)parameters, (void)length;
    kernel *k = newest_kernel;
    newest_kernel = NULL;
    return k;
}

static void kernel_release(lite_context *context, void *user_data)
{
    (void)context;
    kernel *k = user_data;
    if (k)
        leave_session(k->session);
    free(k);
}

static int kernel_prepare(lite_context *context, lite_node *node)
{
    const kernel *k = node->user_data;
    tidlc_offload *offload = k->session->offload;
    tidlc_status status = TIDLC_OK;
    for (int i = 0; !status && i < k->counts[TIDLC_INPUT]; i++) {
        const lite_ints *dims = context->tensors[k->tensors[TIDLC_INPUT][i]].dims;
        status = tidlc_offload_set_shape(offload, k->subgraph, i, dims->size, dims->data);
    }
    for (int i = 0; !status && i < k->counts[TIDLC_OUTPUT]; i++) {
        int rank, dims[TIDLC_MAX_RANK];
        status = tidlc_offload_get_shape(offload, k->subgraph, i, &rank, dims);
        lite_ints *shape = status ? NULL : new_ints(dims, rank);
        if (!status && !shape)
            status = TIDLC_ERROR_MEMORY;
        if (!status &&
            context->resize_tensor(context, &context->tensors[k->tensors[TIDLC_OUTPUT][i]], shape))
            return LITE_ERROR;
    }
    return outcome(context, k->session, status);
}

static int kernel_invoke(lite_context *context, lite_node *node)
{
    kernel *k = node->user_data;
    void **buffer = k->buffers;
    for (int direction = TIDLC_INPUT; direction <= TIDLC_OUTPUT; direction++)
        for (int i = 0; i < k->counts[direction]; i++)
            *buffer++ = context->tensors[k->tensors[direction][i]].data;
    return outcome(context, k->session,
                   tidlc_offload_run(k->session->offload, k->subgraph,
                                     (const void *const *)k->buffers,
                                     k->buffers + k->counts[TIDLC_INPUT]));
}

static kernel *new_kernel(session *s, int subgraph)
{
    kernel head = {s, subgraph};
    for (int direction = TIDLC_INPUT; direction <= TIDLC_OUTPUT; direction++)
        head.tensors[direction] =
            tidlc_offload_tensors(s->offload, subgraph, direction, &head.counts[direction]);
    kernel *k = malloc(sizeof head + (size_t)(head.counts[0] + head.counts[1]) * sizeof(void *));
    if (k) {
        *k = head;
        s->references++;
    }
    return k;
}

/* ---- Taking the nodes over */

/* Swaps each node's inputs with an entry of the list. */
static void swap_inputs(lite_context *context, const lite_ints *nodes, lite_ints **inputs)
{
    for (int i = 0; i < nodes->size; i++) {
        lite_node *node;
        lite_registration *unused;
        context->get_node(context, nodes->data[i], &node, &unused);
        lite_ints *own = node->inputs;
        node->inputs = inputs[i];
        inputs[i] = own;
    }
}

/* The interpreter divides the nodes that it is given again, cutting off those that are ready early.
 * So for the time of the call each node has the inputs of the whole subgraph. */
static const char *replace(lite_context *context, lite_delegate *d, session *s, int subgraph,
                           const lite_ints *nodes)
{
    static const lite_registration registration = {kernel_init, kernel_release, kernel_prepare,
                                                   kernel_invoke, .custom_name = "tidlc"};
    kernel *k = newest_kernel = new_kernel(s, subgraph);
    lite_ints *inputs = k ? new_ints(k->tensors[TIDLC_INPUT], k->counts[TIDLC_INPUT]) : NULL;
    lite_ints **swapped = calloc((size_t)nodes->size, sizeof *swapped);
    const char *problem = inputs && swapped ? NULL : tidlc_status_text(TIDLC_ERROR_MEMORY);
    if (!problem) {
        for (int i = 0; i < nodes->size; i++)
            swapped[i] = inputs;
        swap_inputs(context, nodes, swapped);
        lite_subset *subsets;
        int count;
        if (context->preview_subsets(context, nodes, &subsets, &count) || count != 1 ||
            context->replace_nodes(context, registration, nodes, d))
            problem = "the interpreter will not make one node of a subgraph; leave its delegate "
                      "clustering and node fusion on";
        swap_inputs(context, nodes, swapped);
    }
    kernel_release(context, newest_kernel);
    newest_kernel = NULL;
    free(swapped);
    free(inputs);
    return problem;
}

static int replace_all(lite_context *context, lite_delegate *d, session *s, const lite_ints *plan)
{
    lite_ints *nodes = new_ints(NULL, plan->size);
    const char *problem = nodes ? NULL : tidlc_status_text(TIDLC_ERROR_MEMORY);
    for (int k = 0; !problem && k < tidlc_offload_subgraph_count(s->offload); k++) {
        nodes->size = 0;
        for (int i = 0; i < plan->size; i++)
            if (tidlc_offload_subgraph_of(s->offload, i) == k)
                nodes->data[nodes->size++] = plan->data[i];
        problem = replace(context, d, s, k, nodes);
    }
    free(nodes);
    if (problem)
        context->report_error(context, "tidlc: %s", problem);
    return problem ? LITE_ERROR : LITE_OK;
}

static tidlc_status new_offload(const delegate *d, tidlc_log_fn *log, tidlc_offload **offload)
{
    tidlc_status status = tidlc_offload_create(offload);
    tidlc_offload_set_callbacks(*offload, log, NULL, NULL);
    for (size_t i = 0; !status && i < d->option_count; i++)
        status = tidlc_offload_set_option(*offload, d->options[2 * i], d->options[2 * i + 1]);
    return status;
}

static tidlc_status open_session(lite_context *context, const delegate *d, const lite_ints *plan,
                                 session *s)
{
    tidlc_status status = tidlc_graph_create(TIDLC_MODEL_TFLITE, "the model", &s->graph);
    status = status ? status : new_offload(d, log_line, &s->offload);
    status = status ? status : describe_graph(context, plan, s->graph);
    status = status ? status : tidlc_offload_partition(s->offload, s->graph);
    int threads = context->recommended_threads;
    return status ? status : tidlc_offload_open(s->offload, threads > 0 ? threads : 1);
}

static bool is_main_graph(lite_context *context)
{
    lite_context *first = NULL;
    if (!context->acquire_subgraph(context, 0, &first))
        context->release_subgraph(context, 0);
    return first == context;
}

static int delegate_prepare(lite_context *context, lite_delegate *base)
{
    lite_ints *shared;
    if (context->get_plan(context, &shared))
        return LITE_ERROR;
    if (!shared->size)
        return LITE_OK;
    if (!is_main_graph(context)) {
        log_line(NULL, TIDLC_LOG_WARNING, "the host runs a branch, a loop or a further signature");
        return LITE_OK;
    }
    lite_ints *plan = new_ints(shared->data, shared->size);
    session *s = plan ? calloc(1, sizeof *s) : NULL;
    int result = LITE_ERROR;
    if (s) {
        s->references = 1;
        result = outcome(context, s, open_session(context, base->data, plan, s));
        result = result ? result : replace_all(context, base, s, plan);
        leave_session(s);
    }
    free(plan);
    return result;
}

/* ---- The external delegate interface */

TIDLC_API lite_delegate *tflite_plugin_create_delegate(const char *const *keys,
                                                       const char *const *values, size_t count,
                                                       void (*report_error)(const char *));
TIDLC_API void tflite_plugin_destroy_delegate(lite_delegate *base);

lite_delegate *tflite_plugin_create_delegate(const char *const *keys, const char *const *values,
                                             size_t count, void (*report_error)(const char *))
{
    count = (unsigned)count; /* Python passes an int */
    delegate *d = calloc(1, sizeof *d + 2 * count * sizeof *d->options);
    if (!d)
        return NULL;
    /* Without the flag, the interpreter refuses any model that computes a shape. */
    d->base = (lite_delegate){d, delegate_prepare, .flags = LITE_ALLOW_DYNAMIC_TENSORS};
    d->option_count = count;
    tidlc_status status = TIDLC_OK;
    for (size_t i = 0; !status && i < 2 * count; i++)
        if (!(d->options[i] = strdup((i % 2 ? values : keys)[i / 2])))
            status = TIDLC_ERROR_MEMORY;

    tidlc_offload *trial = NULL;
    status = status ? status : new_offload(d, NULL, &trial);
    if (status && report_error)
        report_error(explained(trial ? tidlc_offload_message(trial) : "", status));
    tidlc_offload_destroy(trial);
    if (status)
        tflite_plugin_destroy_delegate(&d->base);
    return status ? NULL : &d->base;
}

void tflite_plugin_destroy_delegate(lite_delegate *base)
{
    delegate *d = base ? base->data : NULL;
    for (size_t i = 0; d && i < 2 * d->option_count; i++)
        free(d->options[i]);
    free(d);
}
