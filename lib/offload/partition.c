/* Nodes that compute data go to the earliest stage that their inputs allow, where stages alternate
 * between the host and us; so there are only as many subgraphs as the worst path has stretches of
 * ours. Nodes that fold to constants then follow their readers. */
#include "offload/partition.h"

#include "offload/settings.h"

#include <limits.h>
#include <string.h>

enum { UNREAD = -2 };

typedef struct {
    pool *pool;
    const host_graph *g;
    const survey *survey;
    const options *o;
    partition parts;
    const char **refusals; /* by node */
    int *readers;          /* by tensor: the subgraph of them all, else ON_HOST; or UNREAD */
    int *sizes;            /* by subgraph */
} divider;

static node_yield yield_at(const divider *d, int node)
{
    return node < 0 ? YIELDS_DATA : d->survey->nodes[node].yield;
}

/* Ours are the odd stages. */
static int *find_stages(const divider *d, pool *p)
{
    int *stages = POOL_NEW(p, int, d->g->model.node_count);
    for (int n = 0, last_stateful = 0; n < d->g->model.node_count; n++) {
        stages[n] = d->g->stateful[n] ? last_stateful : 0;
        FOR_EACH_LINK(d->g, n, TIDLC_INPUT, t)
            stages[n] =
                d->g->producers[t] < 0 ? stages[n] : MAX(stages[n], stages[d->g->producers[t]]);
        if (yield_at(d, n) == YIELDS_DATA)
            stages[n] += stages[n] % 2 == (d->refusals[n] != NULL);
        last_stateful = d->g->stateful[n] ? stages[n] : last_stateful;
    }
    return stages;
}

static void place_data(divider *d)
{
    pool *p = pool_new(d->pool);
    int nodes = d->g->model.node_count, limit = opt_int(d->o, OPT_max_num_subgraph_nodes, 0, nodes);
    int *stages = find_stages(d, p), *counts = POOL_NEW(p, int, nodes + 1),
        *firsts = POOL_NEW(p, int, nodes + 1);
    for (int n = 0; n < nodes; n++) /* at first, its rank in its stage */
        d->parts.homes[n] =
            d->refusals[n] || yield_at(d, n) != YIELDS_DATA ? ON_HOST : counts[stages[n]]++;
    d->parts.count = 0;
    for (int stage = 1; stage <= nodes; stage += 2) {
        firsts[stage] = d->parts.count;
        d->parts.count += counts[stage] ? (counts[stage] - 1) / limit + 1 : 0;
    }
    memset(d->sizes, 0, (size_t)nodes * sizeof *d->sizes);
    for (int n = 0; n < nodes; n++)
        if (d->parts.homes[n] != ON_HOST)
            d->sizes[d->parts.homes[n] = firsts[stages[n]] + d->parts.homes[n] / limit]++;
    pool_free(p);
}

static void join(int *home, int other)
{
    *home = other == UNREAD ? *home : *home == UNREAD || *home == other ? other : ON_HOST;
}

static void place_constants(divider *d)
{
    const src_model *m = &d->g->model;
    for (int t = 0; t < m->tensor_count; t++)
        d->readers[t] = UNREAD;
    for (int i = 0; i < m->output_count; i++)
        d->readers[d->g->outputs[i]] = ON_HOST;
    for (int n = m->node_count; n--;) {
        if (yield_at(d, n) != YIELDS_DATA && !d->refusals[n]) {
            int home = UNREAD;
            FOR_EACH_LINK(d->g, n, TIDLC_OUTPUT, t)
                join(&home, d->readers[t]);
            d->parts.homes[n] = MAX(home, ON_HOST);
        }
        FOR_EACH_LINK(d->g, n, TIDLC_INPUT, t)
            join(&d->readers[t], d->parts.homes[n]);
    }
}

/* A subgraph folds for itself whatever depends on weights alone, wherever those nodes are. */
static bool enters(const divider *d, int t, int subgraph)
{
    int producer = d->g->producers[t];
    return producer < 0
               ? !d->g->model.tensors[t].constant
               : d->parts.homes[producer] != subgraph && yield_at(d, producer) != YIELDS_CONSTANTS;
}

