#include "frame_geometry.h"

static int side_fits(long side)
{
    return side >= 1 && side <= TIDLC_MAX_FRAME_SIDE;
}

static tidlc_status read_input_size(const tidlc_port *port, rt_frame_geometry *g)
{
    const int *dims = port->dims;
    if (port->layout == TIDLC_LAYOUT_NV12 && port->rank == 3) {
        g->y.input = dims[1] / 3 * 2;
        g->x.input = dims[2];
        g->channels = 3;
    } else if (port->layout != TIDLC_LAYOUT_PLAIN && port->rank == 4) {
        int planar = port->layout == TIDLC_LAYOUT_NCHW;
        g->y.input = dims[1 + planar];
        g->x.input = dims[2 + planar];
        g->channels = dims[planar ? 1 : 3];
    } else {
        return TIDLC_ERROR_UNSUPPORTED;
    }
    return side_fits(g->x.input) && side_fits(g->y.input) ? TIDLC_OK : TIDLC_ERROR_UNSUPPORTED;
}

/* Scales the frame until it fills `tight`, and centres it along `loose`. */
static void letterbox(rt_frame_axis *tight, rt_frame_axis *loose)
{
    long size = ((long)loose->source * tight->input + tight->source / 2) / tight->source;
    tight->resized = tight->input;
    tight->offset = 0;
    loose->resized = size ? (int)size : 1;
    loose->offset = -((loose->input - loose->resized) / 2);
}

/* The aspect is a float and the size is truncated, as in TIDL. */
static int crop(rt_frame_axis *a, float size)
{
    if (!(size >= (float)a->input && size <= TIDLC_MAX_FRAME_SIDE))
        return 0;
    a->resized = (int)size;
    a->offset = a->resized / 2 - a->input / 2;
    return 1;
}

static void find_shown(rt_frame_axis *a)
{
    a->first = a->offset < 0 ? -a->offset : 0;
    a->count = a->resized < a->input ? a->resized : a->input;
}

tidlc_status rt_frame_place(const tidlc_port *port, int width, int height, rt_frame_geometry *g)
{
    tidlc_status status;
    if (!port || port->struct_size < sizeof *port)
        return TIDLC_ERROR_CALL;
    if (!side_fits(width) || !side_fits(height))
        return TIDLC_ERROR_INVALID;
    status = read_input_size(port, g);
    if (status != TIDLC_OK)
        return status;
    g->x.source = width;
    g->y.source = height;
    if (port->resize_type == TIDLC_RESIZE_LETTERBOX) {
        if ((long)width * g->y.input >= (long)height * g->x.input)
            letterbox(&g->x, &g->y);
        else
            letterbox(&g->y, &g->x);
    } else {
        float aspect =
            port->resize_type == TIDLC_RESIZE_KEEP_ASPECT ? (float)width / (float)height : 1;
        float across = (float)(port->resize_width ? port->resize_width : g->x.input);
        float down = (float)(port->resize_height ? port->resize_height : g->y.input);
        if (!crop(&g->x, aspect > 1 ? across * aspect : across) ||
            !crop(&g->y, aspect < 1 ? down / aspect : down))
            return TIDLC_ERROR_INVALID;
    }
    find_shown(&g->x);
    find_shown(&g->y);
    return TIDLC_OK;
}

static float map_back(const rt_frame_axis *a, float at, int fractions)
{
    float limit = (float)a->source;
    at = ((fractions ? at * (float)a->input : at) + (float)a->offset) * limit / (float)a->resized;
    return at < 0 ? 0 : at > limit ? limit : at;
}

tidlc_status tidlc_frame_map_points(const tidlc_port *port, int width, int height, int fractions,
                                    float *xy, int count)
{
    rt_frame_geometry g;
    tidlc_status status = rt_frame_place(port, width, height, &g);
    if (status != TIDLC_OK)
        return status;
    if (count < 0 || (count && !xy))
        return TIDLC_ERROR_CALL;
    for (; count--; xy += 2) {
        xy[0] = map_back(&g.x, xy[0], fractions);
        xy[1] = map_back(&g.y, xy[1], fractions);
    }
    return TIDLC_OK;
}
