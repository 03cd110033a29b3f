#include "frontends/detection/ssd.h"

#include <math.h>

#define MAX_SIZES 64 /* min_size or aspect_ratio values */

void detection_apply_options(const options *o, rt_detection_rules *rules)
{
    rules->score_threshold = (float)opt_real(o, OPT_confidenceThreshold, 0, rules->score_threshold);
    rules->iou_threshold = (float)opt_real(o, OPT_nmsThreshold, 0, rules->iou_threshold);
    rules->top_k = opt_int(o, OPT_topK, 0, rules->top_k);
    rules->keep = opt_int(o, OPT_keepTopK, 0, rules->keep);
}

static bool all_positive(const float *values, int count)
{
    bool positive = count <= MAX_SIZES;
    for (int i = 0; i < count; i++)
        positive &= values[i] > 0;
    return positive;
}

/* 1, then each new ratio and, with `flip`, its inverse. */
static int distinct_ratios(const ssd_prior_box *box, float *ratios)
{
    int count = 1;
    ratios[0] = 1;
    for (int i = 0; i < box->ratio_count; i++) {
        bool known = false;
        for (int j = 0; j < count; j++)
            known |= fabsf(box->ratios[i] - ratios[j]) < 1e-6F;
        if (!known)
            ratios[count++] = box->ratios[i];
        if (!known && box->flip)
            ratios[count++] = 1 / box->ratios[i];
    }
    return count;
}

/* Width and height of each anchor of a cell. */
static int cell_sizes(pool *p, const ssd_prior_box *box, float **sizes)
{
    float ratios[2 * MAX_SIZES + 1];
    int ratio_count = distinct_ratios(box, ratios), count = 0;
    for (int i = 0; i < box->min_count; i++) {
        for (int r = 0; r < ratio_count; r++) {
            *POOL_PUSH(p, *sizes, count) = box->min_sizes[i] * sqrtf(ratios[r]);
            *POOL_PUSH(p, *sizes, count) = box->min_sizes[i] / sqrtf(ratios[r]);
            for (int k = 0; !r && box->max_count && k < 2; k++)
                *POOL_PUSH(p, *sizes, count) = sqrtf(box->min_sizes[i] * box->max_sizes[i]);
        }
    }
    return count / 2;
}

float *ssd_prior_corners(pool *p, const ssd_prior_box *box, int *anchors)
{
    if (!box->min_count || (box->max_count && box->max_count != box->min_count) ||
        !all_positive(box->min_sizes, box->min_count) ||
        !all_positive(box->max_sizes, box->max_count) ||
        !all_positive(box->ratios, box->ratio_count) || !all_positive(box->image, 2))
        ctx_fail(pool_context(p), TIDLC_ERROR_INVALID,
                 "prior_box_param needs an image size, 1 to %d min_size, as many max_size or none, "
                 "and only positive values",
                 MAX_SIZES);
    float *sizes = NULL;
    int per_cell = cell_sizes(p, box, &sizes);
    if ((int64_t)box->cells[0] * box->cells[1] * per_cell > IR_MAX_INDEX)
        ctx_fail(pool_context(p), TIDLC_ERROR_UNSUPPORTED, "there are more than %d anchors",
                 IR_MAX_INDEX);
    *anchors = box->cells[0] * box->cells[1] * per_cell;
    float *corners = POOL_NEW(p, float, 4 * *anchors);
    for (int i = 0; i < 4 * *anchors; i++) {
        int axis = i % 2, cell = i / 4 / per_cell;
        int place = axis ? cell / box->cells[0] : cell % box->cells[0];
        float step =
            box->step[axis] > 0 ? box->step[axis] : box->image[axis] / (float)box->cells[axis];
        float half = sizes[i / 4 % per_cell * 2 + axis] / 2;
        float corner =
            (((float)place + box->offset) * step + (i & 2 ? half : -half)) / box->image[axis];
        corners[i] = box->clip ? MIN(MAX(corner, 0), 1) : corner;
    }
    return corners;
}

float *ssd_centres(pool *p, const float *corners, int anchors)
{
    float *centres = POOL_NEW(p, float, 4 * anchors);
    for (int i = 0; i < 4 * anchors; i++)
        centres[i] = i & 2 ? corners[i] - corners[i - 2] : (corners[i] + corners[i + 2]) / 2;
    return centres;
}
