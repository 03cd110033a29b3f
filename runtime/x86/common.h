/* What the x86 vector headers share. They first define VBYTES, vi, vf, the register type vm,
 * REPEAT16, and X(name), an intrinsic of their width. See tuned/tuned.h for what the names mean. */
#ifndef TIDLC_RUNTIME_X86_COMMON_H
#define TIDLC_RUNTIME_X86_COMMON_H

#define LANES (VBYTES / 4)
#define DOT_FLIP 0

#define X2(name, a, b) ((vi)X(name)((vm)(a), (vm)(b)))

#define vb_repeat16(p) ((vi)REPEAT16(_mm_loadu_si128((const void *)(p))))
#define vf_set(x) ((vf)X(set1_ps)(x))
#define vf_sqrt(v) ((vf)X(sqrt_ps)(v))
#define vf_min(a, b) ((vf)X(min_ps)(a, b))
#define vf_max(a, b) ((vf)X(max_ps)(a, b))
#define vf_fused(a, b, c) ((vf)X(fmadd_ps)(a, b, c))
#define vf_from_int(v) ((vf)X(cvtepi32_ps)((vm)(v)))
#define vf_bits(v) ((vi)(v))
#define vf_from_bits(v) ((vf)(v))

#define vi_set(x) ((vi)X(set1_epi32)(x))
#define vi_add(a, b) X2(add_epi32, a, b)
#define vi_multiply(a, b) X2(mullo_epi32, a, b)
#define vi_min(a, b) X2(min_epi32, a, b)
#define vi_max(a, b) X2(max_epi32, a, b)
#define vi_shift_counts(v) (v)
#define vi_shift(v, counts) X2(srav_epi32, v, counts)
#define vi_pack(a, b) X2(packs_epi32, a, b)
#define vi_pairs(w) (w)
#define vi_add_product vi_dot_pair
#define vi_dot_pairs vi_dot_pair
#define vs_interleave(a, b, high) vb_zip(a, b, 2, high)

#define vs_set(x) ((vi)X(set1_epi16)((short)(x)))
#define vs_add(a, b) X2(adds_epi16, a, b)
#define vs_add_wrapping(a, b) X2(add_epi16, a, b)
#define vs_subtract(a, b) X2(sub_epi16, a, b)
#define vs_multiply15(a, b) X2(mulhrs_epi16, a, b)
#define vs_abs(v) ((vi)X(abs_epi16)((vm)(v)))
#define vs_min(a, b) X2(min_epi16, a, b)
#define vs_max(a, b) X2(max_epi16, a, b)
#define vs_left(v, count) ((vi)X(slli_epi16)((vm)(v), count))
#define vs_right(v, count) ((vi)X(srli_epi16)((vm)(v), count))
#define vs_pack(a, b) X2(packus_epi16, a, b)

#define vb_min(a, b) X2(min_epu8, a, b)
#define vb_max(a, b) X2(max_epu8, a, b)
#define vb_shuffle(v, indices) X2(shuffle_epi8, v, indices)

RT_INLINE vi vi_load(const void *p)
{
    return (vi)X(loadu_ps)(p);
}

#define vi_dot_word vi_dot
#define vf_of_word vf_from_bits

RT_INLINE vi vi_load_word(const void *p)
{
    rt_s32 word;
    __builtin_memcpy(&word, p, 4);
    return vi_set(word);
}

RT_INLINE void vi_store(void *p, vi v)
{
    X(storeu_ps)(p, (vf)v);
}

RT_INLINE vi vb_lookup(const rt_u8 *table, vi bytes)
{
    /* Each sixteenth of the table answers for its own bytes, and gives 0 for the others. */
    vi result = vi_set(0);
    for (int i = 0; i < 256; i += 16) {
        vi within = X2(adds_epu8, bytes ^ vs_set(i * 0x101), vi_set(0x70707070));
        result |= vb_shuffle(vb_repeat16(table + i), within);
    }
    return result;
}

RT_INLINE vi vb_zip(vi a, vi b, int size, int high)
{
    switch (size) {
    case 1: return high ? X2(unpackhi_epi8, a, b) : X2(unpacklo_epi8, a, b);
    case 2: return high ? X2(unpackhi_epi16, a, b) : X2(unpacklo_epi16, a, b);
    default: return high ? X2(unpackhi_epi32, a, b) : X2(unpacklo_epi32, a, b);
    }
}

#endif
