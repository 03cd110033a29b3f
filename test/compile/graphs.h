/* Graphs for the compiler's tests, and ways to run them. */
#ifndef TIDLC_TEST_COMPILE_GRAPHS_H
#define TIDLC_TEST_COMPILE_GRAPHS_H

#include "exec/exec.h"
#include "ir/build.h"
#include "runtime/objects.h"

#include <stdarg.h>

#include <cmocka.h>

typedef struct {
    context ctx;
    pool *pool;
    ir_graph *g;
    uint64_t seed;
    bool fixed; /* new tensors get 8 bits */
} maker;

maker *maker_new(uint64_t seed, bool fixed);
void maker_free(maker *m);

int draw(maker *m, int low, int high); /* both included */

ir_tensor *add_input(maker *m, ir_shape shape);
void add_output(maker *m, ir_tensor *t);
ir_tensor *stored(maker *m, ir_tensor *t); /* on the grid that all tensors share, if m->fixed */

/* With "same" padding and random weights. Depthwise if `channels` is 0. */
ir_tensor *add_conv(maker *m, ir_tensor *x, int channels, int kernel, int stride);
ir_tensor *add_residual(maker *m, ir_tensor *conv, ir_tensor *other);
ir_tensor *add_bottleneck(maker *m, ir_tensor *x, int expanded, int channels, int stride);

/* The first blocks of MobileNetV2. */
void draw_mobile_net(maker *m, int size);
void draw_random_graph(maker *m);

span compile_with(maker *m, compile_options o);

/* Binds seeded inputs, and runs. Returns the outputs, one after another. */
span run_instance(maker *m, const tidlc_net *net, tidlc_instance *instance);
span run_net(maker *m, span bytes, const char *isa, int threads);

void assert_same_bytes(span a, span b);

#endif
