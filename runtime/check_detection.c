/* Whether a DetectionOutput layer stays inside its tensors and its parameters. */
#include "runtime/reference/detection.h"
#include "runtime/reference/reference.h"

#define MAX_ANCHORS 0x1000000

#define WITHIN(value, low, high) ((value) >= (low) && (value) <= (high))

static int rules_hold(const rt_detection_rules *r)
{
    return WITHIN(r->box_code, 0, BOX_CODE_COUNT - 1) &&
           WITHIN(r->score_code, 0, SCORE_CODE_COUNT - 1) &&
           WITHIN(r->classes, 1 + (r->background >= 0), RT_DETECTION_MAX_VALUES) &&
           WITHIN(r->background, -1, r->classes - 1) &&
           WITHIN(r->bins, 0, RT_DETECTION_MAX_POINTS) &&
           WITHIN(r->keypoints, 0, RT_DETECTION_MAX_POINTS) &&
           WITHIN(r->keypoint_values, r->keypoints ? 2 : 0, 3) && r->top_k_all >= 0 &&
           r->labels_per_box >= 0 && r->keep >= 1 && rt_detection_rows(r) <= RT_DETECTION_MAX_ROWS;
}

static int field_holds(const rt_job *job, const rt_detection_rules *r,
                       const rt_detection_head *head, int kind)
{
    const rt_detection_field *f = head->field + kind;
    int values = rt_detection_values(r, kind);
    const rt_plane *in;
    if (f->input < 0)
        return kind == FIELD_OBJECTNESS || !values;
    if (f->input >= job->input_count || f->anchors < 1 || f->anchor_step < 1 || f->value_step < 1 ||
        values < 1 || (kind == FIELD_OBJECTNESS && r->score_code == SCORE_SOFTMAX))
        return 0;
    in = job->in + f->input;
    return rt_times((rt_u32)in->width, (rt_u32)f->anchors) == (rt_u32)head->anchors &&
           rt_plus(
               rt_plus((rt_u32)f->first, rt_times((rt_u32)f->anchors - 1, (rt_u32)f->anchor_step)),
               rt_times((rt_u32)values - 1, (rt_u32)f->value_step)) < (rt_u32)in->channels;
}

static int heads_hold(const rt_job *job, const rt_detection *p)
{
    const rt_detection_head *head;
    rt_u32 anchors = 0, priors = 0;
    int h, kind;
    if (p->head_count < 1 || !rt_holds(job->net, p->heads, (rt_u32)p->head_count, sizeof *head))
        return 0;
    head = RT_ITEMS(job, rt_detection_head, p->heads);
    for (h = 0; h < p->head_count; h++, head++) {
        if (head->priors < 1 || head->priors > head->anchors || head->columns < 1)
            return 0;
        for (kind = 0; kind < FIELD_COUNT; kind++)
            if (!field_holds(job, &p->rules, head, kind))
                return 0;
        anchors = rt_plus(anchors, (rt_u32)head->anchors);
        priors = rt_plus(priors, (rt_u32)head->priors);
    }
    return anchors <= MAX_ANCHORS && rt_holds(job->net, p->priors, priors, 4 * sizeof(float)) &&
           (!p->rules.keypoints ||
            rt_holds(job->net, p->keypoint_scales, (rt_u32)p->rules.keypoints, 2 * sizeof(float)));
}

/* The columns fill each output in turn. */
static int columns_hold(const rt_job *job, const rt_detection *p)
{
    const rt_detection_column *c;
    int output, k, left = p->column_count;
    if (!rt_holds(job->net, p->columns, (rt_u32)left, sizeof *c))
        return 0;
    c = RT_ITEMS(job, rt_detection_column, p->columns);
    for (output = 0; output < job->output_count; output++) {
        const rt_plane *out = job->out + output;
        if (out->type != TIDLC_F32 || out->width > rt_detection_rows(&p->rules) ||
            out->channels > left)
            return 0;
        for (k = 0; k < out->channels; k++, c++, left--)
            if (c->output != output ||
                !WITHIN(c->kind, 0, COLUMN_KEYPOINT + 3 * p->rules.keypoints - 1) ||
                (c->kind - COLUMN_KEYPOINT) % 3 >= RT_MAX(p->rules.keypoint_values, 2))
                return 0;
    }
    return !left;
}

int rt_check_detection(const rt_job *job)
{
    const rt_detection *p = (const rt_detection *)job->params;
    const rt_u8 *end = job->net->section[RT_WORDS] + job->net->section_bytes[RT_WORDS];
    int i;
    if ((size_t)(end - (const rt_u8 *)p) < sizeof *p)
        return 0;
    for (i = 0; i < job->input_count + job->output_count; i++) {
        const rt_plane *t = job->in + i;
        if (t->height != 1 || t->channel_step != t->size || t->grid_axis == RT_X ||
            (t->type != TIDLC_U8 && t->type != TIDLC_S16 && t->type != TIDLC_F32))
            return 0;
    }
    return rules_hold(&p->rules) && heads_hold(job, p) && columns_hold(job, p);
}
