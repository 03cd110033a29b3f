/* Reads the nodes of a GraphDef, and puts the body of a function in the place of each call. */
#include "frontends/tensorflow/reader.h"

#include "base/map.h"
#include "wire/protobuf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CALL_DEPTH = 32, BASE_ALLOWANCE = 256 << 20, BYTES_PER_FILE_BYTE = 16 };

typedef struct {
    tf_file file;
    map functions; /* name to tf_FunctionDef */
    src_node *nodes;
    int count;
} reader;

/* One call of a function. */
typedef struct {
    const char *prefix; /* of its nodes' names */
    map arguments;      /* name to the caller's tensor */
    int depth;
} call;

void tf_invalid(const tf_file *f, const char *format, ...)
{
    char cause[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    ctx_fail(pool_context(f->pool), TIDLC_ERROR_INVALID, "%s: %s. Freeze the graph again", f->path,
             cause);
}

void tf_spend(tf_file *f, size_t bytes)
{
    if (bytes > f->allowance)
        tf_invalid(f, "its constants and functions expand to far more than the size of the file");
    f->allowance -= bytes;
}

/* A function names an operator's result, not its position. Of the operators that we translate,
 * these results do not come first. One whose position varies gets a position that no translation
 * fills, so that its use is refused. */
static long result_position(const char *result)
{
    static const struct {
        const char *prefix;
        int position;
    } later[] = {{"indices:", 1},         {"output_true:", 1},  {"value_index:", 1},
                 {"selected_scores:", 1}, {"batch_mean:", 1},   {"batch_variance:", 2},
                 {"reserve_space", 3},    {"valid_outputs:", 3}};
    for (int i = 0; i < COUNT_OF(later); i++)
        if (!strncmp(result, later[i].prefix, strlen(later[i].prefix)))
            return later[i].position;
    return 0;
}

/* From a function's "argument", "node:result:index" or "^node" to the graph's form. */
static const char *resolve(tf_file *f, const call *c, const char *name)
{
    const bool control = *name == '^';
    name += control;
    const char *argument = map_get(&c->arguments, name), *result = strchr(name, ':');
    tf_spend(f, strlen(argument ? argument : c->prefix) + strlen(name));
    if (argument)
        return pool_printf(f->pool, "%s%s", control ? "^" : "", argument);
    if (!result)
        return pool_printf(f->pool, "%s%s/%s", control ? "^" : "", c->prefix, name);
    const long index = strtol(strrchr(name, ':') + 1, NULL, 10);
    return pool_printf(f->pool, "%s/%.*s:%ld", c->prefix, (int)(result - name), name,
                       MAX(index, result_position(result + 1)));
}

static const tf_FunctionDef *callee(const reader *r, const src_node *node)
{
    const src_attr *f = tf_find_attr(node, "f");
    const bool indirect =
        !strcmp(node->type, "PartitionedCall") || !strcmp(node->type, "StatefulPartitionedCall");
    return map_get(&r->functions, indirect && f && f->texts ? f->texts[0] : node->type);
}

static const char *argument_name(pb_callback_t list, int index)
{
    tf_ArgDef argument;
    proto_child(list, index, tf_ArgDef_fields, &argument);
    return proto_text(argument.name, -1);
}

static void read_nodes(reader *r, pb_callback_t list, const call *within);

/* Adds the function's nodes, and makes the call a node that hands on their results. */
static void expand_call(reader *r, src_node *node, const tf_FunctionDef *function, int depth)
{
    pool *p = r->file.pool;
    const tf_OpDef *signature = &function->signature;
    const int arguments = proto_count(signature->input_arg),
              results = proto_count(signature->output_arg);
    if (depth == MAX_CALL_DEPTH)
        tf_invalid(&r->file, "function calls are nested more than %d deep", MAX_CALL_DEPTH);
    if (node->input_count < arguments)
        tf_invalid(&r->file, "node '%s' gives its function too few arguments", node->name);
    call c = {node->name, {.pool = p}, depth + 1};
    for (int i = 0; i < arguments; i++)
        map_set(&c.arguments, argument_name(signature->input_arg, i), node->inputs[i]);
    read_nodes(r, function->node_def, &c);

    map returned = {.pool = p};
    for (int i = 0; i < proto_count(function->ret); i++) {
        tf_TextEntry entry;
        proto_child(function->ret, i, tf_TextEntry_fields, &entry);
        map_set(&returned, proto_text(entry.key, -1),
                resolve(&r->file, &c, proto_text(entry.value, -1)));
    }
    const int controls = node->input_count - arguments;
    const char **inputs = POOL_NEW(p, const char *, results + controls);
    for (int i = 0; i < results + controls; i++) {
        inputs[i] = i < results ? map_get(&returned, argument_name(signature->output_arg, i))
                                : node->inputs[arguments + i - results];
        if (!inputs[i])
            tf_invalid(&r->file, "the function of node '%s' lacks a result", node->name);
    }
    *node =
        (src_node){node->name, "IdentityN", .inputs = inputs, .input_count = results + controls};
}

static src_node read_node(tf_file *f, const tf_NodeDef *proto, const call *within)
{
    src_node node = {proto_text(proto->name, -1), proto_text(proto->op, -1),
                     .inputs = proto_texts(proto->input), .input_count = proto_count(proto->input)};
    if (!*node.name || !*node.type)
        tf_invalid(f, "a node has no name or no operator, so this may not be a GraphDef");
    if (within) {
        node.name = resolve(f, &(call){within->prefix}, node.name);
        for (int i = 0; i < node.input_count; i++)
            node.inputs[i] = resolve(f, within, node.inputs[i]);
    }
    for (int i = 0; i < proto_count(proto->attr); i++) {
        tf_AttrEntry entry;
        proto_child(proto->attr, i, tf_AttrEntry_fields, &entry);
        const span key = proto_bytes(entry.key, -1);
        if (key.size && key.data[0] != '_') /* those are notes to TensorFlow's own optimizers */
            *POOL_PUSH(f->pool, node.attrs, node.attr_count) = tf_read_attr(f, node.name, &entry);
    }
    return node;
}

static void read_nodes(reader *r, pb_callback_t list, const call *within)
{
    for (int i = 0; i < proto_count(list); i++) {
        tf_NodeDef proto;
        proto_child(list, i, tf_NodeDef_fields, &proto);
        if (within)
            tf_spend(&r->file, 4096 + proto_bytes(list, i).size);
        src_node node = read_node(&r->file, &proto, within);
        const tf_FunctionDef *function = callee(r, &node);
        if (function)
            expand_call(r, &node, function, within ? within->depth : 0);
        *POOL_PUSH(r->file.pool, r->nodes, r->count) = node;
    }
}

src_model *tf_read(pool *p, const model_files *files)
{
    tf_GraphDef graph;
    proto_read(p, files->bytes, files->path, tf_GraphDef_fields, &graph);
    reader r = {{p, files->path, BASE_ALLOWANCE + BYTES_PER_FILE_BYTE * files->bytes.size,
                 graph.versions.producer},
                {.pool = p}};
    for (int i = 0; i < proto_count(graph.library.function); i++) {
        tf_FunctionDef *function = POOL_NEW(p, tf_FunctionDef, 1);
        proto_child(graph.library.function, i, tf_FunctionDef_fields, function);
        map_set(&r.functions, proto_text(function->signature.name, -1), function);
    }
    read_nodes(&r, graph.node, NULL);
    return tf_link(&r.file, r.nodes, r.count);
}
