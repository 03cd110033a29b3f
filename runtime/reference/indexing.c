/* Kernels whose addresses depend on the data. */
#include "runtime/lanes/maths.h"
#include "runtime/reference/reference.h"

#include <string.h>

#define FLOATS(plane, y, x) ((float *)rt_pixel(plane, y, x))

/* A negative index counts from the end; one that is out of range takes the nearest end. */
static int to_index(float value, int size)
{
    if (value < 0)
        value += (float)size;
    return value > 0 ? (value < (float)size ? RT_MIN((int)value, size - 1) : size - 1) : 0;
}

static void run_gather(const rt_job *job)
{
    const float *indices = FLOATS(job->in + 1, 0, 0);
    int y, x;
    for (y = job->y0; y < job->y1; y++)
        for (x = 0; x < job->out->width; x++)
            memmove(rt_pixel(job->out, y, x),
                    rt_pixel(job->in, y, to_index(indices[x], job->in->width)),
                    (size_t)job->out->channels * (size_t)job->out->size);
}

static void run_scatter(const rt_job *job)
{
    int binary = ((const rt_scatter *)job->params)->binary, channels = job->out->channels, y, x;
    for (y = job->y0; y < job->y1; y++) {
        for (x = 0; x < job->out->width; x++)
            memmove(FLOATS(job->out, y, x), FLOATS(job->in, y, x), (size_t)channels * 4);
        for (x = 0; x < job->in[2].width; x++) {
            float *to =
                FLOATS(job->out, y, to_index(FLOATS(job->in + 1, 0, 0)[x], job->out->width));
            if (binary < 0)
                memmove(to, FLOATS(job->in + 2, y, x), (size_t)channels * 4);
            else
                rt_combine(binary, to, FLOATS(job->in + 2, y, x), to, channels);
        }
    }
}

/* Indices of values, which come off best first; among equals, the lowest index. */
typedef struct {
    const float *values;
    float sign;
    int *items, count;
} heap;

static int is_better(const heap *h, int a, int b)
{
    float x = h->sign * h->values[a], y = h->sign * h->values[b];
    return x > y || (x == y && a < b);
}

static void sift(heap *h, int at)
{
    int item = h->items[at], child;
    for (; at < h->count / 2; at = child) {
        child = 2 * at + 1;
        child += child + 1 < h->count && is_better(h, h->items[child + 1], h->items[child]);
        if (!is_better(h, h->items[child], item))
            break;
        h->items[at] = h->items[child];
    }
    h->items[at] = item;
}

/* Of the first `count` values, those above *floor; all, without one. */
static void fill_heap(heap *h, const float *values, int count, const float *least)
{
    int i;
    h->values = values;
    for (h->count = i = 0; i < count; i++)
        if (!least || values[i] > *least)
            h->items[h->count++] = i;
    for (i = h->count / 2 - 1; i >= 0; i--)
        sift(h, i);
}

static int take_best(heap *h)
{
    int best = h->items[0];
    h->items[0] = h->items[--h->count];
    sift(h, 0);
    return best;
}

static void run_top_k(const rt_job *job)
{
    heap h;
    int y, x, k;
    h.sign = ((const rt_top_k *)job->params)->smallest ? -1.0F : 1.0F;
    h.items = (int *)job->scratch;
    for (y = job->y0; y < job->y1; y++) {
        for (x = 0; x < job->out->width; x++) {
            fill_heap(&h, FLOATS(job->in, y, x), job->in->channels, NULL);
            for (k = 0; k < job->out->channels; k++) {
                int best = take_best(&h);
                FLOATS(job->out, y, x)[k] = h.values[best];
                FLOATS(job->out + 1, y, x)[k] = (float)best;
            }
        }
    }
}

void rt_choose_top_k_reference(const rt_job *job, rt_choice *choice)
{
    choice->run = run_top_k;
    choice->scratch_bytes = rt_times((rt_u32)job->in->channels, 4);
}

/* Boxes are two opposite corners. */
static float overlap(const float *a, const float *b)
{
    float shared = 1, area_a = 1, area_b = 1;
    int i;
    for (i = 0; i < 2; i++) {
        float a0 = RT_MIN(a[i], a[i + 2]), a1 = RT_MAX(a[i], a[i + 2]);
        float b0 = RT_MIN(b[i], b[i + 2]), b1 = RT_MAX(b[i], b[i + 2]);
        shared *= RT_MAX(RT_MIN(a1, b1) - RT_MAX(a0, b0), 0);
        area_a *= a1 - a0;
        area_b *= b1 - b0;
    }
    return shared > 0 ? shared / (area_a + area_b - shared) : 0;
}

static void run_nms(const rt_job *job)
{
    const rt_nms *p = (const rt_nms *)job->params;
    const rt_plane *boxes = job->in, *scores = job->in + 1;
    int rows = 0, list, i;
    heap h;
    h.sign = 1;
    h.items = (int *)job->scratch;
    for (list = 0; list < scores->height * scores->width; list++) {
        int batch = list / scores->width, label = list % scores->width, kept = 0;
        int *chosen = h.items + scores->channels;
        fill_heap(&h, FLOATS(scores, batch, label), scores->channels, &p->score_threshold);
        while (h.count && kept < p->per_class) {
            int best = take_best(&h);
            for (i = 0; i < kept; i++)
                if (overlap(FLOATS(boxes, batch, best), FLOATS(boxes, batch, chosen[i])) >
                    p->iou_threshold)
                    break;
            if (i == kept) {
                float *row = FLOATS(job->out, 0, rows++);
                row[0] = (float)batch;
                row[1] = (float)label;
                row[2] = (float)(chosen[kept++] = best);
            }
        }
    }
    for (i = rows * 3; i < job->out->width * 3; i++)
        FLOATS(job->out, 0, i / 3)[i % 3] = -1;
}

void rt_choose_nms_reference(const rt_job *job, rt_choice *choice)
{
    choice->run = run_nms;
    choice->scratch_bytes = rt_times((rt_u32)job->in[1].channels, 8);
}

static void add_pixel(const rt_plane *in, float y, float x, float weight, float *out)
{
    int c;
    if (y >= 0 && y < (float)in->height && x >= 0 && x < (float)in->width) {
        const float *values =
            FLOATS(in, RT_MIN((int)y, in->height - 1), RT_MIN((int)x, in->width - 1));
        for (c = 0; c < in->channels; c++)
            out[c] += weight * values[c];
    }
}

static void run_sample(const rt_job *job)
{
    int nearest = ((const rt_sample *)job->params)->nearest, y, x;
    for (y = job->y0; y < job->y1; y++) {
        for (x = 0; x < job->out->width; x++) {
            const float *point = FLOATS(job->in + 1, y, x);
            float *out = (float *)memset(FLOATS(job->out, y, x), 0, (size_t)job->out->channels * 4);
            float left = vf_floor(point[0]), top = vf_floor(point[1]);
            float across = point[0] - left, down = point[1] - top;
            if (nearest) {
                add_pixel(job->in, vf_round(point[1]), vf_round(point[0]), 1, out);
                continue;
            }
            add_pixel(job->in, top, left, (1 - down) * (1 - across), out);
            add_pixel(job->in, top, left + 1, (1 - down) * across, out);
            add_pixel(job->in, top + 1, left, down * (1 - across), out);
            add_pixel(job->in, top + 1, left + 1, down * across, out);
        }
    }
}

RT_ALWAYS(rt_choose_gather_reference, run_gather)
RT_ALWAYS(rt_choose_scatter_reference, run_scatter)
RT_ALWAYS(rt_choose_sample_reference, run_sample)
