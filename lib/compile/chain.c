/* Joins neighbouring layers into chains, so that large tensors between them become rings of a few
 * rows that stay in cache, and writes each chain's steps and cuts. */
#include "compile/lower.h"

#include <stdlib.h>

#define LONGEST 16
#define WORTH_A_RING (96 << 10) /* bytes of a tensor */
#define STEP_BYTES (16 << 10)   /* a layer writes about this much at a time */
#define MOST_WEIGHTS (192 << 10)
#define MOST_OVERLAP 0.04 /* the work that two bands may repeat */
#define MOST_BANDS 24
#define WORTH_A_WORKER 1500 /* nanoseconds */

typedef struct {
    compiler *c;
    layer *layers;
    int count;
    int done[LONGEST];
    uint32_t *steps;
    int step_count;
} chain;

static const rt_tensor *output(const layer *l)
{
    return &l->tensors[l->record.input_count];
}

static buffer *written(const layer *l)
{
    return l->buffers[l->record.input_count];
}

static int height(const layer *l)
{
    return output(l)->dim[RT_Y];
}

/* Widens [*first, *end) to the rows of buffer b that a layer reads for its rows [y0, y1). */
static void add_rows_read(const layer *l, const buffer *b, int y0, int y1, int *first, int *end)
{
    for (int i = 0; i < l->record.input_count && y0 < y1; i++) {
        if (l->buffers[i] != b)
            continue;
        const row_map *m = &l->rows;
        int low = y0, high = y1, rows = l->tensors[i].dim[RT_Y];
        if (!i && m->table) {
            low = rows;
            high = 0;
            for (int k = y0 * m->taps; k < y1 * m->taps; k++) {
                low = m->table[k] < 0 ? low : MIN(low, m->table[k]);
                high = MAX(high, m->table[k] + 1);
            }
        } else if (!i && m->stride) {
            low = y0 * m->stride - m->pad;
            high = (y1 - 1) * m->stride - m->pad + m->extent;
        }
        *first = MIN(*first, MAX(low, 0));
        *end = MAX(*end, MIN(high, rows));
    }
}

static bool can_join(const layer *l, const layer *first)
{
    return l->split != RT_SPLIT_NOTHING && l->record.output_count == 1 && height(l) > 1 &&
           height(l) <= 0xffff && rt_image_count(l->tensors) == rt_image_count(first->tensors);
}

/* Whether a use of a buffer sees the same rows as its writer `w`, each within one pitch. */
static bool has_same_rows(const rt_tensor *t, const rt_tensor *w)
{
    int64_t low = t->offset, high = low;
    for (int axis = 0; axis < RT_AXES; axis++) {
        int64_t reach = (int64_t)(t->dim[axis] - 1) * t->stride[axis];
        if (axis <= RT_Y && (t->dim[axis] != w->dim[axis] || t->stride[axis] != w->stride[axis]))
            return false;
        low += axis > RT_Y ? MIN(reach, 0) : 0;
        high += axis > RT_Y ? MAX(reach, 0) : 0;
    }
    return low >= 0 && high < w->stride[RT_Y];
}

/* Whether what layer `index` writes can be a ring: all its uses are in the chain, and the last
 * reads. */
static bool can_ring(const chain *ch, int index)
{
    const buffer *b = written(&ch->layers[index]);
    int offset = (int)(ch->layers - ch->c->layers);
    if (b->region != RT_REGION_ARENA || b->first < offset || b->last >= offset + ch->count ||
        written(&ch->c->layers[b->last]) == b)
        return false;
    for (const layer *l = ch->layers; l < ch->layers + ch->count; l++) {
        for (int i = 0; i <= l->record.input_count; i++) {
            bool by_rows = !i || l->tensors[i].dim[RT_Y] == height(l);
            if (l->buffers[i] == b &&
                !(by_rows && has_same_rows(&l->tensors[i], output(&ch->layers[index]))))
                return false;
        }
    }
    return true;
}

/* For a boundary at row y of the last layer: what each layer computes from it on, and before it. */
static void find_cuts(const chain *ch, int y, int *first, int *end)
{
    first[ch->count - 1] = end[ch->count - 1] = y;
    for (int i = ch->count - 2; i >= 0; i--) {
        int unused = 0;
        first[i] = height(&ch->layers[i]);
        end[i] = 0;
        for (int k = i + 1; k < ch->count; k++) {
            const layer *reader = &ch->layers[k];
            add_rows_read(reader, written(&ch->layers[i]), first[k], height(reader), &first[i],
                          &unused);
            add_rows_read(reader, written(&ch->layers[i]), 0, end[k], &unused, &end[i]);
        }
    }
}

