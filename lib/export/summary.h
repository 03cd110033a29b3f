/* What an import ends with. */
#ifndef TIDLC_EXPORT_SUMMARY_H
#define TIDLC_EXPORT_SUMMARY_H

#include "analyze/evaluate.h"
#include "analyze/verify.h"

typedef enum {
    MEASURED_HELD_OUT, /* frames of the user's that nothing was fitted on */
    MEASURED_FITTED,
    MEASURED_SYNTHETIC
} measured_on;

typedef struct {
    span bytes;
    const tidlc_net *net;
    const char *const *formulas; /* by input; see review_normalization */
    const output_error *errors;
    measured_on basis;
    int measured_frames, calibration_frames;
    const char *notes;    /* the quantizer's, or NULL */
    const char **written; /* paths */
    int written_count;
    const evaluation *evaluated, *evaluated_float; /* by postProcType, or NULL */
} import_summary;

char *summary_text(pool *p, const import_summary *s);
char *summary_json(pool *p, const import_summary *s);

#endif
