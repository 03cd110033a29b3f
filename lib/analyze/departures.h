/* Finds the first layer that departs from tensors dumped elsewhere: .npy files that another
 * framework saved under its tensors' names, or the trace files of a board. */
#ifndef TIDLC_ANALYZE_DEPARTURES_H
#define TIDLC_ANALYZE_DEPARTURES_H

#include "analyze/compare.h"
#include "base/map.h"

typedef struct {
    const char *folder;
    bool from_board;
    const char **paths;
    int count;
    map by_name;       /* see dumps_find */
    layer_error *rows; /* dumps_tap begins one for each output */
} dumps;

/* Fails for a folder that has neither kind. */
dumps dumps_open(pool *p, const char *folder);

/* The .npy file of a tensor, or NULL. Its name may have _ for anything but letters and digits. */
const char *dumps_find(const dumps *d, const char *tensor);
/* The trace of an item of a listing, or NULL. */
const char *dumps_find_trace(const dumps *d, int id);

/* The elements of a .npy file as floats, in the order of `shape`. The file may leave out or add
 * axes of size 1, have an image in the other layout, and go on with more frames. NULL if it has any
 * other shape. Integers are stored values if `grid` has a scale. */
float *dump_read(pool *p, const char *path, const ir_shape *shape, const ir_quant *grid);

/* Makes each tensor that has a file an output of the graph, in place of its own. Call it between
 * passes_adapt_ports and passes_optimize. `images` is the layout of the source model's images. */
void dumps_tap(dumps *d, ir_graph *g, int images);

/* That graph in float, on `inputs` for its ports, against the files. */
comparison compare_framework(pool *p, const ir_graph *g, const dumps *d, void *const *inputs);

/* The latest run against the files. */
comparison compare_board(pool *p, const taps *t, const dumps *d);

#endif
