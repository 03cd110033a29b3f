/* The index is lines of text:
 *
 *   tidlc artifacts 1
 *   model <hash>
 *   option <key> <value>
 *   subgraph <hash of its net> <number of inputs> <tensors> <number of outputs> <tensors>
 *   node <its subgraph, or -1 and the reason>
 *   checksum <hash of all that comes before> */
#include "offload/artifacts.h"

#include "base/file.h"
#include "offload/settings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define HEADING "tidlc artifacts 1\n"
#define AGAIN "run the compile phase again, with compile = 1"

/* Every step is one to one, so no change within one word goes unseen. */
static void mix(uint64_t *hash, uint64_t word)
{
    *hash = (*hash ^ word) * 0x9e3779b97f4a7c15;
    *hash ^= *hash >> 29;
}

static void mix_bytes(uint64_t *hash, const void *bytes, size_t size)
{
    mix(hash, size);
    for (size_t at = 0; at < size; at += sizeof *hash) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            memcpy(&word, (const char *)bytes + at, sizeof word);
        else
            memcpy(&word, (const char *)bytes + at, size - at);
        mix(hash, word);
    }
}

static void mix_text(uint64_t *hash, const char *chars)
{
    mix_bytes(hash, chars, chars ? strlen(chars) : 0);
}

/* Only a constant's shape counts: a host may resize the others. */
static void mix_tensor(uint64_t *hash, const src_tensor *t)
{
    mix_text(hash, t->name);
    mix(hash, (uint64_t)t->type);
    mix_bytes(hash, t->shape.dim, t->constant ? sizeof(int) * (size_t)MAX(t->shape.rank, 0) : 0);
    mix_bytes(hash, t->data.data, t->data.size);
    mix_bytes(hash, t->quant.scale, sizeof(float) * (size_t)t->quant.count);
    mix_bytes(hash, t->quant.zero, sizeof(int) * (size_t)t->quant.count);
}

static uint64_t hash_attribute(const src_attr *a)
{
    uint64_t hash = 0;
    mix_text(&hash, a->name);
    mix_bytes(&hash, a->ints, a->ints ? sizeof *a->ints * (size_t)a->count : 0);
    mix_bytes(&hash, a->reals, a->reals ? sizeof *a->reals * (size_t)a->count : 0);
    for (int i = 0; a->texts && i < a->count; i++)
        mix_text(&hash, a->texts[i]);
    if (a->tensors)
        mix_tensor(&hash, a->tensors);
    return hash;
}

static uint64_t hash_model(const host_graph *g)
{
    const src_model *m = &g->model;
    uint64_t hash = m->dialect;
    for (int n = 0; n < m->node_count; n++) {
        const src_node *node = &m->nodes[n];
        mix_text(&hash, node->type);
        mix_text(&hash, node->domain);
        mix(&hash, (uint64_t)node->version);
        uint64_t attributes = 0; /* they come in any order */
        for (int i = 0; i < node->attr_count; i++)
            attributes += hash_attribute(&node->attrs[i]);
        mix(&hash, attributes);
        for (int direction = TIDLC_INPUT; direction <= TIDLC_OUTPUT; direction++) {
            mix_bytes(&hash, g->links[n].tensors[direction],
                      sizeof(int) * (size_t)g->links[n].count[direction]);
            FOR_EACH_LINK(g, n, direction, t)
                mix_tensor(&hash, &m->tensors[t]);
        }
    }
    mix_bytes(&hash, g->outputs, sizeof(int) * (size_t)m->output_count);
    return hash;
}

static const char *hash_line(pool *p, const char *key, const void *bytes, size_t size)
{
    uint64_t hash = 0;
    mix_bytes(&hash, bytes, size);
    return pool_printf(p, "%s %016" PRIx64, key, hash);
}

static const char *model_line(pool *p, const host_graph *g)
{
    return pool_printf(p, "model %016" PRIx64, hash_model(g));
}

static const char *in_folder(pool *p, const options *given, const char *name)
{
    return pool_printf(p, "%s/%s", opt_text(given, OPT_artifacts_folder, 0), name);
}

static const char *index_path(pool *p, const options *given)
{
    return in_folder(p, given, "tidlc_artifacts.txt");
}

const char *artifacts_net_path(pool *p, const options *given, int subgraph)
{
    return in_folder(p, given, pool_printf(p, "subgraph_%d_tidl_net.bin", subgraph));
}

const char *artifacts_descriptor_prefix(pool *p, const options *given, int subgraph)
{
    return in_folder(p, given, pool_printf(p, "subgraph_%d_tidl_io_", subgraph));
}

bool artifacts_exist(pool *p, const options *given)
{
    return opt_count(given, OPT_artifacts_folder) && file_exists(index_path(p, given));
}

void artifacts_check_folder(pool *p, const options *given)
{
    if (file_exists(in_folder(p, given, "allowedNode.txt")))
        opt_fail(
            given, OPT_artifacts_folder,
            "%s holds artifacts of TI's tools, which ours would replace; choose another folder",
            opt_text(given, OPT_artifacts_folder, 0));
    pool *trial = pool_new(p);
    file_make_folder(trial, opt_text(given, OPT_artifacts_folder, 0));
    file_stage(&(file_batch){.pool = trial}, index_path(trial, given), (span){0}, "artifacts");
    pool_free(trial);
}

/* Names may hold anything. */
static const char *one_line(pool *p, const char *chars)
{
    char *line = pool_printf(p, "%s", chars);
    for (char *c = line; *c; c++)
        *c = *c == '\n' || *c == '\r' ? ' ' : *c;
    return line;
}

