/* The DetectionOutput layer.
 *
 * Greedy suppression decides each box from better ones alone. So candidates are taken best first,
 * across all classes, until enough are kept, and no other box is ever decoded. A scan gathers the
 * next few hundred candidates; one scan nearly always suffices. */
#include "runtime/reference/detection.h"

#include "runtime/reference/reference.h"
#include "runtime/reference/vector.h"

#include "runtime/lanes/maths.h"

#define MOST_SCANS 64 /* at the full size of the batch */

typedef struct {
    float score;
    int anchor, label; /* anchors count through all heads */
} candidate;

typedef struct {
    candidate is;
    float corners[4];
    int next; /* 1 + the index of the next box that competes with this one; 0 is none */
} kept_box;

typedef struct {
    int entered, kept;
    int first, last; /* 1 + an index */
    float iou_threshold;
} class_state;

typedef struct {
    const rt_job *job;
    const rt_detection_loops *loops;
    const rt_detection *p;
    const rt_detection_rules *rules;
    const rt_detection_head *heads;
    candidate *batch; /* a heap with the worst on top */
    int count, capacity, most_capacity;
    int changes;    /* to the full heap, since the gates were set */
    candidate last; /* of the batch before; none if its anchor is negative */
    kept_box *kept;
    int kept_count, entered;
    class_state *classes;
    float *values; /* of one anchor */
    void *gates;   /* by channel, in the input's type: a lower stored value cannot qualify */
} search;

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

/* Reading the heads */

RT_INLINE float stored_at(const rt_plane *in, const void *cell, int channel)
{
    if (in->type == TIDLC_U8)
        return (float)((const rt_u8 *)cell)[channel];
    return in->type == TIDLC_S16 ? (float)((const rt_s16 *)cell)[channel]
                                 : ((const float *)cell)[channel];
}

/* real = (stored - *zero) * result */
RT_INLINE float scale_of(const rt_plane *in, int channel, float *zero)
{
    int count = in->grid_axis ? in->channels : 1, index = in->grid_axis ? channel : 0;
    *zero = in->grid ? in->grid[2 * count + index] : 0;
    return (in->grid ? in->grid[index] : 1) * (in->gain ? in->gain->value : 1);
}

/* Loops without branches, here and below, are for compilers to vectorize. */
RT_INLINE void load_channels(const rt_plane *in, const rt_u8 *cell, int channel, int step,
                             int count, float *values)
{
    float zero, scale = scale_of(in, channel, &zero);
    int k;
    if (in->type == TIDLC_U8)
        for (k = 0; k < count; k++)
            values[k] = (float)cell[channel + k * step];
    else if (in->type == TIDLC_S16)
        for (k = 0; k < count; k++)
            values[k] = (float)((const rt_s16 *)cell)[channel + k * step];
    else
        for (k = 0; k < count; k++)
            values[k] = ((const float *)cell)[channel + k * step];
    if (in->grid && in->grid_axis)
        for (k = 0; k < count; k++)
            values[k] = (values[k] - in->grid[2 * in->channels + channel + k * step]) *
                        in->grid[channel + k * step];
    else if (in->grid)
        for (k = 0; k < count; k++)
            values[k] = (values[k] - zero) * scale;
}

/* Values [first, first + count) of an anchor's field. */
static void load(const search *s, const rt_detection_field *f, int anchor, int first, int count,
                 float *values)
{
    const rt_plane *in = s->job->in + f->input;
    const rt_u8 *cell = rt_pixel(in, 0, anchor / f->anchors);
    int channel = f->first + anchor % f->anchors * f->anchor_step + first * f->value_step;
    if (f->value_step == 1)
        load_channels(in, cell, channel, 1, count, values);
    else
        load_channels(in, cell, channel, f->value_step, count, values);
}

static float largest(const float *values, int count)
{
    float most = values[0];
    while (--count > 0)
        most = vf_max(values[count], most);
    return most;
}

static void exp_values(float *values, int count)
{
    while (count--)
        values[count] = vf_exp(values[count]);
}

/* Softmaxes of `groups` runs of `count` of s->values, but for the division by their sums. */
static void exponentials(const search *s, int groups, int count)
{
    float *run = s->values;
    int g, k;
    for (g = 0; g < groups; g++, run += count) {
        float most = largest(run, count);
        for (k = 0; k < count; k++)
            run[k] -= most;
    }
    s->loops->exp(s->values, groups * count);
}

static float converted(const search *s, float value)
{
    return s->rules->score_code == SCORE_SIGMOID ? vf_sigmoid(value) : value;
}

/* Gathering candidates */

RT_INLINE int is_better(const candidate *a, const candidate *b)
{
    if (a->score != b->score)
        return a->score > b->score;
    return a->anchor != b->anchor ? a->anchor < b->anchor : a->label < b->label;
}

