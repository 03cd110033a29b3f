/* A net's graph, with its shapes, types and bit widths. */
#ifndef TIDLC_EXPORT_DRAWING_H
#define TIDLC_EXPORT_DRAWING_H

#include "analyze/listing.h"

/* A file of its own. With `fills`, a colour for each item, it is part of a page instead: item i
 * then has the id "N<i>" and links to "#L<i>". */
char *drawing_svg(pool *p, const listing *list, const char *const *fills);

char *drawing_dot(pool *p, const listing *list);

/* "w8 u8": its weights' bits if it has weights, and the type of its output. */
char *layer_bits(pool *p, const net_layer *l);

#endif
