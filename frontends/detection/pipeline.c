/* model.ssd of a pipeline.config from TensorFlow's Object Detection API. The defaults are those of
 * its schema. */
#include "frontends/detection/detector.h"

#include "ir/ops.h"

#include <math.h>
#include <string.h>

#define MAX_LEVELS 32
#define MAX_CELL_ANCHORS 1024

/* The anchors of one cell, in pixels, and how the cells lie. */
typedef struct {
    float *sizes; /* width and height of each */
    int values;
    float stride[2], offset[2]; /* a negative one follows from the grid */
} level;

static void add_anchor(const detector *d, level *l, double size, double ratio, const double base[2])
{
    if (!(size > 0 && ratio > 0) || l->values == 2 * MAX_CELL_ANCHORS)
        detector_fail(d, "anchors need positive scales and ratios, and at most %d in a cell",
                      MAX_CELL_ANCHORS);
    *POOL_PUSH(d->pool, l->sizes, l->values) = (float)(size * sqrt(ratio) * base[0]);
    *POOL_PUSH(d->pool, l->sizes, l->values) = (float)(size / sqrt(ratio) * base[1]);
}

static float of_level(const txt_field *generator, const char *name, int index, int levels)
{
    float *values;
    int count = txt_reals(generator, name, &values);
    if (count && count != levels)
        txt_fail(generator, "%s needs one value for each of the %d layers", name, levels);
    return count ? values[index] : -1;
}

static double ssd_scale(const txt_field *generator, int index, int levels)
{
    if (index == levels)
        return 1;
    double low = txt_real(generator, "min_scale", 0.2),
           high = txt_real(generator, "max_scale", 0.95);
    float listed = of_level(generator, "scales", index, levels);
    return listed >= 0 ? listed : low + (high - low) * index / MAX(levels - 1, 1);
}

static int ssd_levels(const detector *d, const txt_field *generator, level *levels)
{
    int count = txt_int(generator, "num_layers", 6);
    float *ratios, side = MIN(d->image[0], d->image[1]);
    int ratio_count = txt_reals(generator, "aspect_ratios", &ratios);
    double base[] = {side * txt_real(generator, "base_anchor_width", 1),
                     side * txt_real(generator, "base_anchor_height", 1)};
    double between = txt_real(generator, "interpolated_scale_aspect_ratio", 1);
    bool reduced = txt_int(generator, "reduce_boxes_in_lowest_layer", 1);
    for (int k = 0; k < MIN(count, MAX_LEVELS); k++) {
        level *l = &levels[k];
        double scale = ssd_scale(generator, k, count);
        *l = (level){.stride = {of_level(generator, "width_stride", k, count),
                                of_level(generator, "height_stride", k, count)},
                     .offset = {of_level(generator, "width_offset", k, count),
                                of_level(generator, "height_offset", k, count)}};
        if (!k && reduced) {
            add_anchor(d, l, 0.1, 1, base);
            add_anchor(d, l, scale, 2, base);
            add_anchor(d, l, scale, 0.5, base);
            continue;
        }
        for (int r = 0; r < ratio_count; r++)
            add_anchor(d, l, scale, ratios[r], base);
        if (between > 0)
            add_anchor(d, l, sqrt(scale * ssd_scale(generator, k + 1, count)), between, base);
    }
    return count;
}

static int pyramid_levels(const detector *d, const txt_field *generator, level *levels)
{
    int first = txt_int(generator, "min_level", 3), last = txt_int(generator, "max_level", 7);
    int scales = txt_int(generator, "scales_per_octave", 2);
    float *ratios;
    int ratio_count = txt_reals(generator, "aspect_ratios", &ratios);
    if (first < 0 || last < first || last >= MAX_LEVELS ||
        !txt_int(generator, "normalize_coordinates", 1))
        txt_fail(generator, "it needs 0 <= min_level <= max_level < %d, and normalize_coordinates",
                 MAX_LEVELS);
    for (int k = first; k <= last; k++) {
        float stride = exp2f((float)k);
        double side = stride * txt_real(generator, "anchor_scale", 4);
        level *l = &levels[k - first];
        *l = (level){.stride = {stride, stride}};
        for (int axis = 0; axis < 2; axis++)
            l->offset[axis] = fmodf(d->image[axis], stride) == 0 ? stride / 2 : 0;
        for (int r = 0; r < ratio_count; r++)
            for (int s = 0; s < scales; s++)
                add_anchor(d, l, exp2((double)s / scales), ratios[r], (double[]){side, side});
    }
    return last - first + 1;
}

