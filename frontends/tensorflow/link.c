/* Joins the nodes of a GraphDef, and keeps what inference computes.
 *
 * A graph frozen for inference often still has its training branch, behind Switch and Merge nodes
 * on a constant flag. As in TensorFlow, the Switch output that is not taken is dead, so is a node
 * with a dead data or control input, and a Merge hands on its input that is not. */
#include "frontends/tensorflow/reader.h"

#include "base/map.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_OUTPUTS = 1 << 14, UNKNOWN = -1 };

typedef struct vertex vertex;

typedef struct edge {
    vertex *from, *to;
    int output; /* -1 for a control input */
    struct edge *next_reader;
} edge;

struct vertex {
    src_node *node;
    edge *inputs, *readers;
    int waiting; /* inputs that have not been visited */
    int truth;   /* of a constant flag; or UNKNOWN */
    int side;    /* the output that a Switch takes */
    bool dead;
    bool fixed;        /* does not depend on an input of the model */
    const edge *taken; /* by a Switch or Merge that is decided */
};

static bool is(const vertex *v, const char *type)
{
    return !strcmp(v->node->type, type);
}

static const char *tensor_name(pool *p, const vertex *v, int output)
{
    return output ? pool_printf(p, "%s:%d", v->node->name, output) : v->node->name;
}

/* The outputs that a node has whether or not anything reads them. */
static int declared_outputs(const vertex *v)
{
    const src_node *n = v->node;
    int64_t count = tf_int_attr(n, is(v, "Unpack") ? "num" : "num_split", 1);
    if (is(v, "TopKV2") || is(v, "NonMaxSuppressionV4"))
        count = 2;
    else if (is(v, "NonMaxSuppressionV5"))
        count = 3;
    return (int)MAX(1, MIN(count, MAX_OUTPUTS));
}

static void join(tf_file *f, const map *by_name, vertex *v)
{
    v->waiting = v->node->input_count;
    v->inputs = POOL_NEW(f->pool, edge, v->waiting);
    for (int i = 0; i < v->waiting; i++) {
        const char *given = v->node->inputs[i], *name = given + (*given == '^');
        const char *colon = strrchr(name, ':');
        char *end = NULL;
        const long output = colon ? strtol(colon + 1, &end, 10) : 0;
        vertex *from =
            map_get(by_name, colon ? pool_text(f->pool, name, (size_t)(colon - name)) : name);
        if (!from || output < 0 || output >= MAX_OUTPUTS || (end && *end))
            tf_invalid(f, "node '%s' reads '%s', which the graph does not have", v->node->name,
                       given);
        v->inputs[i] = (edge){from, v, *given == '^' ? -1 : (int)output, from->readers};
        from->readers = &v->inputs[i];
        from->node->output_count = MAX(from->node->output_count, (int)output + 1);
    }
}

static const src_tensor *tensor_attr(const vertex *v, const char *name)
{
    const src_attr *a = tf_find_attr(v->node, name);
    return a ? a->tensors : NULL;
}

static bool carries_nothing(const edge *e)
{
    return e->from->dead ||
           (e->from->taken && is(e->from, "Switch") && e->output == !e->from->side);
}

static int flag_at(const vertex *v, int input)
{
    return input < v->node->input_count && v->inputs[input].output >= 0
               ? v->inputs[input].from->truth
               : UNKNOWN;
}

static int truth_of(const vertex *v)
{
    const src_tensor *value = is(v, "Const") ? tensor_attr(v, "value") : NULL;
    if (value && value->type == TIDLC_BOOL && value->data.size == 1)
        return value->data.data[0] != 0;
    const int truth = v->taken ? v->taken->from->truth : flag_at(v, 0);
    if (is(v, "LogicalNot") && truth != UNKNOWN)
        return !truth;
    const bool hands_on =
        v->taken || is(v, "Identity") || is(v, "PlaceholderWithDefault") || is(v, "Squeeze");
    return hands_on ? truth : UNKNOWN;
}

/* Its inputs have been visited. */
static void visit(vertex *v)
{
    int live = 0;
    const edge *last_live = NULL;
    v->fixed = !is(v, "Placeholder");
    for (const edge *e = v->inputs; e < v->inputs + v->node->input_count; e++) {
        if (carries_nothing(e)) {
            v->dead = true;
        } else if (e->output >= 0) {
            v->fixed &= e->from->fixed;
            last_live = e;
            live++;
        }
    }
    if (is(v, "Merge")) {
        v->dead = !live;
        v->taken = live == 1 ? last_live : NULL;
    } else if (is(v, "Switch")) {
        v->side = flag_at(v, 1);
        v->taken = v->side != UNKNOWN && v->inputs->output >= 0 ? v->inputs : NULL;
    }
    v->truth = truth_of(v);
}

