#include "base/map.h"

#include <string.h>

struct map_slot {
    const char *name;
    const void *value;
};

static struct map_slot *find(const map *m, const char *name)
{
    uint64_t hash = 0xcbf29ce484222325U; /* FNV-1a */
    for (const char *c = name; *c; c++)
        hash = (hash ^ (uint8_t)*c) * 0x100000001b3U;
    for (size_t i = (size_t)(hash ^ hash >> 32);; i++) {
        struct map_slot *slot = &m->slots[i & (m->capacity - 1)];
        if (!slot->name || !strcmp(slot->name, name))
            return slot;
    }
}

void *map_get(const map *m, const char *name)
{
    return m->capacity ? (void *)(uintptr_t)find(m, name)->value : NULL;
}

void map_set(map *m, const char *name, const void *value)
{
    if (2 * m->count >= m->capacity) {
        map grown = {m->pool, NULL, MAX(16, 2 * m->capacity), m->count};
        grown.slots = POOL_NEW(m->pool, struct map_slot, grown.capacity);
        for (size_t i = 0; i < m->capacity; i++)
            if (m->slots[i].name)
                *find(&grown, m->slots[i].name) = m->slots[i];
        pool_release(m->slots);
        *m = grown;
    }
    struct map_slot *slot = find(m, name);
    m->count += !slot->name;
    *slot = (struct map_slot){name, value};
}
