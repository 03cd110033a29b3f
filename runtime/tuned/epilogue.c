#include "runtime/tuned/epilogue.h"

#include "runtime/lanes/maths.h"

/* A slab's lanes are in the order of vb_interleave: each 16 bytes give four to each vector. */
void rt_load_lanes(const lane_map *map, const rt_s32 *array, vi *words)
{
    for (int q = 0; q < 4 && !map->count; q++)
        words[q] = vi_load(array + map->first[q]);
    for (int byte = 0; byte < VBYTES && map->count; byte += 4) {
        int channel = byte & (VBYTES / map->parts - 1);
        memcpy((rt_s32 *)&words[byte / 4 % 4] + byte / 16 * 4,
               array + map->first[0] + (channel < map->count ? channel : 0), 16);
    }
}

RT_INLINE void load_words(const rt_job *job, rt_ref ref, const lane_map *map, vi *words)
{
    const rt_s32 *array = RT_ITEMS(job, rt_s32, ref);
    if (map->count) {
        rt_load_lanes(map, array, words);
        return;
    }
    UNROLL
    for (int q = 0; q < 4; q++)
        words[q] = vi_load(array + map->first[q]);
}

RT_INLINE void split_words(const vi *words, vi *high, vi *low)
{
    UNROLL
    for (int i = 0; i < 2; i++) {
        vi a = words[2 * i], b = words[2 * i + 1];
        high[i] = vi_pack(a >> 16, b >> 16);
        low[i] =
            vi_pack(vi_multiply(a, vi_set(1 << 16)) >> 16, vi_multiply(b, vi_set(1 << 16)) >> 16);
    }
}

void rt_load_epilogue(const rt_job *job, const rt_requant *r, const lane_map *map, epilogue *e)
{
    vi words[4], low[2];
    e->kind = r->kind;
    e->segment_bits = r->segment_bits;
    e->clamps = r->limits != 0;
    if (r->kind == RT_REAL)
        return;
    load_words(job, r->scale, map, words);
    split_words(words, e->multiplier, low);
    for (int q = 0; q < 4; q++)
        e->shift[q] = vi_shift_counts(words[q] & 31);
    if (r->limits) {
        load_words(job, r->limits, map, words);
        split_words(words, e->lift, low);
        e->low = vs_pack(low[0] & 0xff00ff, low[1] & 0xff00ff);
        e->high = vs_pack(vs_right(low[0], 8), vs_right(low[1], 8));
    }
    if (r->kind >= RT_LINEAR) {
        load_words(job, r->rest, map, words);
        split_words(words, e->residual, e->last);
    }
    if (r->kind >= RT_SLOPES) {
        load_words(job, r->gains, map, words);
        split_words(words, e->gain, e->negative_gain);
    }
    for (int i = 0; i < 3 && r->kind >= RT_EVEN; i++)
        e->curve[i] = vs_load_table(RT_ITEMS(job, rt_s16, r->curve) + i * RT_SEGMENTS);
}

void rt_finish_sums(const rt_job *job, const rt_tile *t, int index, const float *sums,
                    ptrdiff_t stride, bool whole)
{
    const rt_conv *p = job->params;
    const float *unit = RT_ITEMS(job, float, p->unit), *offset = RT_ITEMS(job, float, p->offset);
    _Alignas(VBYTES) float buffer[MOST_SUMS], spare[MOST_SUMS];
    float *values = rt_target(job->out, t, buffer);
    for (int c = 0; c < t->channels; c += LANES) {
        vf shift = vf_load(offset + index + c, LANES), factor = vf_set(1);
        if (unit)
            factor = vf_load(unit + index + c, LANES) * (job->in->gain ? job->in->gain->value : 1);
        for (ptrdiff_t k = 0, pixels = t->pixels, channels = t->channels; k < pixels; k++) {
            vf x = vf_load(sums + k * stride + c, LANES);
            vf_store(values + k * channels + c,
                     (whole ? vf_from_int(vf_bits(x)) : x) * factor + shift, (int)channels - c);
        }
    }
    rt_finish_tile(job, &p->finish, p->residual ? job->in + 1 : NULL, t, values, buffer, spare);
}
