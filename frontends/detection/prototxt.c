/* The blocks of a meta-architecture prototxt: caffe_ssd, tidl_yolo and tidl_retinanet. */
#include "frontends/detection/detector.h"

#include <math.h>
#include <string.h>

#define MAX_CELL_ANCHORS 1024

/* By their numbers in the schema. */
static const char *const code_names =
    "- CORNER CENTER_SIZE CORNER_SIZE CENTER_SIZE_EXP CENTER_SIZE_YXHW CODE_TYPE_YOLO_V5 "
    "CODE_TYPE_YOLO_X CODE_TYPE_3DOD CODE_TYPE_DIST2BBOX CODE_TYPE_CENTERNET CODE_TYPE_FASTBEV "
    "CODE_TYPE_RTMDET CODE_TYPE_BEVFORMER";
static const int codes[] = {-1,
                            BOX_CORNER,
                            BOX_CENTER_SIZE,
                            BOX_CORNER_SIZE,
                            BOX_YOLO_V3,
                            BOX_YXHW,
                            BOX_YOLO_V5,
                            BOX_YOLO_X,
                            -1,
                            BOX_SIDES,
                            -1,
                            -1,
                            BOX_SIDES_EXP,
                            -1};

static int limit(const txt_field *message, const char *name, int absent)
{
    int value = txt_int(message, name, absent ? absent : -1);
    if (!value)
        txt_fail(message, "%s is 0, which keeps no box; -1 keeps all", name);
    return MAX(value, 0);
}

/* What it does not state stays as it is in the rules. */
static void read_thresholds(detector *d, const txt_field *param)
{
    rt_detection_rules *r = &d->rules;
    const txt_field *nms = txt_message(param, "nms_param");
    r->score_threshold = (float)txt_real(param, "confidence_threshold", r->score_threshold);
    r->keep = limit(param, "keep_top_k", r->keep);
    r->iou_threshold = (float)txt_real(nms, "nms_threshold", r->iou_threshold);
    r->top_k = limit(nms, "top_k", 0);
    r->top_k_all = MAX(txt_int(nms, "top_k_all_class", -1), 0);
    r->eta = (float)txt_real(nms, "eta", 1);
    /* Boxes without a rotation overlap alike under the first two. */
    txt_enum(nms, "nms_type", "UPRIGHT_BOX_OVERLAP_NMS ROTATED_BOX_OVERLAP_NMS", 0);
    txt_ignore(param, "save_output_param visualize visualize_threshold save_file");
    if (txt_count(param, "sub_code_type") || txt_count(param, "camera_intrinsic_params"))
        txt_fail(param, "6-D pose (sub_code_type, camera_intrinsic_params) is not supported; cut "
                        "the model with outDataNamesList and decode it yourself");
}

static void read_decoding(detector *d, const txt_field *param)
{
    rt_detection_rules *r = &d->rules;
    r->box_code = codes[txt_enum(param, "code_type", code_names, 1)];
    bool yolo = r->box_code >= BOX_YOLO_V3 && r->box_code <= BOX_YOLO_X;
    if (r->box_code < 0 || yolo != !strcmp(d->block->name, "tidl_yolo") ||
        (r->box_code >= BOX_SIDES && d->type == META_RETINANET))
        txt_fail(param, "code_type %s is not supported in %s; see docs/detection.md",
                 txt_text(param, "code_type", "CORNER, the default,"), d->block->name);
    r->score_code =
        yolo ? SCORE_SIGMOID
             : txt_enum(d->block, "score_converter", "IDENTITY SIGMOID SOFTMAX", SCORE_SOFTMAX);
    r->classes = txt_int(param, "num_classes", 0);
    r->background = txt_int(param, "background_label_id", 0);
    r->boxes_per_class = !txt_int(param, "share_location", 1);
    r->keypoints = txt_int(param, "num_keypoint", 0);
    r->keypoint_values = 2 + !!txt_int(param, "keypoint_confidence", yolo);
    if (r->classes < 1 || r->classes > RT_DETECTION_MAX_VALUES || r->keypoints < 0 ||
        r->keypoints > RT_DETECTION_MAX_POINTS)
        txt_fail(param, "num_classes must be 1 to %d, and num_keypoint at most %d",
                 RT_DETECTION_MAX_VALUES, RT_DETECTION_MAX_POINTS);
}

static void read_layout(detector *d)
{
    static const ir_detection_layout by_count[] = {DETECTIONS_YOLO, DETECTIONS_MMDETECTION,
                                                   DETECTIONS_ONNX_SSD, DETECTIONS_TFLITE};
    int outputs = txt_count(d->block, "output");
    bool mmdetection = !strcmp(txt_text(d->block, "framework", ""), "MMDetection");
    if (outputs > COUNT_OF(by_count) || (mmdetection && outputs && outputs != 2))
        detector_fail(d, "it lists %d outputs; MMDetection has 2, and other layouts 1 to 4",
                      outputs);
    if (!outputs)
        outputs = mmdetection ? 2 : d->type == META_SSD ? 3 : 1;
    d->layout = by_count[outputs - 1];
    if (outputs == 1 && d->type == META_RETINANET && d->model->dialect != DIALECT_ONNX)
        d->layout = DETECTIONS_EFFICIENTDET;
    d->label_offset = d->layout == DETECTIONS_EFFICIENTDET ? 1
                      : d->layout == DETECTIONS_TFLITE     ? -(d->rules.background == 0)
                                                           : 0;
}

