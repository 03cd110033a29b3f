#include "ir/detection.h"

#include "ir/build.h"
#include "ir/ops.h"

#include <math.h>
#include <string.h>

#define MAX_PARTS (RT_DETECTION_MAX_INPUTS / 2) /* of a gathered tensor */

#define REQUIRE(condition, ...)                                                                    \
    ((condition) ? (void)0 : ctx_fail(g->ctx, TIDLC_ERROR_INVALID, __VA_ARGS__))

bool ir_is_sigmoid(const ir_tensor *t)
{
    const ir_node *n = t->producer;
    return n && n->op == OP_UNARY && n->epilogue.function == FN_SIGMOID && n->epilogue.low <= 0 &&
           n->epilogue.high >= 1;
}

static void check_rules(ir_graph *g, const rt_detection_rules *r)
{
    REQUIRE(r->classes >= 1 && r->classes <= RT_DETECTION_MAX_VALUES,
            "the number of classes is %d, but must be 1 to %d", r->classes,
            RT_DETECTION_MAX_VALUES);
    REQUIRE(r->background >= -1 && r->background < r->classes && r->classes > (r->background >= 0),
            "the background class %d does not suit %d classes; -1 says that there is none",
            r->background, r->classes);
    REQUIRE(r->bins >= 0 && r->bins <= RT_DETECTION_MAX_POINTS && r->keypoints >= 0 &&
                r->keypoints <= RT_DETECTION_MAX_POINTS,
            "a box may have at most %d keypoints, or bins a side", RT_DETECTION_MAX_POINTS);
    REQUIRE(r->iou_threshold >= 0 && r->iou_threshold <= 1,
            "the NMS threshold is %g, but must be 0 to 1", r->iou_threshold);
    REQUIRE(r->eta > 0 && r->eta <= 1, "the NMS eta is %g, but must be above 0 and at most 1",
            r->eta);
    REQUIRE(!isnan(r->score_threshold), "the score threshold is not a number");
    REQUIRE(r->top_k >= 0 && r->top_k_all >= 0 && r->keep_per_class >= 0 && r->keep >= 0 &&
                r->labels_per_box >= 0,
            "a limit on the number of boxes is negative");
}

static void check_head(ir_graph *g, const ir_node *n, const rt_detection_head *head)
{
    static const char *const kinds[] = {"box", "class", "objectness", "keypoint"};
    for (int kind = 0; kind < FIELD_COUNT; kind++) {
        const rt_detection_field *f = &head->field[kind];
        if (f->input < 0)
            continue;
        const ir_tensor *t = n->in[f->input];
        int values = rt_detection_values(&n->detection->rules, kind);
        int64_t last = f->first + (int64_t)(f->anchors - 1) * f->anchor_step +
                       (int64_t)(values - 1) * f->value_step;
        size_t cells = ir_elements_between(&t->shape, 1, t->shape.rank - 1);
        REQUIRE(t->shape.rank >= 2 && t->shape.dim[0] == n->in[0]->shape.dim[0] &&
                    last < ir_channels(t) && head->anchors > 0 &&
                    cells * (size_t)f->anchors == (size_t)head->anchors,
                "a %s tensor of shape %s does not hold %d values for each of %d anchors",
                kinds[kind], ir_shape_text(g->pool, &t->shape), values, head->anchors);
    }
}

void ir_detection_infer(ir_graph *g, ir_node *n)
{
    const ir_detection *d = n->detection;
    for (int h = 0; h < d->head_count; h++)
        check_head(g, n, &d->heads[h]);
    for (int i = 0; i < n->out_count; i++) {
        n->out[i]->shape = d->shapes[i];
        n->out[i]->shape.dim[0] = n->in[0]->shape.dim[0];
    }
}

static int64_t limited(int64_t count, int limit)
{
    return limit ? MIN(count, limit) : count;
}

static int count_rows(ir_graph *g, ir_detection *d)
{
    rt_detection_rules *r = &d->rules;
    int64_t anchors = 0;
    for (int h = 0; h < d->head_count; h++)
        anchors += d->heads[h].anchors;
    REQUIRE(anchors <= IR_MAX_INDEX, "%lld anchors are too many", (long long)anchors);
    int64_t of_class = limited(limited(anchors, r->top_k), r->keep_per_class);
    int64_t most = limited(of_class * (r->classes - (r->background >= 0)), r->top_k_all);
    int64_t keep = r->keep ? r->keep : most, rows = keep * MAX(r->labels_per_box, 1);
    REQUIRE(rows <= RT_DETECTION_MAX_ROWS,
            "a table of %lld boxes is too long; set keepTopK to %d or less", (long long)rows,
            RT_DETECTION_MAX_ROWS);
    r->keep = (int)keep;
    return (int)rows;
}

