/* Reading files. */
#ifndef TIDLC_BASE_FILE_H
#define TIDLC_BASE_FILE_H

#include "base/pool.h"

/* The whole file, aligned to 64 and followed by a zero byte, as one block of the pool. `what`
 * names its role in a failure: "model", "image list". */
span file_read(pool *p, const char *path, const char *what);

#endif
