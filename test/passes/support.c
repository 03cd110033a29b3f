#include "support.h"

#include "exec/exec.h"
#include "ir/ops.h"

#include <math.h>
#include <stdio.h>

ir_graph *g;
options *opts;
bool dyadic;
static context ctx;
static pool *root;
static uint64_t state;
static unsigned test_seed;

static void fail_on_log(void *user, int level, const char *message)
{
    (void)user, (void)level;
    fail_msg("seed %u: %s", test_seed, message);
}

void begin(unsigned seed)
{
    pool_free(root);
    ctx = (context){.log = fail_on_log};
    root = pool_root(&ctx);
    g = ir_graph_new(root);
    g->fold = exec_fold;
    opts = options_new(root);
    state = test_seed = seed;
    dyadic = false;
}

int finish(void **state)
{
    (void)state;
    pool_free(root);
    root = NULL;
    return 0;
}

int pick(int count)
{
    uint64_t z = state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    return (int)((z ^ z >> 27) * 0x94d049bb133111ebU >> 33) % count;
}

float any_real(void)
{
    return dyadic ? (float)(pick(9) - 4) / 4 : (float)(pick(20001) - 10000) / 10000;
}

ir_tensor *constant(ir_shape shape)
{
    float *values;
    ir_tensor *t = ir_new_reals(g, shape, &values);
    for (size_t i = 0; i < ir_elements(&shape); i++)
        values[i] = any_real();
    return t;
}

ir_tensor *per_channel(const ir_tensor *x)
{
    return constant(IR_SHAPE(x->shape.dim[1], 1, 1));
}

ir_tensor *input(ir_shape shape, int layout)
{
    ir_port *port = ir_add_port(g, TIDLC_INPUT, "in", ir_new_tensor(g, shape));
    port->info.layout = layout;
    return port->tensor;
}

void output(ir_tensor *t)
{
    ir_add_port(g, TIDLC_OUTPUT, "out", t)->info.layout =
        t->shape.rank == 4 ? TIDLC_LAYOUT_NCHW : TIDLC_LAYOUT_PLAIN;
}

ir_tensor *to_nhwc(ir_tensor *x)
{
    return ir_move_axis(g, x, 1, 3);
}

ir_tensor *to_nchw(ir_tensor *x)
{
    return ir_move_axis(g, x, 3, 1);
}

ir_window square(int kernel, int stride, int pad)
{
    return (ir_window){{kernel, kernel}, {stride, stride}, {1, 1}, {pad, pad}, {pad, pad}};
}

ir_tensor *conv(ir_tensor *x, int outputs, ir_window w, int groups)
{
    ir_shape shape = IR_SHAPE(outputs, w.kernel[0], w.kernel[1], x->shape.dim[1] / groups);
    float *values, gain = dyadic ? 1 : 2 / sqrtf((float)ir_elements_between(&shape, 1, 4));
    ir_tensor *weights = ir_new_reals(g, shape, &values);
    for (size_t i = 0; i < ir_elements(&shape); i++)
        values[i] = any_real() * gain;
    if (dyadic) /* the smallest weight is the grid's lowest level */
        weights = ir_pin(g, weights, ir_uniform_quant(g, TIDLC_U8, 0.25F, pick(2) ? 4 : 128));
    return to_nchw(
        ir_conv(g, to_nhwc(x), weights, constant(IR_SHAPE(outputs)), (ir_conv_attrs){w, groups}));
}

ir_tensor *pooled(ir_tensor *x, ir_window w, bool average)
{
    return to_nchw(ir_pool(g, to_nhwc(x), (ir_pool_attrs){w, average}));
}

ir_tensor *padded(ir_tensor *x, int before, int after, float value)
{
    return ir_pad(
        g, x, (ir_pad_attrs){PAD_CONSTANT, {0, 0, before, before}, {0, 0, after, after}, value});
}

ir_tensor *batch_norm(ir_tensor *x)
{
    x = mul(x, per_channel(x));
    return add(x, per_channel(x));
}

ir_tensor *shuffled(ir_tensor *x, int groups)
{
    const int *d = x->shape.dim;
    ir_tensor *y = ir_reshape(g, x, IR_SHAPE(d[0], groups, -1, d[2], d[3]));
    return ir_reshape(g, ir_move_axis(g, y, 1, 2), x->shape);
}

ir_tensor *focus(ir_tensor *x)
{
    ir_tensor *parts[4];
    for (int i = 0; i < 4; i++) {
        parts[i] = ir_slice(g, x, 2, i % 2, x->shape.dim[2] / 2, 2);
        parts[i] = ir_slice(g, parts[i], 3, i / 2, x->shape.dim[3] / 2, 2);
    }
    return ir_concat(g, parts, 4, 1);
}

ir_tensor *relu(ir_tensor *x)
{
    return ir_clamp(g, x, 0, INFINITY);
}

ir_tensor *add(ir_tensor *a, ir_tensor *b)
{
    return ir_binary(g, BINARY_ADD, a, b);
}

ir_tensor *mul(ir_tensor *a, ir_tensor *b)
{
    return ir_binary(g, BINARY_MUL, a, b);
}

ir_tensor *with(rt_binary op, ir_tensor *x, float scalar)
{
    return ir_binary(g, op, x, ir_scalar(g, scalar));
}

ir_tensor *call(rt_function f, ir_tensor *x)
{
    return ir_unary(g, f, x, 0, 0);
}

ir_tensor *pin(ir_tensor *x, float scale, int zero)
{
    return ir_pin(g, x, ir_uniform_quant(g, TIDLC_U8, scale, zero));
}

