/* The report's pictures, as inline SVG and HTML. What stands for a layer links to "#L<id>". */
#ifndef TIDLC_EXPORT_CHARTS_H
#define TIDLC_EXPORT_CHARTS_H

#include "analyze/compare.h"

void chart_depth(text *t, const comparison *c);
void chart_histogram(text *t, const coverage *c);
void chart_memory(text *t, const listing *list);
void chart_cost(text *t, const taps *run);

/* The latest run's first input. False if that is no image. */
bool chart_input(text *t, const taps *run);

#endif
