/* The camera path: resampled strips are coloured, gathered into rows and stored. YUV is converted
 * only at the input's size. */
#include "frame_lanes.h"
#include "frame_resize.h"

#include <string.h>

#define FACTOR_BITS 13
#define MIXED_BITS (RT_LEVEL_BITS + FACTOR_BITS - 16) /* fraction bits of a product's high half */

typedef struct {
    const tidlc_port *port;
    rt_resizer resizer;
    rt_strip *strip;
    rt_u16 *chroma; /* an NV12 input's sums over two rows */
    rt_u8 *band;    /* RT_BAND input rows of each of three planes */
    rt_u8 *image;   /* the item in the caller's buffer */
    size_t pitch;
} converter;

/* Three rows of three factors and an offset. `kr` and `kb` are the shares of red and blue in luma;
 * luma runs from `black` over `ys` of the byte's range, and chroma spans `cs` of it. */
#define FIXED(x, bits) ((rt_s16)((x) * (1 << (bits)) + ((x) < 0 ? -0.5 : 0.5)))
#define FACTOR(x) FIXED(x, FACTOR_BITS)
/* Each of the three products loses half a step on average. */
#define ROW(a, b, c, offset) FACTOR(a), FACTOR(b), FACTOR(c), FIXED(offset, MIXED_BITS) + 1
#define MIX(r, g, b, gain, offset) ROW((r) * (gain), (g) * (gain), (b) * (gain), offset)
#define TO_YUV(kr, kb, black, ys, cs)                                                              \
    MIX(kr, 1 - kr - kb, kb, ys, black), MIX(-kr, kr + kb - 1, 1 - kb, cs / (2 - 2 * kb), 128),    \
        MIX(1 - kr, kr + kb - 1, -kb, cs / (2 - 2 * kr), 128)
#define UNMIX(u, v, black, ys, cs)                                                                 \
    ROW(1 / ys, (u) / cs, (v) / cs, -black / ys - 128 * ((u) + (v)) / cs)
#define TO_RGB(kr, kb, black, ys, cs)                                                              \
    UNMIX(0, 2 - 2 * kr, black, ys, cs),                                                           \
        UNMIX(kb *(2 * kb - 2) / (1 - kr - kb), kr * (2 * kr - 2) / (1 - kr - kb), black, ys, cs), \
        UNMIX(2 - 2 * kb, 0, black, ys, cs)
#define LIMITED(to, kr, kb) to(kr, kb, 16, (219. / 255), (224. / 255))
#define FULL(to, kr, kb) to(kr, kb, 0, 1., 1.)

static const rt_s16 to_rgb[][12] = {{LIMITED(TO_RGB, .299, .114)},
                                    {LIMITED(TO_RGB, .2126, .0722)},
                                    {FULL(TO_RGB, .299, .114)},
                                    {FULL(TO_RGB, .2126, .0722)}};
static const rt_s16 to_yuv[][12] = {{LIMITED(TO_YUV, .299, .114)},
                                    {LIMITED(TO_YUV, .2126, .0722)},
                                    {FULL(TO_YUV, .299, .114)},
                                    {FULL(TO_YUV, .2126, .0722)}};

RT_INLINE rt_s16 mix(const rt_s16 *row, rt_s16 a, rt_s16 b, rt_s16 c)
{
    rt_s16 sum = (rt_s16)((rt_s16)(a * row[0] >> 16) + (rt_s16)(b * row[1] >> 16) +
                          (rt_s16)(c * row[2] >> 16) + row[3]);
    sum = RT_MAX(sum, 0);
    sum = RT_MIN(sum, 255 << MIXED_BITS);
    return (rt_s16)(sum << (RT_LEVEL_BITS - MIXED_BITS));
}

static void recolour(const rt_s16 *matrix, rt_strip *s, int count)
{
    rt_s16 m[12];
    int i;
    memcpy(m, matrix, sizeof m);
    for (i = 0; i < count; i++) {
        rt_s16 a = s->plane[0][i], b = s->plane[1][i], c = s->plane[2][i];
        s->plane[0][i] = mix(m, a, b, c);
        s->plane[1][i] = mix(m + 4, a, b, c);
        s->plane[2][i] = mix(m + 8, a, b, c);
    }
}

