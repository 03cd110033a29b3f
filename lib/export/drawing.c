#include "export/drawing.h"

#include "base/escape.h"
#include "data/values.h"
#include "export/layout.h"

#include <string.h>

#define NAME_CHARACTERS 27
#define TITLE_CHARACTERS 19
#define TOP ((ROW_PITCH - BOX_HEIGHT) / 2) /* of a box, within its row */

static const char style[] =
    "<style>.net text{font:11px system-ui,'DejaVu Sans',sans-serif;fill:#1c2530}"
    ".net .t{font-weight:600;font-size:11.5px}.net .s{fill:#47525f;font-size:10px}"
    ".net .m{font:10.5px ui-monospace,'DejaVu Sans Mono',monospace}"
    ".net .e{text-anchor:end}.net rect{stroke:#1c253040}"
    ".net path{fill:none;stroke:#8793a1;stroke-width:1.3}.net .a{marker-end:url(#arrow)}</style>"
    "<marker id=\"arrow\" viewBox=\"0 0 6 6\" refX=\"5\" refY=\"3\" markerWidth=\"5\" "
    "markerHeight=\"5\" orient=\"auto\"><polygon points=\"0,0 6,3 0,6\" "
    "fill=\"#8793a1\"/></marker>\n";

char *layer_bits(pool *p, const net_layer *l)
{
    const char *type = type_name(l->output_type);
    return l->weight_bits ? pool_printf(p, "w%d %s", l->weight_bits, type)
                          : pool_printf(p, "%s", type);
}

static bool is_port(const net_layer *l)
{
    return !strcmp(l->type, "Input") || !strcmp(l->type, "Output");
}

static const char *family_colour(const net_layer *l)
{
    if (is_port(l))
        return "#ffffff";
    if (l->weight_bits)
        return l->weight_bits > 8 || l->input_bits > 8 ? "#d9ccf5" : "#cfe2f8";
    if (strstr(l->type, "Pool") || !strncmp(l->type, "Reduce", 6))
        return "#d3eedb";
    return strstr(" Reshape Transpose Slice Concat Pad Expand Gather Resize ", l->type) ? "#eceff3"
                                                                                        : "#fcebc8";
}

/* Item `id` of the listing, or past those one of the outputs. */
static net_layer box_at(const listing *list, int id)
{
    if (id < list->count)
        return list->items[id];
    const tidlc_port *port = &list->ports[TIDLC_OUTPUT][id - list->count];
    net_layer l = {port->name, .type = "Output", .function = "", .output_shape.rank = port->rank,
                   .output_type = port->type};
    memcpy(l.output_shape.dim, port->dims, sizeof port->dims);
    return l;
}

/* From the bottom of a row's boxes to the top of the next row's. */
static void add_bend(text *t, float from_x, int row, float to_x, int to_row)
{
    int y0 = row * ROW_PITCH + TOP + BOX_HEIGHT, y1 = to_row * ROW_PITCH + TOP;
    text_printf(t, "C%.0f %d %.0f %d %.0f %d", from_x, y0 + 14, to_x, y1 - 16, to_x, y1);
}

static void add_lines(text *t, const layout *l, const spot *s)
{
    if (s->lane_rows)
        text_printf(t, "<path d=\"M%.0f %d", s->x, s->row * ROW_PITCH + TOP + BOX_HEIGHT);
    for (int k = 0; k < s->lane_rows; k++) {
        int row = s->row + k + 1;
        if (!k || s->lane[k] != s->lane[k - 1])
            add_bend(t, k ? s->lane[k - 1] : s->x, row - 1, s->lane[k], row);
        if (k == s->lane_rows - 1 || s->lane[k] != s->lane[k + 1])
            text_printf(t, "V%d", row * ROW_PITCH + TOP + BOX_HEIGHT);
    }
    if (s->lane_rows)
        text_printf(t, "\"/>");
    for (int k = 0; k < s->input_count; k++) {
        const spot *from = &l->spots[s->inputs[k]];
        int steps = MIN(s->row - from->row - 1, from->lane_rows), row = from->row + steps;
        float x = steps ? from->lane[steps - 1] : from->x, reach = BOX_WIDTH / 2.0F - 20;
        text_printf(t, "<path class=\"a\" d=\"M%.0f %d", x, row * ROW_PITCH + TOP + BOX_HEIGHT);
        add_bend(t, x, row, s->x + MIN(MAX((x - s->x) / 2, -reach), reach), s->row);
        text_printf(t, "\"/>");
    }
}

