/* Graphs built node by node: the support query, the import, and the offload's two phases. */
#include "demo.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tidlc/graph.h>

enum { X, WEIGHTS, PRODUCT, MIDDLE, Y, WIDTH = 4 };
enum { MATMUL, BETWEEN, LEAKY };

static void add_node(tidlc_graph *graph, const char *type, const int *inputs, int count, int output)
{
    tidlc_node n = {sizeof n, NULL, type, NULL, 13, count, 1, inputs, &output};
    OK(tidlc_graph_add_node(graph, &n));
}

/* y = leaky(between(x * gain)), for any number of rows. */
static tidlc_graph *build(const char *between, float gain)
{
    static const char *const names[] = {"x", "w", "product", "middle", "y"};
    float weights[WIDTH][WIDTH] = {{gain}, {0, gain}, {0, 0, gain}, {0, 0, 0, gain}};
    tidlc_graph *graph;
    OK(tidlc_graph_create(TIDLC_MODEL_ONNX, "built", &graph));
    for (int i = X, number; i <= Y; i++) {
        tidlc_tensor t = {sizeof t,
                          names[i],
                          TIDLC_F32,
                          2,
                          (const int[]){i == WEIGHTS ? WIDTH : -1, WIDTH},
                          i == WEIGHTS ? weights : NULL,
                          sizeof weights};
        OK(tidlc_graph_add_tensor(graph, &t, &number));
        assert_int_equal(number, i);
    }
    add_node(graph, "MatMul", (const int[]){X, WEIGHTS}, 2, PRODUCT);
    add_node(graph, between, (const int[]){PRODUCT}, 1, MIDDLE);
    add_node(graph, "LeakyRelu", (const int[]){MIDDLE}, 1, Y);
    OK(tidlc_graph_add_attribute(graph, "alpha", TIDLC_ATTRIBUTE_REALS, &(float){0.5F}, 1));
    OK(tidlc_graph_add_output(graph, Y));
    return graph;
}

static void support_is_told_node_by_node(void **state)
{
    (void)state;
    tidlc_graph *graph = build("Mystery", 2);
    OK(tidlc_graph_supports(graph, MATMUL));
    assert_int_equal(tidlc_graph_supports(graph, BETWEEN), TIDLC_ERROR_UNSUPPORTED);
    assert_non_null(strstr(tidlc_graph_message(graph), "\"middle\" (Mystery)"));
    OK(tidlc_graph_supports(graph, LEAKY));

    OK(tidlc_graph_add_attribute(graph, "novel", TIDLC_ATTRIBUTE_TEXTS, &(const char *){"a"}, 1));
    assert_int_equal(tidlc_graph_supports(graph, LEAKY), TIDLC_ERROR_UNSUPPORTED);
    assert_non_null(strstr(tidlc_graph_message(graph), "novel"));
    tidlc_graph_destroy(graph);
}

static void a_built_graph_imports(void **state)
{
    (void)state;
    tidlc_graph *graph = build("Neg", 2);
    tidlc_importer *importer;
    tidlc_session *session;
    const void *bytes;
    size_t size;
    OK(tidlc_importer_create(&importer));
    OK(tidlc_importer_load_graph(importer, graph));
    OK(tidlc_importer_set_option(importer, "numParamBits", "32"));
    OK(tidlc_importer_calibrate(importer));
    OK(tidlc_importer_serialize(importer, &bytes, &size));
    assert_int_equal(tidlc_graph_add_output(graph, MIDDLE), TIDLC_ERROR_CALL);

    const float x[WIDTH] = {1, -1, 3, -4}, want[WIDTH] = {-1, 2, -3, 8};
    float y[WIDTH];
    OK(tidlc_session_create(&session));
    OK(tidlc_session_open_memory(session, bytes, size, NULL, 1));
    OK(tidlc_session_set_input(session, 0, TIDLC_F32, x, sizeof x));
    OK(tidlc_session_run(session));
    OK(tidlc_session_get_output(session, 0, y, WIDTH));
    assert_memory_equal(y, want, sizeof y);
    tidlc_session_destroy(session);
    tidlc_importer_destroy(importer);
    tidlc_graph_destroy(graph);
}

static void wrong_calls_change_nothing(void **state)
{
    (void)state;
    tidlc_graph *graph = build("Neg", 2), *none;
    const int missing = 99, taken = PRODUCT, constant = WEIGHTS;
    tidlc_node n = {sizeof n, "n", "Abs", NULL, 13, 1, 1, &missing, &taken};
    assert_int_equal(tidlc_graph_add_node(graph, &n), TIDLC_ERROR_CALL);
    n.inputs = &constant;
    assert_int_equal(tidlc_graph_add_node(graph, &n), TIDLC_ERROR_INVALID);
    assert_int_equal(tidlc_graph_add_node(graph, NULL), TIDLC_ERROR_CALL);
    assert_int_equal(tidlc_graph_add_tensor(graph, &(tidlc_tensor){0}, NULL), TIDLC_ERROR_CALL);
    assert_int_equal(tidlc_graph_add_attribute(graph, "a", 9, &taken, 1), TIDLC_ERROR_CALL);
    assert_int_equal(tidlc_graph_add_output(graph, missing), TIDLC_ERROR_CALL);
    assert_int_equal(tidlc_graph_supports(graph, LEAKY + 1), TIDLC_ERROR_CALL);
    assert_int_equal(tidlc_graph_create(0, "caffe", &none), TIDLC_ERROR_CALL);
    OK(tidlc_graph_supports(graph, LEAKY));

    OK(tidlc_graph_add_tensor(graph, &(tidlc_tensor){sizeof(tidlc_tensor), "x"}, NULL));
    assert_int_equal(tidlc_graph_find_tensor(graph, "x"), X);
    assert_int_equal(tidlc_graph_find_tensor(graph, "x#5"), Y + 1);

    tidlc_offload *offload;
    OK(tidlc_offload_create(&offload));
    assert_int_equal(tidlc_offload_open(offload, 1), TIDLC_ERROR_CALL);
    assert_int_equal(tidlc_offload_partition(offload, NULL), TIDLC_ERROR_CALL);
    OK(tidlc_offload_partition(offload, graph));
    assert_int_equal(tidlc_offload_set_option(offload, "compile", "1"), TIDLC_ERROR_CALL);
    assert_int_equal(tidlc_offload_run(offload, 0, NULL, NULL), TIDLC_ERROR_CALL);
    assert_int_equal(tidlc_offload_subgraph_of(offload, missing), -1);
    tidlc_offload_destroy(offload);
    tidlc_graph_destroy(graph);
}

