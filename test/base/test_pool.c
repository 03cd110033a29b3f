/* Pools, unwinding and workers. */
#include "base/workers.h"

#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static context ctx;

static void note_a(void *log)
{
    text_append(log, "a", 1);
}

static void note_b(void *log)
{
    text_append(log, "b", 1);
}

static void children_and_deferred_calls_end_newest_first(void **state)
{
    text log = {.pool = *state};
    pool *parent = pool_new(*state), *early = pool_new(parent);
    pool_defer(early, note_b, &log);
    pool_defer(parent, note_a, &log);
    pool_defer(pool_new(parent), note_b, &log);
    pool_free(early);
    assert_string_equal(log.chars, "b");
    pool_free(parent);
    assert_string_equal(log.chars, "bba");
}

static void blocks_are_zero_and_aligned(void **state)
{
    static const char zeros[300];
    for (size_t size = 256; size <= sizeof zeros; size++) {
        void *block = pool_alloc(*state, size, 1);
        assert_int_equal((uintptr_t)block % 64, 0);
        assert_memory_equal(block, zeros, size);
        pool_release(memset(block, 1, size));
    }
}

static void arrays_keep_their_items_as_they_grow(void **state)
{
    int *items = NULL, count = 0;
    for (int i = 0; i < 1000; i++)
        *POOL_PUSH(*state, items, count) += i;
    for (int i = 0; i < count; i++)
        assert_int_equal(items[i], i);
}

static void overflow(void *p)
{
    pool_alloc(p, SIZE_MAX / 2 + 2, 2);
}

static void add_to_message(void *p)
{
    tidlc_status status = ctx_try(&ctx, overflow, p);
    ctx_fail(&ctx, status, "a.onnx: %s", ctx.message);
}

static void failures_unwind_to_the_innermost_try(void **state)
{
    assert_int_equal(ctx_try(&ctx, add_to_message, *state), TIDLC_ERROR_MEMORY);
    assert_string_equal(ctx.message, "a.onnx: out of memory");
    assert_null(ctx.handler);
}

static void say_too_much(void *unused)
{
    (void)unused;
    ctx_fail(&ctx, TIDLC_ERROR_INVALID, "%20000s", "");
}

static void a_long_message_shows_its_cut(void **state)
{
    assert_int_equal(ctx_try(&ctx, say_too_much, *state), TIDLC_ERROR_INVALID);
    assert_string_equal(ctx.message + sizeof ctx.message - sizeof "...", "...");
}

static void count_call(void *calls, int worker)
{
    ((int *)calls)[worker]++;
}

static void each_worker_runs_once_for_each_job(void **state)
{
    workers *w = workers_new(*state, 4);
    int calls[4] = {0};
    for (int job = 0; job < 500; job++)
        workers_run(w, count_call, calls, job % 5);
    workers_run(NULL, count_call, calls, 1);
    assert_memory_equal(calls, ((int[]){401, 300, 200, 100}), sizeof calls);
}

static int set_up(void **state)
{
    *state = pool_root(&ctx);
    return 0;
}

static int tear_down(void **state)
{
    pool_free(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(children_and_deferred_calls_end_newest_first),
        cmocka_unit_test(blocks_are_zero_and_aligned),
        cmocka_unit_test(arrays_keep_their_items_as_they_grow),
        cmocka_unit_test(failures_unwind_to_the_innermost_try),
        cmocka_unit_test(a_long_message_shows_its_cut),
        cmocka_unit_test(each_worker_runs_once_for_each_job),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
