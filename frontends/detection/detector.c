#include "frontends/detection/detector.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

void detector_fail(const detector *d, const char *format, ...)
{
    char cause[4000];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (d->block)
        txt_fail(d->block, "%s", cause);
    ctx_fail(d->g->ctx, TIDLC_ERROR_INVALID, "%s: %s", d->model->path, cause);
}

/* Strided layers round their size up, so a grid that does not divide the image still has a power of
 * two for its stride. */
static float stride_of(float pixels, int cells)
{
    float even = pixels / (float)cells, power = exp2f(ceilf(log2f(even)));
    return even != floorf(even) && ceilf(pixels / power) == (float)cells ? power : even;
}

rt_detection_head *detector_add_head(detector *d, const ir_tensor *x, int per_cell)
{
    int rows = x->shape.dim[1], columns = x->shape.dim[2];
    if (per_cell < 1 || (int64_t)rows * columns * per_cell > IR_MAX_INDEX)
        detector_fail(d, "level %d has %d anchors in each of %dx%d cells; check its anchors",
                      d->head_count, per_cell, columns, rows);
    rt_detection_head *head = POOL_PUSH(d->pool, d->heads, d->head_count);
    *head = (rt_detection_head){{{-1, per_cell}, {-1, per_cell}, {-1, per_cell}, {-1, per_cell}},
                                .anchors = rows * columns * per_cell,
                                .columns = columns,
                                .step_x = stride_of(d->image[0], columns) / d->image[0],
                                .step_y = stride_of(d->image[1], rows) / d->image[1],
                                .variance = {1, 1, 1, 1}};
    return head;
}

void detector_add_prior(detector *d, float x, float y, float width, float height)
{
    const float pixels[] = {x, y, width, height};
    for (int k = 0; k < 4; k++)
        *POOL_PUSH(d->pool, d->priors, d->prior_values) = pixels[k] / d->image[k % 2];
    d->heads[d->head_count - 1].priors++;
}

void detector_add_field(detector *d, rt_field_kind kind, ir_tensor *x, int values, int first,
                        bool interleaved)
{
    rt_detection_head *head = &d->heads[d->head_count - 1];
    rt_detection_field *f = &head->field[kind];
    if ((int64_t)f->anchors * values != ir_channels(x) || x->shape.dim[2] != head->columns ||
        (int64_t)x->shape.dim[1] * head->columns * f->anchors != head->anchors)
        detector_fail(d,
                      "a head of level %d has %d channels on %dx%d cells, but the level needs %d "
                      "anchors of %d values on %dx%d; check the order of the heads, the anchors "
                      "and num_classes",
                      d->head_count - 1, ir_channels(x), x->shape.dim[2], x->shape.dim[1],
                      f->anchors, values, head->columns,
                      head->anchors / f->anchors / head->columns);
    bool logits =
        d->rules.score_code == SCORE_SIGMOID && (kind == FIELD_SCORE || kind == FIELD_OBJECTNESS);
    logits |= kind == FIELD_BOX && d->rules.box_code == BOX_YOLO_V5;
    /* Several anchors have their values side by side, so they cannot be traced apart. */
    int start = f->anchors > 1 ? 0 : first;
    int count = f->anchors > 1 ? ir_channels(x) : rt_detection_values(&d->rules, kind);
    first -= start;
    x = head_source(d->g, x, &start, count, logits);
    f->first = start + first * (interleaved ? f->anchors : 1);
    f->anchor_step = interleaved ? 1 : values;
    f->value_step = interleaved ? f->anchors : 1;
    for (f->input = 0; f->input < d->in_count && d->in[f->input] != x;)
        f->input++;
    if (f->input == RT_DETECTION_MAX_INPUTS)
        detector_fail(d, "there are more than %d head tensors", RT_DETECTION_MAX_INPUTS);
    if (f->input == d->in_count)
        *POOL_PUSH(d->pool, d->in, d->in_count) = x;
}

int detector_joint_values(const rt_detection_rules *rules, bool objectness)
{
    return rt_detection_values(rules, FIELD_BOX) + objectness + rules->classes +
           rt_detection_values(rules, FIELD_KEYPOINT);
}

void detector_add_joint_fields(detector *d, ir_tensor *x, bool objectness)
{
    static const rt_field_kind order[] = {FIELD_BOX, FIELD_OBJECTNESS, FIELD_SCORE, FIELD_KEYPOINT};
    int values = detector_joint_values(&d->rules, objectness);
    for (int i = 0, first = 0; i < FIELD_COUNT; i++) {
        int count =
            order[i] == FIELD_OBJECTNESS ? objectness : rt_detection_values(&d->rules, order[i]);
        if (count)
            detector_add_field(d, order[i], x, values, first, false);
        first += count;
    }
}

ir_node *detector_emit(const detector *d)
{
    bool fractions = d->layout == DETECTIONS_TFLITE || d->layout == DETECTIONS_ONNX_SSD;
    ir_detection_format format = {d->layout, fractions ? 1 : d->image[0],
                                  fractions ? 1 : d->image[1], d->label_offset, -1};
    float *ones = POOL_NEW(d->pool, float, 2 * d->rules.keypoints);
    for (int k = 0; k < 2 * d->rules.keypoints; k++)
        ones[k] = 1;
    ir_detection layer = {d->rules, d->heads, d->head_count, d->priors,
                          d->keypoint_scales ? d->keypoint_scales : ones};
    return ir_detect(d->g, &layer, format, d->in, d->in_count);
}
