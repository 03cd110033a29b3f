/* Scores a detection layer's anchors, and gathers the best. */
#include "runtime/reference/candidates.h"
#include "runtime/reference/vector.h"

#include "runtime/lanes/maths.h"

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

void rt_load_field(const search *s, const rt_detection_field *f, int anchor, int first, int count,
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

void rt_exponentials(const search *s, int groups, int count)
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

int rt_score_anchor(const search *s, const rt_detection_head *head, int anchor, float least)
{
    const rt_detection_rules *r = s->rules;
    float *v = s->values, objectness = 1;
    int k, passing = 0;
    rt_load_field(s, head->field + FIELD_SCORE, anchor, 0, r->classes, v);
    if (r->score_code == SCORE_SOFTMAX && r->background >= 0)
        least += v[r->background];
    for (k = 0; k < r->classes; k++)
        passing += v[k] >= least;
    if (passing == (r->background >= 0 && v[r->background] >= least))
        return 0;
    if (r->score_code == SCORE_SOFTMAX) {
        float sum = 0;
        rt_exponentials(s, 1, r->classes);
        for (k = 0; k < r->classes; k++)
            sum += v[k];
        for (k = 0; k < r->classes; k++)
            v[k] /= sum;
        return 1;
    }
    if (head->field[FIELD_OBJECTNESS].input >= 0) {
        rt_load_field(s, head->field + FIELD_OBJECTNESS, anchor, 0, 1, &objectness);
        objectness = converted(s, objectness);
    }
    for (k = 0; k < r->classes; k++)
        v[k] = v[k] >= least ? converted(s, v[k]) * objectness : -RT_INFINITY;
    return 1;
}

int rt_best_label(const search *s)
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
    if (!rt_score_anchor(s, head, anchor, least))
        return;
    if (s->rules->labels_per_box) {
        k = rt_best_label(s);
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

void rt_scan_anchors(search *s)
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
