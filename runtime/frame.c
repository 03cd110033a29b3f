/* Each input row is filtered down the frame, then across it, then coloured and stored. Going down
 * first leaves the bulk of the work to loops over whole rows, which compilers vectorize, and
 * converts YUV only at the input's size. */
#include "frame_geometry.h"

#include <limits.h>
#include <string.h>

#if UINT_MAX < 0xffffffff
#error "the filter's sums need an int of 32 bits"
#endif

typedef unsigned char byte;
typedef unsigned short half;

#define WEIGHT_BITS 15 /* the weights of one pixel add up to exactly 1 << WEIGHT_BITS */
#define LINE_BITS 8    /* fraction bits kept between the two passes */
#define MATRIX_BITS 16
#define RUN 256 /* bytes summed at a time, so that the sums stay in the nearest cache */

typedef struct {
    int first, count;
} tap_range;

typedef struct {
    const tidlc_port *port;
    const tidlc_frame *frame;
    rt_frame_geometry g;
    size_t pitch; /* the frame's */
    int planes;   /* values of a filtered pixel: 1 for grey, else 3 */
    int from, to; /* the frame's columns that are needed; even for YUV */
    int taps;     /* the most that a column has */
    tap_range *columns;
    half *column_weights, *row_weights;
    half *line;   /* columns [from, to), filtered down */
    half *packed; /* YUV before its chroma is repeated */
    half *chroma; /* an NV12 input's sums over two rows */
    byte *pixels; /* one input row, three values a pixel */
} converter;

static int is_yuv(const tidlc_frame *f)
{
    return f->format >= TIDLC_FRAME_NV12;
}

static int most_taps(const rt_frame_axis *a)
{
    return 2 * ((a->source + a->resized - 1) / a->resized) + 1;
}

/* The triangle around input pixel `at`, in units of 1 / (2 * resized) source pixels. */
static long tap_height(const rt_frame_axis *a, int at, int tap)
{
    long distance = (2L * tap + 1) * a->resized - (2L * (at + a->offset) + 1) * a->source;
    return 2L * (a->source > a->resized ? a->source : a->resized) -
           (distance < 0 ? -distance : distance);
}

static tap_range find_taps(const rt_frame_axis *a, int at)
{
    tap_range r;
    r.first = (int)((2L * (at + a->offset) + 1) * a->source / (2L * a->resized));
    r.count = 1;
    for (; r.first && tap_height(a, at, r.first - 1) > 0; r.count++)
        r.first--;
    while (r.first + r.count < a->source && tap_height(a, at, r.first + r.count) > 0)
        r.count++;
    return r;
}

/* Rounding the running sum, not each weight, keeps the total exact. */
static tap_range weigh_taps(const rt_frame_axis *a, int at, half *weights)
{
    tap_range r = find_taps(a, at);
    unsigned long total = 0, sum = 0, given = 0;
    int t, shift = 0;
    for (t = 0; t < r.count; t++)
        total += (unsigned long)tap_height(a, at, r.first + t);
    for (; total > 0xffff; total >>= 1)
        shift++;
    for (t = 0; t < r.count; t++) {
        sum += (unsigned long)tap_height(a, at, r.first + t);
        weights[t] = (half)((((sum >> shift) << WEIGHT_BITS) + total / 2) / total - given);
        given += weights[t];
    }
    return r;
}

/* Tap t reads row (r.first + t) >> halved. */
static void filter_down(const byte *plane, size_t pitch, int halved, tap_range r,
                        const half *weights, size_t length, half *out)
{
    unsigned sums[RUN];
    size_t start, i;
    int t;
    for (start = 0; start < length; start += RUN) {
        size_t n = length - start < RUN ? length - start : RUN;
        for (i = 0; i < n; i++)
            sums[i] = 1 << (WEIGHT_BITS - LINE_BITS - 1);
        for (t = 0; t < r.count; t += 2) {
            int paired = t + 1 < r.count;
            const byte *a = plane + (size_t)((r.first + t) >> halved) * pitch + start;
            const byte *b = plane + (size_t)((r.first + t + paired) >> halved) * pitch + start;
            half wa = weights[t], wb = paired ? weights[t + 1] : 0;
            for (i = 0; i < n; i++)
                sums[i] += (unsigned)a[i] * wa + (unsigned)b[i] * wb;
        }
        for (i = 0; i < n; i++)
            out[start + i] = (half)(sums[i] >> (WEIGHT_BITS - LINE_BITS));
    }
}

