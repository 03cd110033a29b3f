/* What one item of a batch of outputs says: classes in order, a class for each pixel, or boxes. */
#ifndef TIDLC_ANALYZE_POSTPROCESS_H
#define TIDLC_ANALYZE_POSTPROCESS_H

#include "ir/graph.h"

#define MAP_CLASSES 256

/* The place of a class among the scores, from 0. Of equal scores the first comes first. A single
 * value is itself the class, or the probability of class 1. */
int class_rank(const float *scores, int count, int label);

typedef struct {
    int width, height;
    int classes; /* 0 if the output gives class numbers and not scores */
    uint8_t *pixels;
} class_map;

/* Without its pixels; of width 0 if the output is not an image of classes. */
class_map class_map_shape(const tidlc_port *port);
class_map class_map_of(pool *p, const tidlc_port *port, const float *values);

/* Pixel (x, y) of an image lies at offset + x * scale in the input that it became, as a fraction.
 */
typedef struct {
    float offset[2], scale[2];
} placement;

placement placement_of(pool *p, const tidlc_port *input, int width, int height);
/* The class at a pixel of the image; -1 where the input left that out. */
int class_at(const class_map *map, const placement *where, int x, int y);

typedef struct {
    int label;
    float score;
    float corners[4]; /* left, top, right and bottom, as fractions of the input */
} box;

/* The detection layer that an output comes from, or NULL. Sets which of its outputs that is. */
const ir_node *detection_behind(const ir_graph *g, int output, int *index);

/* `items` has that item's values for each of the graph's outputs. Returns the number of boxes, or
 * -1 if the outputs lack a part of them. */
int boxes_of(pool *p, const ir_graph *g, int output, const float *const *items, box **boxes);

#endif