ir_tensor *join(ir_tensor *a, ir_tensor *b, int axis)
{
    return ir_concat(g, (ir_tensor *[]){a, b}, 2, axis);
}

float *random_inputs(void)
{
    int count = 0;
    for (int i = 0; i < g->input_count; i++)
        count += (int)ir_elements(&g->inputs[i].tensor->shape);
    float *values = POOL_NEW(root, float, count);
    for (int i = 0; i < count; i++)
        values[i] = 2 * any_real();
    return values;
}

float *run(const float *inputs, size_t *count)
{
    ir_tensor *in[8], *out[8];
    void *in_data[8], *out_data[8];
    const compile_options floating = {.floating = true};
    for (int i = 0; i < g->input_count; i++) {
        size_t size = ir_elements(&(in[i] = g->inputs[i].tensor)->shape);
        ir_quant q = compile_storage(in[i], &floating);
        exec_store(&q, inputs, in_data[i] = POOL_NEW(root, int64_t, size), size);
        inputs += size;
    }
    *count = 0;
    for (int i = 0; i < g->output_count; i++) {
        size_t size = ir_elements(&(out[i] = g->outputs[i].tensor)->shape);
        out_data[i] = POOL_NEW(root, int64_t, size);
        *count += size;
    }
    exec *e = exec_part(root, g, in, g->input_count, out, g->output_count, true);
    exec_run(e, (const void *const *)in_data, out_data, 1);
    float *values = POOL_NEW(root, float, *count), *next = values;
    for (int i = 0; i < g->output_count; next += ir_elements(&out[i++]->shape)) {
        ir_quant q = compile_storage(out[i], &floating);
        exec_load(&q, out_data[i], next, ir_elements(&out[i]->shape));
    }
    return values;
}

static size_t first_difference(const float *got, const float *wanted, size_t count)
{
    float largest = 1;
    for (size_t i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(wanted[i]));
    size_t i = 0;
    while (i < count && fabsf(got[i] - wanted[i]) <= 1e-4F * largest)
        i++;
    return i;
}

void assert_close(const float *got, const float *wanted, size_t count)
{
    size_t i = first_difference(got, wanted, count);
    if (i < count)
        fail_msg("seed %u: value %zu is %g, not %g", test_seed, i, got[i], wanted[i]);
}

static void assert_on_grid(const ir_tensor *w)
{
    size_t count = ir_elements(&w->shape), width = count / (size_t)w->quant.count;
    for (size_t i = 0; i < count; i++) {
        size_t row = i / width;
        float stored = w->reals[i] / w->quant.scale[row] + (float)w->quant.zero[row];
        assert_true(fabsf(stored - rintf(stored)) < 1e-3F && stored > -0.5F && stored < 255.5F);
    }
}

/* Integer kernels break ties upwards and conversions to even, so a pin that was merged into a node
 * is run as the conversion that it was before. */
static float *run_with_separate_pins(const float *inputs, size_t *count)
{
    int first = g->node_count;
    IR_FOR_EACH(g, n) {
        ir_tensor *pinned = n->out[0];
        if (ir_only_converts(n) || !pinned->quant.pinned)
            continue;
        g->cursor = n->next;
        ir_tensor *real = n->out[0] = ir_new_tensor(g, pinned->shape);
        real->producer = n;
        ir_node convert = {.op = OP_UNARY, .epilogue = ir_no_epilogue()};
        pinned->producer = ir_new_node(g, &convert, &real, 1, 1);
        pinned->producer->out[0] = pinned;
    }
    float *values = run(inputs, count);
    IR_FOR_EACH(g, n)
        if (n->id >= first)
            ir_absorb(g, n->prev, n);
    return values;
}

void optimize_and_compare(void)
{
    ir_prune(g);
    const float *inputs = random_inputs();
    const char *before = ir_print(root, g);
    size_t count, count_after;
    const float *wanted = run(inputs, &count);
    ir_port *ports = POOL_COPY(root, ir_port, g->outputs, g->output_count);
    passes_optimize(g, opts);
    for (int i = 0; i < g->output_count; i++) {
        assert_true(ir_same_shape(&ports[i].tensor->shape, &g->outputs[i].tensor->shape));
        assert_true(ir_same_quant(&ports[i].tensor->quant, &g->outputs[i].tensor->quant));
    }
    IR_FOR_EACH(g, n)
        if (n->op == OP_CONV && n->in[1]->quant.pinned)
            assert_on_grid(n->in[1]);
    const float *got = run_with_separate_pins(inputs, &count_after);
    if (first_difference(got, wanted, count) < count)
        fprintf(stderr, "before:\n%safter:\n%s", before, ir_print(root, g));
    assert_close(got, wanted, count);
}

int64_t total_macs(void)
{
    int64_t sum = 0;
    IR_FOR_EACH(g, n)
        sum += ir_macs(n);
    return sum;
}

const char *outline(void)
{
    text t = {.pool = root};
    IR_FOR_EACH(g, n) {
        const ir_epilogue *e = &n->epilogue;
        if (n->op == OP_RESHAPE)
            continue;
        text_printf(&t, "%s%s", t.length ? " " : "", ir_type_name(n));
        if (n->op != OP_UNARY && e->function)
            text_printf(&t, "+%s", ir_function_names[e->function]);
        if (n->op == OP_CONV && n->in_count > 3)
            text_printf(&t, "+Add");
        if ((n->op != OP_UNARY || e->function) && (isfinite(e->low) || isfinite(e->high)))
            text_printf(&t, "+Clip");
    }
    return t.chars ? t.chars : "";
}

void assert_optimizes_to(const char *expected)
{
    optimize_and_compare();
    assert_string_equal(outline(), expected);
}