static void fill_line(const converter *c, int y)
{
    const tidlc_frame *f = c->frame;
    const byte *data = (const byte *)f->data;
    const half *weights = c->row_weights, *luma = c->packed, *chroma;
    tap_range r = weigh_taps(&c->g.y, y, c->row_weights);
    size_t from = (size_t)c->from, n = (size_t)c->to - from, step, x;
    half *out = c->line;
    if (!is_yuv(f)) {
        filter_down(data + from * c->planes, c->pitch, 0, r, weights, n * c->planes, out);
        return;
    }
    if (f->format == TIDLC_FRAME_YUYV) {
        filter_down(data + 2 * from, c->pitch, 0, r, weights, 2 * n, c->packed);
        chroma = luma + 1;
        step = 2;
    } else {
        const byte *uv = f->chroma ? (const byte *)f->chroma : data + c->pitch * f->height;
        filter_down(data + from, c->pitch, 0, r, weights, n, c->packed);
        filter_down(uv + from, c->pitch, 1, r, weights, n, c->packed + n);
        chroma = luma + n;
        step = 1;
    }
    for (x = 0; x < n; x += 2, out += 6) {
        out[0] = luma[x * step];
        out[3] = luma[(x + 1) * step];
        out[1] = out[4] = chroma[x * step];
        out[2] = out[5] = chroma[(x + 1) * step];
    }
}

/* Gives RGB, or YUV for a YUV frame. */
static void filter_across(const converter *c, byte *out)
{
    enum { SHIFT = WEIGHT_BITS + LINE_BITS };
    const int red = c->frame->format == TIDLC_FRAME_BGR ? 2 : 0, planes = c->planes;
    const tap_range *r = c->columns, *end = r + c->g.x.count;
    const half *line = c->line, *weights = c->column_weights;
    const int taps = c->taps;
    int t;
    for (; r < end; r++, weights += taps, out += 3) {
        const half *in = line + r->first * planes;
        unsigned s0 = 1u << (SHIFT - 1), s1 = s0, s2 = s0;
        if (planes == 1) {
            for (t = 0; t < r->count; t++)
                s0 += (unsigned)in[t] * weights[t];
            s1 = s2 = s0;
        } else {
            for (t = 0; t < r->count; t++, in += 3) {
                s0 += (unsigned)in[0] * weights[t];
                s1 += (unsigned)in[1] * weights[t];
                s2 += (unsigned)in[2] * weights[t];
            }
        }
        out[red] = (byte)(s0 >> SHIFT);
        out[1] = (byte)(s1 >> SHIFT);
        out[2 - red] = (byte)(s2 >> SHIFT);
    }
}

/* Three rows of three factors and an offset. `kr` and `kb` are the shares of red and blue in luma;
 * luma runs from `black` over `ys` of the byte's range, and chroma spans `cs` of it. */
#define FIXED(x) ((int)((x) * (1 << MATRIX_BITS) + ((x) < 0 ? -0.5 : 0.5)))
#define ROW(a, b, c, offset) FIXED(a), FIXED(b), FIXED(c), FIXED((offset) + 0.5)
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

static const int to_rgb[][12] = {{LIMITED(TO_RGB, .299, .114)},
                                 {LIMITED(TO_RGB, .2126, .0722)},
                                 {FULL(TO_RGB, .299, .114)},
                                 {FULL(TO_RGB, .2126, .0722)}};
static const int to_yuv[][12] = {{LIMITED(TO_YUV, .299, .114)},
                                 {LIMITED(TO_YUV, .2126, .0722)},
                                 {FULL(TO_YUV, .299, .114)},
                                 {FULL(TO_YUV, .2126, .0722)}};

static byte mix(const int *row, int a, int b, int c)
{
    int sum = row[0] * a + row[1] * b + row[2] * c + row[3];
    return (byte)(sum < 0 ? 0 : sum >> MATRIX_BITS > 255 ? 255 : sum >> MATRIX_BITS);
}

static void recolour(const int *matrix, byte *pixels, int count)
{
    for (; count--; pixels += 3) {
        int a = pixels[0], b = pixels[1], c = pixels[2];
        pixels[0] = mix(matrix, a, b, c);
        pixels[1] = mix(matrix + 4, a, b, c);
        pixels[2] = mix(matrix + 8, a, b, c);
    }
}

/* Leaves YUV for an NV12 input, luma first for a grey one, and RGB otherwise. */
static void make_row(const converter *c, int y)
{
    const tidlc_port *port = c->port;
    const rt_frame_axis *x = &c->g.x;
    int nv12 = port->layout == TIDLC_LAYOUT_NV12, after = x->first + x->count;
    byte *shown = c->pixels + 3 * x->first;
    int count = y >= c->g.y.first && y < c->g.y.first + c->g.y.count ? x->count : 0;
    int rgb = !count || !is_yuv(c->frame);
    if (count < x->input)
        memset(c->pixels, port->pad_value, 3 * (size_t)x->input);
    if (count) {
        fill_line(c, y);
        filter_across(c, shown);
    }
    if (!rgb && !nv12)
        recolour(to_rgb[port->yuv_matrix], shown, count);
    if (nv12) {
        recolour(to_yuv[port->yuv_matrix], c->pixels, rgb ? x->input : x->first);
        recolour(to_yuv[port->yuv_matrix], c->pixels + 3 * after, rgb ? 0 : x->input - after);
    } else if (c->g.channels == 1 && c->planes == 3) {
        recolour(to_yuv[TIDLC_YUV_BT601_FULL], shown, count);
    }
}

