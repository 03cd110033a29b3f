/* Seeded random layers, with tensors in every arrangement that the kernel contract allows. */
#ifndef TIDLC_TEST_RUNTIME_LAYERS_H
#define TIDLC_TEST_RUNTIME_LAYERS_H

#include "runtime/objects.h"

#include <stdbool.h>

typedef struct {
    unsigned long long state;
    int size; /* the most that a side can be */
    tidlc_net net;
    rt_header header;
    rt_u32 used[RT_SECTIONS];
    rt_plane planes[4];
    size_t bytes[4]; /* of each plane's memory, which is allocated to the byte */
    rt_job job;
    rt_layer layer;
    float tolerance; /* 0 if the bits must agree */
} sample;

extern const char *const kernel_names[RT_KERNELS]; /* NULL where no layer can be drawn */

/* A layer with its inputs filled, and a part of its output chosen as the job. */
void draw_layer(sample *s, int kernel, unsigned seed, int size);
void free_layer(sample *s);

#endif
