/* Planning: when each layer runs, and where each buffer lies. A plan changes nothing until it is
 * written, so that many can be tried. */
#ifndef TIDLC_COMPILE_PLAN_H
#define TIDLC_COMPILE_PLAN_H

#include "compile/lower.h"

#define LONGEST_CHAIN 48
#define MOST_ROWS 0xffff /* of a layer that takes steps */
#define STEP_ROW 0       /* a step size: one row at a time */
#define STEP_ALL INT32_MAX

typedef struct {
    int first, end;
} rows;

typedef struct {
    const buffer *buffer;
    int rows;
    size_t offset, bytes;
} ring;

/* Neighbouring layers and their steps. */
typedef struct {
    int first, count;
    uint32_t *steps; /* as in rt_chain */
    int step_count;
    ring *rings;
    int ring_count;
    size_t ring_bytes;
    bool leaks; /* a layer before the last writes a whole tensor, so there can be no bands */
} chain;

/* Where a buffer lies, during chains [first, last]. */
typedef struct {
    int region;
    size_t offset, bytes;
    int first, last;
    int ring;
    int host; /* the place whose bytes it takes over, or its own index */
} place;

typedef struct {
    compiler *c;
    pool *pool;
    chain *chains;
    int chain_count;
    place *places; /* by buffer id; then one for each chain's rings */
    int place_count;
    size_t bytes[TIDLC_LEVEL_COUNT];
    size_t live_bytes; /* the most in the arena at one time */
} plan;

static inline const rt_tensor *layer_output(const layer *l)
{
    return &l->tensors[l->record.input_count];
}

static inline const buffer *layer_target(const layer *l)
{
    return l->buffers[l->record.input_count];
}

static inline int layer_height(const layer *l)
{
    return layer_output(l)->dim[RT_Y];
}

static inline int layer_operands(const layer *l)
{
    return l->record.input_count + l->record.output_count;
}

static inline place *ring_place(const plan *p, int chain_index)
{
    return &p->places[p->c->buffer_count + chain_index];
}

/* order.c: moves the nodes' layers if another order keeps fewer bytes alive. */
void order_layers(compiler *c);

/* schedule.c */
rows rows_read(const layer *l, int input, rows made);     /* none is {INT_MAX, 0} */
bool can_extend(const compiler *c, int first, int count); /* a chain, by the next layer */
bool can_ring(const compiler *c, int first, int count, const buffer *b);

/* A layer writes about `step_bytes` at a time. */
chain schedule_chain(const compiler *c, pool *p, int first, int count, int step_bytes);

/* For a boundary at row y of the last layer: each layer's first row that is needed from it on, and
 * the end of those that are needed before it. */
void find_cuts(const layer *layers, int count, int y, rows *cuts);

/* chain.c: the chains of options->chains, and an estimate for any chain, in nanoseconds. */
plan form_chains(compiler *c, pool *p);
double chain_time(const compiler *c, const chain *ch);
int chain_workers(const compiler *c, const chain *ch);

/* space.c: extents of one memory, each taken for a range of chains. */
typedef struct space space;

space *space_new(pool *p, int chain_count);
size_t space_find(space *s, const place *wanted); /* the lowest free offset */
void space_take(space *s, const place *taken, bool on_loan);
void space_end_loans(space *s, int chain_index);
size_t space_top(const space *s);

/* memory.c */
void find_users(compiler *c); /* of each buffer, whenever the layers have changed */
const buffer *overwritable_input(const compiler *c, int index); /* of a lone layer, or NULL */
void find_places(plan *p); /* lifetimes, rings and work in place; no offsets yet */
void pack_arena(plan *p);  /* gives offsets to all that is still in the arena */

/* search.c: the cheapest division of the layers into chains. */
typedef struct {
    int first, count, step_bytes;
    int planes;
    size_t live_bytes; /* of the whole tensors that exist while it runs */
    size_t used_bytes; /* of those that it reads or writes */
    size_t ring_bytes, weight_bytes;
    double time;
} candidate;

typedef struct {
    candidate *items; /* in the order of their first layers */
    int count;
} candidates;

typedef double cost_fn(const candidate *k, const void *arg); /* INFINITY rules it out */

candidates find_candidates(compiler *c);

/* False if there is no division. `chosen` has room for one candidate for each layer. */
bool find_cheapest(const compiler *c, candidates all, cost_fn *cost, const void *arg,
                   candidates *chosen);
plan plan_candidates(compiler *c, pool *p, candidates chosen);

/* budget.c, levels.c: plans with their offsets. The second adds layers for its transfers. */
plan plan_within_budget(compiler *c, size_t scratch_bytes);
plan plan_levels(compiler *c);

/* plan.c: gives a layer's tensors their places; and orders, plans and writes all the layers. */
void settle_tensor(const plan *p, int chain_index, const buffer *b, rt_tensor *t);
void write_layers(compiler *c, size_t scratch_bytes);

#endif
