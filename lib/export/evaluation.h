/* The figures of an evaluation, with those of the float model beside them unless that is NULL. */
#ifndef TIDLC_EXPORT_EVALUATION_H
#define TIDLC_EXPORT_EVALUATION_H

#include "analyze/evaluate.h"
#include "export/json.h"

char *evaluation_text(pool *p, const evaluation *net, const evaluation *floating);
void evaluation_json(json parent, const evaluation *net, const evaluation *floating);

#endif
