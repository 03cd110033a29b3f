/* The DetectionOutput layer.
 *
 * Greedy suppression decides each box from better ones alone. So candidates are taken best first,
 * across all classes, until enough are kept, and no other box is ever decoded. A scan gathers the
 * next few hundred candidates; one scan nearly always suffices. */
#include "runtime/reference/candidates.h"
#include "runtime/reference/vector.h"

#include "runtime/lanes/maths.h"

#define MOST_SCANS 64 /* at the full size of the batch */

/* One anchor, and where its box lies before decoding. */
typedef struct {
    const rt_detection_head *head;
    int index; /* within the head */
    float centre[2], size[2], step[2];
} place;

int rt_detection_values(const rt_detection_rules *rules, int kind)
{
    if (kind == FIELD_BOX)
        return 4 * RT_MAX(rules->bins, 1) * (rules->boxes_per_class ? rules->classes : 1);
    if (kind == FIELD_KEYPOINT)
        return rules->keypoints * rules->keypoint_values;
    return kind == FIELD_SCORE ? rules->classes : 1;
}

/* Decoding */

static void locate(const search *s, int anchor, place *at)
{
    const float *prior = RT_ITEMS(s->job, float, s->p->priors);
    int cell, axis;
    for (at->head = s->heads; anchor >= at->head->anchors; at->head++) {
        anchor -= at->head->anchors;
        prior += 4 * (size_t)at->head->priors;
    }
    at->index = anchor;
    at->step[0] = at->head->step_x;
    at->step[1] = at->head->step_y;
    prior += 4 * (size_t)(anchor % at->head->priors);
    cell = anchor / at->head->priors;
    for (axis = 0; axis < 2; axis++) {
        int steps = axis ? cell / at->head->columns : cell % at->head->columns;
        at->centre[axis] = prior[axis] + (float)steps * at->step[axis];
        at->size[axis] = prior[2 + axis];
    }
}

/* The four values of box number `index`. Bins count for the mean of their distances. */
static void box_values(const search *s, const place *at, int index, float *t)
{
    int side, k, bins = RT_MAX(s->rules->bins, 1);
    float sums[4] = {0};
    rt_load_field(s, at->head->field + FIELD_BOX, at->index, 4 * index * bins, 4 * bins,
                  s->rules->bins ? s->values : t);
    if (!s->rules->bins)
        return;
    rt_exponentials(s, 4, bins);
    t[0] = t[1] = t[2] = t[3] = 0;
    for (k = 0; k < bins; k++) {
        for (side = 0; side < 4; side++) {
            sums[side] += s->values[side * bins + k];
            t[side] += (float)k * s->values[side * bins + k];
        }
    }
    for (side = 0; side < 4; side++)
        t[side] /= sums[side];
}

/* The two edges along one axis, from its two values. */
static void decode_axis(int code, const place *at, int axis, float t, float u, float *corners)
{
    float centre = at->centre[axis], size = at->size[axis], step = at->step[axis];
    float before = 0, after = 0;
    switch (code) {
    case BOX_CORNER: before = t, after = u; break;
    case BOX_CORNER_SIZE: before = t * size, after = u * size; break;
    case BOX_SIDES: before = -t * step, after = u * step, size = 0; break;
    case BOX_SIDES_EXP: before = -vf_exp(t) * step, after = vf_exp(u) * step, size = 0; break;
    case BOX_YOLO_V3: centre += vf_sigmoid(t) * step, size *= vf_exp(u); break;
    case BOX_YOLO_V5:
        u = 2 * vf_sigmoid(u);
        centre += (2 * vf_sigmoid(t) - 0.5F) * step, size *= u * u;
        break;
    case BOX_YOLO_X: centre += t * step, size *= vf_exp(u); break;
    case BOX_DECODED: centre = t, size = u; break;
    default: centre += t * size, size *= vf_exp(u);
    }
    corners[axis] = centre - size / 2 + before;
    corners[2 + axis] = centre + size / 2 + after;
}

static void decode_box(const search *s, const candidate *c, float *corners)
{
    const rt_detection_rules *r = s->rules;
    float raw[4], t[4];
    int k;
    place at;
    locate(s, c->anchor, &at);
    box_values(s, &at, r->boxes_per_class ? c->label : 0, raw);
    for (k = 0; k < 4; k++)
        t[k ^ (r->box_code == BOX_YXHW)] = raw[k] * at.head->variance[k];
    for (k = 0; k < 2; k++)
        decode_axis(r->box_code, &at, k, t[k], t[2 + k], corners);
    for (k = 0; r->clip_x > 0 && k < 4; k++)
        corners[k] = vf_clamp(corners[k], 0, k % 2 ? r->clip_y : r->clip_x);
}

