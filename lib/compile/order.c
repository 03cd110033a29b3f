/* Orders the nodes for a low peak of live bytes. The search is depth-first and tries the model's
 * own order first, so that neighbours which could form a chain stay together. */
#include "compile/plan.h"

#include <string.h>

#define MOST_EFFORT 3000000 /* tasks looked at */
#define DEAD_END_BITS 15

/* The layers of one node, which move together. */
typedef struct {
    int first, count;
    int *buffers, buffer_count; /* of the arena, each once */
    int *followers, follower_count;
    int waiting; /* for so many tasks */
    bool done;
} task;

typedef struct {
    compiler *c;
    task *tasks;
    int count;
    int *users, *used; /* by buffer: tasks in all, and so far */
    size_t live;
    uint64_t state, *dead_ends; /* a hash of the tasks done; those from which the limit is passed */
    long effort;
} sorter;

static void link_tasks(sorter *s)
{
    const compiler *c = s->c;
    struct access {
        int *writers, count, last_user;
    } *accesses = POOL_NEW(c->pool, struct access, c->buffer_count);
    for (int index = 0; index < c->layer_count; index++) {
        const layer *l = &c->layers[index];
        if (!index || l->node != l[-1].node)
            s->tasks[s->count++].first = index;
        task *t = &s->tasks[s->count - 1];
        t->count++;
        for (int i = 0; i < layer_operands(l); i++) {
            const buffer *b = l->buffers[i];
            struct access *a = &accesses[b->id];
            for (int k = 0; i < l->record.input_count && k < a->count; k++) {
                task *source = &s->tasks[a->writers[k]];
                if (source != t) {
                    *POOL_PUSH(c->pool, source->followers, source->follower_count) = s->count - 1;
                    t->waiting++;
                }
            }
            if (i >= l->record.input_count)
                *POOL_PUSH(c->pool, a->writers, a->count) = s->count - 1;
            if (b->region == RT_REGION_ARENA && a->last_user != s->count) {
                *POOL_PUSH(c->pool, t->buffers, t->buffer_count) = b->id;
                s->users[b->id]++;
            }
            a->last_user = s->count;
        }
    }
}

static size_t live_during(const sorter *s, const task *t)
{
    size_t bytes = s->live;
    for (int i = 0; i < t->buffer_count; i++)
        bytes += s->used[t->buffers[i]] ? 0 : s->c->buffers[t->buffers[i]]->bytes;
    return bytes;
}

static uint64_t hash(int index)
{
    uint64_t x = (uint64_t)(index + 1) * 0x9e3779b97f4a7c15;
    return (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
}

/* Does a task, or undoes it. */
static void toggle(sorter *s, int index)
{
    task *t = &s->tasks[index];
    int step = t->done ? -1 : 1;
    for (int i = 0; i < t->buffer_count; i++) {
        int id = t->buffers[i], *used = &s->used[id];
        s->live -= *used && *used < s->users[id] ? s->c->buffers[id]->bytes : 0;
        *used += step;
        s->live += *used && *used < s->users[id] ? s->c->buffers[id]->bytes : 0;
    }
    for (int i = 0; i < t->follower_count; i++)
        s->tasks[t->followers[i]].waiting -= step;
    t->done = !t->done;
    s->state ^= hash(index);
}

static uint64_t *dead_end(const sorter *s, uint64_t state)
{
    return &s->dead_ends[state >> (64 - DEAD_END_BITS)];
}

static bool can_follow(sorter *s, int index, size_t limit)
{
    const task *t = &s->tasks[index];
    uint64_t next = s->state ^ hash(index);
    s->effort++;
    return !t->done && !t->waiting && live_during(s, t) < limit && *dead_end(s, next) != next;
}

/* Looks for an order that stays below the limit, and if it finds one leaves all tasks undone. */
static bool find_order(sorter *s, size_t limit, int *order, size_t *peak)
{
    for (int depth = 0, next = 0; depth < s->count;) {
        while (next < s->count && !can_follow(s, next, limit))
            next++;
        if (next < s->count) {
            toggle(s, order[depth++] = next);
            next = 0;
        } else if (depth && s->effort < MOST_EFFORT) {
            *dead_end(s, s->state) = s->state;
            toggle(s, order[--depth]);
            next = order[depth] + 1;
        } else {
            return false;
        }
    }
    *peak = 0;
    for (int depth = s->count - 1; depth >= 0; depth--) {
        toggle(s, order[depth]);
        *peak = MAX(*peak, live_during(s, &s->tasks[order[depth]]));
    }
    return true;
}

static void move_layers(const sorter *s, const int *order)
{
    compiler *c = s->c;
    const layer *old = POOL_COPY(c->pool, layer, c->layers, c->layer_count);
    for (int k = 0, index = 0; k < s->count; k++)
        for (int i = 0; i < s->tasks[order[k]].count; i++)
            c->layers[index++] = old[s->tasks[order[k]].first + i];
    find_users(c);
}

void order_layers(compiler *c)
{
    if ((int64_t)c->layer_count * c->layer_count > 4 * MOST_EFFORT)
        return;
    sorter s = {c, POOL_NEW(c->pool, task, c->layer_count),
                .users = POOL_NEW(c->pool, int, c->buffer_count),
                .used = POOL_NEW(c->pool, int, c->buffer_count),
                .dead_ends = POOL_NEW(c->pool, uint64_t, 1 << DEAD_END_BITS)};
    link_tasks(&s);
    size_t floor = 0, peak = SIZE_MAX;
    for (int i = 0; i < s.count; i++)
        floor = MAX(floor, live_during(&s, &s.tasks[i]));
    int *order = POOL_NEW(c->pool, int, s.count), *best = POOL_NEW(c->pool, int, s.count);
    /* A gain of less than a hundredth is not worth leaving the model's order. */
    while (peak > floor && s.effort < 4 * MOST_EFFORT &&
           find_order(&s, peak - peak / 100, order, &peak))
        memcpy(best, order, (size_t)s.count * sizeof *best);
    move_layers(&s, best);
}