/* Plays the host, whose own operator negates. Returns the largest error. */
static float run_as_host(tidlc_offload *offload, int rows, int seed)
{
    float x[8 * WIDTH], middle[8 * WIDTH], y[8 * WIDTH], worst = 0;
    for (int i = 0; i < rows * WIDTH; i++)
        x[i] = (float)((i * 7 + seed * 5) % 23) / 11 - 1;
    for (int subgraph = 0; subgraph < 2; subgraph++) {
        int rank, dims[TIDLC_MAX_RANK];
        OK(tidlc_offload_set_shape(offload, subgraph, 0, 2, (const int[]){rows, WIDTH}));
        OK(tidlc_offload_get_shape(offload, subgraph, 0, &rank, dims));
        assert_true(rank == 2 && dims[0] == rows && dims[1] == WIDTH);
        OK(tidlc_offload_run(offload, subgraph, (const void *[]){subgraph ? middle : x},
                             (void *[]){subgraph ? y : middle}));
        for (int i = 0; i < rows * WIDTH; i++)
            middle[i] = -middle[i];
    }
    for (int i = 0; i < rows * WIDTH; i++)
        worst = fmaxf(worst, fabsf(y[i] - (x[i] > 0 ? -x[i] : -2 * x[i])));
    return worst;
}

static tidlc_offload *offload_of(tidlc_graph *graph, const char *const *options)
{
    tidlc_offload *offload;
    OK(tidlc_offload_create(&offload));
    for (; *options; options += 2)
        OK(tidlc_offload_set_option(offload, options[0], options[1]));
    OK(tidlc_offload_partition(offload, graph));
    return offload;
}

static void float_subgraphs_take_any_size(void **state)
{
    (void)state;
    tidlc_graph *graph = build("Mystery", 2);
    tidlc_offload *offload = offload_of(graph, (const char *[]){"tensor_bits", "32", NULL});
    const char *report;
    int count;
    assert_int_equal(tidlc_offload_subgraph_count(offload), 2);
    assert_int_equal(*tidlc_offload_tensors(offload, 1, TIDLC_INPUT, &count), MIDDLE);
    OK(tidlc_offload_report(offload, &report));
    assert_non_null(strstr(report, "host: \"middle\" (Mystery)"));
    OK(tidlc_offload_open(offload, 2));
    for (int turn = 0; turn < 12; turn++)
        assert_true(run_as_host(offload, 1 + turn % 6, turn) == 0);
    tidlc_offload_destroy(offload);
    tidlc_graph_destroy(graph);
}

static void both_phases(void **state)
{
    (void)state;
    char folder[] = "/tmp/tidlc-XXXXXX", command[64];
    assert_non_null(mkdtemp(folder));
    const char *options[] = {"compile", "1", "calibration_frames", "3", "artifacts_folder",
                             folder,    NULL};
    tidlc_graph *graph = build("Mystery", 2), *other = build("Mystery", 3);
    tidlc_offload *offload = offload_of(graph, options);
    OK(tidlc_offload_open(offload, 1));
    for (int frame = 0; frame < 3; frame++)
        assert_true(run_as_host(offload, 8, frame) == 0);
    const float error = run_as_host(offload, 8, 5);
    assert_true(error > 0 && error < 0.05F);
    tidlc_offload_destroy(offload);

    offload = offload_of(graph, options + 4);
    OK(tidlc_offload_open(offload, 1));
    assert_true(run_as_host(offload, 8, 5) == error);
    tidlc_offload_destroy(offload);

    offload = offload_of(other, options + 4);
    assert_int_equal(tidlc_offload_open(offload, 1), TIDLC_ERROR_INVALID);
    assert_non_null(strstr(tidlc_offload_message(offload), "another model"));
    tidlc_offload_destroy(offload);
    tidlc_graph_destroy(graph);
    tidlc_graph_destroy(other);
    snprintf(command, sizeof command, "rm -r %s", folder);
    assert_int_equal(system(command), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(support_is_told_node_by_node), cmocka_unit_test(a_built_graph_imports),
        cmocka_unit_test(wrong_calls_change_nothing),
        cmocka_unit_test(float_subgraphs_take_any_size), cmocka_unit_test(both_phases)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
