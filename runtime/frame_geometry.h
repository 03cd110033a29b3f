/* Where a frame lands in an input. */
#ifndef TIDLC_RUNTIME_FRAME_GEOMETRY_H
#define TIDLC_RUNTIME_FRAME_GEOMETRY_H

#include <tidlc/frame.h>

/* `source` pixels are resized to `resized`, and input pixel i is resized pixel i + offset. */
typedef struct {
    int source, resized, offset, input;
    int first, count; /* the input pixels that show the frame; the others are padding */
} rt_frame_axis;

typedef struct {
    rt_frame_axis x, y;
    int channels;
} rt_frame_geometry;

tidlc_status rt_frame_place(const tidlc_port *port, int width, int height, rt_frame_geometry *g);

#endif