/* A letter for each column, in the order of rt_column_kind. A blank starts the next output. */
static const char column_letters[] = "0ncsxyXY";
static const char *const layouts[] = {
    [DETECTIONS_CAFFE] = "0csxyXY",     [DETECTIONS_TFLITE] = "yxYX c s n",
    [DETECTIONS_ONNX_SSD] = "xyXY c s", [DETECTIONS_MMDETECTION] = "xyXYs c",
    [DETECTIONS_YOLO] = "xyXYsc",       [DETECTIONS_EFFICIENTDET] = "0yxYXsc",
};

static rt_detection_column make_column(const ir_detection_format *format, int output, int kind)
{
    rt_detection_column column = {output, kind, 1};
    int axis = kind >= COLUMN_KEYPOINT ? (kind - COLUMN_KEYPOINT) % 3
               : kind >= COLUMN_LEFT   ? (kind - COLUMN_LEFT) % 2
                                       : 2;
    if (axis < 2)
        column.scale = axis ? format->scale_y : format->scale_x;
    if (axis < 2 || kind == COLUMN_LABEL)
        column.unused = format->unused;
    if (kind == COLUMN_LABEL)
        column.offset = (float)format->label_offset;
    return column;
}

static void lay_out(ir_graph *g, ir_detection *d, const ir_detection_format *format)
{
    rt_detection_column *columns = NULL;
    int rows = count_rows(g, d), count = 0, output = 0;
    for (const char *at = layouts[format->layout]; *at; output++, at += *at == ' ') {
        int first = count;
        for (; *at && *at != ' '; at++)
            *POOL_PUSH(g->pool, columns, count) =
                make_column(format, output, (int)(strchr(column_letters, *at) - column_letters));
        for (int k = 0; !output && k < 3 * d->rules.keypoints; k++)
            if (k % 3 < d->rules.keypoint_values)
                *POOL_PUSH(g->pool, columns, count) = make_column(format, 0, COLUMN_KEYPOINT + k);
        int width = count - first;
        d->shapes[output] = format->layout == DETECTIONS_CAFFE ? IR_SHAPE(1, 1, rows, width)
                            : width > 1                        ? IR_SHAPE(1, rows, width)
                            : at[-1] == 'n'                    ? IR_SHAPE(1)
                                                               : IR_SHAPE(1, rows);
    }
    d->columns = columns;
    d->column_count = count;
    d->output_count = output;
}

ir_node *ir_detect(ir_graph *g, const ir_detection *d, ir_detection_format format,
                   ir_tensor *const *in, int in_count)
{
    check_rules(g, &d->rules);
    ir_detection *own = POOL_COPY(g->pool, ir_detection, d, 1);
    size_t priors = 0;
    for (int h = 0; h < d->head_count; h++)
        priors += (size_t)d->heads[h].priors;
    own->heads = POOL_COPY(g->pool, rt_detection_head, d->heads, d->head_count);
    own->priors = POOL_COPY(g->pool, float, d->priors, 4 * priors);
    own->keypoint_scales = POOL_COPY(g->pool, float, d->keypoint_scales, 2 * d->rules.keypoints);
    lay_out(g, own, &format);
    ir_node *n = ir_new_node(g, &(ir_node){.op = OP_DETECTION, .detection = own}, in, in_count,
                             own->output_count);
    ir_infer(g, n);
    return n;
}

/* The tensors that together hold one kind of value for all anchors. */
typedef struct {
    int values; /* of one anchor */
    int count;
    ir_tensor *tensors[MAX_PARTS];
} parts;

static int anchors_in(const ir_tensor *t, int values)
{
    return (int)(ir_elements_between(&t->shape, 1, t->shape.rank) / (size_t)values);
}

static bool made_by(const ir_tensor *t, ir_op op)
{
    return !t->quant.pinned && t->producer && t->producer->op == op;
}

/* The tensor that t is a reshape of, with its images still apart; or NULL. */
static ir_tensor *reshaped_from(const ir_tensor *t)
{
    ir_tensor *x = made_by(t, OP_RESHAPE) ? t->producer->in[0] : NULL;
    return x && x->shape.rank >= 2 && x->shape.dim[0] == t->shape.dim[0] ? x : NULL;
}

/* Appends the earliest tensors whose last axes hold whole anchors. False if there are none. */
static bool find_parts(parts *p, ir_tensor *t, int depth)
{
    ir_tensor *whole = NULL;
    for (ir_tensor *x = t; x; x = reshaped_from(x)) {
        t = x;
        whole = ir_channels(x) % p->values ? whole : x;
    }
    const ir_node *join = made_by(t, OP_CONCAT) && depth < MAX_PARTS ? t->producer : NULL;
    int before = p->count;
    bool split = join && join->axis > 0 && ir_elements_between(&t->shape, 1, join->axis) == 1;
    for (int i = 0; split && i < join->in_count; i++)
        split = find_parts(p, join->in[i], depth + 1);
    if (split)
        return true;
    p->count = before;
    if (!whole || p->count == MAX_PARTS)
        return false;
    p->tensors[p->count++] = whole;
    return true;
}