static void store_channel(const tidlc_port *port, const byte *in, int count, void *row, size_t step)
{
    const float scale = port->pixel_scale;
    const byte flip = port->type == TIDLC_S8 ? 0x80 : 0;
    size_t i, n = (size_t)count;
    if (port->type == TIDLC_F32)
        for (i = 0; i < n; i++)
            ((float *)row)[i * step] = (float)in[3 * i] * scale;
    else if (port->type == TIDLC_U16 || port->type == TIDLC_S16)
        for (i = 0; i < n; i++)
            ((half *)row)[i * step] = in[3 * i];
    else
        for (i = 0; i < n; i++)
            ((byte *)row)[i * step] = in[3 * i] ^ flip;
}

/* Chroma is the mean of each 2 by 2 block. */
static void store_chroma(const converter *c, int y, byte *row)
{
    int x;
    for (x = 0; x < c->g.x.input; x++) {
        const byte *left = c->pixels + 3 * (x & ~1) + 1 + (x & 1);
        c->chroma[x] = (half)((y & 1 ? c->chroma[x] : 2) + left[0] + left[3]);
        row[x] = (byte)(c->chroma[x] >> 2);
    }
}

static void store_row(const converter *c, int y, byte *image, size_t pitch)
{
    const tidlc_port *port = c->port;
    int k, channels = port->layout == TIDLC_LAYOUT_NV12 ? 1 : c->g.channels;
    int planar = port->layout != TIDLC_LAYOUT_NHWC;
    int reversed = channels == 3 && port->colour_order == TIDLC_COLOUR_BGR;
    size_t apart = planar ? pitch * c->g.y.input : tidlc_type_size(port->type);
    for (k = 0; k < channels; k++)
        store_channel(port, c->pixels + (reversed ? 2 - k : k), c->g.x.input,
                      image + y * pitch + k * apart, planar ? 1 : (size_t)channels);
    if (port->layout == TIDLC_LAYOUT_NV12)
        store_chroma(c, y, image + apart + y / 2 * pitch);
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
    static const byte pixel_bytes[] = {3, 3, 1, 1, 2};
    tidlc_status status;
    size_t dense;
    tap_range last;
    if (!f || f->struct_size < sizeof *f || (unsigned)f->format > TIDLC_FRAME_YUYV)
        return TIDLC_ERROR_CALL;
    status = rt_frame_place(port, f->width, f->height, &c->g);
    if (status != TIDLC_OK)
        return status;
    if (!takes_pixels(port, c->g.channels))
        return TIDLC_ERROR_UNSUPPORTED;
    dense = (size_t)f->width * pixel_bytes[f->format];
    c->pitch = f->pitch ? f->pitch : dense;
    if (c->pitch < dense || (is_yuv(f) && f->width & 1) ||
        (f->format == TIDLC_FRAME_NV12 && f->height & 1))
        return TIDLC_ERROR_INVALID;
    c->port = port;
    c->frame = f;
    c->planes = f->format == TIDLC_FRAME_GREY ? 1 : 3;
    c->taps = most_taps(&c->g.x);
    last = find_taps(&c->g.x, c->g.x.first + c->g.x.count - 1);
    c->from = find_taps(&c->g.x, c->g.x.first).first & ~is_yuv(f);
    c->to = (last.first + last.count + is_yuv(f)) & ~is_yuv(f);
    return TIDLC_OK;
}

static void *take(byte *scratch, size_t *used, size_t count, size_t size)
{
    *used += count * size;
    return scratch ? scratch + *used - count * size : NULL;
}

/* Returns the bytes needed. `scratch` is aligned for an int, or NULL. */
static size_t lay_out(converter *c, byte *scratch)
{
    size_t used = 0, columns = (size_t)c->g.x.count, span = (size_t)(c->to - c->from);
    c->columns = (tap_range *)take(scratch, &used, columns, sizeof(tap_range));
    c->column_weights = (half *)take(scratch, &used, columns * c->taps, sizeof(half));
    c->row_weights = (half *)take(scratch, &used, (size_t)most_taps(&c->g.y), sizeof(half));
    c->line = (half *)take(scratch, &used, span * c->planes, sizeof(half));
    c->packed = (half *)take(scratch, &used, is_yuv(c->frame) ? 2 * span : 0, sizeof(half));
    c->chroma = (half *)take(scratch, &used, (size_t)c->g.x.input, sizeof(half));
    c->pixels = (byte *)take(scratch, &used, (size_t)c->g.x.input, 3);
    return used + sizeof(int);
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
    int i;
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

    lay_out(&c, (byte *)scratch + (0 - (size_t)scratch) % sizeof(int));
    for (i = 0; i < c.g.x.count; i++) {
        c.columns[i] = weigh_taps(&c.g.x, c.g.x.first + i, c.column_weights + i * c.taps);
        c.columns[i].first -= c.from;
    }
    for (i = 0; i < c.g.y.input; i++) {
        make_row(&c, i);
        store_row(&c, i, (byte *)buffer->data + rows / port->dims[0] * item * pitch, pitch);
    }
    return TIDLC_OK;
}
