#include "frontends/detection/describe.h"

#include "base/file.h"
#include "base/map.h"
#include "frontends/detection/detector.h"
#include "ir/ops.h"

#include <string.h>

#define MAX_IMAGE_CHANNELS 4

struct detection_plan {
    detector blank;           /* without a graph */
    const txt_field **blocks; /* one for each layer; NULL stands for a YOLO export's defaults */
    int block_count;
    const char **heads;
    int head_count;
    text missing; /* heads that the model lacks */
};

static const struct {
    const char *name;
    const char *block; /* that describes it; NULL if it is not supported */
} families[] = {
    {"Caffe SSD", "caffe_ssd"},
    {"TensorFlow SSD", "ssd"},
    {"TensorFlow Faster R-CNN"},
    {"ONNX SSD", "caffe_ssd"},
    {"YOLOv3", "tidl_yolo"},
    {"RetinaNet", "tidl_retinanet"},
    {"YOLOv5, YOLOX", "tidl_yolo"},
    {"PointPillars, FastBEV"},
    {"YOLOv8, RTMDet", "caffe_ssd"},
    {"CenterNet, CenterPoint"},
    {"BEVFormer"},
};

static void read_blocks(detection_plan *plan, const char *path)
{
    pool *p = plan->blank.pool;
    int type = plan->blank.type;
    const txt_field *root = txt_parse(p, file_read(p, path, "detection description"), path);
    const txt_field *holder = type == META_TF_SSD ? txt_message(root, "model") : root;
    TXT_FOR_EACH(holder, families[type].block, block)
        *POOL_PUSH(p, plan->blocks, plan->block_count) = block;
    if (type == META_CAFFE_SSD && (txt_count(root, "layer") || txt_count(root, "layers")))
        return; /* the network itself */
    if (!plan->block_count) {
        txt_ignore(root, "name");
        const txt_field *f = holder ? holder->first : root->first;
        while (f && f->seen)
            f = f->next;
        txt_fail(f ? f : root, "metaArchType %d (%s) needs %s%s, but the file has %s", type,
                 families[type].name, type == META_TF_SSD ? "a pipeline.config with model." : "",
                 families[type].block, f ? f->name : "no block");
    }
    if (type != META_TF_SSD) {
        txt_ignore(root, "name");
        for (const txt_field *f = root->first; f; f = f->next)
            if (!f->seen)
                txt_fail(f, "%s does not belong to metaArchType %d; remove it", f->name, type);
    }
}

static void want(detection_plan *plan, const map *known, const txt_field *message, const char *key)
{
    pool *p = plan->blank.pool;
    const char **names;
    for (int i = 0, count = txt_texts(message, key, &names); i < count; i++) {
        const char *colon = strrchr(names[i], ':');
        bool first_output = colon && !strcmp(colon, ":0") &&
                            map_get(known, pool_text(p, names[i], (size_t)(colon - names[i])));
        *POOL_PUSH(p, plan->heads, plan->head_count) = names[i];
        if (!first_output && !map_get(known, names[i]))
            text_printf(&plan->missing, "%s\"%s\"", plan->missing.length ? ", " : "", names[i]);
    }
}

static void list_heads(detection_plan *plan, const src_model *model)
{
    map known = {plan->blank.pool};
    for (int i = 0; i < model->input_count; i++)
        map_set(&known, model->inputs[i], model);
    for (const src_node *n = model->nodes; n < model->nodes + model->node_count; n++) {
        map_set(&known, n->name, n);
        for (int i = 0; i < n->output_count; i++)
            if (n->outputs[i])
                map_set(&known, n->outputs[i], n);
    }
    for (int b = 0; b < plan->block_count; b++) {
        const txt_field *block = plan->blocks[b];
        int before = plan->head_count;
        want(plan, &known, block, txt_count(block, "box_input") ? "box_input" : "reg_input");
        TXT_FOR_EACH(block, "yolo_param", level)
            want(plan, &known, level, "input");
        if (plan->head_count > before)
            want(plan, &known, block, "class_input");
        else if (plan->block_count > 1)
            txt_fail(block, "with several blocks, each must name its heads");
    }
}

/* Width or height; 0 if the block states none. */
static int stated_size(const txt_field *block, int axis)
{
    const txt_field *resizer =
        txt_message(txt_message(block, "image_resizer"), "fixed_shape_resizer");
    return resizer ? txt_int(resizer, axis ? "height" : "width", 300)
                   : txt_int(block, axis ? "in_height" : "in_width", 0);
}