static int read_levels(const detector *d, level *levels)
{
    const txt_field *choice = txt_message(d->block, "anchor_generator"),
                    *ssd = txt_message(choice, "ssd_anchor_generator"),
                    *pyramid = txt_message(choice, "multiscale_anchor_generator");
    if (!ssd == !pyramid)
        detector_fail(d,
                      "it needs either an ssd_anchor_generator or a multiscale_anchor_generator");
    int count = ssd ? ssd_levels(d, ssd, levels) : pyramid_levels(d, pyramid, levels);
    if (count < 1 || count > MAX_LEVELS)
        txt_fail(choice, "num_layers must be 1 to %d", MAX_LEVELS);
    txt_require_seen(choice);
    return count;
}

static void read_coder(detector *d, float *variance)
{
    static const char *const divisors[] = {"y_scale", "x_scale", "height_scale", "width_scale"};
    const txt_field *choice = txt_message(d->block, "box_coder"),
                    *plain = txt_message(choice, "faster_rcnn_box_coder"),
                    *coder = plain ? plain : txt_message(choice, "keypoint_box_coder");
    if (!coder)
        detector_fail(d, "it needs a faster_rcnn_box_coder or a keypoint_box_coder");
    for (int k = 0; k < 4; k++)
        variance[k] = (float)(1 / txt_real(coder, divisors[k], k < 2 ? 10 : 5));
    int points = d->rules.keypoints = plain ? 0 : txt_int(coder, "num_keypoints", 0);
    if (points < 0 || points > RT_DETECTION_MAX_POINTS)
        txt_fail(coder, "num_keypoints must be 0 to %d", RT_DETECTION_MAX_POINTS);
    float *scales = POOL_NEW(d->pool, float, 2 * points);
    for (int k = 0; k < 2 * points; k++)
        scales[k] = variance[!(k % 2)];
    d->keypoint_scales = scales;
    txt_require_seen(choice);
}

/* Returns logit_scale. */
static float read_rules(detector *d)
{
    const txt_field *post = txt_message(d->block, "post_processing"),
                    *nms = txt_message(post, "batch_non_max_suppression");
    int classes = txt_int(d->block, "num_classes", 0);
    if (!nms || classes < 1 || classes >= RT_DETECTION_MAX_VALUES)
        detector_fail(d,
                      "it needs num_classes, and post_processing with batch_non_max_suppression");
    bool background = txt_int(d->block, "add_background_class", 1) ||
                      txt_int(d->block, "explicit_background_class", 0);
    d->rules = (rt_detection_rules){
        .box_code = BOX_YXHW,
        .score_code = txt_enum(post, "score_converter", "IDENTITY SIGMOID SOFTMAX", 0),
        .classes = classes + background,
        .background = background - 1,
        .keypoint_values = 2,
        .score_threshold = nextafterf((float)txt_real(nms, "score_threshold", 0), INFINITY),
        .iou_threshold = (float)txt_real(nms, "iou_threshold", 0.6),
        .eta = 1,
        .keep_per_class = txt_int(nms, "max_detections_per_class", 100),
        .keep = txt_int(nms, "max_total_detections", 100),
        .clip_x = 1,
        .clip_y = 1};
    d->layout = DETECTIONS_TFLITE;
    d->label_offset = -background;
    if (txt_int(nms, "use_class_agnostic_nms", 0))
        d->rules.labels_per_box = 1;
    if (txt_real(nms, "soft_nms_sigma", 0) != 0 ||
        txt_int(nms, "max_classes_per_detection", 1) != 1)
        txt_fail(nms,
                 "soft_nms_sigma and max_classes_per_detection are not supported; remove them");
    txt_ignore(nms, "use_static_shapes use_partitioned_nms use_combined_nms use_cpu_nms "
                    "change_coordinate_frame use_hard_nms");
    float logit_scale = (float)txt_real(post, "logit_scale", 1);
    txt_require_seen(post);
    return logit_scale;
}

