/* Fixed-width types and overflow-proof sizes for C89. The runtime also assumes two's complement,
 * arithmetic right shifts, and IEEE floats that are computed in single precision. */
#ifndef TIDLC_RUNTIME_TYPES_H
#define TIDLC_RUNTIME_TYPES_H

#include <stddef.h>

typedef unsigned char rt_u8;
typedef signed char rt_s8;
typedef unsigned short rt_u16;
typedef short rt_s16;
typedef unsigned int rt_u32;
typedef int rt_s32;
typedef char rt_widths_hold[sizeof(short) == 2 && sizeof(int) == 4 && sizeof(float) == 4 ? 1 : -1];

/* Instrumenting every inlined and unrolled copy of a kernel would take the compiler minutes. */
#if defined(RT_SANITIZED)
#define RT_INLINE static __attribute__((unused))
#elif defined(__GNUC__)
#define RT_INLINE static __inline__ __attribute__((always_inline, unused))
#else
#define RT_INLINE static
#endif

/* Exported C sets this to 0 for a net that computes in integers alone. */
#ifndef RT_REALS
#define RT_REALS 1
#endif

#define RT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define RT_CLAMP(x, low, high) RT_MIN(RT_MAX(x, low), high)
#define RT_DIVIDE_UP(a, b) (((a) + (b)-1) / (b))
#define RT_ROUND_UP(a, b) (RT_DIVIDE_UP(a, b) * (b))

#define RT_ALIGN 64
#define RT_TOO_LARGE 0x7fff0000U /* no size reaches this */

/* Sizes from a net are combined with these, which stick at RT_TOO_LARGE. */
RT_INLINE rt_u32 rt_times(rt_u32 a, rt_u32 b)
{
    return b && a > RT_TOO_LARGE / b ? RT_TOO_LARGE : a * b;
}

RT_INLINE rt_u32 rt_plus(rt_u32 a, rt_u32 b)
{
    return a > RT_TOO_LARGE || b > RT_TOO_LARGE - a ? RT_TOO_LARGE : a + b;
}

RT_INLINE rt_u8 *rt_align(void *memory)
{
    return (rt_u8 *)memory + (0 - (size_t)memory) % RT_ALIGN;
}

#endif