static void describe_yolo(detector *d)
{
    TXT_FOR_EACH(d->block, "yolo_param", level) {
        float *sizes[2];
        int count = txt_reals(level, "anchor_width", &sizes[0]);
        const char *name = txt_text(level, "input", NULL);
        if (!name || txt_reals(level, "anchor_height", &sizes[1]) != count ||
            (!count && d->rules.box_code != BOX_YOLO_X))
            txt_fail(level, "it needs an input, and an anchor_height for each anchor_width");
        ir_tensor *x = head_named(d, name);
        const rt_detection_head *head = detector_add_head(d, x, MAX(count, 1));
        if (!count)
            detector_add_prior(d, 0, 0, head->step_x * d->image[0], head->step_y * d->image[1]);
        for (int a = 0; a < count; a++)
            detector_add_prior(d, 0, 0, sizes[0][a] * (sizes[0][a] > 1 ? 1 : d->image[0]),
                               sizes[1][a] * (sizes[1][a] > 1 ? 1 : d->image[1]));
        detector_add_joint_fields(d, x, true);
    }
}

/* <stem>_w or <stem>_h, or else `joint`. */
static float either(pool *p, const txt_field *param, const char *joint, const char *stem, int axis)
{
    return (float)txt_real(param, pool_printf(p, "%s_%c", stem, "wh"[axis]),
                           txt_real(param, joint, 0));
}

static void read_variances(detector *d, const txt_field *param, rt_detection_head *head)
{
    float *v;
    int count = txt_reals(param, "variance", &v), scales = 2 * d->rules.keypoints;
    if (count > 1 && count != 4 && count != 4 + scales)
        txt_fail(param, "it has %d variances, but needs 4, and may add 2 for each keypoint", count);
    for (int k = 0; k < 4; k++)
        head->variance[k] = count ? v[k % count] : 1;
    if (d->head_count > 1 && (count > 4) != !!d->keypoint_scales)
        txt_fail(param, "either every level or none must have variances for its keypoints");
    for (int k = 4; d->keypoint_scales && k < count; k++)
        if (v[k] != d->keypoint_scales[k - 4])
            txt_fail(param,
                     "the keypoints' variances differ between levels, which is not supported");
    if (count > 4)
        d->keypoint_scales = v + 4;
}

static void add_prior_boxes(detector *d, const txt_field *param, const ir_tensor *x)
{
    float *lists[3];
    ssd_prior_box box = {.min_count = txt_reals(param, "min_size", &lists[0]),
                         .max_count = txt_reals(param, "max_size", &lists[1]),
                         .ratio_count = txt_reals(param, "aspect_ratio", &lists[2]),
                         .flip = txt_int(param, "flip", 1),
                         .clip = txt_int(param, "clip", 0),
                         .offset = (float)txt_real(param, "offset", 0.5)};
    box.min_sizes = lists[0];
    box.max_sizes = lists[1];
    box.ratios = lists[2];
    for (int axis = 0; axis < 2; axis++) {
        float size = either(d->pool, param, "img_size", "img", axis);
        box.cells[axis] = x->shape.dim[2 - axis];
        box.image[axis] = size > 0 ? size : d->image[axis];
        box.step[axis] = either(d->pool, param, "step", "step", axis);
    }
    if (txt_int(param, "num_keypoint", d->rules.keypoints) != d->rules.keypoints)
        txt_fail(param, "num_keypoint differs from that of detection_output_param");
    int anchors;
    const float *corners = ssd_prior_corners(d->pool, &box, &anchors);
    const float *p = ssd_centres(d->pool, corners, anchors), *size = d->image;
    read_variances(d, param, detector_add_head(d, x, anchors / (box.cells[0] * box.cells[1])));
    for (int i = 0; i < anchors; i++, p += 4)
        detector_add_prior(d, p[0] * size[0], p[1] * size[1], p[2] * size[0], p[3] * size[1]);
}

/* 4 channels are the logarithms of the distances; more are bins. */
static void add_points(detector *d, const txt_field *param, const ir_tensor *x)
{
    int values = ir_channels(x) - rt_detection_values(&d->rules, FIELD_KEYPOINT);
    if (!d->head_count && d->rules.box_code == BOX_SIDES) {
        d->rules.bins = values > 4 ? MIN(values / 4, RT_DETECTION_MAX_POINTS) : 0;
        d->rules.box_code = values > 4 ? BOX_SIDES : BOX_SIDES_EXP;
    }
    const rt_detection_head *head = detector_add_head(d, x, 1);
    float offset = (float)txt_real(param, "offset", 0.5);
    detector_add_prior(d, offset * head->step_x * d->image[0], offset * head->step_y * d->image[1],
                       0, 0);
}

