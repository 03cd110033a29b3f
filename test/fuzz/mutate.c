/* Nets and FlatBuffers are made of aligned words, and inserting bytes only ruins their offsets. So
 * most changes to them replace a few words, by values that lie near a limit. */
#include "targets.h"

#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most) __attribute__((weak));

static uint32_t draw(uint32_t *state, uint32_t count)
{
    *state = *state * 1664525 + 1013904223;
    return (uint32_t)((uint64_t)*state * count >> 32);
}

static uint32_t changed(uint32_t word, uint32_t other, uint32_t *state)
{
    static const uint32_t limits[] = {0x7fffffff, 0x80000000, 0x7f800000, 0x7fc00000, 0x7f7fffff};
    switch (draw(state, 8)) {
    case 0: return word + draw(state, 9) - 4;
    case 1: return draw(state, 24);
    case 2: return draw(state, 2) ? word * 2 : word / 2;
    case 3: return (1U << draw(state, 32)) - draw(state, 2);
    case 4: return draw(state, 2) ? -word : -draw(state, 3);
    case 5: return limits[draw(state, COUNT_OF(limits))];
    case 6: return draw(state, 2);
    default: return other;
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    const char *target = getenv("FUZZ_TARGET");
    bool words = target && (!strcmp(target, "net") || !strcmp(target, "tflite"));
    uint32_t state = seed, count = (uint32_t)(size / 4), pair[2];
    if (LLVMFuzzerMutate && (!words || !draw(&state, 5)))
        return LLVMFuzzerMutate(data, size, most);
    size_t at = draw(&state, count);
    for (uint32_t edits = 1 + draw(&state, 2); count && edits; edits--) {
        memcpy(pair, data + 4 * at, 4);
        memcpy(pair + 1, data + 4 * (size_t)draw(&state, count), 4);
        *pair = changed(pair[0], pair[1], &state);
        memcpy(data + 4 * at, pair, 4);
        at = (at + draw(&state, 2 + draw(&state, 40))) % count;
    }
    return size;
}
