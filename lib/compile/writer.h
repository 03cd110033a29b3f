/* Collects the pieces of a net's sections, and joins them. */
#ifndef TIDLC_COMPILE_WRITER_H
#define TIDLC_COMPILE_WRITER_H

#include "base/pool.h"
#include "runtime/format.h"

typedef struct {
    pool *pool;
    struct piece *pieces;
    int count;
    int last[RT_SECTIONS]; /* the number of pieces up to each section's newest */
    size_t used[RT_SECTIONS];
    rt_header *header;
} writer;

writer writer_start(pool *p);

/* Zeroed room for `count` items in the section for their size, to be filled before writer_finish.
 * Pieces of 256 bytes or more are aligned to RT_ALIGN. */
void *writer_add(writer *w, size_t count, size_t size, rt_ref *ref);
rt_ref writer_copy(writer *w, const void *items, size_t count, size_t size);

size_t writer_bytes(const writer *w); /* so far */

/* The file, as one block of `p`. It takes the pieces, so memory peaks near one copy. */
span writer_finish(writer *w, pool *p);

#endif