static void add_octaves(detector *d, const ir_tensor *x)
{
    const txt_field *block = d->block, *param = txt_message(block, "anchor_param");
    float *ratios, base = (float)txt_real(param, "octave_base_scale", 0);
    int ratio_count = txt_reals(param, "aspect_ratio", &ratios),
        scale_count = txt_int(param, "scales_per_octave", 0);
    bool swapped = txt_enum(block, "anchorbox_order", "0 1", 0);
    if (base <= 0 || scale_count < 1 || (int64_t)ratio_count * scale_count > MAX_CELL_ANCHORS)
        detector_fail(d,
                      "anchor_param needs aspect_ratio, octave_base_scale and scales_per_octave");
    rt_detection_head *head = detector_add_head(d, x, ratio_count * scale_count);
    static const char *const divisors[] = {"x_scale", "y_scale", "width_scale", "height_scale"};
    for (int k = 0; k < 4; k++)
        head->variance[k ^ (d->rules.box_code == BOX_YXHW)] =
            (float)(1 / txt_real(block, divisors[k], k < 2 ? 10 : 5));
    float step[] = {head->step_x * d->image[0], head->step_y * d->image[1]};
    for (int a = 0; a < ratio_count * scale_count; a++) {
        int scale = swapped ? a / ratio_count : a % scale_count;
        float size = base * exp2f((float)scale / (float)scale_count);
        float root = sqrtf(ratios[swapped ? a % ratio_count : a / scale_count]);
        root = swapped ? root : 1 / root;
        detector_add_prior(d, (float)txt_real(block, "x_offset", 0) * step[0],
                           (float)txt_real(block, "y_offset", 0) * step[1], size * step[0] * root,
                           size * step[1] / root);
    }
}

/* A box head and a class head for each level. */
static void describe_pairs(detector *d, const txt_field *output_param)
{
    const txt_field *block = d->block, *param = NULL;
    const char **boxes, **classes;
    int levels =
        txt_texts(block, txt_count(block, "box_input") ? "box_input" : "reg_input", &boxes);
    bool points = d->rules.box_code >= BOX_SIDES, octaves = d->type == META_RETINANET;
    int params = octaves ? 0 : txt_count(block, "prior_box_param");
    if (txt_texts(block, "class_input", &classes) != levels ||
        (params != levels && (params || !(points || octaves))))
        detector_fail(d, "each level needs one box_input, one class_input%s",
                      octaves ? "" : " and, if it has anchors, one prior_box_param");
    bool interleaved = txt_enum(block, "data_layout", "SEPARATED INTERLEAVED", 0);
    bool encoded = txt_int(output_param, "variance_encoded_in_target", 0);
    for (int i = 0; i < levels; i++) {
        ir_tensor *x = head_named(d, boxes[i]);
        param = params ? txt_next(block, param, "prior_box_param") : NULL;
        if (octaves)
            add_octaves(d, x);
        else
            (points ? add_points : add_prior_boxes)(d, param, x);
        for (int k = 0; encoded && k < 4; k++)
            d->heads[i].variance[k] = 1;
        int box_values = rt_detection_values(&d->rules, FIELD_BOX);
        int values = box_values + rt_detection_values(&d->rules, FIELD_KEYPOINT);
        detector_add_field(d, FIELD_BOX, x, values, 0, interleaved);
        if (d->rules.keypoints)
            detector_add_field(d, FIELD_KEYPOINT, x, values, box_values, interleaved);
        detector_add_field(d, FIELD_SCORE, head_named(d, classes[i]), d->rules.classes, 0,
                           interleaved);
    }
    if (points)
        txt_ignore(block, "head_param"); /* names the same heads again */
}

void describe_prototxt(detector *d)
{
    const txt_field *block = d->block, *param = txt_message(block, "detection_output_param");
    bool named = txt_count(block, "yolo_param") || txt_count(block, "box_input") ||
                 txt_count(block, "reg_input");
    if (!named && (d->type == META_SSD || d->type == META_RETINANET))
        detector_fail(d, "it names no heads; add box_input and class_input for each level");
    if (named && !param)
        detector_fail(d, "it has no detection_output_param");
    d->rules =
        named ? (rt_detection_rules){.score_threshold = -INFINITY, .iou_threshold = 0.3F}
              : (rt_detection_rules){.score_threshold = 0.25F, .iou_threshold = 0.45F, .keep = 300};
    read_thresholds(d, param);
    if (!named) {
        describe_yolo_export(d);
        if (txt_int(param, "num_classes", d->rules.classes) != d->rules.classes)
            txt_fail(param,
                     "the model's output has %d classes; correct num_classes or metaArchType",
                     d->rules.classes);
        d->rules.background = txt_int(param, "background_label_id", -1);
        txt_ignore(param, "code_type share_location num_keypoint keypoint_confidence");
        txt_ignore(block, "score_converter");
    } else {
        read_decoding(d, param);
        if (strcmp(block->name, "tidl_yolo") != 0)
            describe_pairs(d, param);
        else
            describe_yolo(d);
    }
    read_layout(d);
    txt_ignore(block, "name");
    txt_require_seen(block);
}
