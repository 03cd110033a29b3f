/* A hash map from names to pointers. Start from (map){.pool = p}. Names are not copied. */
#ifndef TIDLC_BASE_MAP_H
#define TIDLC_BASE_MAP_H

#include "base/pool.h"

typedef struct {
    pool *pool;
    struct map_slot *slots;
    size_t capacity, count;
} map;

void *map_get(const map *m, const char *name); /* NULL when absent */
void map_set(map *m, const char *name, const void *value);

#endif
