/* How much of the output error each rounding causes. */
#ifndef TIDLC_QUANTIZE_SENSITIVITY_H
#define TIDLC_QUANTIZE_SENSITIVITY_H

#include "quantize/observe.h"

/* Tensors that are rounded, or widened, together: a group, or several in a very deep net. */
typedef struct {
    tensor_list tensors; /* in running order */
    double error;        /* noise over signal at the last products, from these roundings alone */
} culprit;

/* In running order, for the present ranges. Groups that are wide already are left out. */
culprit *sensitivity_measure(quantizer *q, pool *p, int *count);

/* The least SQNR among the outputs of the net as it stands, in dB; on the judging frames if there
 * are any. The last products stand in for outputs that are indices or selections. */
double measure_sqnr(const quantizer *q);

#endif
