/* metaArchType: cuts a detector at its heads, and puts one DetectionOutput layer behind them. */
#ifndef TIDLC_FRONTENDS_DETECTION_DESCRIBE_H
#define TIDLC_FRONTENDS_DETECTION_DESCRIBE_H

#include "base/options.h"
#include "frontends/source.h"

typedef struct detection_plan detection_plan;

/* Reads the description, if there is one. It may replace model->tensors, to give an input the size
 * that the description states. */
const detection_plan *detection_read(pool *p, const options *o, src_model *model);

/* The heads, to translate in place of the model's outputs. With a count of 0, those stay. */
const char *const *detection_wanted(const detection_plan *plan, int *count);

/* Takes the translated graph, with the ports' layouts set. Replaces its outputs with the layer's,
 * and refuses an outElementType that cannot hold them. Without metaArchType, does only the last. */
void detection_attach(ir_graph *g, const detection_plan *plan);

#endif
