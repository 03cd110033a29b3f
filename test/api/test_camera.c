/* The camera path against the same filter in doubles, on seeded random frames and ports. */
#include "demo.h"

#include <math.h>

static unsigned seed = 1;

static int pick(int low, int high)
{
    seed = seed * 1664525 + 1013904223;
    return low + (int)((seed >> 8) % (unsigned)(high - low + 1));
}

/* Its bytes end with its last pixel, so that the sanitizers see any read beyond. */
static tidlc_frame random_frame(int format, int width, int height)
{
    static const int pixel_bytes[] = {3, 3, 1, 1, 2};
    size_t gap = (size_t)pick(0, 1) * pick(1, 9), pitch = (size_t)width * pixel_bytes[format] + gap;
    size_t bytes = pitch * (format == TIDLC_FRAME_NV12 ? height * 3 / 2 : height) - gap;
    uint8_t *data = malloc(bytes);
    fill_randomly(data, bytes, seed);
    return (tidlc_frame){sizeof(tidlc_frame), format, width, height, data, pitch};
}

/* R, G and B, or Y, U and V. */
static int sample(const tidlc_frame *f, int x, int y, int k)
{
    const uint8_t *row = (const uint8_t *)f->data + y * f->pitch;
    switch (f->format) {
    case TIDLC_FRAME_RGB: return row[3 * x + k];
    case TIDLC_FRAME_BGR: return row[3 * x + 2 - k];
    case TIDLC_FRAME_GREY: return row[x];
    case TIDLC_FRAME_YUYV: return k ? row[x / 2 * 4 + 2 * k - 1] : row[2 * x];
    default: return k ? row[(f->height + y / 2 - y) * f->pitch + x / 2 * 2 + k - 1] : row[x];
    }
}

static double triangle(int tap, int at, int source, int resized)
{
    double ratio = (double)source / resized;
    return fmax(0, 1 - fabs(tap + 0.5 - (at + 0.5) * ratio) / fmax(ratio, 1));
}

static void yuv_to_rgb(double *v, int matrix)
{
    bool wide = matrix == TIDLC_YUV_BT709 || matrix == TIDLC_YUV_BT709_FULL;
    bool full = matrix >= TIDLC_YUV_BT601_FULL;
    double kr = wide ? 0.2126 : 0.299, kb = wide ? 0.0722 : 0.114, gain = full ? 2 : 255 / 112.;
    double y = full ? v[0] : (v[0] - 16) * 255 / 219;
    v[0] = y + gain * (1 - kr) * (v[2] - 128);
    v[2] = y + gain * (1 - kb) * (v[1] - 128);
    v[1] = (y - kr * v[0] - kb * v[2]) / (1 - kr - kb);
    for (int k = 0; k < 3; k++)
        v[k] = fmin(fmax(v[k], 0), 255);
}

static void resized_pixel(const tidlc_frame *f, const tidlc_port *port, int x, int y, double *rgb)
{
    double total = rgb[0] = rgb[1] = rgb[2] = 0;
    for (int v = 0; v < f->height; v++) {
        double down = triangle(v, y, f->height, port->resize_height);
        for (int u = 0; down > 0 && u < f->width; u++) {
            double weight = down * triangle(u, x, f->width, port->resize_width);
            total += weight;
            for (int k = 0; weight > 0 && k < 3; k++)
                rgb[k] += weight * sample(f, u, v, k);
        }
    }
    for (int k = 0; k < 3; k++)
        rgb[k] /= total;
    if (f->format >= TIDLC_FRAME_NV12)
        yuv_to_rgb(rgb, port->yuv_matrix);
}

static tidlc_port make_port(int type, int layout, int channels, int width, int height)
{
    bool planar = layout == TIDLC_LAYOUT_NCHW;
    size_t row = tidlc_type_size(type) * width * (planar ? 1 : channels);
    return (tidlc_port){
        sizeof(tidlc_port),
        "x",
        type,
        layout,
        4,
        {2, planar ? channels : height, planar ? height : width, planar ? width : channels},
        .bytes = 2 * row * height * (planar ? channels : 1),
        .row_bytes = row,
        .scale = 1,
        .zero_point = type == TIDLC_S8 ? -128 : 0,
        .pixel_scale = 0.5f};
}

/* Item 1 of a batch of two, in a buffer with a pitch. */
static tidlc_buffer convert(const tidlc_port *port, const tidlc_frame *frame)
{
    size_t size, pitch = port->row_bytes + 4, bytes = port->bytes / port->row_bytes * pitch - 4;
    tidlc_buffer b = {sizeof b, calloc(bytes, 1), bytes, port->type, port->layout, pitch};
    OK(tidlc_frame_scratch_size(port, frame, &size));
    char *scratch = malloc(size + 1);
    assert_int_equal(tidlc_frame_to_input(port, frame, &b, 1, scratch, size - 1),
                     TIDLC_ERROR_MEMORY);
    OK(tidlc_frame_to_input(port, frame, &b, 1, scratch + 1, size));
    free(scratch);
    for (size_t i = 0; i < bytes; i++)
        if (i < bytes / 2 || i % pitch >= port->row_bytes)
            assert_int_equal(((uint8_t *)b.data)[i], 0);
    return b;
}

static double stored_pixel(const tidlc_port *port, const tidlc_buffer *b, int x, int y, int c)
{
    bool planar = port->layout == TIDLC_LAYOUT_NCHW;
    int row = port->dims[1] * (planar ? port->dims[2] : 1) + (planar ? c * port->dims[2] : 0) + y;
    const void *at = (char *)b->data + row * b->pitch +
                     (planar ? x : x * port->dims[3] + c) * tidlc_type_size(port->type);
    switch (port->type) {
    case TIDLC_U8: return *(const uint8_t *)at;
    case TIDLC_S8: return *(const int8_t *)at + 128;
    case TIDLC_F32: return *(const float *)at / port->pixel_scale;
    default: return *(const uint16_t *)at;
    }
}

