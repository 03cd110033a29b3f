/* The arena: its size, the order of the layers, work in place, and budgets. */
#include "graphs.h"

#include "compile/describe.h"

#include <stdlib.h>
#include <string.h>

static size_t arena_of(maker *m, compile_options o)
{
    return net_open(m->pool, compile_with(m, o))->header->arena_bytes;
}

/* The most bytes of buffers that one layer's moment has. Those that share a place count once. */
static size_t most_alive(const net_description *d, int layers)
{
    size_t most = 0;
    for (int layer = 0; layer < layers; layer++) {
        size_t alive = 0;
        for (const net_buffer *b = d->buffers; b < d->buffers + d->buffer_count; b++) {
            bool counts = b->region == RT_REGION_ARENA && b->first <= layer && layer <= b->last;
            for (const net_buffer *a = d->buffers; counts && b->first == layer && a < b; a++)
                counts = a->region != b->region || a->last != layer || a->offset != b->offset;
            alive += counts ? RT_ROUND_UP((size_t)b->bytes, RT_ALIGN) : 0;
        }
        most = MAX(most, alive);
    }
    return most;
}

static void the_arena_is_near_the_largest_live_set(void **state)
{
    (void)state;
    for (int seed = 0; seed < 500; seed++) {
        maker *m = maker_new(seed, true);
        draw_random_graph(m);
        const tidlc_net *net =
            net_open(m->pool, compile_with(m, (compile_options){.chains = CHAINS_NONE}));
        net_description d = net_describe(m->pool, net);
        size_t least = most_alive(&d, (int)net->header->layer_count);
        assert_int_equal(d.live_bytes, least);
        assert_in_range(d.arena_bytes, least, least + least / 20);
        maker_free(m);
    }
}

static void branches_are_finished_one_by_one(void **state)
{
    (void)state;
    maker *m = maker_new(1, true);
    ir_tensor *x = add_input(m, IR_SHAPE(1, 8, 8, 4)), *parts[4];
    for (int i = 0; i < 4; i++)
        parts[i] = add_conv(m, x, 64, 1, 1);
    for (int i = 0; i < 4; i++)
        parts[i] = add_conv(m, parts[i], 2, 1, 1);
    add_output(m, stored(m, ir_concat(m->g, parts, 4, 3)));
    compile_options sorted = {.chains = CHAINS_NONE},
                    as_given = {.chains = CHAINS_NONE, .transient = true};
    assert_int_equal(arena_of(m, as_given), 4 * 8 * 8 * 64);
    assert_int_equal(arena_of(m, sorted), 8 * 8 * 64);
    assert_same_bytes(run_net(m, compile_with(m, sorted), NULL, 1),
                      run_net(m, compile_with(m, as_given), NULL, 1));
    maker_free(m);
}

static void functions_and_sums_work_in_place(void **state)
{
    (void)state;
    maker *m = maker_new(1, true);
    ir_tensor *x = add_input(m, IR_SHAPE(1, 8, 8, 16));
    ir_tensor *y = stored(m, ir_unary(m->g, FN_TANH, add_conv(m, x, 16, 1, 1), 0, 0));
    y = stored(m, ir_binary(m->g, BINARY_MUL, y, x));
    y = add_residual(m, add_conv(m, x, 16, 3, 1), y);
    add_output(m, add_conv(m, y, 1, 1, 1));
    assert_int_equal(arena_of(m, (compile_options){0}), 8 * 8 * 16);
    maker_free(m);
}

typedef struct {
    maker *m;
    size_t budget;
    span net;
} attempt;

static void compile_within(void *arg)
{
    attempt *a = arg;
    a->net = compile_with(a->m, (compile_options){.budget = a->budget});
}

/* 0 if the budget is met; otherwise the one that the message offers. */
static size_t offered_budget(maker *m, size_t budget)
{
    if (ctx_try(&m->ctx, compile_within, &(attempt){m, budget}) == TIDLC_OK)
        return 0;
    const char *offer = strstr(m->ctx.message, "that it meets is ");
    assert_non_null(offer);
    return 1024 * strtoul(offer + strlen("that it meets is "), NULL, 10);
}

static void assert_runs_within(maker *m, size_t budget, span expected)
{
    span net = compile_with(m, (compile_options){.budget = budget});
    for (int i = 0; tidlc_isa_name(i); i++) {
        size_t size;
        tidlc_instance_size(exec_open(m->pool, net, tidlc_isa_name(i), NULL)->weights, 1, &size);
        assert_in_range(size, 1, budget);
    }
    assert_same_bytes(run_net(m, net, NULL, 1), expected);
    assert_same_bytes(run_net(m, net, NULL, 3), expected);
}

static void the_offered_budget_is_the_smallest(void **state)
{
    (void)state;
    for (int seed = 0; seed < 150; seed++) {
        maker *m = maker_new(seed, seed % 4);
        draw_random_graph(m);
        span expected = run_net(m, compile_with(m, (compile_options){0}), NULL, 1);
        size_t least = offered_budget(m, 1);
        assert_runs_within(m, least, expected);
        assert_runs_within(m, least + least / 4, expected);
        if (least > 1024)
            assert_int_equal(offered_budget(m, least - 1024), least);
        maker_free(m);
    }
}

static void count_rows(const tidlc_instance *instance, int layer, const rt_job *job, int fresh)
{
    (void)fresh;
    ((int *)instance->user)[layer] += job->y1 - job->y0;
    instance->weights->routines[layer].run(job);
}

static void a_mobile_net_fits_a_tenth_and_repeats_no_row(void **state)
{
    (void)state;
    maker *m = maker_new(1, true);
    draw_mobile_net(m, 224);
    compile_options plain = {.chains = CHAINS_NONE};
    assert_in_range(arena_of(m, plain), 1440 << 10, 1540 << 10);
    span expected = run_net(m, compile_with(m, plain), NULL, 1);
    assert_runs_within(m, 144 << 10, expected);

    exec *e =
        exec_open(m->pool, compile_with(m, (compile_options){.budget = 144 << 10}), NULL, NULL);
    int count = (int)e->net->header->layer_count, *rows = POOL_NEW(m->pool, int, count);
    e->instance->step = count_rows;
    e->instance->user = rows;
    run_instance(m, e->net, e->instance);
    for (const rt_layer *l = e->net->layers; l < e->net->layers + count; l++)
        assert_int_equal(*rows++, rt_layer_tensors(e->net, l)[l->input_count].dim[RT_Y]);
    maker_free(m);
}

static void an_instance_one_byte_short_is_refused(void **state)
{
    (void)state;
    maker *m = maker_new(1, true);
    draw_mobile_net(m, 32);
    const tidlc_weights *w =
        exec_open(m->pool, compile_with(m, (compile_options){0}), NULL, NULL)->weights;
    size_t size;
    tidlc_instance *instance = NULL;
    tidlc_instance_size(w, 1, &size);
    assert_int_equal(
        tidlc_instance_init(pool_alloc(m->pool, size - 1, 1), size - 1, w, 1, &instance),
        TIDLC_ERROR_MEMORY);
    assert_null(instance);
    maker_free(m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_arena_is_near_the_largest_live_set),
        cmocka_unit_test(branches_are_finished_one_by_one),
        cmocka_unit_test(functions_and_sums_work_in_place),
        cmocka_unit_test(the_offered_budget_is_the_smallest),
        cmocka_unit_test(a_mobile_net_fits_a_tenth_and_repeats_no_row),
        cmocka_unit_test(an_instance_one_byte_short_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
