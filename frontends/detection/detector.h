/* A DetectionOutput layer in the making, and what its three sources share. Coordinates are given in
 * pixels, and stored as fractions of the image. Pairs are x, then y. */
#ifndef TIDLC_FRONTENDS_DETECTION_DETECTOR_H
#define TIDLC_FRONTENDS_DETECTION_DETECTOR_H

#include "frontends/detection/ssd.h"
#include "frontends/source.h"
#include "ir/build.h"
#include "wire/textformat.h"

enum { META_CAFFE_SSD, META_TF_SSD, META_SSD = 3, META_YOLO_V3, META_RETINANET, META_YOLO_V5 };
enum { META_YOLO_V8 = 8 };

typedef struct {
    ir_graph *g;
    pool *pool;
    const options *options;
    const src_model *model;
    int type;               /* metaArchType */
    const txt_field *block; /* of the description, or NULL */
    float image[2];
    rt_detection_rules rules;
    ir_detection_layout layout;
    int label_offset;
    const float *keypoint_scales;

    rt_detection_head *heads;
    float *priors;
    ir_tensor **in;
    int head_count, prior_values, in_count;
} detector;

/* Fails, naming the description's block or else the model. */
_Noreturn void detector_fail(const detector *d, const char *format, ...) PRINTF_LIKE(2, 3);

/* Starts a head with the grid of x, which is [N, H, W, C], and `per_cell` anchors in each cell. Its
 * step is the stride from the image to that grid. The calls below complete the latest head. */
rt_detection_head *detector_add_head(detector *d, const ir_tensor *x, int per_cell);
/* Its centre lies at these pixels in the first cell. */
void detector_add_prior(detector *d, float x, float y, float width, float height);
/* Each anchor has `values` channels of x, among which the field starts at `first`. */
void detector_add_field(detector *d, rt_field_kind kind, ir_tensor *x, int values, int first,
                        bool interleaved);
/* Box, objectness if any, scores and keypoints of each anchor, all from x. */
void detector_add_joint_fields(detector *d, ir_tensor *x, bool objectness);
/* Channels of one anchor in such a tensor. */
int detector_joint_values(const rt_detection_rules *rules, bool objectness);

ir_node *detector_emit(const detector *d);

/* heads.c. Heads are [N, H, W, C]. */

/* The output port of that name, or the convolution's output that it rearranges. */
ir_tensor *head_named(const detector *d, const char *name);

/* The earliest tensor that holds channels [*first, *first + count) of x, and where. With `logits`,
 * it also looks through one sigmoid. */
ir_tensor *head_source(ir_graph *g, ir_tensor *x, int *first, int count, bool logits);

typedef struct {
    ir_node *conv;
    ir_tensor *end; /* after any bias, gain or rounding; in the model's own layout */
    int perm[4];    /* makes that channels-last */
} found_head;

/* The last convolutions before the graph's outputs, in running order. Returns their number. */
int heads_find(pool *p, const ir_graph *g, found_head **heads);
char *heads_text(pool *p, const found_head *heads, int count); /* names and shapes */
int head_cells(const found_head *head);

/* Each of these fills a detector that has its image size. */
void describe_prototxt(detector *d);
void describe_pipeline(detector *d);
void describe_yolo_export(detector *d); /* also takes the thresholds from its rules */

#endif
