#include "export/charts.h"

#include "base/escape.h"
#include "data/image.h"
#include "runtime/kernel.h"

#include <math.h>

/* The plot's area within a chart. */
#define LEFT 62.0
#define PLOT_WIDTH 1000.0
#define ABOVE 10.0
#define BELOW 26.0

#define HIGHEST_DB 60.0
#define PICTURE_SIDE 384

/* Layers from left to right, and values from `low` to `high` upwards. */
typedef struct {
    text *out;
    int count;
    double height, low, high;
} plot;

static double x_of(const plot *g, double id)
{
    return LEFT + PLOT_WIDTH * id / g->count;
}

static double y_of(const plot *g, double value)
{
    return ABOVE + g->height * (g->high - fmin(fmax(value, g->low), g->high)) / (g->high - g->low);
}

/* 1, 2 or 5 times a power of ten, for at most this many steps. */
static double round_step(double extent, int steps)
{
    double step = pow(10, ceil(log10(extent / steps)));
    return extent / step * 5 <= steps ? step / 5 : extent / step * 2 <= steps ? step / 2 : step;
}

static plot begin_plot(text *t, int count, double height, double low, double high, const char *unit)
{
    double step = round_step(fmax(high - low, 1e-6), height > 150 ? 7 : 4);
    plot g = {t, count, height, floor(low / step) * step,
              ceil(fmax(high, low + step) / step) * step};
    text_printf(t, "<svg class=\"chart\" viewBox=\"0 0 %.0f %.0f\">", LEFT + PLOT_WIDTH + 14,
                ABOVE + height + BELOW);
    for (int k = 0; g.low + k * step < g.high + step / 2; k++) {
        double value = g.low + k * step, y = y_of(&g, value);
        text_printf(t,
                    "<path class=\"grid\" d=\"M%.0f %.1fh%.0f\"/>"
                    "<text class=\"y\" x=\"%.0f\" y=\"%.1f\">%g %s</text>",
                    LEFT, y, PLOT_WIDTH, LEFT - 6, y + 4, value, unit);
    }
    return g;
}

static int tick_step(const plot *g)
{
    return (int)fmax(round_step(g->count, 16), 1);
}

static void add_tick(const plot *g, int place, int id)
{
    text_printf(g->out, "<text class=\"x\" x=\"%.1f\" y=\"%.0f\">#%d</text>", x_of(g, place + 0.5),
                ABOVE + g->height + 17, id);
}

static void end_plot(const plot *g)
{
    for (int id = 0; id < g->count; id += tick_step(g))
        add_tick(g, id, id);
    text_printf(g->out, "</svg>");
}

/* A layer's whole column, which shows its name and figures under the pointer. */
static void add_column(const plot *g, int id, const char *name, const char *figures, bool marked)
{
    text_printf(g->out,
                "<a href=\"#L%d\"><rect class=\"column%s\" x=\"%.1f\" y=\"%.0f\" width=\"%.2f\" "
                "height=\"%.0f\"><title>#%d %s\n%s</title></rect></a>",
                id, marked ? " worst" : "", x_of(g, id), ABOVE,
                fmax(PLOT_WIDTH / g->count, marked ? 4 : 0), g->height, id,
                markup(g->out->pool, name), figures);
}

void chart_depth(text *t, const comparison *c)
{
    double low = 0;
    for (const layer_error *e = c->layers; e < c->layers + c->count; e++)
        low = e->unpaired ? low : fmax(fmin(low, fmin(e->so_far, e->alone)), -20);
    plot g = begin_plot(t, c->count, 230, low, HIGHEST_DB, "dB");
    double radius = fmin(fmax(PLOT_WIDTH / c->count / 2, 1.3), 3.2);
    text line = {t->pool};
    text_append(&line, "", 0);
    for (const layer_error *e = c->layers; e < c->layers + c->count; e++) {
        if (isnan(e->so_far) || e->unpaired)
            continue;
        double x = x_of(&g, e->id + 0.5);
        text_printf(&line, "%.1f,%.1f ", x, y_of(&g, e->so_far));
        for (int k = 0; k < 2; k++)
            if ((k ? e->at_output : e->alone) < HIGHEST_DB)
                text_printf(t, "<circle class=\"%s\" cx=\"%.1f\" cy=\"%.1f\" r=\"%.1f\"/>",
                            k ? "effect" : "alone", x, y_of(&g, k ? e->at_output : e->alone),
                            radius);
    }
    text_printf(t, "<polyline class=\"sofar\" points=\"%s\"/>", line.chars);
    for (const layer_error *e = c->layers; e < c->layers + c->count; e++)
        if (!isnan(e->so_far))
            add_column(&g, e->id, e->name,
                       pool_printf(t->pool, "so far %.1f dB, alone %.1f dB", e->so_far, e->alone),
                       e == c->worst);
    end_plot(&g);
}

