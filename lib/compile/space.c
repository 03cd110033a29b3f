/* Which bytes of a memory are taken during each chain. */
#include "compile/plan.h"

#include <stdlib.h>

typedef struct {
    size_t start, end;
    int first; /* chain */
    bool on_loan;
} extent;

typedef struct {
    extent *taken;
    int count;
} moment;

struct space {
    pool *pool;
    moment *moments;
    int count;
    moment found; /* room for space_find */
};

space *space_new(pool *p, int chain_count)
{
    return POOL_COPY(p, space, (&(space){p, POOL_NEW(p, moment, chain_count), chain_count}), 1);
}

static int by_start(const void *a, const void *b)
{
    size_t x = ((const extent *)a)->start, y = ((const extent *)b)->start;
    return (x > y) - (x < y);
}

size_t space_find(space *s, const place *wanted)
{
    moment *found = &s->found;
    found->count = 0;
    for (int t = wanted->first; t <= wanted->last; t++)
        for (int i = 0; i < s->moments[t].count; i++)
            if (t == wanted->first || t == s->moments[t].taken[i].first)
                *POOL_PUSH(s->pool, found->taken, found->count) = s->moments[t].taken[i];
    if (found->count)
        qsort(found->taken, (size_t)found->count, sizeof(extent), by_start);
    size_t offset = 0;
    for (int i = 0; i < found->count && offset + wanted->bytes > found->taken[i].start; i++)
        offset = MAX(offset, found->taken[i].end);
    return offset;
}

void space_take(space *s, const place *taken, bool on_loan)
{
    extent e = {taken->offset, RT_ROUND_UP(taken->offset + taken->bytes, RT_ALIGN), taken->first,
                on_loan};
    for (int t = taken->first; t <= taken->last; t++)
        *POOL_PUSH(s->pool, s->moments[t].taken, s->moments[t].count) = e;
}

void space_end_loans(space *s, int chain_index)
{
    moment *m = &s->moments[chain_index];
    for (int i = m->count - 1; i >= 0; i--)
        if (m->taken[i].on_loan)
            m->taken[i] = m->taken[--m->count];
}

size_t space_top(const space *s)
{
    size_t top = 0;
    for (const moment *m = s->moments; m < s->moments + s->count; m++)
        for (int i = 0; i < m->count; i++)
            top = MAX(top, m->taken[i].end);
    return top;
}