/* Fills in the height and width of an image that has neither. */
static void size_input(pool *p, const txt_field *block, src_model *model)
{
    for (int i = 0; model->input_count == 1 && i < model->tensor_count; i++) {
        ir_shape s = model->tensors[i].shape;
        int height = s.dim[1] > 0 ? 2 : 1;
        if (s.rank != 4 || s.dim[height] > 0 || s.dim[height + 1] > 0 ||
            (s.dim[1] <= 0 && s.dim[3] <= 0) || strcmp(model->tensors[i].name, *model->inputs) != 0)
            continue;
        for (int axis = 0; axis < 2; axis++)
            s.dim[height + 1 - axis] = stated_size(block, axis) > 0 ? stated_size(block, axis) : -1;
        model->tensors = POOL_COPY(p, src_tensor, model->tensors, model->tensor_count);
        model->tensors[i].shape = s;
    }
}

const detection_plan *detection_read(pool *p, const options *o, src_model *model)
{
    detection_plan *plan = POOL_NEW(p, detection_plan, 1);
    int type = opt_int(o, OPT_metaArchType, 0, -1);
    const char *path = opt_path(o, OPT_metaLayersNamesList);
    *plan =
        (detection_plan){{.pool = p, .options = o, .model = model, .type = type}, .missing = {p}};
    if (type < 0 && path)
        opt_fail(o, OPT_metaLayersNamesList, "it needs metaArchType, to say which family it is of");
    if (type < 0)
        return plan;
    if (type >= COUNT_OF(families) || !families[type].block)
        opt_fail(
            o, OPT_metaArchType,
            "%d (%s) is not supported, only 0, 1, 3, 4, 5, 6 and 8; cut the model at its heads "
            "with outDataNamesList, and decode them yourself",
            type, type < COUNT_OF(families) ? families[type].name : "no known family");
    if (path)
        read_blocks(plan, path);
    else if (type == META_YOLO_V3 || type >= META_YOLO_V5)
        *POOL_PUSH(p, plan->blocks, plan->block_count) = NULL;
    else if (type != META_CAFFE_SSD && (type != META_TF_SSD || model->dialect != DIALECT_TFLITE))
        opt_fail(o, OPT_metaArchType, "%s needs a description; name it in metaLayersNamesList",
                 families[type].name);
    if (type == META_CAFFE_SSD && plan->block_count)
        plan->blank.type = META_SSD;
    list_heads(plan, model);
    if (plan->block_count)
        size_input(p, plan->blocks[0], model);
    return plan;
}

const char *const *detection_wanted(const detection_plan *plan, int *count)
{
    *count = plan->missing.length ? 0 : plan->head_count;
    return plan->heads;
}

/* The net's own input if that is an image, since the heads' grids lie on it. */
static void find_image_size(detector *d)
{
    const ir_port *input = d->g->input_count == 1 ? d->g->inputs : NULL;
    bool planar = input && input->info.layout == TIDLC_LAYOUT_NCHW;
    const int *dim = input ? input->tensor->shape.dim : NULL;
    bool image =
        input && input->tensor->shape.rank == 4 && dim[planar ? 1 : 3] <= MAX_IMAGE_CHANNELS;
    for (int axis = 0; axis < 2; axis++) {
        const char *side = axis ? "height" : "width";
        int stated = stated_size(d->block, axis), real = image ? dim[2 + planar - axis] : 0;
        bool follows_model = d->type == META_TF_SSD || stated <= 0 ||
                             opt_count(d->options, axis ? OPT_inHeight : OPT_inWidth);
        d->image[axis] = (float)(real && follows_model ? real : stated);
        if (d->image[axis] <= 0)
            detector_fail(d, "the input is no image, so the description must state its %s", side);
        if (real && stated > 0 && stated != real)
            ctx_log(d->g->ctx, LOG_WARNING,
                    "the input's %s is %d, but %d in the detection description; decoding for %g",
                    side, real, stated, d->image[axis]);
    }
}

static ir_node *describe_block(ir_graph *g, const detection_plan *plan, const txt_field *block)
{
    detector d = plan->blank;
    d.g = g;
    d.block = block;
    if (plan->missing.length) {
        found_head *heads;
        int count = heads_find(d.pool, g, &heads);
        detector_fail(&d, "the model has no tensor %s; likely heads are %s", plan->missing.chars,
                      heads_text(d.pool, heads, count));
    }
    find_image_size(&d);
    (d.type == META_TF_SSD ? describe_pipeline : describe_prototxt)(&d);
    detection_apply_options(d.options, &d.rules);
    return detector_emit(&d);
}

