/* A tensor as strides over a buffer. Slices, transposes, broadcasts and most reshapes only change
 * the view. */
#ifndef TIDLC_COMPILE_VIEW_H
#define TIDLC_COMPILE_VIEW_H

#include "ir/graph.h"

typedef struct {
    int region;
    size_t offset, bytes;
    int first, last; /* the layers that use it; -1 while none does */
    int id;          /* its place among the compiler's buffers */
    bool stays_in_ddr;
} buffer;

typedef struct {
    buffer *buffer; /* NULL: no view */
    ptrdiff_t offset;
    ir_shape shape;
    ptrdiff_t stride[IR_MAX_RANK]; /* in bytes */
    ir_quant quant;                /* here its axis may be any */
} view;

view view_dense(buffer *b, ir_shape shape, ir_quant quant);
int view_size(const view *v);              /* of an element */
int view_dim(const view *v, int from_end); /* 1 is the last axis; 1 past the first */

/* The axis whose elements are neighbours; the last, if there is no such. */
int view_unit_axis(const view *v);
bool view_is_packed(const view *v); /* that axis is the last, or the last has size 1 */
bool view_same_place(const view *a, const view *b);

view view_transposed(view v, const int *perm);
view view_moved(view v, int from, int to);
view view_sliced(view v, int axis, int start, int size, int step); /* leaves the grid as it is */
view view_expanded(view v, ir_shape shape);
view view_raised(view v, int rank);

/* False if no strides can do it. A grid's axis becomes -1 if it does not survive. */
bool view_reshape(view *v, ir_shape shape);

/* Gives views of one shape the same few axes, ending in rows, columns and channels of a good
 * length. The last `kept` axes stay as they are; views may differ in the last one if it is kept. */
void view_fold(view *views, int count, int kept);

#endif
