/* The parameters of the DetectionOutput layer, which scores anchors, decodes the boxes of those
 * that pass a threshold, suppresses overlaps and writes a table. Nets store these structs, whose
 * members all have 32 bits, and these numbers: append only. */
#ifndef TIDLC_RUNTIME_REFERENCE_DETECTION_H
#define TIDLC_RUNTIME_REFERENCE_DETECTION_H

#define RT_DETECTION_MAX_INPUTS 60
#define RT_DETECTION_MAX_ROWS 0x20000
#define RT_DETECTION_MAX_VALUES 65536 /* classes */
#define RT_DETECTION_MAX_POINTS 256   /* keypoints of a box, or bins of a side */

/* How the values t0..t3, each times its variance, become a box. (ax, ay, aw, ah) is the anchor's
 * centre and size, S is its head's step, and s() is the sigmoid. Only x is shown. */
typedef enum {
    BOX_CENTER_SIZE, /* cx = ax + t0 aw, w = aw exp(t2) */
    BOX_YXHW,        /* the same from values in the order y, x, h, w, and keypoints y, x */
    BOX_CORNER,      /* the anchor's corners plus t */
    BOX_CORNER_SIZE, /* the anchor's corners plus t aw */
    BOX_YOLO_V3,     /* cx = ax + s(t0) S, w = aw exp(t2) */
    BOX_YOLO_V5,     /* cx = ax + (2 s(t0) - 0.5) S, w = aw (2 s(t2))^2 */
    BOX_YOLO_X,      /* cx = ax + t0 S, w = aw exp(t2) */
    BOX_SIDES,       /* left = ax - d0 S, right = ax + d2 S; d is t, or the mean of its bins */
    BOX_SIDES_EXP,   /* the same with d = exp(t) */
    BOX_DECODED,     /* cx = t0, w = t2: the model has done the work */
    BOX_CODE_COUNT
} rt_box_code;

typedef enum { SCORE_IDENTITY, SCORE_SIGMOID, SCORE_SOFTMAX, SCORE_CODE_COUNT } rt_score_code;

/* A limit of 0 is none. Among equal scores the lower anchor wins, then the lower class. */
typedef struct {
    int box_code, score_code;
    int classes;           /* scores of one anchor, the background included */
    int background;        /* the class that is never reported, or -1 */
    int boxes_per_class;   /* true if an anchor has a box for each class, one after another */
    int bins;              /* BOX_SIDES: logits of the distances 0, 1, 2... a side; 0 is none */
    int keypoints;         /* of one anchor */
    int keypoint_values;   /* 2, or 3 with a confidence */
    float score_threshold; /* a candidate scores this or more */
    int top_k_all;         /* candidates that enter suppression, of all classes */
    int top_k;             /* and of one class */
    float iou_threshold;   /* a greater overlap suppresses */
    float eta;             /* below 1, scales that threshold after each box until it is 0.5 */
    int labels_per_box;    /* if not 0, an anchor competes once, with its best score and against
                              all classes, and then gives a row for each of its best labels */
    int keep_per_class;    /* boxes that leave suppression, of one class */
    int keep;              /* and of all: at least 1 */
    int rows_by_class;     /* true to order the rows by class first, and not only by score */
    float clip_x, clip_y;  /* if not 0, boxes are cut to [0, clip] before suppression */
} rt_detection_rules;

/* Where one kind of value lies in an input, whose last axis holds `anchors` anchors. Value k of
 * anchor a of those is at channel first + a * anchor_step + k * value_step. */
typedef struct {
    int input; /* -1 if the head has no such values */
    int anchors;
    int first, anchor_step, value_step;
} rt_detection_field;

typedef enum {
    FIELD_BOX,
    FIELD_SCORE,
    FIELD_OBJECTNESS, /* converted like a score, it multiplies the scores */
    FIELD_KEYPOINT,
    FIELD_COUNT
} rt_field_kind;

/* The anchors of one level. Anchor i is its prior i % priors, moved to cell i / priors of a grid
 * that has `columns` columns, whose cells are the steps apart. */
typedef struct {
    rt_detection_field field[FIELD_COUNT];
    int anchors, priors, columns;
    float step_x, step_y;
    float variance[4]; /* in the order of the values */
} rt_detection_head;

typedef enum {
    COLUMN_ZERO,
    COLUMN_COUNT, /* the boxes kept; its output has this one value for each image */
    COLUMN_LABEL,
    COLUMN_SCORE,
    COLUMN_LEFT,
    COLUMN_TOP,
    COLUMN_RIGHT,
    COLUMN_BOTTOM,
    COLUMN_KEYPOINT /* and on: x, y and confidence of each */
} rt_column_kind;

/* One column of an output: value * scale + offset, or `unused` in the rows after the last box. */
typedef struct {
    int output, kind;
    float scale, offset, unused;
} rt_detection_column;

/* The layer's record. Its inputs and outputs have one row: [1, cells, channels] and
 * [1, boxes, columns]. The last four members are references to words; see ir_detection. */
typedef struct {
    rt_detection_rules rules;
    int head_count, column_count;
    unsigned heads, priors, keypoint_scales, columns;
} rt_detection;

/* Values that a field of this kind holds for one anchor. */
int rt_detection_values(const rt_detection_rules *rules, int kind);
int rt_detection_rows(const rt_detection_rules *rules); /* of its tables */

#endif
