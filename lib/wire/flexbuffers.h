/* Reads a FlexBuffers map of numbers, checking as flatbuffers.h does. */
#ifndef TIDLC_WIRE_FLEXBUFFERS_H
#define TIDLC_WIRE_FLEXBUFFERS_H

#include "wire/flatbuffers.h"

typedef enum { FLEX_NULL, FLEX_INTEGER, FLEX_REAL, FLEX_OTHER } flex_kind;

typedef struct {
    const char *key; /* points into the bytes */
    flex_kind kind;  /* a boolean is an integer */
    int64_t integer;
    double real;
} flex_entry;

/* The entries of the map that fills `f`. */
flex_entry *flex_read_map(const fb_file *f, int *count);

#endif
