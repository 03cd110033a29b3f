/* The camera path: from a frame of any size to a net's input, and from its boxes back to the frame.
 * Calibration prepares its images with these very calls. Part of the runtime; this header is C89.
 *
 * The port says how: its resize type and size, pad value, colour order and YUV matrix. Resizing is
 * bilinear and antialiased, in integers, and gives the same bits everywhere. */
#ifndef TIDLC_FRAME_H
#define TIDLC_FRAME_H

#include <tidlc/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    TIDLC_FRAME_RGB = 0, /* interleaved bytes, as are BGR and GREY */
    TIDLC_FRAME_BGR = 1,
    TIDLC_FRAME_GREY = 2,
    TIDLC_FRAME_NV12 = 3, /* width and height are even */
    TIDLC_FRAME_YUYV = 4  /* the width is even */
};

/* Of a frame, and of what it is resized to before the crop. */
#define TIDLC_MAX_FRAME_SIDE 32767

typedef struct tidlc_frame {
    size_t struct_size;
    int format;
    int width;
    int height;
    const void *data;
    size_t pitch;       /* bytes from one row to the next; 0 is dense */
    const void *chroma; /* NV12: the plane of U and V, with the same pitch; NULL if it follows */
} tidlc_frame;

/* Depends on the frame's size and not on its data. TIDLC_ERROR_UNSUPPORTED means that the port is
 * not an image of 1 or 3 channels, or that its import did not say what a pixel stands for. */
TIDLC_API tidlc_status tidlc_frame_scratch_size(const tidlc_port *port, const tidlc_frame *frame,
                                                size_t *size);

/* Fills item `item` of the batch in `buffer`. An integer port gets the pixels as they are (signed
 * bytes get them less 128), and a float port gets them times its pixel_scale. The scratch memory
 * needs no alignment. */
TIDLC_API tidlc_status tidlc_frame_to_input(const tidlc_port *port, const tidlc_frame *frame,
                                            const tidlc_buffer *buffer, int item, void *scratch,
                                            size_t size);

/* Maps points, in place, from the input of `port` to pixels of a frame of this size, and clamps
 * them to it. `xy` holds `count` pairs, so a box of (xmin, ymin, xmax, ymax) is two. They come in
 * pixels of the input or, with `fractions`, as fractions of its size. */
TIDLC_API tidlc_status tidlc_frame_map_points(const tidlc_port *port, int width, int height,
                                              int fractions, float *xy, int count);

#ifdef __cplusplus
}
#endif

#endif
