/* The part of a net's notes from which its graph can be rebuilt. What the net or its description
 * already holds, such as weights and grids, is only referred to. */
#ifndef TIDLC_COMPILE_ARCHIVE_H
#define TIDLC_COMPILE_ARCHIVE_H

#include "compile/describe.h"
#include "compile/lower.h"

span archive_write(compiler *c, const ir_node *const *nodes, int count);

/* A node for each layer of the description, in its order. A convolution with an integer form has
 * zeros for its float weights, and an OP_DETECTION has inputs only. Fails if the notes are gone. */
ir_graph *archive_read(pool *p, const tidlc_net *net, const net_description *d);

#endif
