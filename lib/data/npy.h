/* The headers of NumPy's .npy files. */
#ifndef TIDLC_DATA_NPY_H
#define TIDLC_DATA_NPY_H

#include "base/file.h"

#define NPY_MAX_RANK (TIDLC_MAX_RANK + 1)

typedef struct {
    int type;
    bool big_endian, fortran_order;
    int rank, dims[NPY_MAX_RANK];
    uint64_t offset, count; /* of the elements; the file has been checked to hold them */
} npy_header;

bool npy_has_signature(span start);
npy_header npy_read_header(const file *f);

/* All the elements, in C order and in the byte order of the file. */
span npy_read(pool *p, const file *f, const npy_header *h);

/* For float32 in the host's order. */
span npy_write_header(pool *p, const int *dims, int rank);

#endif
