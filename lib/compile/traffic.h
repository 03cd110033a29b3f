/* What a net that was planned for a device moves through DDR, and how long it might take there. */
#ifndef TIDLC_COMPILE_TRAFFIC_H
#define TIDLC_COMPILE_TRAFFIC_H

#include "compile/describe.h"

/* For one inference, once the resident weights are loaded. */
typedef struct {
    double copied_bytes;   /* to or from DDR, through the copy callback */
    double in_place_bytes; /* that kernels read or write in DDR, each counted once */
    double microseconds;   /* the longer of computing and moving, each at the device's peak */
} traffic;

/* Of the runtime's layers that an entry of the description became. */
traffic layer_traffic(const tidlc_net *net, const net_description *d, const net_layer *l);
traffic net_traffic(const tidlc_net *net, const net_description *d);

/* "L2", "MSMC rows", "arena", "port"... */
const char *output_placement(const tidlc_net *net, const net_description *d, const net_layer *l);
const char *weight_placement(const tidlc_net *net, const net_description *d, const net_layer *l);

#endif
