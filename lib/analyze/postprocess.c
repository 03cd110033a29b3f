#include "analyze/postprocess.h"

#include "ir/detection.h"

#include <math.h>
#include <tidlc/frame.h>

int class_rank(const float *scores, int count, int label)
{
    if (count == 1)
        return rintf(*scores) == (float)label ? 0 : INT32_MAX;
    if (label < 0 || label >= count || isnan(scores[label]))
        return INT32_MAX;
    int rank = 0;
    for (int k = 0; k < count; k++)
        rank += scores[k] > scores[label] || (scores[k] == scores[label] && k < label);
    return rank;
}

class_map class_map_shape(const tidlc_port *port)
{
    bool planar = port->rank == 4 && port->layout != TIDLC_LAYOUT_NHWC;
    int channels = port->rank == 4 ? port->dims[planar ? 1 : 3] : 1;
    if (port->rank < 3 || port->rank > 4 || channels > MAP_CLASSES)
        return (class_map){0};
    return (class_map){port->dims[2 + planar], port->dims[1 + planar], channels > 1 ? channels : 0};
}

class_map class_map_of(pool *p, const tidlc_port *port, const float *values)
{
    class_map map = class_map_shape(port);
    size_t count = (size_t)map.width * (size_t)map.height;
    bool interleaved = map.classes && port->layout == TIDLC_LAYOUT_NHWC;
    size_t step = interleaved ? 1 : count;
    map.pixels = POOL_NEW(p, uint8_t, count);
    for (size_t i = 0; i < count; i++) {
        const float *v = values + i * (interleaved ? (size_t)map.classes : 1);
        size_t best = map.classes ? 0 : (size_t)fminf(fmaxf(rintf(*v), 0), MAP_CLASSES - 1);
        for (size_t k = 1; k < (size_t)map.classes; k++)
            best = v[k * step] > v[best * step] ? k : best;
        map.pixels[i] = (uint8_t)best;
    }
    return map;
}

placement placement_of(pool *p, const tidlc_port *input, int width, int height)
{
    /* Two points so near the centre that no letterbox clamps them. */
    const float reach = 1.0F / 64;
    float xy[] = {0.5F - reach, 0.5F - reach, 0.5F + reach, 0.5F + reach};
    if (tidlc_frame_map_points(input, width, height, 1, xy, 2))
        ctx_fail(pool_context(p), TIDLC_ERROR_INVALID,
                 "input \"%s\" cannot be laid over an image of %dx%d", input->name, width, height);
    placement where;
    for (int k = 0; k < 2; k++) {
        where.scale[k] = 2 * reach / (xy[2 + k] - xy[k]);
        where.offset[k] = 0.5F + (0.5F - (xy[k] + xy[2 + k]) / 2) * where.scale[k];
    }
    return where;
}

int class_at(const class_map *map, const placement *where, int x, int y)
{
    float column = (where->offset[0] + (float)x * where->scale[0]) * (float)map->width;
    float row = (where->offset[1] + (float)y * where->scale[1]) * (float)map->height;
    if (!(column >= 0 && column < (float)map->width && row >= 0 && row < (float)map->height))
        return -1;
    return map->pixels[(size_t)row * (size_t)map->width + (size_t)column];
}

const ir_node *detection_behind(const ir_graph *g, int output, int *index)
{
    const ir_tensor *t = g->outputs[output].tensor;
    while (t->producer && (t->producer->op == OP_RESHAPE || t->producer->op == OP_UNARY))
        t = t->producer->in[0];
    if (!t->producer || t->producer->op != OP_DETECTION)
        return NULL;
    for (*index = 0; t->producer->out[*index] != t;)
        ++*index;
    return t->producer;
}

/* Where one kind of column lies among the outputs. */
typedef struct {
    const float *first;
    size_t step;
    float scale;
} column;

static column find_column(const ir_graph *g, const ir_node *layer, const float *const *items,
                          int kind)
{
    const ir_detection *d = layer->detection;
    column found = {0};
    for (int port = 0, index; !found.first && port < g->output_count; port++) {
        if (detection_behind(g, port, &index) != layer)
            continue;
        found.step = 0;
        for (const rt_detection_column *c = d->columns; c < d->columns + d->column_count; c++) {
            if (c->output == index && c->kind == kind)
                found = (column){items[port] + found.step, found.step, c->scale};
            found.step += c->output == index;
        }
    }
    return found;
}

int boxes_of(pool *p, const ir_graph *g, int output, const float *const *items, box **boxes)
{
    int index, count = 0;
    const ir_node *layer = detection_behind(g, output, &index);
    column columns[COLUMN_KEYPOINT];
    for (int kind = COLUMN_LABEL; kind <= COLUMN_BOTTOM; kind++)
        if (!(columns[kind] = find_column(g, layer, items, kind)).first)
            return -1;
    const rt_detection_rules *rules = &layer->detection->rules;
    *boxes = NULL;
    for (size_t row = 0; row < (size_t)rules->keep * (size_t)MAX(rules->labels_per_box, 1); row++) {
        float v[COLUMN_KEYPOINT];
        for (int kind = COLUMN_LABEL; kind <= COLUMN_BOTTOM; kind++)
            v[kind] = columns[kind].first[row * columns[kind].step] / columns[kind].scale;
        if (v[COLUMN_SCORE] > 0)
            *POOL_PUSH(p, *boxes, count) =
                (box){(int)lrintf(v[COLUMN_LABEL]),
                      v[COLUMN_SCORE],
                      {v[COLUMN_LEFT], v[COLUMN_TOP], v[COLUMN_RIGHT], v[COLUMN_BOTTOM]}};
    }
    return count;
}