static bool leaves(const divider *d, int t, int subgraph)
{
    return d->readers[t] != UNREAD && d->readers[t] != subgraph;
}

static const char *bad_border(const divider *d, int n)
{
    static const char unportable[] = "\"%s\" cannot be an input or output of a net";
    const src_tensor *tensors = d->g->model.tensors;
    int home = d->parts.homes[n];
    FOR_EACH_LINK(d->g, n, TIDLC_INPUT, t) {
        if (enters(d, t, home) && yield_at(d, d->g->producers[t]) == YIELDS_SIZES)
            return pool_printf(d->pool, "the host computes its size \"%s\"", tensors[t].name);
        if (enters(d, t, home) && !d->survey->portable[t])
            return pool_printf(d->pool, unportable, tensors[t].name);
    }
    FOR_EACH_LINK(d->g, n, TIDLC_OUTPUT, t)
        if (leaves(d, t, home) && !d->survey->portable[t])
            return pool_printf(d->pool, unportable, tensors[t].name);
    return NULL;
}

static bool refuse_bad_borders(divider *d)
{
    bool refused = false;
    for (int n = 0; n < d->g->model.node_count; n++)
        if (d->parts.homes[n] != ON_HOST)
            refused |= (d->refusals[n] = bad_border(d, n)) != NULL;
    return refused;
}

static bool refuse_smallest(divider *d)
{
    int surplus = d->parts.count - opt_int(d->o, OPT_max_num_subgraphs, 0, INT_MAX);
    for (int k = 0; k < surplus; k++) {
        int smallest = 0;
        for (int i = 1; i < d->parts.count; i++)
            smallest = d->sizes[i] <= d->sizes[smallest] ? i : smallest;
        d->sizes[smallest] = INT_MAX;
    }
    for (int n = 0; n < d->g->model.node_count; n++)
        if (d->parts.homes[n] != ON_HOST && d->sizes[d->parts.homes[n]] == INT_MAX &&
            yield_at(d, n) == YIELDS_DATA)
            d->refusals[n] = "its subgraph is beyond max_num_subgraphs";
    return surplus > 0;
}

static void list_tensor(pool *p, tensor_lists *ports, int direction, int t)
{
    for (int i = 0; i < ports->count[direction]; i++)
        if (ports->tensors[direction][i] == t)
            return;
    *POOL_PUSH(p, ports->tensors[direction], ports->count[direction]) = t;
}

static void list_ports(divider *d)
{
    d->parts.ports = POOL_NEW(d->pool, tensor_lists, d->parts.count);
    for (int n = 0; n < d->g->model.node_count; n++) {
        int home = d->parts.homes[n];
        if (home == ON_HOST) {
            if (!d->refusals[n])
                d->refusals[n] = "it computes a constant that is not one subgraph's alone";
            continue;
        }
        FOR_EACH_LINK(d->g, n, TIDLC_INPUT, t)
            if (enters(d, t, home))
                list_tensor(d->pool, &d->parts.ports[home], TIDLC_INPUT, t);
        FOR_EACH_LINK(d->g, n, TIDLC_OUTPUT, t)
            if (leaves(d, t, home))
                list_tensor(d->pool, &d->parts.ports[home], TIDLC_OUTPUT, t);
    }
}

partition partition_graph(pool *p, const host_graph *g, const survey *s, const options *o)
{
    int nodes = g->model.node_count;
    const char **refusals = settings_denials(p, g, s, o);
    divider d = {p,
                 g,
                 s,
                 o,
                 {POOL_NEW(p, int, nodes), refusals},
                 refusals,
                 POOL_NEW(p, int, g->model.tensor_count),
                 POOL_NEW(p, int, nodes)};
    for (int n = 0; n < nodes; n++)
        refusals[n] = refusals[n] ? refusals[n] : s->nodes[n].refusal;
    do {
        place_data(&d);
        place_constants(&d);
    } while (refuse_bad_borders(&d) || refuse_smallest(&d));
    list_ports(&d);
    return d.parts;
}

