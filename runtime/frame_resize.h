/* Resamples a frame, a band of rows and a strip of columns at a time. */
#ifndef TIDLC_RUNTIME_FRAME_RESIZE_H
#define TIDLC_RUNTIME_FRAME_RESIZE_H

#include "frame_geometry.h"
#include "types.h"

#define RT_BAND 8       /* rows */
#define RT_STRIP 64     /* the most columns */
#define RT_LEVEL_BITS 7 /* fraction bits of a resampled value */

/* R, G and B, or Y, U and V; each column's rows lie together. */
typedef struct {
    rt_s16 plane[3][RT_STRIP * RT_BAND];
} rt_strip;

typedef struct {
    int first, count;
} rt_taps;

typedef struct {
    const tidlc_frame *frame; /* the caller sets these three */
    size_t pitch;
    rt_frame_geometry g;

    int room; /* for source columns in `line` */
    rt_taps *columns, rows[RT_BAND];
    rt_u16 *column_weights, *row_weights;
    rt_u16 *line; /* for each source byte of a strip, the band's values */
} rt_resizer;

RT_INLINE int rt_frame_is_yuv(const tidlc_frame *f)
{
    return f->format >= TIDLC_FRAME_NV12;
}

/* Returns the bytes needed, a multiple of 16. With `scratch`, aligned to 16, it gets ready. */
size_t rt_resizer_init(rt_resizer *r, rt_u8 *scratch);

/* The band begins at this row of the input, which shows the frame. */
void rt_resizer_band(rt_resizer *r, int y);

/* Fills the strip that begins at this shown column, counted from 0, and returns its width. */
int rt_resizer_strip(const rt_resizer *r, int x, rt_strip *out);

#endif
