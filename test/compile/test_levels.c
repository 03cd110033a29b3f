/* Plans for devices: the host's bits, and the DDR traffic that was promised. */
#include "graphs.h"

#include "compile/traffic.h"

#include <string.h>

typedef struct {
    void *levels[TIDLC_LEVEL_COUNT];
    size_t sizes[TIDLC_LEVEL_COUNT];
    size_t ddr_bytes;
    size_t touched; /* operands that kernels had outside the chip */
} board;

/* By address, not by what the runtime says. */
static int level_at(const board *b, const void *address)
{
    for (int level = TIDLC_LEVEL_MSMC; level <= TIDLC_LEVEL_L2; level++)
        if ((uintptr_t)address - (uintptr_t)b->levels[level] < b->sizes[level])
            return level;
    return TIDLC_LEVEL_DDR;
}

static void dma(void *user, const tidlc_copy *c)
{
    board *b = user;
    assert_int_equal(level_at(b, c->from), c->from_level);
    assert_int_equal(level_at(b, c->to), c->to_level);
    assert_true((c->from_level == TIDLC_LEVEL_DDR) != (c->to_level == TIDLC_LEVEL_DDR));
    for (ptrdiff_t row = 0; row < (ptrdiff_t)c->rows; row++)
        memcpy((char *)c->to + row * c->to_pitch, (const char *)c->from + row * c->from_pitch,
               c->row_bytes);
    b->ddr_bytes += c->rows * c->row_bytes;
}

static void watch_step(const tidlc_instance *instance, int index, const rt_job *job, int fresh)
{
    board *b = instance->copy_user;
    for (int i = 0; !job->net->layers[index].transfer && i <= job->input_count; i++)
        b->touched += level_at(b, job->in[i].base) == TIDLC_LEVEL_DDR;
    rt_step_on_chip(instance, index, job, fresh);
}

typedef struct {
    const tidlc_net *net;
    net_description d;
    size_t copied, touched;
} outcome;

static outcome run_on_device(maker *m, compile_options o, span expected)
{
    const exec *e = exec_open(m->pool, compile_with(m, o), NULL, NULL);
    board b = {0};
    size_t size;
    tidlc_instance *instance;
    assert_int_equal(tidlc_instance_level_sizes(e->weights, &size, b.sizes), TIDLC_OK);
    for (int i = 0; i < TIDLC_LEVEL_COUNT; i++) {
        b.levels[i] = b.sizes[i] ? memset(pool_alloc(m->pool, b.sizes[i], 1), 7, b.sizes[i]) : NULL;
        if (i != TIDLC_LEVEL_DDR)
            assert_in_range(b.sizes[i], 0, o.device->kilobytes[i] * 1024);
    }
    void *memory = pool_alloc(m->pool, size, 1);
    for (int i = 0; i < TIDLC_LEVEL_COUNT; i++) {
        if (!b.sizes[i])
            continue;
        b.sizes[i]--;
        assert_int_equal(
            tidlc_instance_init_levels(memory, size, e->weights, b.levels, b.sizes, &instance),
            TIDLC_ERROR_MEMORY);
        b.sizes[i]++;
    }
    assert_int_equal(
        tidlc_instance_init_levels(memory, size, e->weights, b.levels, b.sizes, &instance),
        TIDLC_OK);
    tidlc_instance_set_copy(instance, dma, &b);
    instance->step = watch_step;
    for (int run = 0; run < 2; run++) { /* the first also loads the weights that stay */
        b.ddr_bytes = 0;
        assert_same_bytes(run_instance(m, e->net, instance), expected);
    }
    assert_same_bytes(run_instance(m, e->net, e->instance), expected); /* one block, and memcpy */

    outcome result = {e->net, net_describe(m->pool, e->net), b.ddr_bytes, b.touched};
    assert_int_equal(net_traffic(e->net, &result.d).copied_bytes, b.ddr_bytes);
    return result;
}

static void random_graphs_run_on_small_devices(void **state)
{
    (void)state;
    int spilled = 0, tiled = 0;
    for (int seed = 0; seed < 300; seed++) {
        maker *m = maker_new(seed, seed % 4);
        draw_random_graph(m);
        span expected = run_net(m, compile_with(m, (compile_options){0}), NULL, 1);
        device d = {"small", {0, draw(m, 0, 1) * draw(m, 1, 40), draw(m, 1, 16)}, 8, 100, 100, 1,
                    seed % 3};
        compile_options o = {
            .device = &d, .ddr_layers = &(int){1}, .ddr_layer_count = seed % 5 == 0};
        const tidlc_net *net = run_on_device(m, o, expected).net;
        spilled += net->header->arena_bytes > 0;
        for (rt_u32 i = 0; i < net->header->layer_count; i++) {
            const rt_staging *s = rt_items(net, net->layers[i].staging, 4);
            tiled += s && s->blocks;
        }
        maker_free(m);
    }
    assert_true(spilled > 30 && tiled > 10);
}

static void a_mobile_net_moves_only_what_it_must(void **state)
{
    (void)state;
    maker *m = maker_new(1, true);
    draw_mobile_net(m, 224);
    span expected = run_net(m, compile_with(m, (compile_options){0}), NULL, 1);
    size_t ports = 224 * 224 * 3 + 100, weights = 0;
    device d = {"AM62A", {0, 1024, 224}, 32, 1000, 3200, 1, true};
    outcome o = run_on_device(m, (compile_options){.device = &d}, expected);
    assert_int_equal(o.copied, ports);
    assert_int_equal(o.touched, 0);

    d.keeps_weights = false;
    o = run_on_device(m, (compile_options){.device = &d}, expected);
    for (const rt_layer *l = o.net->layers; l < o.net->layers + o.net->header->layer_count; l++)
        weights += l->staging ? rt_measure_staging(o.net, l, &(rt_conv_sizes){0}) : 0;
    assert_int_equal(o.copied, ports + weights);

    /* Layer 4 is the largest tensor: it is written to DDR and read back, once. */
    o = run_on_device(m, (compile_options){.device = &d, .ddr_layers = &(int){4}, 1}, expected);
    assert_int_equal(o.copied, ports + weights + 2 * 112 * 112 * 96);
    assert_int_equal(o.touched, 0);
    assert_string_equal(output_placement(o.net, &o.d, &o.d.layers[3]), "DDR");
    assert_true(layer_traffic(o.net, &o.d, &o.d.layers[3]).microseconds >=
                112 * 112 * 96 / 12800.0);
    maker_free(m);
}

static void weights_larger_than_the_chip_pass_once(void **state)
{
    (void)state;
    maker *m = maker_new(1, true);
    add_output(m, add_conv(m, add_input(m, IR_SHAPE(1, 8, 8, 128)), 256, 3, 1));
    span expected = run_net(m, compile_with(m, (compile_options){0}), NULL, 1);
    device d = {"small", {0, 0, 64}, 32, 1000, 3200, 1, true};
    outcome o = run_on_device(m, (compile_options){.device = &d}, expected);
    assert_int_equal(o.copied, 8 * 8 * (128 + 256) + 9 * 128 * 256);
    assert_string_equal(weight_placement(o.net, &o.d, o.d.layers), "L2 tiles");
    maker_free(m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_graphs_run_on_small_devices),
                                       cmocka_unit_test(a_mobile_net_moves_only_what_it_must),
                                       cmocka_unit_test(weights_larger_than_the_chip_pass_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