/* Heights are logarithmic, since it is the rare values that decide a range. */
void chart_histogram(text *t, const coverage *c)
{
    enum { HEIGHT = 20, END = HISTOGRAM_BINS - HISTOGRAM_MARGIN };
    double most = 1;
    for (int k = 0; k < HISTOGRAM_BINS; k++)
        most = fmax(most, c->bins[k]);
    text_printf(t, "<svg class=\"bins\" viewBox=\"0 0 %d %d\" preserveAspectRatio=\"none\">",
                HISTOGRAM_BINS, HEIGHT);
    if (c->fixed)
        text_printf(t, "<rect x=\"%d\" width=\"%d\" height=\"%d\"/>", HISTOGRAM_MARGIN,
                    END - HISTOGRAM_MARGIN, HEIGHT);
    for (int outside = 0; outside < 2; outside++) {
        text_printf(t, "<path%s d=\"M0 %d", outside && c->fixed ? " class=\"out\"" : "", HEIGHT);
        for (int k = 0, last = 0, run = 0; k <= HISTOGRAM_BINS; k++, run++) {
            bool own = k < HISTOGRAM_BINS && (k < HISTOGRAM_MARGIN || k >= END) == outside;
            int height = own ? (int)ceil((HEIGHT - 1) * log1p(c->bins[k]) / log1p(most)) : 0;
            if (height != last) {
                text_printf(t, "h%dv%d", run, last - height);
                run = 0;
            }
            last = height;
        }
        text_printf(t, "z\"/>");
    }
    text_printf(t, "</svg>");
}

/* Where one of the runtime's layers belongs. */
typedef struct {
    int id;
    const rt_chain *chain;
} moment;

static moment *list_moments(pool *p, const listing *list)
{
    const tidlc_net *net = list->net;
    int count = (int)net->header->layer_count;
    moment *moments = POOL_NEW(p, moment, count);
    for (const rt_chain *c = net->chains; c < net->chains + net->header->chain_count; c++)
        for (int i = 0; i < c->count; i++)
            moments[c->first + i].chain = c;
    for (int id = 0; id < list->count; id++)
        if (list->items[id].layer_count && (unsigned)list->items[id].first_layer < (unsigned)count)
            moments[list->items[id].first_layer].id = id;
    for (int i = 1; i < count; i++)
        moments[i].id = moments[i].id ? moments[i].id : moments[i - 1].id;
    return moments;
}

/* The levels lie one above another, and a buffer lives as long as the chains that use it. */
void chart_memory(text *t, const listing *list)
{
    const rt_header *h = list->net->header;
    const net_description *d = &list->description;
    const moment *moments = list_moments(t->pool, list);
    double floors[] = {[RT_REGION_MSMC] = h->arena_bytes,
                       [RT_REGION_L2] = (double)h->arena_bytes + h->chip_bytes[0],
                       [RT_REGION_RINGS] = 0};
    double unit = d->arena_bytes > 4 << 20 ? 1 << 20 : 1 << 10;
    plot g = begin_plot(t, (int)MAX(h->layer_count, 1), 230, 0, (double)d->arena_bytes / unit,
                        unit > 1 << 10 ? "MB" : "KB");
    for (int i = 0; i < (int)h->layer_count; i += tick_step(&g))
        add_tick(&g, i, moments[i].id);
    for (const net_buffer *b = d->buffers; b < d->buffers + d->buffer_count; b++) {
        if (b->region < RT_REGION_ARENA || b->region > RT_REGION_RINGS ||
            (rt_u32)b->first >= h->layer_count || (rt_u32)b->last >= h->layer_count)
            continue;
        const rt_chain *first = moments[b->first].chain, *last = moments[b->last].chain;
        int id = moments[b->first].id;
        double start =
            floors[b->region] + b->offset + (b->region == RT_REGION_RINGS ? first->rings : 0);
        double top = y_of(&g, (start + b->bytes) / unit), left = x_of(&g, first->first);
        text_printf(
            t,
            "<a href=\"#L%d\"><rect class=\"region%d\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" "
            "height=\"%.1f\"><title>#%d %s\n%d bytes</title></rect></a>",
            id, RT_REGION_RINGS - b->region, left, top, x_of(&g, last->first + last->count) - left,
            fmax(y_of(&g, start / unit) - top, 0.6), id, markup(t->pool, list->items[id].name),
            b->bytes);
    }
    text_printf(t, "</svg>");
}

static double cost_of(const taps *run, int id, bool timed)
{
    return 1e6 * (timed ? taps_seconds(run, id) : (double)run->list->items[id].macs / 1e12);
}