partition partition_whole(pool *p, const host_graph *g)
{
    const src_model *m = &g->model;
    partition parts = {POOL_NEW(p, int, m->node_count), POOL_NEW(p, const char *, m->node_count),
                       POOL_NEW(p, tensor_lists, 1), 1};
    for (int n = 0; n < m->node_count; n++)
        FOR_EACH_LINK(g, n, TIDLC_INPUT, t)
            if (g->producers[t] < 0 && !m->tensors[t].constant)
                list_tensor(p, parts.ports, TIDLC_INPUT, t);
    for (int i = 0; i < m->output_count; i++)
        list_tensor(p, parts.ports, TIDLC_OUTPUT, g->outputs[i]);
    return parts;
}

static const char **names_of(pool *p, const host_graph *g, const tensor_lists *l, int direction)
{
    const char **names = POOL_NEW(p, const char *, l->count[direction]);
    for (int i = 0; i < l->count[direction]; i++)
        names[i] = g->model.tensors[l->tensors[direction][i]].name;
    return names;
}

const src_model *partition_model(pool *p, const host_graph *g, const partition *parts, int subgraph,
                                 const ir_shape *shapes)
{
    const tensor_lists *ports = &parts->ports[subgraph];
    src_model *m = POOL_COPY(p, src_model, &g->model, 1);
    m->tensors = POOL_COPY(p, src_tensor, m->tensors, m->tensor_count);
    m->inputs = names_of(p, g, ports, TIDLC_INPUT);
    m->outputs = names_of(p, g, ports, TIDLC_OUTPUT);
    m->input_count = ports->count[TIDLC_INPUT];
    m->output_count = ports->count[TIDLC_OUTPUT];

    /* Its own nodes, and those of the host's that compute its constants. */
    bool *given = POOL_NEW(p, bool, m->tensor_count), *needed = POOL_NEW(p, bool, m->node_count);
    for (int i = 0; i < m->input_count; i++) {
        given[ports->tensors[TIDLC_INPUT][i]] = true;
        m->tensors[ports->tensors[TIDLC_INPUT][i]].shape = shapes[i];
    }
    for (int n = m->node_count; n--;) {
        needed[n] |= parts->homes[n] == subgraph;
        FOR_EACH_LINK(g, n, TIDLC_INPUT, t)
            if (needed[n] && !given[t] && g->producers[t] >= 0)
                needed[g->producers[t]] = true;
    }
    m->nodes = NULL;
    m->node_count = 0;
    for (int n = 0; n < g->model.node_count; n++)
        if (needed[n])
            *POOL_PUSH(p, m->nodes, m->node_count) = g->model.nodes[n];
    return m;
}

char *partition_report(pool *p, const host_graph *g, const partition *parts)
{
    const src_model *m = &g->model;
    int *sizes = POOL_NEW(p, int, parts->count + 1) + 1;
    for (int n = 0; n < m->node_count; n++)
        sizes[parts->homes[n]]++;
    text t = {p};
    text_printf(&t, "%d of %d nodes run in %d subgraph%s\n", m->node_count - sizes[ON_HOST],
                m->node_count, parts->count, parts->count == 1 ? "" : "s");
    for (int i = 0; i < parts->count; i++) {
        text_printf(&t, "subgraph %d: %d node%s", i, sizes[i], sizes[i] == 1 ? "" : "s");
        for (int direction = TIDLC_INPUT; direction <= TIDLC_OUTPUT; direction++) {
            const char **names = names_of(p, g, &parts->ports[i], direction);
            for (int k = 0; k < parts->ports[i].count[direction]; k++)
                text_printf(&t, "%s\"%s\"", k ? ", " : direction ? " to " : ", from ", names[k]);
        }
        text_printf(&t, "\n");
    }
    for (int n = 0; n < m->node_count; n++)
        if (parts->homes[n] == ON_HOST)
            text_printf(&t, "host: \"%s\" (%s): %s\n", m->nodes[n].name, m->nodes[n].type,
                        parts->reasons[n]);
    return t.chars;
}
