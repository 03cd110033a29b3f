/* A net's memory, and for a device its traffic and estimated times. */
#ifndef TIDLC_EXPORT_MEMORY_H
#define TIDLC_EXPORT_MEMORY_H

#include "compile/describe.h"
#include "export/json.h"

/* With the fastest kernels, for one worker. The text is whole lines. */
char *memory_text(pool *p, const tidlc_net *net, const net_description *d);
void memory_json(json root, const tidlc_net *net, const net_description *d);

char *device_text(pool *p, const tidlc_net *net, const net_description *d); /* part of it */

/* The table of a net for a device; "" for any other. */
char *placement_text(pool *p, const tidlc_net *net, const net_description *d);
void placement_json(json entry, const tidlc_net *net, const net_description *d, const net_layer *l);

#endif
