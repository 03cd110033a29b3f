/* Stands before the C library's allocator, or a sanitizer's, so that it sees what the dependencies
 * allocate too. */
#ifndef TIDLC_TEST_FUZZ_HEAP_H
#define TIDLC_TEST_FUZZ_HEAP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    bool watching; /* nothing is counted or refused without it */
    atomic_long calls;
    long fail_from, fail_to; /* these calls, counted from 1, return NULL */
    long most_bytes;         /* if not 0, so do those that would hold more */
    atomic_long bytes;       /* held now */
} heap_state;

extern heap_state heap;

#endif
