/* Results drawn on an RGB image. Class colours are those of PASCAL VOC, where class 0 is black. */
#ifndef TIDLC_ANALYZE_DRAW_H
#define TIDLC_ANALYZE_DRAW_H

#include "analyze/postprocess.h"
#include "data/image.h"

/* An outline in the colour of class label + 1, with "label score%". The corners are in pixels. */
void draw_box(image *im, const box *b);

/* Half of each pixel becomes its class's colour. Class 0 stays as it is. */
void draw_classes(image *im, const class_map *map, const placement *where);

#endif
