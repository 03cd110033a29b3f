/* What the options of the open runtimes mean. */
#ifndef TIDLC_OFFLOAD_SETTINGS_H
#define TIDLC_OFFLOAD_SETTINGS_H

#include "offload/partition.h"

/* Fails for a key that would change what the host feeds or gets. */
void settings_set(options *o, pool *scratch, const char *key, const char *value);

/* The import keys that they amount to. Fails if they contradict each other. */
options *settings_for_import(pool *p, const options *given);

/* Whether the lists say anything about which nodes to take. */
bool settings_choose_nodes(const options *given);

/* For each node, NULL or the list that leaves it to the host. */
const char **settings_denials(pool *p, const host_graph *g, const survey *s, const options *given);

/* The import keys without what concerns only other subgraphs. */
options *settings_for_subgraph(pool *p, const options *import, const host_graph *g, const survey *s,
                               const partition *parts, int subgraph);

/* "key value", if the key is set and decides what the nets are; else NULL. */
const char *settings_record(pool *p, const options *given, option_key key);

#endif