/* Nodes in or after a loop are never visited, and stay as they are. */
static void visit_in_order(pool *p, vertex *vertices, int count)
{
    vertex **queue = POOL_NEW(p, vertex *, count);
    int end = 0;
    for (int i = 0; i < count; i++)
        if (!vertices[i].waiting)
            queue[end++] = &vertices[i];
    for (int i = 0; i < end; i++) {
        visit(queue[i]);
        for (const edge *e = queue[i]->readers; e; e = e->next_reader)
            if (!--e->to->waiting)
                queue[end++] = e->to;
    }
}

static src_node linked_node(tf_file *f, const vertex *v)
{
    src_node n = *v->node;
    n.input_count = 0;
    for (const edge *e = v->inputs; e < v->inputs + v->node->input_count; e++)
        if (e->output >= 0 && (!v->taken || e == v->taken))
            n.inputs[n.input_count++] = tensor_name(f->pool, e->from, e->output);
    n.output_count = MAX(n.output_count, is(v, "IdentityN") ? n.input_count : declared_outputs(v));
    int first = 0;
    if (v->taken) {
        first = is(v, "Switch") ? v->side : 0;
        n = (src_node){n.name, "Identity", .inputs = n.inputs, .input_count = 1, .output_count = 1};
    }
    tf_spend(f, (size_t)n.output_count * (strlen(n.name) + 32));
    n.outputs = POOL_NEW(f->pool, const char *, n.output_count);
    for (int i = 0; i < n.output_count; i++)
        n.outputs[i] = tensor_name(f->pool, v, first + i);
    return n;
}

static src_tensor described_tensor(const tf_file *f, const vertex *v)
{
    if (is(v, "Const")) {
        const src_tensor *value = tensor_attr(v, "value");
        if (!value || !value->constant)
            tf_invalid(f, "constant '%s' has no value", v->node->name);
        return *value;
    }
    /* Before version 22, an input of unknown rank looks like a scalar. */
    const src_tensor *shape = tensor_attr(v, "shape");
    const bool known = shape && (shape->shape.rank || f->producer >= 22);
    const int64_t type = tf_int_attr(v->node, "dtype", TIDLC_F32);
    return (src_tensor){v->node->name, type >= 0 && type <= TIDLC_F64 ? (int)type : -1,
                        known ? shape->shape : (ir_shape){-1}};
}

/* Savers, checks and leftover constants are unconsumed too, but are not results. */
static bool is_result(const vertex *v)
{
    return !v->readers && !v->fixed && !is(v, "Switch") && !is(v, "Assert") && !is(v, "NoOp");
}

src_model *tf_link(tf_file *f, src_node *nodes, int count)
{
    pool *p = f->pool;
    vertex *vertices = POOL_NEW(p, vertex, count);
    map by_name = {.pool = p};
    for (int i = 0; i < count; i++) {
        if (map_get(&by_name, nodes[i].name))
            tf_invalid(f, "two nodes are named '%s'", nodes[i].name);
        vertices[i] = (vertex){&nodes[i], .truth = UNKNOWN};
        map_set(&by_name, nodes[i].name, &vertices[i]);
    }
    for (int i = 0; i < count; i++)
        join(f, &by_name, &vertices[i]);
    visit_in_order(p, vertices, count);

    src_model *m = POOL_COPY(p, src_model, (&(src_model){DIALECT_TENSORFLOW, f->path}), 1);
    for (const vertex *v = vertices; v < vertices + count; v++) {
        if (v->dead)
            continue;
        if (is(v, "Const") || is(v, "Placeholder")) {
            *POOL_PUSH(p, m->tensors, m->tensor_count) = described_tensor(f, v);
            if (is(v, "Placeholder") && v->readers)
                *POOL_PUSH(p, m->inputs, m->input_count) = v->node->name;
            continue;
        }
        const src_node n = linked_node(f, v);
        *POOL_PUSH(p, m->nodes, m->node_count) = n;
        for (int i = 0; is_result(v) && i < n.output_count; i++)
            *POOL_PUSH(p, m->outputs, m->output_count) = n.outputs[i];
    }
    if (!m->node_count)
        tf_invalid(f, "it computes nothing, so it may not be a GraphDef");
    return m;
}
