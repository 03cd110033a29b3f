/* Private to the detection layer: its state, and the search for the next boxes to decode. */
#ifndef TIDLC_RUNTIME_REFERENCE_CANDIDATES_H
#define TIDLC_RUNTIME_REFERENCE_CANDIDATES_H

#include "runtime/reference/detection.h"
#include "runtime/reference/reference.h"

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

RT_INLINE class_state *class_of(const search *s, int label)
{
    return s->classes + (s->rules->labels_per_box ? 0 : label);
}

RT_INLINE int is_full(const search *s, const class_state *c)
{
    return (s->rules->top_k && c->entered >= s->rules->top_k) ||
           (s->rules->keep_per_class && c->kept >= s->rules->keep_per_class);
}

/* Values [first, first + count) of an anchor's field. */
void rt_load_field(const search *s, const rt_detection_field *f, int anchor, int first, int count,
                   float *values);

/* Softmaxes of `groups` runs of `count` of s->values, but for the division by their sums. */
void rt_exponentials(const search *s, int groups, int count);

/* Leaves the scores of an anchor in s->values. They are -infinity where the value is below
 * `least`, and false is returned if all of them are. */
int rt_score_anchor(const search *s, const rt_detection_head *head, int anchor, float least);

int rt_best_label(const search *s);

/* Fills the batch with the best candidates after the last, in order. */
void rt_scan_anchors(search *s);

#endif