static void any_frame_fits_any_port(void **state)
{
    (void)state;
    static const int types[] = {TIDLC_U8, TIDLC_U8, TIDLC_S8, TIDLC_U16, TIDLC_S16, TIDLC_F32};
    for (int trial = 0; trial < 400; trial++) {
        int format = trial % 5, channels = pick(0, 3) ? 3 : 1, width = pick(1, 70),
            height = pick(1, 19);
        int even = format >= TIDLC_FRAME_NV12;
        tidlc_port port = make_port(types[pick(0, 5)], pick(0, 1), channels, width, height);
        port.colour_order = pick(0, 1);
        port.yuv_matrix = pick(0, 3);
        port.resize_width = width + pick(0, 1) * pick(0, 9);
        port.resize_height = height + pick(0, 1) * pick(0, 9);
        int across = pick(0, 3) ? pick(1, 400) : port.resize_width;
        int down = pick(0, 3) ? pick(1, 40) : port.resize_height;
        tidlc_frame frame = random_frame(format, (across + even) & ~even, (down + even) & ~even);
        tidlc_buffer got = convert(&port, &frame);
        double tolerance = even || channels == 1 ? 0.8 : 0.6, rgb[3];
        for (int i = 0; i < width * height; i++) {
            int x = i % width, y = i / width;
            resized_pixel(&frame, &port, x + port.resize_width / 2 - width / 2,
                          y + port.resize_height / 2 - height / 2, rgb);
            for (int c = 0; c < channels; c++) {
                double want = channels == 1
                                  ? 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2]
                                  : rgb[port.colour_order == TIDLC_COLOUR_RGB ? c : 2 - c];
                if (fabs(stored_pixel(&port, &got, x, y, c) - want) > tolerance)
                    fail_msg("trial %d, (%d, %d, %d): %g for %g", trial, x, y, c,
                             stored_pixel(&port, &got, x, y, c), want);
            }
        }
        free(got.data);
        free((void *)frame.data);
    }
}

static void nv12_of_the_inputs_size_is_copied(void **state)
{
    (void)state;
    tidlc_importer *importer = demo_importer((const char *[]){"inYuvFormat", "0", NULL});
    tidlc_session *session = demo_session(importer);
    uint8_t luma[PIXELS], chroma[PIXELS / 2];
    fill_randomly(luma, sizeof luma, 1);
    fill_randomly(chroma, sizeof chroma, 2);
    tidlc_frame frame = {sizeof frame, TIDLC_FRAME_NV12, SIDE, SIDE, luma, 0, chroma};
    OK(tidlc_session_set_frame(session, 0, 0, &frame));
    const uint8_t *input = tidlc_session_buffer(session, TIDLC_INPUT, 0);
    assert_memory_equal(input, luma, sizeof luma);
    assert_memory_equal(input + PIXELS, chroma, sizeof chroma);
    frame.width--;
    assert_int_equal(tidlc_session_set_frame(session, 0, 0, &frame), TIDLC_ERROR_INVALID);
    assert_non_null(strstr(tidlc_session_message(session), "even sides"));
    tidlc_session_destroy(session);
    tidlc_importer_destroy(importer);
}

/* The centre of a bright square in the input maps back to where it was drawn. */
static void points_map_back_to_the_frame(void **state)
{
    (void)state;
    enum { WIDTH = 320, HEIGHT = 180, X = 190, Y = 70, RADIUS = 12 };
    static uint8_t pixels[HEIGHT][WIDTH];
    for (int y = Y - RADIUS; y < Y + RADIUS; y++)
        memset(&pixels[y][X - RADIUS], 255, 2 * RADIUS);
    tidlc_frame frame = {sizeof frame, TIDLC_FRAME_GREY, WIDTH, HEIGHT, pixels};
    for (int type = TIDLC_RESIZE_STRETCH; type <= TIDLC_RESIZE_LETTERBOX; type++) {
        tidlc_port port = make_port(TIDLC_U8, TIDLC_LAYOUT_NCHW, 1, 64, 48);
        port.resize_type = type;
        port.resize_width = port.resize_height = 70;
        tidlc_buffer input = convert(&port, &frame);
        double sum = 0, across = 0, down = 0;
        for (int i = 0; i < 64 * 48; i++) {
            int x = i % 64, y = i / 64;
            double value = stored_pixel(&port, &input, x, y, 0);
            sum += value;
            across += value * (x + 0.5);
            down += value * (y + 0.5);
        }
        float xy[] = {(float)(across / sum), (float)(down / sum), -900, 900};
        float fractions[] = {xy[0] / 64, xy[1] / 48};
        OK(tidlc_frame_map_points(&port, WIDTH, HEIGHT, 0, xy, 2));
        OK(tidlc_frame_map_points(&port, WIDTH, HEIGHT, 1, fractions, 1));
        for (int k = 0; k < 2; k++) {
            assert_float_equal(xy[k], (k ? Y : X), 0.1);
            assert_float_equal(fractions[k], (k ? Y : X), 0.1);
            assert_float_equal(xy[2 + k], (k ? HEIGHT : 0), 0);
        }
        free(input.data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_frame_fits_any_port),
        cmocka_unit_test(nv12_of_the_inputs_size_is_copied),
        cmocka_unit_test(points_map_back_to_the_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
