/* For vector headers without masks: loads and stores of fewer than 16 bytes, in pieces. They first
 * define vi, vf and LANES, and later vb_load_parts and vb_store_parts. */
#ifndef TIDLC_RUNTIME_TUNED_PARTIAL_H
#define TIDLC_RUNTIME_TUNED_PARTIAL_H

#include <stdint.h>
#include <string.h>

typedef uint64_t v128 __attribute__((vector_size(16)));

RT_INLINE uint64_t load_upto8(const rt_u8 *p, int n)
{
    uint64_t all;
    uint32_t first, last;
    if (n >= 8) {
        memcpy(&all, p, 8);
        return all;
    }
    if (n < 4)
        return n > 0 ? p[0] | (uint32_t)p[n / 2] << 8 * (n / 2) | (uint32_t)p[n - 1] << 8 * (n - 1)
                     : 0;
    memcpy(&first, p, 4);
    memcpy(&last, p + n - 4, 4);
    return first | (uint64_t)last << 8 * (n - 4);
}

RT_INLINE void store_upto8(rt_u8 *p, uint64_t bytes, int n)
{
    if (n >= 8) {
        memcpy(p, &bytes, 8);
    } else if (n >= 4) {
        memcpy(p, &(uint32_t){(uint32_t)bytes}, 4);
        memcpy(p + n - 4, &(uint32_t){(uint32_t)(bytes >> 8 * (n - 4))}, 4);
    } else if (n > 0) {
        p[0] = (rt_u8)bytes;
        p[n / 2] = (rt_u8)(bytes >> 8 * (n / 2));
        p[n - 1] = (rt_u8)(bytes >> 8 * (n - 1));
    }
}

RT_INLINE v128 load_upto16(const rt_u8 *p, int n)
{
    v128 v;
    if (__builtin_expect(n < 16, 0))
        return (v128){load_upto8(p, n), load_upto8(p + 8, n - 8)};
    memcpy(&v, p, 16);
    return v;
}

RT_INLINE void store_upto16(rt_u8 *p, v128 v, int n)
{
    if (__builtin_expect(n >= 16, 1)) {
        memcpy(p, &v, 16);
    } else {
        store_upto8(p, v[0], n);
        store_upto8(p + 8, v[1], n - 8);
    }
}

RT_INLINE vi vb_load_parts(const rt_u8 *const *at, int parts, int n);
RT_INLINE void vb_store_parts(rt_u8 *const *at, vi v, int parts, int n);

RT_INLINE vf vf_load(const float *p, int n)
{
    return (vf)vb_load_parts((const rt_u8 *[]){(const rt_u8 *)p}, 1, RT_MIN(n, LANES) * 4);
}

RT_INLINE void vf_store(float *p, vf v, int n)
{
    vb_store_parts((rt_u8 *[]){(rt_u8 *)p}, (vi)v, 1, RT_MIN(n, LANES) * 4);
}

#endif
