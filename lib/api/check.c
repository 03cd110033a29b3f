/* An import without data. */
#include "export/check.h"
#include "api/importer.h"

#include <string.h>

typedef struct {
    tidlc_importer *imp;
    import_result result;
} trial;

/* The quickest calibration has the same layers as any other. */
static void run_trial(void *arg)
{
    static const char *const unset[] = {"mixedPrecisionFactor",    "targetSqnr",
                                        "activationRangeMethod",   "percentileActRangeShrink",
                                        "weightRangeMethod",       "percentileWtRangeShrink",
                                        "biasCalibrationFactor",   "biasCalibrationIterations",
                                        "numFramesBiasCalibration"};
    trial *t = arg;
    pool *p = t->imp->h.scratch;
    t->result.options = import_options(t->imp, p);
    for (int i = 0; i < COUNT_OF(unset); i++)
        options_set(t->result.options, unset[i], NULL);
    options_set(t->result.options, "calibrationOption", "0");
    t->imp->h.ctx.workers = workers_new(p, t->imp->threads);
    import_try(t->imp, p, &t->result);
}

tidlc_status tidlc_importer_check(tidlc_importer *importer, int format, const char **answer)
{
    HANDLE_ENTER(importer);
    handle *h = &importer->h;
    bool as_json = handle_wants_json(h, format, answer);
    *answer = NULL;
    trial t = {importer};
    tidlc_status status = ctx_try(&h->ctx, run_trial, &t);
    const import_summary *s = &t.result.summary;
    if (status == TIDLC_OK) {
        const char *remark =
            s->calibration_frames
                ? "Size and memory are those of the plainest calibration; one that "
                  "moves layers to 16 bits needs more."
                : NULL;
        return handle_answer(h, check_passed(h->scratch, s->net, s->bytes.size, remark, as_json),
                             answer);
    }
    const char *obstacles = status == TIDLC_ERROR_UNSUPPORTED && t.result.graph
                                ? check_obstacles(h->scratch, t.result.graph, as_json)
                                : NULL;
    if (!obstacles)
        ctx_fail(&h->ctx, status, "%s", h->ctx.message);
    *answer = handle_hold(h, obstacles);
    ctx_fail(&h->ctx, status, "%.*s", (int)strcspn(h->ctx.message, "\n"), h->ctx.message);
}