/* Leaves YUV for an NV12 input, luma first for a grey one, and RGB otherwise. */
static void colour_strip(const converter *c, int format, int count)
{
    const tidlc_port *port = c->port;
    int nv12 = port->layout == TIDLC_LAYOUT_NV12;
    if (nv12 != (format >= TIDLC_FRAME_NV12))
        recolour((nv12 ? to_yuv : to_rgb)[port->yuv_matrix], c->strip, count);
    if (c->resizer.g.channels == 1 && format != TIDLC_FRAME_GREY)
        recolour(to_yuv[TIDLC_YUV_BT601_FULL], c->strip, count);
}

RT_INLINE rt_u8 level(rt_s16 value)
{
    return (rt_u8)((rt_u16)(value + (1 << (RT_LEVEL_BITS - 1))) >> RT_LEVEL_BITS);
}

static rt_u8 *band_row(const converter *c, int plane, int y)
{
    return c->band + (size_t)(plane * RT_BAND + y % RT_BAND) * c->resizer.g.x.input;
}

static void fill_with_padding(const converter *c)
{
    int k;
    for (k = 0; k < 3; k++)
        c->strip->plane[k][0] = (rt_s16)((c->port->pad_value & 255) << RT_LEVEL_BITS);
    colour_strip(c, TIDLC_FRAME_GREY, 1);
    for (k = 0; k < c->resizer.g.channels; k++)
        memset(band_row(c, k, 0), level(c->strip->plane[k][0]),
               (size_t)RT_BAND * c->resizer.g.x.input);
}

static void fill_band(converter *c, int first_row)
{
    const rt_frame_geometry *g = &c->resizer.g;
    rt_s16 rows[RT_BAND][RT_STRIP];
    int x, width, k, i, y;
    rt_resizer_band(&c->resizer, first_row);
    for (x = 0; x < g->x.count; x += width) {
        width = rt_resizer_strip(&c->resizer, x, c->strip);
        colour_strip(c, c->resizer.frame->format, width * RT_BAND);
        for (k = 0; k < g->channels; k++) {
            for (i = 0; i < width; i += 8)
                octet_transpose(c->strip->plane[k] + i * RT_BAND, RT_BAND, &rows[0][i], RT_STRIP);
            for (y = 0; y < RT_BAND; y++) {
                rt_u8 *row = band_row(c, k, y) + g->x.first + x;
                for (i = 0; i < width; i++)
                    row[i] = level(rows[y][i]);
            }
        }
    }
}

RT_INLINE void store_channel(const tidlc_port *port, const rt_u8 *in, size_t count, void *row,
                             size_t step)
{
    const float scale = port->pixel_scale;
    const rt_u8 flip = port->type == TIDLC_S8 ? 0x80 : 0;
    size_t i;
    if (port->type == TIDLC_F32)
        for (i = 0; i < count; i++)
            ((float *)row)[i * step] = (float)in[i] * scale;
    else if (port->type == TIDLC_U16 || port->type == TIDLC_S16)
        for (i = 0; i < count; i++)
            ((rt_u16 *)row)[i * step] = in[i];
    else
        for (i = 0; i < count; i++)
            ((rt_u8 *)row)[i * step] = in[i] ^ flip;
}

/* Chroma is the mean of each 2 by 2 block. */
static void store_chroma(const converter *c, int from, int y, rt_u8 *row)
{
    const rt_u8 *u = band_row(c, 1, from), *v = band_row(c, 2, from);
    rt_u16 *sums = c->chroma;
    int x, width = c->resizer.g.x.input;
    for (x = 0; !(y & 1) && x < width; x++)
        sums[x] = 2;
    for (x = 0; x < width; x += 2) {
        sums[x] += u[x] + u[x + 1];
        sums[x + 1] += v[x] + v[x + 1];
    }
    for (x = 0; y & 1 && x < width; x++)
        row[x] = (rt_u8)(sums[x] >> 2);
}

/* From row `from` of the band to row `y` of the input. */
static void store_row(const converter *c, int from, int y)
{
    const tidlc_port *port = c->port;
    const rt_frame_geometry *g = &c->resizer.g;
    int k, channels = port->layout == TIDLC_LAYOUT_NV12 ? 1 : g->channels;
    int reversed = channels == 3 && port->colour_order == TIDLC_COLOUR_BGR;
    size_t plane = c->pitch * g->y.input, width = (size_t)g->x.input;
    rt_u8 *row = c->image + y * c->pitch;
    for (k = 0; k < channels; k++) {
        const rt_u8 *in = band_row(c, reversed ? 2 - k : k, from);
        if (port->layout == TIDLC_LAYOUT_NHWC && channels == 3)
            store_channel(port, in, width, row + k * tidlc_type_size(port->type), 3);
        else
            store_channel(port, in, width, row + k * plane, 1);
    }
    if (port->layout == TIDLC_LAYOUT_NV12)
        store_chroma(c, from, y, c->image + plane + y / 2 * c->pitch);
}

