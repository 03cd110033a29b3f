/* Trace files under TIDL's names: <base>IIII_BBBBB_CCCCC_WWWWWxHHHHH, for data id, batch, channels,
 * width and height. They are planar, and have no header. */
#ifndef TIDLC_ANALYZE_TRACES_H
#define TIDLC_ANALYZE_TRACES_H

#include "analyze/taps.h"

/* Of the latest run. `level` is writeTraceLevel. Returns the number of files. */
int traces_write(pool *p, const taps *t, const char *base, int level);

/* Logs a line for each layer of the latest run. `level` is debugTraceLevel. */
void traces_log(pool *p, const taps *t, int level);

/* The data id in the name of a .y or _float.bin file, or -1 if it is no such name. */
int trace_id(const char *path);

/* A trace's elements in the layer's own order: as stored for a .y file, and otherwise floats. Fails
 * unless the file has the layer's size. */
void *trace_read(pool *p, const net_layer *l, const char *path);

#endif