void artifacts_write_index(pool *p, const host_graph *g, const options *given, const artifacts *a)
{
    text t = {p};
    text_printf(&t, HEADING "%s\n", model_line(p, g));
    for (option_key key = 0; key < OPT_COUNT; key++)
        if (settings_record(p, given, key))
            text_printf(&t, "option %s\n", one_line(p, settings_record(p, given, key)));
    for (int i = 0; i < a->parts.count; i++) {
        const tensor_lists *ports = &a->parts.ports[i];
        text_printf(&t, "%s", hash_line(p, "subgraph", a->nets[i].data, a->nets[i].size));
        for (int direction = TIDLC_INPUT; direction <= TIDLC_OUTPUT; direction++) {
            text_printf(&t, " %d", ports->count[direction]);
            for (int k = 0; k < ports->count[direction]; k++)
                text_printf(&t, " %d", ports->tensors[direction][k]);
        }
        text_printf(&t, "\n");
    }
    for (int n = 0; n < g->model.node_count; n++) {
        bool host = a->parts.homes[n] == ON_HOST;
        text_printf(&t, "node %d%s%s\n", a->parts.homes[n], host ? " " : "",
                    host ? one_line(p, a->parts.reasons[n]) : "");
    }
    text_printf(&t, "%s\n", hash_line(p, "checksum", t.chars, t.length));
    file_batch batch = {.pool = p};
    file_stage(&batch, in_folder(p, given, "report.txt"),
               text_bytes(partition_report(p, g, &a->parts)), "report");
    file_stage(&batch, index_path(p, given), text_bytes(t.chars), "artifacts");
    file_commit(&batch);
}

typedef struct {
    pool *pool;
    const char *path;
    char *rest, *line;
} parser;

static void require(const parser *r, bool condition, const char *path)
{
    if (!condition)
        ctx_fail(pool_context(r->pool), TIDLC_ERROR_INVALID,
                 "%s is damaged, or belongs to other artifacts; copy the folder again, or " AGAIN,
                 path);
}

/* Moves to the next line if it starts with this word. */
static bool next_is(parser *r, const char *word)
{
    if (strncmp(r->rest, word, strlen(word)) != 0)
        return false;
    r->line = text_next_line(&r->rest);
    return true;
}

static int read_number(parser *r, int low, int end)
{
    char *start = r->line;
    long number = strtol(start, &r->line, 10);
    require(r, r->line > start && number >= low && number < end, r->path);
    return (int)number;
}

static void read_options(parser *r, const options *given)
{
    map recorded = {r->pool};
    while (next_is(r, "option "))
        map_set(&recorded, r->line + strlen("option "), r);
    for (option_key key = 0; key < OPT_COUNT; key++) {
        const char *record = settings_record(r->pool, given, key);
        if (record && !map_get(&recorded, one_line(r->pool, record)))
            opt_fail(given, key,
                     "%s shows that the nets were not compiled with this value; remove the option, "
                     "or " AGAIN,
                     r->path);
    }
}

static void read_subgraphs(parser *r, const host_graph *g, const options *given, artifacts *a)
{
    pool *p = r->pool;
    int tensors = g->model.tensor_count;
    for (int nets = 0; next_is(r, "subgraph ");) {
        const char *path = artifacts_net_path(p, given, nets);
        span net = *POOL_PUSH(p, a->nets, nets) = file_read(p, path, "compiled net");
        const char *expected = hash_line(p, "subgraph", net.data, net.size);
        require(r, !strncmp(r->line, expected, strlen(expected)), path);
        r->line += strlen(expected);
        tensor_lists *ports = POOL_PUSH(p, a->parts.ports, a->parts.count);
        for (int direction = TIDLC_INPUT; direction <= TIDLC_OUTPUT; direction++)
            for (int left = read_number(r, 0, tensors + 1); left; left--)
                *POOL_PUSH(p, ports->tensors[direction], ports->count[direction]) =
                    read_number(r, 0, tensors);
    }
}

artifacts artifacts_read(pool *p, const host_graph *g, const options *given)
{
    parser r = {p, index_path(p, given)};
    span bytes = file_read(p, r.path, "index of the artifacts");
    r.rest = pool_text(p, bytes.data, bytes.size);
    const char *last = strstr(r.rest, "\nchecksum ");
    require(&r, last && !strncmp(r.rest, HEADING, strlen(HEADING)), r.path);
    const char *checksum = hash_line(p, "\nchecksum", r.rest, (size_t)(last + 1 - r.rest));
    require(&r, !strncmp(last, checksum, strlen(checksum)), r.path);
    r.rest += strlen(HEADING);
    if (!next_is(&r, model_line(p, g)))
        ctx_fail(pool_context(p), TIDLC_ERROR_INVALID,
                 "%s was made from another model, or from this one after the host had optimized it "
                 "differently; choose another artifacts_folder, or " AGAIN,
                 r.path);
    read_options(&r, given);

    int nodes = g->model.node_count;
    artifacts a = {{POOL_NEW(p, int, nodes), POOL_NEW(p, const char *, nodes)}};
    read_subgraphs(&r, g, given, &a);
    for (int n = 0; n < nodes; n++) {
        require(&r, next_is(&r, "node "), r.path);
        r.line += strlen("node ");
        a.parts.homes[n] = read_number(&r, ON_HOST, a.parts.count);
        a.parts.reasons[n] = r.line + (*r.line == ' ');
    }
    return a;
}
