/* Listings of a net's layers. */
#ifndef TIDLC_EXPORT_DUMP_H
#define TIDLC_EXPORT_DUMP_H

#include "compile/describe.h"
#include "export/json.h"

/* Its layers, work and memory, in a line and as fields. `size` is the file's. */
char *dump_totals_text(pool *p, const net_description *d, size_t size);
void dump_totals_json(json root, const net_description *d, size_t size);

char *dump_text(pool *p, const tidlc_net *net, size_t size);
char *dump_json(pool *p, const tidlc_net *net, size_t size);

/* <net>.layer_info.txt and <net>_netLog.txt, in the columns of TIDL's. */
char *dump_layer_info(pool *p, const tidlc_net *net);
char *dump_net_log(pool *p, const tidlc_net *net);

#endif
