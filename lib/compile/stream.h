/* The encoding of a net's notes: little-endian words and zero-terminated names. Each function goes
 * both ways, so that writing and reading cannot disagree. Reading fails on damage. */
#ifndef TIDLC_COMPILE_STREAM_H
#define TIDLC_COMPILE_STREAM_H

#include "base/pool.h"

typedef struct {
    text out; /* its pool also holds what is read */
    span in;  /* no data: writing */
} stream;

void stream_require(const stream *s, bool holds);

void pass_word(stream *s, void *word);
void pass_name(stream *s, const char **name);
void pass_bytes(stream *s, span *bytes);

/* An array's length, then room for it: the array itself when writing. */
void *pass_array(stream *s, const void *array, int *count, size_t size, size_t least_bytes);

/* Arrays of records that consist of words, and of words. */
const void *pass_records(stream *s, const void *array, int *count, size_t size);
const void *pass_words(stream *s, const void *array, int *count);

#endif
