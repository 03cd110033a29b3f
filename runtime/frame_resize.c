/* A band is filtered down the frame, turned so that each column's rows lie together, and filtered
 * across. Both passes are then one weight times a vector of 16-bit values. */
#include "frame_resize.h"

#include "frame_lanes.h"

#define RUN 64      /* source bytes that are filtered down at a time */
#define SPAN 256    /* source columns of a strip, besides the taps of one column */
#define FEW_TAPS 32 /* up to here, products that lose their low halves add up closely enough */

static int most_taps(const rt_frame_axis *a)
{
    return 2 * RT_DIVIDE_UP(a->source, a->resized) + 1;
}

/* The triangle around input pixel `at`, in units of 1 / (2 * resized) source pixels. */
static long tap_height(const rt_frame_axis *a, int at, int tap)
{
    long distance = (2L * tap + 1) * a->resized - (2L * (at + a->offset) + 1) * a->source;
    return 2L * RT_MAX(a->source, a->resized) - (distance < 0 ? -distance : distance);
}

static rt_taps find_taps(const rt_frame_axis *a, int at)
{
    rt_taps r;
    r.first = (int)((2L * (at + a->offset) + 1) * a->source / (2L * a->resized));
    r.count = 1;
    for (; r.first && tap_height(a, at, r.first - 1) > 0; r.count++)
        r.first--;
    while (r.first + r.count < a->source && tap_height(a, at, r.first + r.count) > 0)
        r.count++;
    return r;
}

/* Rounding the running sum, not each weight, makes the total exactly 0xffff. */
static rt_taps weigh_taps(const rt_frame_axis *a, int at, rt_u16 *weights)
{
    rt_taps r = find_taps(a, at);
    rt_u32 total = 0, sum = 0, given = 0;
    int t, shift = 0;
    for (t = 0; t < r.count; t++)
        total += (rt_u32)tap_height(a, at, r.first + t);
    for (; total > 0xffff; total >>= 1)
        shift++;
    for (t = 0; t < r.count; t++) {
        sum += (rt_u32)tap_height(a, at, r.first + t);
        weights[t] = (rt_u16)(((sum >> shift) * 0xffff + total / 2) / total - given);
        given += weights[t];
    }
    return r;
}

/* What a sum of that many high halves lacks on average. */
RT_INLINE octet lost_halves(int count)
{
    return OCTET_ALL(count / 2 + 1);
}

/* To 8 fraction bits. Tap t reads row (taps.first + t) >> halved. */
RT_INLINE void filter_down(const rt_u8 *plane, size_t pitch, int halved, rt_taps taps,
                           const rt_u16 *weights, rt_u16 *out)
{
    octet sums[RUN / 8];
    int t;
#define START(i) sums[i] = lost_halves(taps.count);
#define ADD(i) sums[i] = OCTET_ADD_HIGH(sums[i], OCTET_BYTES(row + 8 * i), weight);
#define FINISH(i) OCTET_STORE(out + 8 * i, sums[i]);
    EACH_OF_8(START)
    for (t = 0; t < taps.count; t++) {
        const rt_u8 *row = plane + (size_t)((taps.first + t) >> halved) * pitch;
        octet weight = OCTET_ALL(weights[t]);
        EACH_OF_8(ADD)
    }
    EACH_OF_8(FINISH)
}

/* The same in 32 bits, for any number of taps and a run of any length. */
static void filter_down_wide(const rt_u8 *plane, size_t pitch, int halved, rt_taps taps,
                             const rt_u16 *weights, int length, rt_u16 *out)
{
    rt_u32 sums[RUN] = {0};
    int t, i;
    for (t = 0; t < taps.count; t++) {
        const rt_u8 *row = plane + (size_t)((taps.first + t) >> halved) * pitch;
        for (i = 0; i < length; i++)
            sums[i] += (rt_u32)row[i] * weights[t];
    }
    for (i = 0; i < RUN; i++)
        out[i] = (rt_u16)((sums[i] + 0xff) >> 8);
}

/* The last run overlaps the one before it, so that nothing past the frame is read. */
static void fill_line(const rt_resizer *r, const rt_u8 *plane, int halved, int length, rt_u16 *line)
{
    const int taps = most_taps(&r->g.y), run = RT_MIN(length, RUN);
    rt_u16 rows[RT_BAND][RUN];
    int done, y, i;
    for (done = 0; done < length; done += RUN) {
        int start = RT_MIN(done, length - run);
        for (y = 0; y < RT_BAND; y++) {
            const rt_u16 *weights = r->row_weights + y * taps;
            if (taps <= FEW_TAPS && run == RUN)
                filter_down(plane + start, r->pitch, halved, r->rows[y], weights, rows[y]);
            else
                filter_down_wide(plane + start, r->pitch, halved, r->rows[y], weights, run,
                                 rows[y]);
        }
        for (i = 0; i < run; i += 8)
            octet_transpose(&rows[0][i], RUN, line + (start + i) * RT_BAND, RT_BAND);
    }
}

/* Where a strip's source columns are in the line: column x of plane k at planes[k] + x * step, with
 * x under `chroma_mask` for all but the first plane. */
typedef struct {
    const rt_u16 *planes[3];
    int step, chroma_mask;
} line_view;

