/* Chooses every tensor's storage and every convolution's integer form. */
#ifndef TIDLC_QUANTIZE_QUANTIZE_H
#define TIDLC_QUANTIZE_QUANTIZE_H

#include "base/options.h"
#include "ir/graph.h"

typedef struct {
    int count;
    /* Writes frame `index`: for each input port a dense tensor in that port's storage. Frames may
     * be asked for in any order, and more than once. It may fail. */
    void (*read)(void *user, int index, void *const *inputs);
    void *user;
} frame_source;

/* The texts live as long as the graph. */
typedef struct {
    int fitted; /* later frames only chose between alternatives: nothing was fitted on them */
    const char
        *notes; /* lines for the summary, such as which layers got 16 bits and why; or NULL */
    const char *params; /* what to write to quantParamsPrototxtFile, or NULL */
} quantize_report;

/* False for a 32-bit import, a pre-quantized model, or ranges that come from a file. */
bool quantize_needs_frames(const ir_graph *g, const options *o);

/* Call it for every import, after the passes. The float function of the graph stays as it is, so
 * compiling with `floating` gives the reference. The result does not depend on the number of
 * workers. `frames` may be NULL if none are needed. */
quantize_report quantize_graph(ir_graph *g, const options *o, const frame_source *frames);

#endif