static bool is_good(const chain *ch)
{
    double work = 0, repeated = 0;
    size_t weights = 0;
    for (int i = 0; i < ch->count - 1; i++)
        if (!can_ring(ch, i))
            return false;
    int first[LONGEST], end[LONGEST];
    find_cuts(ch, height(&ch->layers[ch->count - 1]) / 2, first, end);
    for (int i = 0; i < ch->count; i++) {
        const layer *l = &ch->layers[i];
        weights += l->weight_bytes;
        work += l->work;
        repeated += l->work * MAX(end[i] - first[i], 0) / height(l);
    }
    return ch->c->options->chains == CHAINS_LONGEST ||
           (weights <= MOST_WEIGHTS && repeated <= MOST_OVERLAP * work);
}

static int step_rows(const chain *ch, const layer *l)
{
    const rt_tensor *t = output(l);
    int64_t row = (int64_t)t->dim[RT_X] * t->dim[RT_C] * (int64_t)tidlc_type_size(t->type);
    int64_t read = (int64_t)abs(l->tensors->stride[RT_Y]) * MAX(l->rows.stride, 1);
    int rows = (int)(STEP_BYTES / MAX(row, read));
    /* The depthwise kernels make rows in pairs. */
    return ch->c->options->chains == CHAINS_LONGEST ? 1
                                                    : MAX(rows & ~1, l->rows.stride > 1 ? 1 : 2);
}

/* Schedules layer `index` up to row `end`, after whatever it needs, and sizes its ring. */
static void produce(chain *ch, int index, int end)
{
    layer *l = &ch->layers[index];
    while (ch->done[index] < end) {
        int from = ch->done[index], to = MIN(from + step_rows(ch, l), height(l)), oldest = from,
            unused = 0;
        for (int i = 0; i < index; i++) {
            int needed = 0;
            add_rows_read(l, written(&ch->layers[i]), from, to, &unused, &needed);
            produce(ch, i, needed);
        }
        for (int k = 0; k < ch->count; k++) {
            if (written(&ch->layers[k]) == written(l)) /* another part of the same rows may lag */
                oldest = MIN(oldest, ch->done[k]);
            add_rows_read(&ch->layers[k], written(l), ch->done[k], height(&ch->layers[k]), &oldest,
                          &unused);
        }
        if (index < ch->count - 1)
            written(l)->ring = MAX(written(l)->ring, to - oldest);
        *POOL_PUSH(ch->c->pool, ch->steps, ch->step_count) = (uint32_t)index << 16 | (uint32_t)to;
        ch->done[index] = to;
    }
}

static void schedule(chain *ch, rt_chain *record)
{
    int rows = height(&ch->layers[ch->count - 1]), first[LONGEST], end[LONGEST];
    produce(ch, ch->count - 1, rows);
    record->split = RT_SPLIT_ROWS;
    record->step_count = (rt_u32)ch->step_count;
    record->steps = writer_copy(&ch->c->writer, ch->steps, (size_t)ch->step_count, 4);
    record->bands = MIN(rows, MOST_BANDS);
    uint32_t *cuts = writer_add(&ch->c->writer, (size_t)(record->bands + 1) * (size_t)ch->count, 4,
                                &record->cuts);
    for (int band = 0; band <= record->bands; band++) {
        find_cuts(ch, rows * band / record->bands, first, end);
        for (int i = 0; i < ch->count; i++)
            *cuts++ = (uint32_t)first[i] << 16 | (uint32_t)end[i];
    }
    for (layer *l = ch->layers; l < ch->layers + ch->count - 1; l++) {
        buffer *b = written(l);
        b->region = RT_REGION_RINGS;
        b->ring = MAX(b->ring, 1);
        b->bytes = (size_t)b->ring * (size_t)output(l)->stride[RT_Y];
    }
}

/* The longest good chain that starts at a layer and makes a ring of some large tensor. */
static chain find_chain(compiler *c, int start)
{
    chain best = {c, &c->layers[start], 1}, trial = best;
    size_t worth = c->options->chains == CHAINS_LONGEST ? 0 : WORTH_A_RING;
    if (c->options->chains == CHAINS_NONE || !can_join(trial.layers, trial.layers))
        return best;
    while (trial.count < LONGEST && start + trial.count < c->layer_count &&
           can_join(&trial.layers[trial.count], trial.layers) &&
           written(&trial.layers[trial.count - 1])->bytes >=
               worth * (size_t)rt_image_count(trial.layers->tensors)) {
        trial.count++;
        best = is_good(&trial) ? trial : best;
    }
    return best;
}

void form_chains(compiler *c)
{
    for (int start = 0; start < c->layer_count;) {
        chain ch = find_chain(c, start);
        rt_chain record = {start, ch.count, ch.layers->split};
        if (ch.count > 1)
            schedule(&ch, &record);
        double work = 0;
        for (int i = 0; i < ch.count; i++)
            work += ch.layers[i].work;
        record.most_workers = (int)RT_CLAMP(work / WORTH_A_WORKER, 1, 1024);
        *POOL_PUSH(c->pool, c->chains, c->chain_count) = record;
        start += ch.count;
    }
}