/* Value `index` of x, y and confidence of each keypoint. */
static float decode_keypoint(const search *s, int anchor, int index)
{
    int code = s->rules->box_code, point = index / 3, axis = index % 3;
    float t;
    place at;
    locate(s, anchor, &at);
    rt_load_field(s, at.head->field + FIELD_KEYPOINT, at.index,
                  point * s->rules->keypoint_values + (axis ^ (code == BOX_YXHW && axis < 2)), 1,
                  &t);
    if (axis == 2)
        return s->rules->score_code == SCORE_IDENTITY ? t : vf_sigmoid(t);
    if (code == BOX_DECODED)
        return t * at.head->variance[axis];
    if (code < BOX_YOLO_V3)
        t *= RT_ITEMS(s->job, float, s->p->keypoint_scales)[2 * point + axis] * at.size[axis];
    else
        t = (code == BOX_YOLO_V3 || code == BOX_YOLO_X ? t : 2 * t - 0.5F) * at.step[axis];
    return at.centre[axis] + t;
}

/* Suppression */

static float area(const float *corners)
{
    return vf_max(corners[2] - corners[0], 0) * vf_max(corners[3] - corners[1], 0);
}

static float overlap(const float *a, const float *b)
{
    float shared[4], common;
    int k;
    for (k = 0; k < 2; k++) {
        shared[k] = vf_max(a[k], b[k]);
        shared[2 + k] = vf_min(a[2 + k], b[2 + k]);
    }
    common = area(shared);
    return common > 0 ? common / (area(a) + area(b) - common) : 0;
}

static void admit(search *s, const candidate *c)
{
    class_state *rivals = class_of(s, c->label);
    kept_box *box = s->kept + s->kept_count;
    int i;
    if (is_full(s, rivals))
        return;
    rivals->entered++;
    decode_box(s, c, box->corners);
    if (s->rules->clip_x > 0 && !(area(box->corners) > 0))
        return;
    for (i = rivals->first; i; i = s->kept[i - 1].next)
        if (overlap(box->corners, s->kept[i - 1].corners) > rivals->iou_threshold)
            return;
    box->is = *c;
    box->next = 0;
    *(rivals->last ? &s->kept[rivals->last - 1].next : &rivals->first) = ++s->kept_count;
    rivals->last = s->kept_count;
    rivals->kept++;
    if (rivals->iou_threshold > 0.5F)
        rivals->iou_threshold *= s->rules->eta;
}

static void select_boxes(search *s)
{
    const rt_detection_rules *r = s->rules;
    int i, most = r->top_k_all ? r->top_k_all : 0x7fffffff;
    memset(s->classes, 0, (size_t)r->classes * sizeof *s->classes);
    for (i = 0; i < r->classes; i++)
        s->classes[i].iou_threshold = r->iou_threshold;
    s->kept_count = s->entered = 0;
    s->last.anchor = -1;
    for (s->capacity = RT_MIN(256 + 2 * r->keep, s->most_capacity);;
         s->capacity = RT_MIN(4 * s->capacity, s->most_capacity)) {
        rt_scan_anchors(s);
        for (i = 0; i < s->count; i++) {
            admit(s, s->batch + i);
            if (s->kept_count == r->keep || ++s->entered == most)
                return;
        }
        if (s->count < s->capacity)
            return;
        s->last = s->batch[s->count - 1];
    }
}

/* The tables */

/* `box` is NULL for a row that is not in use. */
static void write_row(const search *s, int row, const kept_box *box, int label, float score)
{
    const rt_detection_column *c = RT_ITEMS(s->job, rt_detection_column, s->p->columns);
    int i, index = 0;
    for (i = 0; i < s->p->column_count; i++, c++) {
        const rt_plane *out = s->job->out + c->output;
        float value = c->kind == COLUMN_COUNT ? (float)s->kept_count : 0;
        index = i && c->output == c[-1].output ? index + 1 : 0;
        if (box && c->kind >= COLUMN_KEYPOINT)
            value = decode_keypoint(s, box->is.anchor, c->kind - COLUMN_KEYPOINT);
        else if (box && c->kind >= COLUMN_LEFT)
            value = box->corners[c->kind - COLUMN_LEFT];
        else if (c->kind >= COLUMN_LABEL)
            value = c->kind == COLUMN_LABEL ? (float)label : score;
        if (row < out->width)
            ((float *)rt_pixel(out, 0, row))[index] =
                box ? value * c->scale + c->offset : c->unused;
    }
}