/* Puts `c` in place of the top of a heap. */
static void replace_worst(candidate *heap, int count, candidate c)
{
    int at = 0, child;
    while ((child = 2 * at + 1) < count) {
        child += child + 1 < count && is_better(heap + child, heap + child + 1);
        if (!is_better(&c, heap + child))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = c;
}

static class_state *class_of(const search *s, int label)
{
    return s->classes + (s->rules->labels_per_box ? 0 : label);
}

static int is_full(const search *s, const class_state *c)
{
    return (s->rules->top_k && c->entered >= s->rules->top_k) ||
           (s->rules->keep_per_class && c->kept >= s->rules->keep_per_class);
}

static void offer(search *s, float score, int anchor, int label)
{
    candidate c;
    int at = s->count;
    c.score = score;
    c.anchor = anchor;
    c.label = label;
    if (!(score >= s->rules->score_threshold) ||
        (s->last.anchor >= 0 && !is_better(&s->last, &c)) || is_full(s, class_of(s, label)))
        return;
    if (s->count < s->capacity) {
        for (s->count++; at && is_better(s->batch + (at - 1) / 2, &c); at = (at - 1) / 2)
            s->batch[at] = s->batch[(at - 1) / 2];
        s->batch[at] = c;
    } else if (is_better(&c, s->batch)) {
        replace_worst(s->batch, s->count, c);
        s->changes++;
    }
}

/* The least value that may still convert to a useful score, with room for rounding. For a softmax
 * it is relative to the background's value: a class scores at most the sigmoid of its lead. */
static float least_useful(search *s)
{
    float score = s->count == s->capacity ? s->batch->score : s->rules->score_threshold;
    s->changes = 0;
    if (s->rules->score_code == SCORE_IDENTITY)
        return score - vf_abs(score) * 1e-5F;
    score = vf_min(score, 1) * 0.9999F;
    if (!(score > 1e-30F) || (s->rules->score_code == SCORE_SOFTMAX && s->rules->background < 0))
        return -RT_INFINITY;
    return vf_log(score / (1 - score)) - 1e-3F;
}

/* Leaves the scores of an anchor in s->values. They are -infinity where the value is below
 * `least`, and false is returned if all of them are. */
static int score_anchor(const search *s, const rt_detection_head *head, int anchor, float least)
{
    const rt_detection_rules *r = s->rules;
    float *v = s->values, objectness = 1;
    int k, passing = 0;
    load(s, head->field + FIELD_SCORE, anchor, 0, r->classes, v);
    if (r->score_code == SCORE_SOFTMAX && r->background >= 0)
        least += v[r->background];
    for (k = 0; k < r->classes; k++)
        passing += v[k] >= least;
    if (passing == (r->background >= 0 && v[r->background] >= least))
        return 0;
    if (r->score_code == SCORE_SOFTMAX) {
        float sum = 0;
        exponentials(s, 1, r->classes);
        for (k = 0; k < r->classes; k++)
            sum += v[k];
        for (k = 0; k < r->classes; k++)
            v[k] /= sum;
        return 1;
    }
    if (head->field[FIELD_OBJECTNESS].input >= 0) {
        load(s, head->field + FIELD_OBJECTNESS, anchor, 0, 1, &objectness);
        objectness = converted(s, objectness);
    }
    for (k = 0; k < r->classes; k++)
        v[k] = v[k] >= least ? converted(s, v[k]) * objectness : -RT_INFINITY;
    return 1;
}

static int best_label(const search *s)
{
    int k, best = !s->rules->background;
    for (k = best + 1; k < s->rules->classes; k++)
        best = k != s->rules->background && s->values[k] > s->values[best] ? k : best;
    return best;
}

static void offer_anchor(search *s, const rt_detection_head *head, int anchor, int first,
                         float least)
{
    int k;
    if (!score_anchor(s, head, anchor, least))
        return;
    if (s->rules->labels_per_box) {
        k = best_label(s);
        offer(s, s->values[k], first + anchor, k);
        return;
    }
    for (k = 0; k < s->rules->classes; k++)
        if (k != s->rules->background && s->values[k] > -RT_INFINITY)
            offer(s, s->values[k], first + anchor, k);
}

static void set_gates(const search *s, const rt_detection_field *f, int values, float least)
{
    const rt_plane *in = s->job->in + f->input;
    int a, k, skipped = values > 1 ? s->rules->background : -1;
    for (a = 0; a < f->anchors; a++) {
        for (k = 0; k < values; k++) {
            int c = f->first + a * f->anchor_step + k * f->value_step;
            float zero, scale = scale_of(in, c, &zero);
            float gate = k == skipped ? RT_INFINITY : least / scale + zero;
            if (in->type == TIDLC_U8)
                ((rt_u8 *)s->gates)[c] = (rt_u8)vf_min(vf_max(gate + 0.99F, 0), 255);
            else if (in->type == TIDLC_S16)
                ((rt_s16 *)s->gates)[c] = (rt_s16)vf_floor(vf_min(vf_max(gate, -32768), 32767));
            else
                ((float *)s->gates)[c] = gate;
        }
    }
}

#define DEFINE_SKIP(name, type, flag)                                                              \
    static int name(const rt_plane *in, const void *gates, int cell, int first, int count,         \
                    int step)                                                                      \
    {                                                                                              \
        const type *gate = (const type *)gates + first;                                            \
        for (; cell < in->width; cell++) {                                                         \
            const type *x = (const type *)(in->base + cell * in->step) + first;                    \
            flag any = 0;                                                                          \
            int k;                                                                                 \
            if (step == 1)                                                                         \
                for (k = 0; k < count; k++)                                                        \
                    any |= (flag)(0 - (x[k] >= gate[k]));                                          \
            else                                                                                   \
                for (k = 0; k < count; k++)                                                        \
                    any |= (flag)(x[k * step] >= gate[k * step]);                                  \
            if (any)                                                                               \
                break;                                                                             \
        }                                                                                          \
        return cell;                                                                               \
    }
DEFINE_SKIP(skip_u8, rt_u8, rt_u8)
DEFINE_SKIP(skip_s16, rt_s16, rt_u16)
DEFINE_SKIP(skip_f32, float, rt_u32)

int rt_skip_cells(const rt_plane *in, const void *gates, int cell, int first, int count, int step)
{
    return (in->type == TIDLC_U8    ? skip_u8
            : in->type == TIDLC_S16 ? skip_s16
                                    : skip_f32)(in, gates, cell, first, count, step);
}

static int passes_gates(const search *s, const rt_detection_field *f, int values, int cell, int a)
{
    const rt_plane *in = s->job->in + f->input;
    const rt_u8 *x = rt_pixel(in, 0, cell);
    int k, c = f->first + a * f->anchor_step;
    for (k = 0; k < values; k++, c += k < values ? f->value_step : 0)
        if (stored_at(in, x, c) >= stored_at(in, s->gates, c))
            return 1;
    return 0;
}

/* A score is at most its objectness, so where there is one, it alone is compared. A softmax has no
 * fixed bound on its inputs. */
static void scan_head(search *s, const rt_detection_head *head, int first)
{
    int objective = head->field[FIELD_OBJECTNESS].input >= 0;
    int gated = s->rules->score_code != SCORE_SOFTMAX;
    const rt_detection_field *f = head->field + (objective ? FIELD_OBJECTNESS : FIELD_SCORE);
    const rt_plane *in = s->job->in + f->input;
    int values = objective ? 1 : s->rules->classes, cell, a;
    int step = values > 1 ? 1 : f->anchor_step;
    int count = values > 1 ? (f->anchors - 1) * f->anchor_step + (values - 1) * f->value_step + 1
                           : f->anchors;
    float least = 0;
    /* Channels between the field's own get a gate that only wastes a look. */
    memset(s->gates, 0, (size_t)in->channels * (size_t)in->size);
    for (cell = 0; cell < in->width; cell++) {
        if (!cell || s->changes > s->capacity / 4) {
            least = least_useful(s);
            set_gates(s, f, values, least);
        }
        if (gated)
            cell = s->loops->skip(in, s->gates, cell, f->first, count, step);
        for (a = 0; a < f->anchors && cell < in->width; a++)
            if (!gated || f->anchors == 1 || passes_gates(s, f, values, cell, a))
                offer_anchor(s, head, cell * f->anchors + a, first, least);
    }
}

/* Fills the batch with the best candidates after the last, in order. */
static void scan(search *s)
{
    int h, first = 0, left;
    s->count = 0;
    for (h = 0; h < s->p->head_count; first += s->heads[h++].anchors)
        scan_head(s, s->heads + h, first);
    for (left = s->count - 1; left > 0; left--) {
        candidate moved = s->batch[left];
        s->batch[left] = s->batch[0];
        replace_worst(s->batch, left, moved);
    }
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
    load(s, at->head->field + FIELD_BOX, at->index, 4 * index * bins, 4 * bins,
         s->rules->bins ? s->values : t);
    if (!s->rules->bins)
        return;
    exponentials(s, 4, bins);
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
    load(s, at.head->field + FIELD_KEYPOINT, at.index,
         point * s->rules->keypoint_values + (axis ^ (code == BOX_YXHW && axis < 2)), 1, &t);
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
        scan(s);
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
    if (labels > 1 && score_anchor(s, at.head, at.index, -RT_INFINITY)) {
        for (k = box->is.label; --labels;) {
            s->values[k] = -RT_INFINITY;
            k = best_label(s);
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
    if (job->in->base) {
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
