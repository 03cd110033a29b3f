/* Stands before the C library's allocator, or a sanitizer's, so that it sees what the dependencies
 * allocate too. For one thread. */
#ifndef TIDLC_TEST_FUZZ_HEAP_H
#define TIDLC_TEST_FUZZ_HEAP_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    bool watching; /* nothing is counted or refused without it */
    long calls;
    long fail_from, fail_to; /* these calls, counted from 1, return NULL */
    long most_bytes;         /* if not 0, so do those that would hold more */
    long bytes, peak;        /* held now, and at most */
} heap_state;

extern heap_state heap;

#endif
