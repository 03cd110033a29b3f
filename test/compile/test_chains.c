/* However layers are chained and shared among workers, the bits stay the same. */
#include "graphs.h"

#include "compile/describe.h"

#define GRAPHS 150

static void bottleneck_runs_as_one_chain_into_a_concat(void **state)
{
    (void)state;
    maker *m = maker_new(1, true);
    ir_tensor *x = add_input(m, IR_SHAPE(1, 56, 140, 16));
    ir_tensor *parts[] = {add_conv(m, x, 8, 1, 1), add_bottleneck(m, x, 96, 24, 1)};
    add_output(m, add_conv(m, stored(m, ir_concat(m->g, parts, 2, 3)), 4, 3, 2));
    add_output(m, parts[0]->uses->node->out[0]);

    span chained = compile_with(m, (compile_options){0});
    const tidlc_net *net = net_open(m->pool, chained);
    assert_int_equal(net->header->layer_count, 5); /* so the concat copies nothing */
    const rt_chain *c = &net->chains[1];
    assert_int_equal(c->count, 3);
    const rt_layer *depthwise = &net->layers[c->first + 1];
    assert_int_equal(depthwise->kernel, RT_DEPTHWISE);
    const rt_tensor *t = rt_layer_tensors(net, depthwise);
    assert_in_range(t[0].ring, 3, 8);
    assert_in_range(t[1].ring, 1, 8);
    const rt_tensor *part = rt_layer_tensors(net, depthwise + 1) + 1;
    assert_int_equal(part->offset, 8);
    assert_int_equal(part->dim[RT_C], 24);
    assert_int_equal(part->stride[RT_X], 32);

    span plain = compile_with(m, (compile_options){.chains = CHAINS_NONE});
    assert_int_equal(tidlc_net_chain_count(net_open(m->pool, plain)), 5);
    span expected = run_net(m, plain, "reference", 1);
    for (int i = 0; tidlc_isa_name(i); i++)
        for (int threads = 1; threads <= 3; threads++)
            assert_same_bytes(run_net(m, chained, tidlc_isa_name(i), threads), expected);
    maker_free(m);
}

/* Outputs are never overwritten, so with every tensor among them nothing works in place. */
static span run_without_reuse(maker *m)
{
    int outputs = m->g->output_count;
    size_t size = 0;
    for (int i = 0; i < outputs; i++)
        size += ir_elements(&m->g->outputs[i].tensor->shape) * (m->fixed ? 1 : 4);
    IR_FOR_EACH(m->g, n)
        add_output(m, n->out[0]);
    span all =
        run_net(m, compile_with(m, (compile_options){.chains = CHAINS_NONE}), "reference", 1);
    while (m->g->output_count > outputs)
        m->g->outputs[--m->g->output_count].tensor->output_count--;
    return (span){all.data, size};
}

static void random_graphs_give_the_same_bits(void **state)
{
    (void)state;
    int chained = 0, isas = 0;
    while (tidlc_isa_name(isas))
        isas++;
    for (int seed = 0; seed < GRAPHS; seed++) {
        maker *m = maker_new(seed, seed % 4);
        draw_random_graph(m);
        span expected = run_without_reuse(m);
        for (int mode = CHAINS_FASTEST; mode <= CHAINS_LONGEST; mode++) {
            span net = compile_with(m, (compile_options){.chains = mode});
            for (int threads = 1; threads <= 3; threads++)
                assert_same_bytes(run_net(m, net, tidlc_isa_name((mode + threads) % isas), threads),
                                  expected);
            const rt_header *h = net_open(m->pool, net)->header;
            chained += (int)(h->layer_count - h->chain_count);
        }
        maker_free(m);
    }
    assert_true(chained > GRAPHS);
}

static void large_images_give_the_same_bits(void **state)
{
    (void)state;
    maker *m = maker_new(2, true);
    draw_mobile_net(m, 135);
    span expected = run_net(m, compile_with(m, (compile_options){.chains = CHAINS_NONE}), NULL, 1);
    span net = compile_with(m, (compile_options){0});
    assert_true(net_open(m->pool, net)->header->ring_bytes > 0);
    for (int threads = 1; threads <= 3; threads++)
        assert_same_bytes(run_net(m, net, NULL, threads), expected);
    maker_free(m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(bottleneck_runs_as_one_chain_into_a_concat),
                                       cmocka_unit_test(random_graphs_give_the_same_bits),
                                       cmocka_unit_test(large_images_give_the_same_bits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