RT_INLINE void filter_across(line_view v, rt_taps taps, const rt_u16 *weights, rt_strip *out,
                             int at)
{
    octet a = lost_halves(taps.count), b = a, c = a;
    size_t x;
    for (x = (size_t)taps.first; x < (size_t)taps.first + taps.count; x++) {
        octet weight = OCTET_ALL(*weights++);
        size_t chroma = (x & (size_t)v.chroma_mask) * v.step;
        a = OCTET_ADD_HIGH(a, OCTET_LOAD(v.planes[0] + x * v.step), weight);
        b = OCTET_ADD_HIGH(b, OCTET_LOAD(v.planes[1] + chroma), weight);
        c = OCTET_ADD_HIGH(c, OCTET_LOAD(v.planes[2] + chroma), weight);
    }
    OCTET_STORE(out->plane[0] + at, OCTET_HALVE(a));
    OCTET_STORE(out->plane[1] + at, OCTET_HALVE(b));
    OCTET_STORE(out->plane[2] + at, OCTET_HALVE(c));
}

static void filter_across_wide(line_view v, rt_taps taps, const rt_u16 *weights, rt_strip *out,
                               int at)
{
    int k, t, y;
    for (k = 0; k < 3; k++) {
        for (y = 0; y < RT_BAND; y++) {
            rt_u32 sum = 0xffff;
            for (t = 0; t < taps.count; t++)
                sum += (rt_u32)
                           v.planes[k][((taps.first + t) & (k ? v.chroma_mask : ~0)) * v.step + y] *
                       weights[t];
            out->plane[k][at + y] = (rt_s16)(sum >> (24 - RT_LEVEL_BITS));
        }
    }
}

/* By format: a pixel's bytes, those that it has in all planes, and where R, G and B or Y, U and V
 * begin. NV12's chroma follows its luma. */
static const struct {
    int step, bytes, starts[3];
} formats[] = {
    {3, 3, {0, 1, 2}}, {3, 3, {2, 1, 0}}, {1, 1, {0}}, {1, 2, {0, 0, 1}}, {2, 2, {0, 1, 3}}};

int rt_resizer_strip(const rt_resizer *r, int x, rt_strip *out)
{
    const tidlc_frame *f = r->frame;
    const rt_taps *columns = r->columns + x;
    const rt_u8 *data = (const rt_u8 *)f->data;
    const int yuv = rt_frame_is_yuv(f), nv12 = f->format == TIDLC_FRAME_NV12;
    const int step = formats[f->format].step, from = columns->first & ~yuv;
    const int weight_step = most_taps(&r->g.x);
    int width = RT_MIN(r->g.x.count - x, RT_STRIP), span, i, k;
    line_view view;
    while ((span = ((columns[width - 1].first + columns[width - 1].count + yuv) & ~yuv) - from) >
           r->room)
        width--;

    fill_line(r, data + from * step, 0, span * step, r->line);
    if (nv12)
        fill_line(r, (f->chroma ? (const rt_u8 *)f->chroma : data + r->pitch * f->height) + from, 1,
                  span, r->line + span * RT_BAND);
    for (k = 0; k < 3; k++)
        view.planes[k] =
            r->line + (formats[f->format].starts[k] + (k && nv12 ? span : 0)) * RT_BAND;
    view.step = step * RT_BAND;
    view.chroma_mask = ~yuv;
    for (i = 0; i < width; i++) {
        const rt_u16 *weights = r->column_weights + (size_t)(x + i) * weight_step;
        rt_taps taps = columns[i];
        taps.first -= from;
        if (weight_step <= FEW_TAPS)
            filter_across(view, taps, weights, out, i * RT_BAND);
        else
            filter_across_wide(view, taps, weights, out, i * RT_BAND);
    }
    return width;
}

void rt_resizer_band(rt_resizer *r, int y)
{
    const rt_frame_axis *a = &r->g.y;
    int i;
    for (i = 0; i < RT_BAND; i++)
        r->rows[i] = weigh_taps(a, RT_MIN(y + i, a->first + a->count - 1),
                                r->row_weights + i * most_taps(a));
}

static void *take(rt_u8 *scratch, size_t *used, size_t count, size_t size)
{
    void *start = scratch ? scratch + *used : NULL;
    *used += RT_ROUND_UP(count * size, 16);
    return start;
}

size_t rt_resizer_init(rt_resizer *r, rt_u8 *scratch)
{
    const rt_frame_axis *a = &r->g.x;
    size_t used = 0, taps = (size_t)most_taps(a);
    int i;
    r->room = RT_MIN(a->source, SPAN + 2 * most_taps(a));
    r->columns = (rt_taps *)take(scratch, &used, (size_t)a->count, sizeof(rt_taps));
    r->column_weights = (rt_u16 *)take(scratch, &used, a->count * taps, sizeof(rt_u16));
    r->row_weights =
        (rt_u16 *)take(scratch, &used, (size_t)most_taps(&r->g.y), RT_BAND * sizeof(rt_u16));
    r->line = (rt_u16 *)take(scratch, &used, (size_t)r->room * formats[r->frame->format].bytes + 8,
                             RT_BAND * sizeof(rt_u16));
    for (i = 0; scratch && i < a->count; i++)
        r->columns[i] = weigh_taps(a, a->first + i, r->column_weights + i * taps);
    return used;
}
