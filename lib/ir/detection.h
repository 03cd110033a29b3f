/* The one DetectionOutput layer, for every family of detectors.
 *
 * Its inputs are the head tensors, each [N, ..., C] in any storage of its own. A pass may replace
 * one only by a tensor with the same elements in the same order, and the same last axis. Its
 * outputs are F32 tables. runtime/reference/detection.h describes the parameters. */
#ifndef TIDLC_IR_DETECTION_H
#define TIDLC_IR_DETECTION_H

#include "ir/graph.h"
#include "runtime/reference/detection.h"

#define IR_DETECTION_MAX_OUTPUTS 4

typedef struct ir_detection {
    rt_detection_rules rules;
    const rt_detection_head *heads;
    int head_count;
    const float *priors; /* centre x, centre y, width, height: those of each head in turn */
    /* x and y of each keypoint: its offset from the anchor's centre, for a value of 1, in anchor
     * sizes. Only the SSD codes use them; NULL without keypoints. */
    const float *keypoint_scales;
    const rt_detection_column *columns; /* ordered by output */
    int column_count;
    ir_shape shapes[IR_DETECTION_MAX_OUTPUTS]; /* of the outputs; axis 0 is set to N */
    int output_count;
} ir_detection;

/* Whether t is the plain sigmoid of its producer's input. */
bool ir_is_sigmoid(const ir_tensor *t);

typedef enum {
    DETECTIONS_CAFFE,        /* [N, 1, rows, 7]: 0, label, score, left, top, right, bottom */
    DETECTIONS_TFLITE,       /* [N, rows, 4]: top, left, bottom, right; labels; scores; [N] count */
    DETECTIONS_ONNX_SSD,     /* [N, rows, 4]: left, top, right, bottom; labels; scores */
    DETECTIONS_MMDETECTION,  /* [N, rows, 5]: left, top, right, bottom, score; labels */
    DETECTIONS_YOLO,         /* [N, rows, 6]: left, top, right, bottom, score, label */
    DETECTIONS_EFFICIENTDET, /* [N, rows, 7]: 0, top, left, bottom, right, score, label */
} ir_detection_layout;

typedef struct {
    ir_detection_layout layout;
    float scale_x, scale_y; /* multiply coordinates */
    int label_offset;       /* is added to the class */
    float unused;           /* corners and labels of the rows after the last box; scores are 0 */
} ir_detection_format;

/* Makes the layer from rules, heads, priors and keypoint scales, all of which are copied. The
 * fields' inputs index `in`. Keypoints follow the other columns of the first output. A `keep`
 * of 0 becomes the most boxes that the other rules allow. */
ir_node *ir_detect(ir_graph *g, const ir_detection *d, ir_detection_format format,
                   ir_tensor *const *in, int in_count);

/* The same for a model that gathers its levels itself. For each of N images, `boxes` and `scores`
 * hold the values of one anchor after another: [N, anchors, values], or any reshape of that which
 * keeps N. `priors` has centre x, centre y, width and height of each anchor, and `variances` 4
 * values for each anchor if `varied`, or else for all.
 *
 * The layer reads through the reshapes and concatenations that made the two tensors, and with
 * SCORE_IDENTITY through a softmax or sigmoid as well, as far as nothing is pinned. */
typedef struct {
    ir_tensor *boxes, *scores;
    int anchors;
    const float *priors, *variances;
    bool varied;
} ir_gathered_heads;

ir_node *ir_detect_gathered(ir_graph *g, rt_detection_rules rules, ir_detection_format format,
                            ir_gathered_heads heads);

/* The operator table's `infer`. */
void ir_detection_infer(ir_graph *g, ir_node *n);

#endif
