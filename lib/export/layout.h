/* Places a net's graph on a page, from top to bottom. */
#ifndef TIDLC_EXPORT_LAYOUT_H
#define TIDLC_EXPORT_LAYOUT_H

#include "analyze/listing.h"

#define BOX_WIDTH 196
#define BOX_HEIGHT 50
#define ROW_PITCH 74

/* A box, and the line that carries its output past the rows below it to its later readers. */
typedef struct {
    const int *inputs;
    int input_count;
    int row;
    float x;     /* of its centre */
    float *lane; /* the line's x in each row after its own */
    int lane_rows;
} spot;

/* There is a spot for each item of the listing, and then one for each output. */
typedef struct {
    spot *spots;
    int count;
    float width, height;
} layout;

layout layout_of(pool *p, const listing *list);

#endif