void chart_cost(text *t, const taps *run)
{
    const listing *list = run->list;
    for (int timed = 0; timed < 2; timed++) {
        const char *unit = timed ? "&#181;s" : "M";
        double most = 0;
        for (int id = 0; id < list->count; id++)
            most = fmax(most, cost_of(run, id, timed));
        plot g = begin_plot(t, list->count, 110, 0, most, unit);
        double width = PLOT_WIDTH / list->count, gap = width > 4 ? width / 10 : 0;
        text_printf(t, "<path class=\"%s\" d=\"", timed ? "time" : "macs");
        for (int id = 0; id < list->count; id++)
            text_printf(t, "M%.1f %.0fV%.1fh%.2fV%.0fz", x_of(&g, id) + gap, y_of(&g, 0),
                        y_of(&g, cost_of(run, id, timed)), width - 2 * gap, y_of(&g, 0));
        text_printf(t, "\"/>");
        for (int id = 0; id < list->count; id++)
            add_column(&g, id, list->items[id].name,
                       pool_printf(t->pool, "%.4g %s", cost_of(run, id, timed), unit), false);
        end_plot(&g);
    }
}

static void add_picture(text *t, const image *im, const char *caption)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    span png = image_encode_png(t->pool, im);
    text_printf(t, "<figure><img alt=\"the input\" src=\"data:image/png;base64,");
    for (size_t i = 0; i < png.size; i += 3) {
        uint32_t bits = 0;
        for (size_t k = 0; k < 3; k++)
            bits = bits << 8 | (i + k < png.size ? png.data[i + k] : 0);
        for (size_t k = 0; k < 4; k++)
            text_append(t, i + k <= png.size ? &digits[bits >> (18 - 6 * k) & 63] : "=", 1);
    }
    text_printf(t, "\"><figcaption>%s</figcaption></figure>", caption);
}

/* The first item of a picture's size and three channels: where NV12 has become colours. */
static int colours_of_nv12(const listing *list)
{
    const int *dims = list->ports[TIDLC_INPUT]->dims;
    for (int id = 0; id < list->count; id++)
        if (ir_same_shape(&list->items[id].output_shape,
                          &IR_SHAPE(dims[0], dims[1] / 3 * 2, dims[2], 3)))
            return id;
    return 0;
}

/* Pixels are shown as they are, and other values from their lowest to their highest. */
static image picture_of(pool *p, const taps *run, int id, int width, int height, int channels)
{
    const net_layer *l = &run->list->items[id];
    float *values = POOL_NEW(p, float, layer_elements(l)), low = INFINITY, high = -INFINITY;
    taps_reals(run, id, values);
    size_t pixels = (size_t)width * (size_t)height;
    for (size_t i = 0; i < pixels * (size_t)channels; i++) {
        low = fminf(low, values[i]);
        high = fmaxf(high, values[i]);
    }
    float step = run->list->ports[TIDLC_INPUT]->pixel_scale;
    if (l->scale_count && low >= 0 && high <= 256 * step) {
        low = 0;
        high = 255 * step;
    }
    int every = (MAX(width, height) + PICTURE_SIDE - 1) / PICTURE_SIDE;
    image im = {
        .width = MAX(width / every, 1), .height = MAX(height / every, 1), .channels = channels};
    uint8_t *to = im.pixels = POOL_NEW(p, uint8_t, im.width * im.height * channels);
    for (int i = 0; i < im.width * im.height; i++) {
        size_t at =
            ((size_t)(i / im.width) * (size_t)width + (size_t)(i % im.width)) * (size_t)every;
        for (size_t c = 0; c < (size_t)channels; c++) {
            float value = values[l->planar ? c * pixels + at : at * (size_t)channels + c];
            *to++ = (uint8_t)fminf(fmaxf(255 * (value - low) / (high - low) + 0.5F, 0), 255);
        }
    }
    return im;
}

bool chart_input(text *t, const taps *run)
{
    const tidlc_port *port = run->list->ports[TIDLC_INPUT];
    if (!run->list->port_counts[TIDLC_INPUT] || port->layout == TIDLC_LAYOUT_PLAIN || !port->bytes)
        return false;
    int id = port->layout == TIDLC_LAYOUT_NV12 ? colours_of_nv12(run->list) : 0;
    const net_layer *l = &run->list->items[id];
    const int *dim = l->output_shape.dim;
    int channels = l->output_shape.rank == 4 ? dim[l->planar ? 1 : 3] : 1;
    if (channels != 1 && channels != 3)
        return false;
    image im = picture_of(t->pool, run, id, dim[2 + l->planar], dim[1 + l->planar], channels);
    add_picture(t, &im, channels == 1 ? "One channel" : "To a model that was trained on RGB");
    for (int i = 0; channels == 3 && i < 3 * im.width * im.height; i += 3) {
        uint8_t first = im.pixels[i];
        im.pixels[i] = im.pixels[i + 2];
        im.pixels[i + 2] = first;
    }
    if (channels == 3)
        add_picture(t, &im, "To a model that was trained on BGR");
    return true;
}