/* Tells a class head from a box head of as many channels: only it leads to probabilities. */
static bool gives_scores(const found_head *head)
{
    const ir_tensor *t = head->end;
    for (; t->uses; t = t->uses->node->out[0]) {
        const ir_node *n = t->uses->node;
        if (n->op == OP_DETECTION)
            return t->uses->index % 2;
        if (n->op == OP_SOFTMAX || ir_is_sigmoid(n->out[0]))
            return true;
        if (!(ir_ops[n->op].flags & (OPF_MOVES | OPF_ELEMENTWISE)))
            break;
    }
    const char *name = ir_node_name(head->conv);
    return strcasestr(name, "class") || (t->name && strcasestr(t->name, "class"));
}

/* Takes the unused head with the finest grid among those that suit; NULL if there is none. */
static ir_tensor *take_head(const detector *d, found_head *heads, int count, int64_t channels,
                            int scores)
{
    found_head *best = NULL;
    for (found_head *h = heads; h < heads + count; h++)
        if (h->end && ir_channels(h->conv->out[0]) == channels &&
            (scores < 0 || gives_scores(h) == scores) &&
            (!best || head_cells(h) > head_cells(best)))
            best = h;
    ir_tensor *x = best ? ir_transpose(d->g, best->end, best->perm) : NULL;
    if (best)
        best->end = NULL;
    return x;
}

/* Box heads, then class heads. */
static void find_heads(const detector *d, const level *levels, int level_count, const int values[2],
                       ir_tensor *x[2][MAX_LEVELS])
{
    found_head *heads;
    int count = heads_find(d->pool, d->g, &heads);
    const char *listed = heads_text(d->pool, heads, count);
    for (int k = 0; k < level_count; k++) {
        for (int scores = 0; scores < 2; scores++) {
            int64_t channels = (int64_t)levels[k].values / 2 * values[scores];
            x[scores][k] =
                take_head(d, heads, count, channels, values[0] == values[1] ? scores : -1);
            if (!x[scores][k] || count != 2 * level_count)
                detector_fail(d,
                              "it describes %d levels, of which number %d needs a %s head of %lld "
                              "channels, but the model's last convolutions are %s. Check the file, "
                              "or name the heads in box_input and class_input",
                              level_count, k, scores ? "class" : "box", (long long)channels,
                              listed);
        }
    }
}

void describe_pipeline(detector *d)
{
    level levels[MAX_LEVELS];
    float logit_scale = read_rules(d), variance[4];
    read_coder(d, variance);
    int count = read_levels(d, levels);
    const int values[] = {4 + 2 * d->rules.keypoints, d->rules.classes};

    ir_tensor *x[2][MAX_LEVELS];
    const char **names[2];
    int named = txt_texts(d->block, "box_input", &names[0]);
    if (txt_texts(d->block, "class_input", &names[1]) != named || (named && named != count))
        detector_fail(d, "each of its %d levels needs one box_input and one class_input", count);
    for (int i = 0; i < 2 * named; i++)
        x[i % 2][i / 2] = head_named(d, names[i % 2][i / 2]);
    if (!named)
        find_heads(d, levels, count, values, x);

    for (int k = 0; k < count; k++) {
        level *l = &levels[k];
        rt_detection_head *head = detector_add_head(d, x[0][k], l->values / 2);
        for (int axis = 0; axis < 2; axis++) {
            float spread = d->image[axis] / (float)x[0][k]->shape.dim[2 - axis];
            l->stride[axis] = l->stride[axis] < 0 ? spread : l->stride[axis];
            l->offset[axis] = l->offset[axis] < 0 ? l->stride[axis] / 2 : l->offset[axis];
        }
        head->step_x = l->stride[0] / d->image[0];
        head->step_y = l->stride[1] / d->image[1];
        memcpy(head->variance, variance, sizeof variance);
        for (int i = 0; i < l->values; i += 2)
            detector_add_prior(d, l->offset[0], l->offset[1], l->sizes[i], l->sizes[i + 1]);
        detector_add_field(d, FIELD_BOX, x[0][k], values[0], 0, false);
        if (d->rules.keypoints)
            detector_add_field(d, FIELD_KEYPOINT, x[0][k], values[0], 4, false);
        if (logit_scale != 1)
            x[1][k] = ir_binary(d->g, BINARY_MUL, x[1][k], ir_scalar(d->g, 1 / logit_scale));
        detector_add_field(d, FIELD_SCORE, x[1][k], values[1], 0, false);
    }
}