/* Anchors from `first` on that have its variances. */
static int run_length(const ir_gathered_heads *heads, int first)
{
    const float *v = heads->variances + 4 * (size_t)first;
    int length = heads->varied ? 1 : heads->anchors - first;
    for (bool same = true; same && first + length < heads->anchors; length += same)
        for (int k = 0; k < 4; k++)
            same &= v[k] == v[4 * length + k];
    return length;
}

static bool parts_agree(const parts *boxes, const parts *scores, const ir_gathered_heads *heads)
{
    bool agree = boxes->count == scores->count;
    for (int i = 0, first = 0; agree && i < boxes->count; i++) {
        int anchors = anchors_in(boxes->tensors[i], boxes->values);
        agree = anchors == anchors_in(scores->tensors[i], scores->values) &&
                anchors <= run_length(heads, first);
        first += anchors;
    }
    return agree;
}

static void cut_by_variances(ir_graph *g, parts *p, ir_tensor *t, const ir_gathered_heads *heads)
{
    t = ir_reshape(g, t, IR_SHAPE(t->shape.dim[0], heads->anchors, p->values));
    p->count = 0;
    for (int first = 0, length; first < heads->anchors; first += length) {
        REQUIRE(p->count < MAX_PARTS, "the priors' variances change more than %d times", MAX_PARTS);
        length = run_length(heads, first);
        p->tensors[p->count++] = ir_slice(g, t, 1, first, length, 1);
    }
}

/* Leaves a final softmax or sigmoid to the layer, which applies it to few anchors. */
static ir_tensor *logits_of(ir_tensor *scores, rt_detection_rules *rules)
{
    ir_tensor *t = scores;
    while (reshaped_from(t))
        t = reshaped_from(t);
    if (rules->score_code != SCORE_IDENTITY || t->quant.pinned)
        return scores;
    if (ir_is_sigmoid(t))
        rules->score_code = SCORE_SIGMOID;
    else if (made_by(t, OP_SOFTMAX) && !t->producer->softmax.log &&
             t->producer->softmax.axis == t->shape.rank - 1 && ir_channels(t) == rules->classes)
        rules->score_code = SCORE_SOFTMAX;
    return rules->score_code == SCORE_IDENTITY ? scores : t->producer->in[0];
}

static int values_in(const ir_tensor *t, int anchors)
{
    size_t count = t->shape.rank < 2 ? 0 : ir_elements_between(&t->shape, 1, t->shape.rank);
    return anchors < 1 || count % (size_t)anchors ? 0 : (int)(count / (size_t)anchors);
}

ir_node *ir_detect_gathered(ir_graph *g, rt_detection_rules rules, ir_detection_format format,
                            ir_gathered_heads heads)
{
    check_rules(g, &rules);
    parts found[2] = {{values_in(heads.boxes, heads.anchors)},
                      {values_in(heads.scores, heads.anchors)}};
    REQUIRE(found[0].values >= rt_detection_values(&rules, FIELD_BOX) &&
                found[1].values == rules.classes,
            "boxes of shape %s and scores of shape %s do not suit %d anchors and %d classes",
            ir_shape_text(g->pool, &heads.boxes->shape),
            ir_shape_text(g->pool, &heads.scores->shape), heads.anchors, rules.classes);
    heads.scores = logits_of(heads.scores, &rules);
    if (!find_parts(&found[0], heads.boxes, 0) || !find_parts(&found[1], heads.scores, 0) ||
        !parts_agree(&found[0], &found[1], &heads)) {
        cut_by_variances(g, &found[0], heads.boxes, &heads);
        cut_by_variances(g, &found[1], heads.scores, &heads);
    }

    rt_detection_head levels[MAX_PARTS];
    ir_tensor *in[2 * MAX_PARTS];
    int count = found[0].count;
    for (int h = 0, first = 0; h < count; first += levels[h++].anchors) {
        int anchors = anchors_in(found[0].tensors[h], found[0].values);
        levels[h] = (rt_detection_head){{{-1}, {-1}, {-1}, {-1}}, anchors, anchors, 1};
        memcpy(levels[h].variance, heads.variances + (heads.varied ? 4 * (size_t)first : 0),
               sizeof levels[h].variance);
        for (int kind = FIELD_BOX; kind <= FIELD_SCORE; kind++) {
            int input = 2 * h + kind, values = found[kind].values;
            in[input] = found[kind].tensors[h];
            levels[h].field[kind] =
                (rt_detection_field){input, ir_channels(in[input]) / values, 0, values, 1};
        }
    }
    return ir_detect(g, &(ir_detection){rules, levels, count, heads.priors}, format, in, 2 * count);
}
