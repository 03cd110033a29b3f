/* What `check` has found, in words and as JSON. */
#ifndef TIDLC_EXPORT_CHECK_H
#define TIDLC_EXPORT_CHECK_H

#include "ir/graph.h"

/* Each node of a translated graph that stops an import; NULL if there is none. */
char *check_obstacles(pool *p, const ir_graph *g, bool as_json);

/* The ports, work, size and memory of the net that the model would become. */
char *check_passed(pool *p, const tidlc_net *net, size_t size, const char *remark, bool as_json);

#endif
