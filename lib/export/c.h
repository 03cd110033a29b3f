/* A net as a folder of C89 that needs nothing else. */
#ifndef TIDLC_EXPORT_C_H
#define TIDLC_EXPORT_C_H

#include "base/pool.h"

/* `inputs` are the self-test's, dense. Writes all files or none, removes those of an earlier export
 * that this one does not have, and replaces no others. Returns a few lines about the result. */
char *export_c(pool *p, span bytes, const void *const *inputs, const char *folder);

#endif
