#include "base/halves.h"

#include <math.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

typedef union {
    float value;
    uint32_t bits;
} single;

/* In a float's fields, a half's magnitude is 2^112 too small, subnormals included. */
float half_to_float(uint16_t bits)
{
    const uint32_t size = bits & 0x7fffU, special = 0 - (uint32_t)(size >= 0x7c00);
    single f = {.bits = size << 13 | (special & 0x7f800000U)};
    f.value *= 0x1p112F;
    f.bits |= (bits & 0x8000U) << 16;
    return f.value;
}

#ifdef __x86_64__
/* An image's worth of the portable loop would add a twentieth to a small net's time. Every
 * processor with AVX2 has F16C. Returns how many are done. */
__attribute__((target("avx,f16c"))) static size_t by_f16c(const void *halves, size_t count,
                                                          float *reals)
{
    /* Backwards, so that the rows that a net reads first are the last to have been in the cache. */
    for (size_t i = count / 8; i--;)
        _mm256_storeu_ps(reals + 8 * i,
                         _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)halves + i)));
    return count / 8 * 8;
}
#endif

void halves_to_floats(const void *halves, size_t count, float *reals)
{
    size_t i = 0;
#ifdef __x86_64__
    i = __builtin_cpu_supports("avx2") ? by_f16c(halves, count, reals) : 0;
#endif
    for (; i < count; i++) {
        uint16_t bits;
        memcpy(&bits, (const uint8_t *)halves + 2 * i, sizeof bits);
        reals[i] = half_to_float(bits);
    }
}

void halves_from_floats(const float *reals, size_t count, uint16_t *halves)
{
    for (size_t i = 0; i < count; i++) {
        const uint32_t all = (single){reals[i]}.bits, size = all & 0x7fffffff;
        /* Beside 0.5, a float's last place is a subnormal half's. */
        const uint32_t small = (single){fabsf(reals[i]) + 0.5F}.bits - 0x3f000000;
        const uint32_t usual = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
        const uint32_t tiny = 0 - (uint32_t)(size < 0x38800000); /* a mask, so that it vectorizes */
        const uint32_t half =
            (small & tiny) | (MIN(usual, 0x7c00) & ~tiny) | (uint32_t)(size > 0x7f800000) << 9;
        halves[i] = (uint16_t)(half | (all >> 16 & 0x8000));
    }
}
