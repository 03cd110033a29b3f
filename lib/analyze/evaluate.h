/* Runs a net on a data set: scores it against the labels, and draws what it finds. */
#ifndef TIDLC_ANALYZE_EVALUATE_H
#define TIDLC_ANALYZE_EVALUATE_H

#include "data/dataset.h"
#include "ir/graph.h"

/* The values of postProcType. */
typedef enum { TASK_NONE, TASK_CLASSES, TASK_BOXES, TASK_PIXELS } task_kind;

typedef struct {
    task_kind kind; /* TASK_NONE is the one that the labels speak of, and they must be there */
    int output;
    int label_offset;     /* output index less label */
    const char *pictures; /* the start of their paths; NULL draws none */
    /* For boxes. */
    const ir_graph *graph;
    float least_drawn;
    bool again; /* another net has been scored on these labels, and any warning was given then */
} task;

typedef struct {
    task_kind kind;
    int items, labelled;
    double top1, top5;               /* shares of the labelled items */
    double mean_iou, pixel_accuracy; /* over their pixels; the mean is of the classes that occur */
    int boxes;
    const char *pictures;    /* as in the task, if any were written */
    const char *predictions; /* without labels: a line of classes for each of the first items */
} evaluation;

/* Binds the data to the net's inputs. */
evaluation evaluate(pool *p, span net, dataset *data, const task *t);

#endif
