/* What `compare` has found, in words and as JSON. */
#ifndef TIDLC_EXPORT_DIAGNOSIS_H
#define TIDLC_EXPORT_DIAGNOSIS_H

#include "analyze/compare.h"

#define NAMED_CULPRITS 3
#define POOR_DB 15.0

typedef struct {
    const taps *taps; /* with the first frame */
    comparison net;
    const comparison *traces; /* or NULL */
    const char *advice;       /* config lines, or NULL */
    bool synthetic;           /* the frames are noise */
} diagnosis;

typedef struct {
    enum { VERDICT_GOOD, VERDICT_FAIR, VERDICT_POOR, VERDICT_WRONG } grade;
    const char *headline;
    const char *lines[NAMED_CULPRITS + 3]; /* names in them are printable */
    int line_count;
} verdict;

verdict diagnosis_verdict(pool *p, const diagnosis *d);

/* Both list the traces' tensors if there are traces, and otherwise the net's layers. */
char *diagnosis_text(pool *p, const diagnosis *d);
char *diagnosis_json(pool *p, const diagnosis *d);

/* The cells of a layer's row. */
char *db_text(pool *p, double db); /* "31.4", "exact", or "-" for a NaN */
char *so_far_text(pool *p, const layer_error *e);
char *saturated_text(pool *p, const layer_error *e);
char *channel_text(pool *p, const layer_error *e);

#endif
