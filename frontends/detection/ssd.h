/* What a model's own detection layer shares with one that is described in a file. */
#ifndef TIDLC_FRONTENDS_DETECTION_SSD_H
#define TIDLC_FRONTENDS_DETECTION_SSD_H

#include "base/options.h"
#include "ir/detection.h"

/* Applies confidenceThreshold, nmsThreshold, topK and keepTopK. */
void detection_apply_options(const options *o, rt_detection_rules *rules);

/* Caffe's prior_box_param for one grid. Pairs are x, then y; sizes are in pixels. */
typedef struct {
    const float *min_sizes, *max_sizes, *ratios;
    int min_count, max_count, ratio_count;
    bool flip, clip;
    int cells[2];
    float image[2];
    float step[2]; /* 0 spreads the cells over the image */
    float offset;
} ssd_prior_box;

/* Left, top, right and bottom of every anchor of the grid, as fractions of the image. */
float *ssd_prior_corners(pool *p, const ssd_prior_box *box, int *anchors);

/* Corners as centre x, centre y, width and height. */
float *ssd_centres(pool *p, const float *corners, int anchors);

#endif
