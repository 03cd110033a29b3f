/* Runs one input with each set of kernels in this build, and compares every layer with the host.
 * Leave this file out of a product. */
#include "model.h"

#include "runtime/objects.h"
#include "selftest_data.h"

#include <stdio.h>

static unsigned char arena[MODEL_ARENA_BYTES];
static rt_u32 sums[TEST_LAYER_COUNT + 1];

static int say(const char *isa, const char *what, const char *detail)
{
    fputs(isa, stdout);
    fputs(what, stdout);
    puts(detail);
    return 1;
}

static int fails(const char *isa)
{
    tidlc_instance *instance;
    tidlc_status status = model_init(arena, sizeof arena, isa, &instance);
    int i;
    if (!status) {
        rt_watch_layers(instance, sums);
        status = model_run(instance, test_inputs, test_outputs);
    }
    if (status)
        return say(isa, " kernels: FAILED: ", tidlc_status_text(status));
    for (i = 0; i < TEST_LAYER_COUNT; i++)
        if (sums[i] != test_layers[i].sum)
            return say(isa, " kernels: FAILED: the first layer that differs is ",
                       test_layers[i].name);
    return !say(isa, " kernels: ", "every layer matches the host");
}

int main(void)
{
    int failures = 0, i;
    for (i = 0; tidlc_isa_name(i); i++)
        failures += fails(tidlc_isa_name(i));
    return failures != 0;
}