static void add_box(text *t, pool *p, const net_layer *l, const spot *s, const char *fill,
                    const char *id)
{
    text_printf(t, "<g transform=\"translate(%.0f %d)\"><title>", s->x - BOX_WIDTH / 2.0F,
                s->row * ROW_PITCH + TOP);
    for (int k = 0; k < MAX(l->name_count, 1); k++)
        text_printf(t, "%s%s", k ? "\n" : "", markup(p, l->name_count ? l->names[k] : l->name));
    text_printf(t,
                "</title><rect width=\"%d\" height=\"%d\" rx=\"%d\" fill=\"%s\"/>"
                "<text class=\"t\" x=\"9\" y=\"16\">%s</text>"
                "<text class=\"s e\" x=\"%d\" y=\"16\">%s</text><text class=\"m\" x=\"9\" "
                "y=\"30\">%s</text>"
                "<text class=\"s\" x=\"9\" y=\"43\">%s</text>"
                "<text class=\"s e\" x=\"%d\" y=\"43\">%s</text></g>",
                BOX_WIDTH, BOX_HEIGHT, is_port(l) ? 14 : 5, fill,
                markup(p, shortened(p, layer_title(p, l), TITLE_CHARACTERS)), BOX_WIDTH - 9,
                layer_bits(p, l), markup(p, shortened(p, l->name, NAME_CHARACTERS)),
                ir_shape_text(p, &l->output_shape), BOX_WIDTH - 9, id);
}

char *drawing_svg(pool *p, const listing *list, const char *const *fills)
{
    pool *scratch = pool_new(p);
    layout l = layout_of(scratch, list);
    text t = {p};
    text_printf(&t,
                "<svg class=\"net\" %swidth=\"%.0f\" height=\"%.0f\" viewBox=\"0 0 %.0f %.0f\">%s",
                fills ? "" : "xmlns=\"http://www.w3.org/2000/svg\" style=\"background:#fff\" ",
                l.width, l.height, l.width, l.height, style);
    for (int id = 0; id < l.count; id++)
        add_lines(&t, &l, &l.spots[id]);
    for (int id = 0; id < l.count; id++) {
        pool *own = pool_new(scratch);
        net_layer box = box_at(list, id);
        bool item = id < list->count, linked = fills && item;
        if (linked)
            text_printf(&t, "<a id=\"N%d\" href=\"#L%d\">", id, id);
        add_box(&t, own, &box, &l.spots[id], linked ? fills[id] : family_colour(&box),
                item ? pool_printf(own, "#%d", id) : "");
        text_printf(&t, "%s\n", linked ? "</a>" : "");
        pool_free(own);
    }
    text_printf(&t, "</svg>\n");
    pool_free(scratch);
    return t.chars;
}

char *drawing_dot(pool *p, const listing *list)
{
    text t = {p};
    text_printf(&t, "digraph net {\n  node [shape=box, style=\"rounded,filled\", "
                    "fontname=\"sans-serif\", fontsize=10];\n");
    for (int id = 0; id < list->count + list->port_counts[TIDLC_OUTPUT]; id++) {
        net_layer l = box_at(list, id);
        text_printf(&t, "  n%d [label=\"%s  %s\\n%s\\n%s\", fillcolor=\"%s\"];\n", id,
                    dot_text(p, layer_title(p, &l)), layer_bits(p, &l), dot_text(p, l.name),
                    ir_shape_text(p, &l.output_shape), family_colour(&l));
        for (int k = 0; k < l.input_count; k++)
            text_printf(&t, "  n%d -> n%d;\n", l.inputs[k], id);
        if (id >= list->count && list->description.outputs[id - list->count] >= 0)
            text_printf(&t, "  n%d -> n%d;\n", list->description.outputs[id - list->count], id);
    }
    text_printf(&t, "}\n");
    return t.chars;
}
