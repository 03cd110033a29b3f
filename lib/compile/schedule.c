/* Works out a chain's steps, and the rings that they need. */
#include "compile/plan.h"

#include <limits.h>
#include <stdlib.h>

#define NO_ROWS ((rows){INT_MAX, 0})
#define BIT(index) ((uint64_t)1 << (index))
#define FOR_EACH_BIT(i, set)                                                                       \
    for (uint64_t i##_left = (set), i; i##_left && (i = __builtin_ctzll(i##_left), true);          \
         i##_left &= i##_left - 1)

/* A layer of the chain. The sets have a bit for each layer, and a ring goes by its first writer. */
typedef struct {
    uint64_t sources, readers, writers; /* of its inputs; of its output; of its output */
    uint64_t meets;                     /* the rings that held rows when this one began to */
    int step_rows, done;
    ring *ring;
} stage;

typedef struct {
    pool *pool;
    const layer *layers;
    chain *chain;
    stage stages[LONGEST_CHAIN];
    uint64_t holding; /* the rings with rows that are still to be read */
} scheduler;

rows rows_read(const layer *l, int input, rows made)
{
    const row_map *m = &l->rows;
    int height = l->tensors[input].dim[RT_Y];
    rows r = made;
    if (made.first >= made.end)
        return NO_ROWS;
    if (!input && m->table) {
        r = NO_ROWS;
        for (int k = made.first * m->taps; k < made.end * m->taps; k++)
            if (m->table[k] >= 0)
                r = (rows){MIN(r.first, m->table[k]), MAX(r.end, m->table[k] + 1)};
    } else if (!input && m->stride) {
        r = (rows){MAX(made.first * m->stride - m->pad, 0),
                   MIN((made.end - 1) * m->stride - m->pad + m->extent, height)};
    } else if (l->split == RT_SPLIT_NOTHING || height != layer_height(l)) {
        r = (rows){0, height};
    }
    return r.first < r.end ? r : NO_ROWS;
}

static rows buffer_rows_read(const layer *l, const buffer *b, rows made)
{
    rows all = NO_ROWS;
    for (int i = 0; i < l->record.input_count; i++) {
        rows r = l->buffers[i] == b ? rows_read(l, i, made) : NO_ROWS;
        all = (rows){MIN(all.first, r.first), MAX(all.end, r.end)};
    }
    return all;
}

static bool reads(const layer *l, const buffer *b)
{
    for (int i = 0; i < l->record.input_count; i++)
        if (l->buffers[i] == b)
            return true;
    return false;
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

static bool shares_rows(const layer *l, const layer *w)
{
    for (int i = 0; i <= l->record.input_count; i++)
        if (l->buffers[i] == layer_target(w) && !has_same_rows(&l->tensors[i], layer_output(w)))
            return false;
    return true;
}

static bool takes_steps(const layer *l)
{
    return l->split != RT_SPLIT_NOTHING && l->record.output_count == 1 && layer_height(l) > 1 &&
           layer_height(l) <= MOST_ROWS;
}

bool can_extend(const compiler *c, int first, int count)
{
    const layer *start = &c->layers[first], *next = start + count;
    if (count >= LONGEST_CHAIN || first + count >= c->layer_count || !takes_steps(start) ||
        !takes_steps(next) || rt_image_count(next->tensors) != rt_image_count(start->tensors))
        return false;
    for (const layer *w = start; w < next; w++)
        if (reads(next, layer_target(w)) && !(shares_rows(w, w) && shares_rows(next, w)))
            return false;
    return true;
}

bool can_ring(const compiler *c, int first, int count, const buffer *b)
{
    if (b->region != RT_REGION_ARENA || b->stays_in_ddr || b->first < first ||
        b->last >= first + count || layer_target(&c->layers[b->last]) == b)
        return false;
    for (int i = b->first; i <= b->last; i++)
        if (!shares_rows(&c->layers[i], &c->layers[b->first]))
            return false;
    return true;
}

void find_cuts(const layer *layers, int count, int y, rows *cuts)
{
    cuts[count - 1] = (rows){y, y};
    for (int i = count - 2; i >= 0; i--) {
        const buffer *b = layer_target(&layers[i]);
        cuts[i] = (rows){layer_height(&layers[i]), 0};
        for (int k = i + 1; k < count; k++) {
            rows after = {cuts[k].first, layer_height(&layers[k])}, before = {0, cuts[k].end};
            cuts[i].first = MIN(cuts[i].first, buffer_rows_read(&layers[k], b, after).first);
            cuts[i].end = MAX(cuts[i].end, buffer_rows_read(&layers[k], b, before).end);
        }
    }
}

static int step_rows(const layer *l, int step_bytes)
{
    const rt_tensor *t = layer_output(l);
    int64_t row = (int64_t)t->dim[RT_X] * t->dim[RT_C] * (int64_t)tidlc_type_size(t->type);
    int64_t read = (int64_t)abs(l->tensors->stride[RT_Y]) * MAX(l->rows.stride, 1);
    if (step_bytes == STEP_ALL || !takes_steps(l))
        return layer_height(l);
    /* The depthwise kernels make rows in pairs. */
    return MAX((int)(step_bytes / MAX(row, read)) & ~1,
               step_bytes == STEP_ROW || l->rows.stride > 1 ? 1 : 2);
}

/* The rows of a layer's buffer that have been written, in part at least, and are not done with. */
static rows rows_held(const scheduler *s, int index)
{
    rows held = NO_ROWS;
    FOR_EACH_BIT(k, s->stages[index].writers)
        held = (rows){MIN(held.first, s->stages[k].done), MAX(held.end, s->stages[k].done)};
    FOR_EACH_BIT(k, s->stages[index].readers) {
        const layer *reader = &s->layers[k];
        rows rest = {s->stages[k].done, layer_height(reader)};
        int first = buffer_rows_read(reader, layer_target(&s->layers[index]), rest).first;
        held.first = MIN(held.first, first);
    }
    return held;
}

static void add_step(scheduler *s, int index, int end)
{
    stage *st = &s->stages[index];
    if (st->ring) {
        int name = __builtin_ctzll(st->writers);
        rows held = rows_held(s, index);
        st->ring->rows = MAX(st->ring->rows, MAX(end, held.end) - held.first);
        s->stages[name].meets |= s->holding;
        s->holding |= BIT(name);
    }
    *POOL_PUSH(s->pool, s->chain->steps, s->chain->step_count) =
        (uint32_t)index << 16 | (uint32_t)end;
    st->done = end;
    FOR_EACH_BIT(k, st->sources & s->holding) {
        rows held = rows_held(s, (int)k);
        if (held.first >= held.end)
            s->holding &= ~BIT(k);
    }
}

/* Schedules a layer up to row `end`, each step after whatever it needs. */
static void produce(scheduler *s, int index, int end)
{
    const layer *l = &s->layers[index];
    const stage *st = &s->stages[index];
    while (st->done < end) {
        rows made = {st->done, MIN(st->done + st->step_rows, layer_height(l))};
        FOR_EACH_BIT(k, st->sources & (BIT(index) - 1))
            produce(s, (int)k, buffer_rows_read(l, layer_target(&s->layers[k]), made).end);
        add_step(s, index, made.end);
    }
}

static void link_stages(scheduler *s, const compiler *c, int step_bytes)
{
    chain *ch = s->chain;
    ch->rings = POOL_NEW(s->pool, ring, ch->count);
    for (int i = 0; i < ch->count; i++) {
        stage *st = &s->stages[i];
        const buffer *b = layer_target(&s->layers[i]);
        for (int k = 0; k < ch->count; k++) {
            st->writers |= layer_target(&s->layers[k]) == b ? BIT(k) : 0;
            st->readers |= reads(&s->layers[k], b) ? BIT(k) : 0;
            s->stages[k].sources |= st->readers & BIT(k) ? BIT(i) : 0;
        }
        st->step_rows = step_rows(&s->layers[i], step_bytes);
        st->ring = s->stages[__builtin_ctzll(st->writers)].ring;
        if (b->first == ch->first + i && can_ring(c, ch->first, ch->count, b))
            *(st->ring = &ch->rings[ch->ring_count++]) = (ring){b, 1};
        ch->leaks |= !st->ring && i < ch->count - 1;
    }
}

/* Rings that never hold rows at the same time share their bytes. The largest go first. */
static void pack_rings(const scheduler *s)
{
    uint64_t left = 0, placed = 0;
    for (int i = 0; i < s->chain->count; i++) {
        ring *r = s->stages[i].ring;
        if (r && r->buffer->first == s->chain->first + i) {
            size_t bytes = (size_t)r->rows * (size_t)layer_output(&s->layers[i])->stride[RT_Y];
            r->bytes = RT_ROUND_UP(bytes, RT_ALIGN);
            left |= BIT(i);
        }
    }
    while (left) {
        int next = __builtin_ctzll(left);
        FOR_EACH_BIT(k, left)
            next = s->stages[k].ring->bytes > s->stages[next].ring->bytes ? (int)k : next;
        ring *r = s->stages[next].ring;
        for (bool moved = true; moved;) {
            moved = false;
            FOR_EACH_BIT(k, placed) {
                const ring *other = s->stages[k].ring;
                if ((s->stages[next].meets & BIT(k) || s->stages[k].meets & BIT(next)) &&
                    r->offset < other->offset + other->bytes &&
                    other->offset < r->offset + r->bytes) {
                    r->offset = other->offset + other->bytes;
                    moved = true;
                }
            }
        }
        s->chain->ring_bytes = MAX(s->chain->ring_bytes, r->offset + r->bytes);
        left &= ~BIT(next);
        placed |= BIT(next);
    }
}

chain schedule_chain(const compiler *c, pool *p, int first, int count, int step_bytes)
{
    chain ch = {first, count};
    scheduler s = {p, &c->layers[first], &ch};
    link_stages(&s, c, step_bytes);
    const stage *last = &s.stages[count - 1];
    for (int64_t height = layer_height(&s.layers[count - 1]); last->done < height;) {
        produce(&s, count - 1, last->done + 1);
        /* Those that make whole tensors keep pace, whether the last layer needs them or not. */
        for (int i = 0; ch.leaks && i < count - 1; i++)
            if (!s.stages[i].ring)
                produce(&s, i, (int)((int64_t)layer_height(&s.layers[i]) * last->done / height));
    }
    for (int i = count - 2; i >= 0; i--) /* traces want even the rows that nothing reads */
        produce(&s, i, layer_height(&s.layers[i]));
    pack_rings(&s);
    return ch;
}
