#include "export/evaluation.h"

typedef struct {
    const char *key, *title;
    double value;
} figure;

/* Number 0 or 1 of a labelled task. */
static figure figure_of(const evaluation *e, int index)
{
    if (e->kind == TASK_CLASSES)
        return index ? (figure){"top5", "top-5", e->top5} : (figure){"top1", "top-1", e->top1};
    return index ? (figure){"pixel_accuracy", "pixel accuracy", e->pixel_accuracy}
                 : (figure){"mean_iou", "mean IoU", e->mean_iou};
}

char *evaluation_text(pool *p, const evaluation *net, const evaluation *floating)
{
    text t = {p};
    text_printf(&t, "Evaluated %d frame%s", net->items, net->items == 1 ? "" : "s");
    if (net->kind == TASK_BOXES)
        text_printf(&t, ": %d boxes", net->boxes);
    else if (net->labelled < net->items)
        text_printf(&t, ", %d with labels", net->labelled);
    text_printf(&t, "\n");
    if (net->labelled && floating)
        text_printf(&t, "  %-14s %8s %8s\n", "", "net", "float");
    for (int i = 0; net->labelled && i < 2; i++) {
        text_printf(&t, "  %-14s %7.2f%%", figure_of(net, i).title, 100 * figure_of(net, i).value);
        if (floating)
            text_printf(&t, " %7.2f%%", 100 * figure_of(floating, i).value);
        text_printf(&t, "\n");
    }
    if (net->predictions)
        text_printf(&t, "%s", net->predictions);
    if (net->pictures)
        text_printf(&t, "Wrote %s_<image>_<frame>.png%s\n", net->pictures,
                    net->kind == TASK_BOXES ? " and .txt" : "");
    return t.chars;
}

static void add_figures(json parent, const evaluation *e)
{
    for (int i = 0; e->labelled && i < 2; i++)
        json_number(parent, figure_of(e, i).key, figure_of(e, i).value);
}

void evaluation_json(json parent, const evaluation *net, const evaluation *floating)
{
    json_number(parent, "frames", net->items);
    json_number(parent, net->kind == TASK_BOXES ? "boxes" : "labelled",
                net->kind == TASK_BOXES ? net->boxes : net->labelled);
    add_figures(parent, net);
    if (floating)
        add_figures(json_object(parent, "float"), floating);
    if (net->pictures)
        json_text(parent, "pictures", net->pictures);
}
