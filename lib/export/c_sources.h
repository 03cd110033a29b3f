/* The runtime's own source files, as they go into an exported folder. */
#ifndef TIDLC_EXPORT_C_SOURCES_H
#define TIDLC_EXPORT_C_SOURCES_H

#include "base/pool.h"

typedef struct {
    const char *path, *chars;
} c_source;

extern const c_source c_sources[]; /* by their paths in the project; ends with NULL */

typedef struct {
    pool *pool;
    c_source *files; /* by their names in the folder */
    int count;
} c_folder;

#define C_MARK "/* Exported by tidlc."

void c_add_file(c_folder *f, const char *name, const char *chars); /* after C_MARK's line */

/* The executor, the kernels that a net uses, their table and their settings. */
void c_add_runtime(c_folder *f, const tidlc_net *net);

bool c_computes_reals(const tidlc_net *net, int layer);
const char *c_flat_name(pool *p, const char *path);

#endif