static void add_ports(ir_graph *g, ir_node *n, const txt_field *block)
{
    static const char *const defaults[][IR_DETECTION_MAX_OUTPUTS] = {
        {"detections"},
        {"dets", "labels"},
        {"boxes", "labels", "scores"},
        {"detection_boxes", "detection_classes", "detection_scores", "num_detections"}};
    const char **names;
    bool named = txt_texts(block, "output", &names) == n->out_count;
    n->source_type = "DetectionOutput";
    for (int i = n->out_count; i--;) {
        n->out[i]->name =
            pool_printf(g->pool, "%s", named ? names[i] : defaults[n->out_count - 1][i]);
        ir_add_name(g, n, n->out[i]->name);
    }
    for (int i = 0; i < n->out_count; i++) {
        ir_tensor *t = n->out[i];
        t->integer = i == 1 && n->out_count < IR_DETECTION_MAX_OUTPUTS; /* ONNX's labels */
        ir_add_port(g, TIDLC_OUTPUT, t->name, t)->source_type = t->integer ? TIDLC_S64 : TIDLC_F32;
    }
}

/* A head, or something before the heads, could not be translated. That is the fault to report. */
static bool lacks_heads(const ir_graph *g, const detection_plan *plan)
{
    bool lacks = false;
    IR_FOR_EACH(g, n)
        lacks |= n->op == OP_UNSUPPORTED &&
                 (strcasestr(n->source_type, "conv") ||
                  (!plan->missing.length && (plan->head_count || plan->blank.type != META_TF_SSD)));
    return lacks;
}

static void replace_outputs(ir_graph *g, const detection_plan *plan)
{
    ir_node **layers = POOL_NEW(plan->blank.pool, ir_node *, plan->block_count);
    for (int b = 0; b < plan->block_count; b++)
        layers[b] = describe_block(g, plan, plan->blocks[b]);
    for (; g->output_count; g->output_count--)
        g->outputs[g->output_count - 1].tensor->output_count--;
    for (int b = 0; b < plan->block_count; b++)
        add_ports(g, layers[b], plan->blocks[b]);
    ir_prune(g);
}

enum { HOLDS_SCORES = 1, HOLDS_OTHERS = 2 };

static unsigned table_contents(const ir_tensor *t)
{
    const ir_detection *d = t->producer->detection;
    unsigned kinds = 0;
    for (const rt_detection_column *c = d->columns; c < d->columns + d->column_count; c++)
        if (t->producer->out[c->output] == t)
            kinds |= c->kind == COLUMN_SCORE ? HOLDS_SCORES : HOLDS_OTHERS;
    return kinds;
}

/* Scores would lose every digit in steps that are wide enough for boxes. */
static void check_output_types(pool *p, const ir_graph *g, const options *o)
{
    uint8_t *kinds = POOL_NEW(p, uint8_t, g->tensor_count); /* 0 for what no node makes */
    IR_FOR_EACH(g, n) {
        for (int i = 0; i < n->out_count; i++) {
            uint8_t *k = &kinds[n->out[i]->id];
            bool joins = n->op == OP_CONCAT || n->op == OP_RESHAPE || n->op == OP_TRANSPOSE;
            for (int j = 0; joins && j < n->in_count; j++)
                *k |= kinds[n->in[j]->id];
            if (n->op == OP_DETECTION)
                *k = (uint8_t)table_contents(n->out[i]);
            else if (!joins)
                *k = ir_is_sigmoid(n->out[i]) || n->op == OP_SOFTMAX ? HOLDS_SCORES : HOLDS_OTHERS;
        }
    }
    for (int i = 0; i < g->output_count; i++) {
        const ir_tensor *t = g->outputs[i].tensor;
        if (kinds[t->id] == (HOLDS_SCORES | HOLDS_OTHERS) &&
            opt_int(o, OPT_outElementType, i, TIDLC_F32) != TIDLC_F32)
            opt_fail(o, OPT_outElementType,
                     "the output \"%s\" holds both boxes and scores, which cannot share one scale; "
                     "use 6 (float), or outputs that keep them apart",
                     g->outputs[i].name);
    }
}

/* Keys that steer a detection layer need one. */
static void require_layer(const ir_graph *g, const options *o)
{
    static const option_key keys[] = {OPT_metaArchType, OPT_confidenceThreshold, OPT_nmsThreshold,
                                      OPT_topK, OPT_keepTopK};
    IR_FOR_EACH(g, n)
        if (n->op == OP_DETECTION || n->op == OP_UNSUPPORTED)
            return;
    for (int k = 0; k < COUNT_OF(keys); k++)
        if (opt_real(o, keys[k], 0, -1) >= 0)
            opt_fail(o, keys[k],
                     "the model has no detection layer; add one with metaArchType and "
                     "metaLayersNamesList, or remove this key");
}

void detection_attach(ir_graph *g, const detection_plan *plan)
{
    if (plan->block_count && !lacks_heads(g, plan))
        replace_outputs(g, plan);
    require_layer(g, plan->blank.options);
    check_output_types(plan->blank.pool, g, plan->blank.options);
}
