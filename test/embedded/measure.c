/* One inference of an exported net with the kernels that ISA names, in all the memory that a
 * product would have. Prints the deepest stack. */
#include "model.h"

#include <stdio.h>

#define PAINTED 8192
#define PAINT 0xa5

static unsigned char arena[MODEL_ARENA_BYTES];
static int input[MODEL_INPUT_0_BYTES / 4 + 1], output[MODEL_OUTPUT_0_BYTES / 4 + 1];

/* Paints the stack below the caller, or finds how much of that was written since. */
static __attribute__((noinline)) unsigned touch_stack(int paints)
{
    volatile unsigned char stack[PAINTED];
    unsigned i;
    for (i = 0; i < PAINTED && (paints || stack[i] == PAINT); i++)
        stack[i] = PAINT;
    return PAINTED - i;
}

int main(void)
{
    const void *const inputs[] = {input};
    void *const outputs[] = {output};
    tidlc_instance *instance;
    char line[] = "stack 0000";
    unsigned depth, i;
    touch_stack(1);
    if (model_init(arena, sizeof arena - 1, ISA, &instance) != TIDLC_ERROR_MEMORY ||
        model_init(arena, sizeof arena, ISA, &instance) || model_run(instance, inputs, outputs))
        return 1;
    for (depth = touch_stack(0), i = sizeof line - 2; depth; depth /= 10)
        line[i--] = (char)('0' + depth % 10);
    return puts(line) < 0;
}
