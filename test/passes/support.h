/* Builds graphs as a planar front end does, and checks that the passes keep what they compute. */
#ifndef TIDLC_TEST_PASSES_SUPPORT_H
#define TIDLC_TEST_PASSES_SUPPORT_H

#include "ir/build.h"
#include "passes/passes.h"

#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* The state of the running test. */
extern ir_graph *g;
extern options *opts;
extern bool dyadic; /* values are small multiples of 1/4, so float arithmetic is exact */

void begin(unsigned seed); /* a new graph; the one before is freed */
int finish(void **state);

int pick(int count);
float any_real(void);
ir_tensor *constant(ir_shape shape);
ir_tensor *per_channel(const ir_tensor *x); /* along axis 1 */
ir_tensor *input(ir_shape shape, int layout);
void output(ir_tensor *t);

ir_tensor *to_nhwc(ir_tensor *x);
ir_tensor *to_nchw(ir_tensor *x);
ir_window square(int kernel, int stride, int pad);
/* These take and give NCHW. */
ir_tensor *conv(ir_tensor *x, int outputs, ir_window w, int groups);
ir_tensor *pooled(ir_tensor *x, ir_window w, bool average);
ir_tensor *padded(ir_tensor *x, int before, int after, float value);
ir_tensor *batch_norm(ir_tensor *x);
ir_tensor *shuffled(ir_tensor *x, int groups);
ir_tensor *focus(ir_tensor *x);

ir_tensor *relu(ir_tensor *x);
ir_tensor *add(ir_tensor *a, ir_tensor *b);
ir_tensor *mul(ir_tensor *a, ir_tensor *b);
ir_tensor *with(rt_binary op, ir_tensor *x, float scalar);
ir_tensor *call(rt_function f, ir_tensor *x);
ir_tensor *pin(ir_tensor *x, float scale, int zero);
ir_tensor *join(ir_tensor *a, ir_tensor *b, int axis);

/* Real values of all outputs, one after another, for real values of all inputs. */
float *run(const float *inputs, size_t *count);
float *random_inputs(void);
void assert_close(const float *got, const float *wanted, size_t count);

/* Optimizes the graph, and compares its outputs before and after. */
void optimize_and_compare(void);

int64_t total_macs(void);

/* The types of the nodes in order, with their functions and without reshapes:
 * "Transpose Conv+SiLU+Add+Clip". */
const char *outline(void);
void assert_optimizes_to(const char *expected);

#endif