static void convert(converter *c)
{
    const rt_frame_axis *a = &c->resizer.g.y;
    int y;
    for (y = 0; y < a->input; y++) {
        int shown = y - a->first, inside = shown >= 0 && shown < a->count;
        if (!y || shown == a->count)
            fill_with_padding(c);
        if (inside && shown % RT_BAND == 0)
            fill_band(c, y);
        store_row(c, inside ? shown : 0, y);
    }
}

static int takes_pixels(const tidlc_port *port, int channels)
{
    if ((channels != 1 && channels != 3) || (unsigned)port->yuv_matrix > TIDLC_YUV_BT709_FULL)
        return 0;
    if (port->type == TIDLC_F32)
        return port->pixel_scale > 0;
    return port->type == TIDLC_S8 ? port->zero_point == -128 : (unsigned)port->type <= TIDLC_S16;
}

static tidlc_status plan(converter *c, const tidlc_port *port, const tidlc_frame *f)
{
    static const rt_u8 pixel_bytes[] = {3, 3, 1, 1, 2};
    rt_resizer *r = &c->resizer;
    tidlc_status status;
    size_t dense;
    if (!f || f->struct_size < sizeof *f || (unsigned)f->format > TIDLC_FRAME_YUYV)
        return TIDLC_ERROR_CALL;
    status = rt_frame_place(port, f->width, f->height, &r->g);
    if (status != TIDLC_OK)
        return status;
    if (!takes_pixels(port, r->g.channels) ||
        (port->layout == TIDLC_LAYOUT_NV12 && r->g.x.input & 1))
        return TIDLC_ERROR_UNSUPPORTED;
    dense = (size_t)f->width * pixel_bytes[f->format];
    r->pitch = f->pitch ? f->pitch : dense;
    if (r->pitch < dense || (rt_frame_is_yuv(f) && f->width & 1) ||
        (f->format == TIDLC_FRAME_NV12 && f->height & 1))
        return TIDLC_ERROR_INVALID;
    c->port = port;
    r->frame = f;
    return TIDLC_OK;
}

/* Returns the bytes needed. `scratch` is aligned, or NULL. */
static size_t lay_out(converter *c, rt_u8 *scratch)
{
    size_t used = rt_resizer_init(&c->resizer, scratch), width = (size_t)c->resizer.g.x.input;
    if (scratch) {
        c->strip = (rt_strip *)(void *)(scratch + used);
        c->chroma = (rt_u16 *)(void *)(c->strip + 1);
        c->band = (rt_u8 *)(c->chroma + width);
    }
    return RT_ALIGN + used + sizeof(rt_strip) + width * (sizeof(rt_u16) + 3 * RT_BAND);
}

tidlc_status tidlc_frame_scratch_size(const tidlc_port *port, const tidlc_frame *frame,
                                      size_t *size)
{
    converter c;
    tidlc_status status = size ? plan(&c, port, frame) : TIDLC_ERROR_CALL;
    if (status == TIDLC_OK)
        *size = lay_out(&c, NULL);
    return status;
}

tidlc_status tidlc_frame_to_input(const tidlc_port *port, const tidlc_frame *frame,
                                  const tidlc_buffer *buffer, int item, void *scratch, size_t size)
{
    converter c;
    size_t pitch, rows, element;
    tidlc_status status = plan(&c, port, frame);
    if (status != TIDLC_OK)
        return status;
    if (!buffer || buffer->struct_size < sizeof *buffer || !frame->data || !scratch || item < 0 ||
        item >= port->dims[0] || !port->row_bytes)
        return TIDLC_ERROR_CALL;
    if (size < lay_out(&c, NULL))
        return TIDLC_ERROR_MEMORY;
    pitch = buffer->pitch ? buffer->pitch : port->row_bytes;
    rows = port->bytes / port->row_bytes;
    element = tidlc_type_size(port->type);
    if (!buffer->data || buffer->type != port->type || buffer->layout != port->layout ||
        pitch < port->row_bytes || (pitch | (size_t)buffer->data) % element ||
        buffer->bytes < port->row_bytes || (buffer->bytes - port->row_bytes) / pitch < rows - 1)
        return TIDLC_ERROR_BUFFER;

    lay_out(&c, rt_align(scratch));
    c.image = (rt_u8 *)buffer->data + rows / port->dims[0] * item * pitch;
    c.pitch = pitch;
    convert(&c);
    return TIDLC_OK;
}
