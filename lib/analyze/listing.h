/* A net's inputs and layers as one list, indexed by data id. */
#ifndef TIDLC_ANALYZE_LISTING_H
#define TIDLC_ANALYZE_LISTING_H

#include "compile/describe.h"

typedef struct {
    const tidlc_net *net;
    net_description description;
    tidlc_port *ports[2]; /* by direction; of one item, if the net repeats itself for a batch */
    int port_counts[2];
    /* The inputs have the type "Input". An item reads only items before it, and has a scale and a
     * factor for all of its values or for each index of its last axis. */
    net_layer *items;
    int count;
} listing;

/* Fails for a net whose descriptions were stripped, or contradict themselves. */
const listing *listing_of(pool *p, const tidlc_net *net);
_Noreturn void listing_refuse(pool *p);

int layer_channels(const net_layer *l); /* the last axis */
size_t layer_elements(const net_layer *l);
bool layer_is_interleaved(const net_layer *l); /* an image, channels-last */
ir_shape layer_nchw(const net_layer *l);       /* axes before the last three are multiplied */

/* The first source node that was merged into an item, leaving aside the inputs' preprocessing. */
const char *listing_source(const listing *list, int id);

/* "Conv+Relu" */
char *layer_title(pool *p, const net_layer *l);

#endif
