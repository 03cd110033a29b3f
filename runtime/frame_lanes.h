/* Eight 16-bit lanes for the camera path: in the vectors that every x86-64 and 64-bit Arm processor
 * has, so that nothing is chosen at run time, and otherwise in plain C. */
#ifndef TIDLC_RUNTIME_FRAME_LANES_H
#define TIDLC_RUNTIME_FRAME_LANES_H

#include "types.h"

#if defined(__SSE2__)
#include <emmintrin.h>

typedef __m128i octet;
#define OCTET_ALL(value) _mm_set1_epi16((short)(value))
#define OCTET_LOAD(from) _mm_loadu_si128((const octet *)(const void *)(from))
#define OCTET_STORE(to, a) _mm_storeu_si128((octet *)(void *)(to), a)
#define OCTET_BYTES(from)                                                                          \
    _mm_unpacklo_epi8(_mm_setzero_si128(), _mm_loadl_epi64((const octet *)(const void *)(from)))
#define OCTET_ADD_HIGH(sum, a, b) _mm_add_epi16(sum, _mm_mulhi_epu16(a, b))
#define OCTET_HALVE(a) _mm_srli_epi16(a, 1)
#define OCTET_ZIP(a, b, high) ((high) ? _mm_unpackhi_epi16(a, b) : _mm_unpacklo_epi16(a, b))

#elif defined(__aarch64__) && defined(__AARCH64EL__)
#include <arm_neon.h>

typedef uint16x8_t octet;
#define OCTET_ALL(value) vdupq_n_u16((rt_u16)(value))
#define OCTET_LOAD(from) vld1q_u16((const rt_u16 *)(from))
#define OCTET_STORE(to, a) vst1q_u16((rt_u16 *)(to), a)
#define OCTET_BYTES(from) vshll_n_u8(vld1_u8(from), 8)
#define OCTET_ADD_HIGH(sum, a, b)                                                                  \
    vaddq_u16(sum, vuzp2q_u16(vreinterpretq_u16_u32(vmull_u16(vget_low_u16(a), vget_low_u16(b))),  \
                              vreinterpretq_u16_u32(vmull_high_u16(a, b))))
#define OCTET_HALVE(a) vshrq_n_u16(a, 1)
#define OCTET_ZIP(a, b, high) ((high) ? vzip2q_u16(a, b) : vzip1q_u16(a, b))

#else
#include <string.h>

typedef struct {
    rt_u16 lane[8];
} octet;

#define OCTET_FUNCTION(name, parameters, value)                                                    \
    RT_INLINE octet name parameters                                                                \
    {                                                                                              \
        octet r;                                                                                   \
        int i;                                                                                     \
        for (i = 0; i < 8; i++)                                                                    \
            r.lane[i] = (rt_u16)(value);                                                           \
        return r;                                                                                  \
    }

OCTET_FUNCTION(OCTET_ALL, (int value), value)
OCTET_FUNCTION(OCTET_LOAD, (const void *from), ((const rt_u16 *)from)[i])
OCTET_FUNCTION(OCTET_BYTES, (const rt_u8 *from), from[i] << 8)
OCTET_FUNCTION(OCTET_ADD_HIGH, (octet sum, octet a, octet b),
               sum.lane[i] + ((rt_u32)a.lane[i] * b.lane[i] >> 16))
OCTET_FUNCTION(OCTET_HALVE, (octet a), a.lane[i] >> 1)
OCTET_FUNCTION(OCTET_ZIP, (octet a, octet b, int high),
               i & 1 ? b.lane[4 * high + i / 2] : a.lane[4 * high + i / 2])

RT_INLINE void OCTET_STORE(void *to, octet a)
{
    memcpy(to, a.lane, sizeof a.lane);
}
#endif

/* Written out, so that the values stay in registers at any level of optimization. */
#define EACH_OF_8(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7)

/* Transposes 8 by 8 values, whose rows lie these many values apart. */
RT_INLINE void octet_transpose(const void *from, int from_step, void *to, int to_step)
{
    octet a[8], b[8];
#define GET(i) a[i] = OCTET_LOAD((const rt_u16 *)from + i * from_step);
#define TO_B(i) b[i] = OCTET_ZIP(a[i / 2], a[i / 2 + 4], i % 2);
#define TO_A(i) a[i] = OCTET_ZIP(b[i / 2], b[i / 2 + 4], i % 2);
#define PUT(i) OCTET_STORE((rt_u16 *)to + i * to_step, b[i]);
    EACH_OF_8(GET) EACH_OF_8(TO_B) EACH_OF_8(TO_A) EACH_OF_8(TO_B) EACH_OF_8(PUT)
#undef GET
#undef TO_B
#undef TO_A
#undef PUT
}

#endif
