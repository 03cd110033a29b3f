/* Nets and FlatBuffers are made of aligned words, and inserting bytes only ruins their offsets. So
 * most changes to them replace a few words, by values that lie near a limit. */
#include "runtime/layers.h"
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

static uint32_t word_at(span net, size_t index)
{
    uint32_t word;
    memcpy(&word, net.data + index % (net.size / 4) * 4, 4);
    return word;
}

#define WORDS(type) ((uint32_t)sizeof(type) / 4)
#define FIELD(type, at, field) word_at(net, (at) + offsetof(type, field) / 4)

/* Most of a net is weights and notes. This finds a word that steers the runtime. */
static size_t structural_word(span net, uint32_t *state)
{
    size_t layer = FIELD(rt_header, 0, layers) +
                   (size_t)draw(state, FIELD(rt_header, 0, layer_count)) * WORDS(rt_layer);
    size_t chain = FIELD(rt_header, 0, chains) +
                   (size_t)draw(state, FIELD(rt_header, 0, chain_count)) * WORDS(rt_chain);
    uint32_t tensors = FIELD(rt_layer, layer, input_count) + 1;
    switch (draw(state, 12)) {
    case 0: return draw(state, WORDS(rt_header));
    case 1: return FIELD(rt_header, 0, ports) + draw(state, 2 * WORDS(rt_port));
    case 2: return layer + draw(state, WORDS(rt_layer));
    case 3: return chain + draw(state, WORDS(rt_chain));
    case 4:
    case 5:
    case 6:
    case 7:
        return FIELD(rt_layer, layer, params) + draw(state, 1 + draw(state, 2 * WORDS(rt_conv)));
    default: return FIELD(rt_layer, layer, tensors) + draw(state, tensors * WORDS(rt_tensor));
    }
}

/* A reference or an offset that leaves little room before the end of a section or of the arena. */
static uint32_t near_an_end(span net, uint32_t *state)
{
    uint32_t words = FIELD(rt_header, RT_WORDS, section_end);
    uint32_t halves = FIELD(rt_header, RT_HALVES, section_end);
    uint32_t ends[] = {words / 4, words / 4, (halves - words) / 2, (uint32_t)net.size - halves,
                       FIELD(rt_header, 0, arena_bytes)};
    return ends[draw(state, COUNT_OF(ends))] - draw(state, 1U << draw(state, 9));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    const char *target = getenv("FUZZ_TARGET");
    bool net = target && !strcmp(target, "net") && size >= sizeof(rt_header);
    bool words = net || (target && !strcmp(target, "tflite"));
    uint32_t state = seed, count = (uint32_t)(size / 4), pair[2];
    if (LLVMFuzzerMutate && (!words || !draw(&state, 8)))
        return LLVMFuzzerMutate(data, size, most);
    span all = {data, size};
    size_t at = net && draw(&state, 5) ? structural_word(all, &state) % count : draw(&state, count);
    for (uint32_t edits = 1 + draw(&state, 2); count && edits; edits--) {
        memcpy(pair, data + 4 * at, 4);
        memcpy(pair + 1, data + 4 * (size_t)draw(&state, count), 4);
        *pair =
            net && !draw(&state, 8) ? near_an_end(all, &state) : changed(pair[0], pair[1], &state);
        memcpy(data + 4 * at, pair, 4);
        at = (at + draw(&state, 2 + draw(&state, 40))) % count;
    }
    return size;
}