/* Returns the next row. */
static int write_box(const search *s, int row, const kept_box *box)
{
    int k,
        labels = RT_MIN(s->rules->labels_per_box, s->rules->classes - (s->rules->background >= 0));
    place at;
    write_row(s, row++, box, box->is.label, box->is.score);
    locate(s, box->is.anchor, &at);
    if (labels > 1 && rt_score_anchor(s, at.head, at.index, -RT_INFINITY)) {
        for (k = box->is.label; --labels;) {
            s->values[k] = -RT_INFINITY;
            k = rt_best_label(s);
            write_row(s, row++, box, k, s->values[k]);
        }
    }
    return row;
}

int rt_detection_rows(const rt_detection_rules *r)
{
    return (int)rt_times((rt_u32)r->keep, (rt_u32)RT_MAX(r->labels_per_box, 1));
}

static void write_tables(const search *s)
{
    int i, k, row = 0;
    for (k = 0; s->rules->rows_by_class && k < s->rules->classes; k++)
        for (i = s->classes[k].first; i; i = s->kept[i - 1].next)
            row = write_box(s, row, s->kept + i - 1);
    for (i = 0; !s->rules->rows_by_class && i < s->kept_count; i++)
        row = write_box(s, row, s->kept + i);
    for (; row < rt_detection_rows(s->rules); row++)
        write_row(s, row, NULL, 0, 0);
}

/* Divides the scratch memory, if there is any yet, and returns its size. */
static rt_u32 begin(search *s, const rt_job *job)
{
    rt_u32 total = 0, channels = 0, bytes[5], at[6];
    int i;
    s->job = job;
    s->p = (const rt_detection *)job->params;
    s->rules = &s->p->rules;
    s->heads = RT_ITEMS(job, rt_detection_head, s->p->heads);
    for (i = 0; i < s->p->head_count; i++)
        total = rt_plus(total, rt_times((rt_u32)s->heads[i].anchors, (rt_u32)s->rules->classes));
    for (i = 0; i < job->input_count; i++)
        channels = RT_MAX(channels, (rt_u32)job->in[i].channels);
    s->most_capacity = (int)RT_MAX(total / MOST_SCANS, RT_MIN(total + 1, 1024));
    bytes[0] = rt_times((rt_u32)s->most_capacity, sizeof *s->batch);
    bytes[1] = (rt_u32)s->rules->keep * sizeof *s->kept;
    bytes[2] = (rt_u32)s->rules->classes * sizeof *s->classes;
    bytes[3] = (rt_u32)RT_MAX(s->rules->classes, 4 * s->rules->bins) * sizeof *s->values;
    bytes[4] = rt_times(channels, sizeof(float));
    for (at[0] = 0, i = 0; i < 5; i++)
        at[i + 1] = rt_plus(at[i], bytes[i]);
    if (job->in->base && job->scratch) {
        rt_u8 *scratch = (rt_u8 *)job->scratch;
        s->batch = (candidate *)scratch;
        s->kept = (kept_box *)(scratch + at[1]);
        s->classes = (class_state *)(scratch + at[2]);
        s->values = (float *)(scratch + at[3]);
        s->gates = scratch + at[4];
    }
    return at[5];
}

void rt_detect(const rt_job *job, const rt_detection_loops *loops)
{
    search s = {0};
    s.loops = loops;
    begin(&s, job);
    select_boxes(&s);
    write_tables(&s);
}

static void exp_values(float *values, int count)
{
    while (count--)
        values[count] = vf_exp(values[count]);
}

static void run_detection(const rt_job *job)
{
    static const rt_detection_loops loops = {rt_skip_cells, exp_values};
    rt_detect(job, &loops);
}

void rt_choose_detection_reference(const rt_job *job, rt_choice *choice)
{
    search s;
    choice->run = run_detection;
    choice->scratch_bytes = begin(&s, job);
}
