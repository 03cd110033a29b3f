#include "analyze/departures.h"

#include "analyze/traces.h"
#include "analyze/verify.h"
#include "data/list.h"
#include "data/npy.h"
#include "data/values.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define DEPARTED_CHANNEL_DB 20.0
#define FAINT_DB 70.0 /* above this, what is wrong in a channel is too little to matter */
#define DEPARTED_ROUNDED_DB 14.0 /* two runtimes that round differently drift this far apart */
#define DEPARTED_BOARD_DB 80.0   /* float nets may differ between processors */

/* The files */

static char *loose_name(pool *p, const char *name)
{
    text t = {p};
    text_append(&t, "", 0);
    for (const char *c = name; *c; c++) {
        bool kept = isalnum((unsigned char)*c) || *c & 0x80;
        if (kept || (t.length && t.chars[t.length - 1] != '_'))
            text_append(&t, kept ? c : "_", 1);
    }
    return t.chars;
}

static bool is_dump(const char *name)
{
    return path_has_suffix(name, ".npy") || trace_id(name) >= 0;
}

dumps dumps_open(pool *p, const char *folder)
{
    file_list files = list_folder_where(p, folder, is_dump);
    dumps d = {folder, .paths = POOL_NEW(p, const char *, files.count), files.count, {p}};
    for (int i = 0; i < files.count; i++) {
        const char *path = d.paths[i] = files.rows[i].paths[0], *name = path_name(path);
        int id = trace_id(path);
        d.from_board |= id >= 0;
        const char *stem =
            id >= 0 ? pool_printf(p, "/%d", id) : pool_text(p, name, strlen(name) - 4);
        if (!map_get(&d.by_name, stem) || path_has_suffix(path, ".y"))
            map_set(&d.by_name, stem, path);
        if (id < 0)
            map_set(&d.by_name, pool_printf(p, "//%s", loose_name(p, stem)), path);
    }
    if (!d.count)
        ctx_fail(pool_context(p), TIDLC_ERROR_INVALID,
                 "%s holds no traces; save each tensor as <its name>.npy with _ for /, or give the "
                 ".y files of writeTraceLevel",
                 folder);
    return d;
}

const char *dumps_find(const dumps *d, const char *tensor)
{
    pool *p = pool_new(d->by_name.pool);
    const char *loose = pool_printf(p, "//%s", loose_name(p, tensor));
    const char *path = strchr(tensor, '/') ? NULL : map_get(&d->by_name, tensor);
    path = path ? path : map_get(&d->by_name, loose);
    path = path ? path : map_get(&d->by_name, pool_printf(p, "%s_0", loose)); /* TensorFlow's :0 */
    pool_free(p);
    return path;
}

const char *dumps_find_trace(const dumps *d, int id)
{
    return map_get(&d->by_name, pool_printf(d->by_name.pool, "/%d", id));
}

/* Whether an array holds a tensor of this shape, perhaps followed by more of them. */
static bool holds(const npy_header *h, const ir_shape *s)
{
    int k = h->rank - 1;
    for (int axis = s->rank - 1; axis >= 0; axis--) {
        while (k >= 0 && h->dims[k] == 1)
            k--;
        if (s->dim[axis] != 1 && (k < 0 || h->dims[k--] != s->dim[axis]))
            return false;
    }
    while (k > 0 && h->dims[k] == 1)
        k--;
    return k <= 0 && h->count >= ir_elements(s);
}

float *dump_read(pool *p, const char *path, const ir_shape *shape, const ir_quant *grid)
{
    pool *scratch = pool_new(p);
    const file *f = file_open(scratch, path, "trace");
    npy_header h = npy_read_header(f);
    const int *d = shape->dim;
    size_t count = ir_elements(shape), rows = 0; /* of an image in the file, if it is transposed */
    if (!holds(&h, shape) && shape->rank == 4)
        rows = holds(&h, &IR_SHAPE(d[0], d[2], d[3], d[1]))   ? (size_t)d[2] * (size_t)d[3]
               : holds(&h, &IR_SHAPE(d[0], d[3], d[1], d[2])) ? (size_t)d[3]
                                                              : 0;
    float *values = rows || holds(&h, shape) ? POOL_NEW(p, float, count) : NULL;
    if (values) {
        bool stored = h.type <= TIDLC_S16 && grid->count == 1;
        tidlc_port port = {.type = h.type, .scale = stored ? *grid->scale : 1};
        port.zero_point =
            !stored ? 0 : *grid->zero - 128 * (h.type == TIDLC_S8 && grid->type == TIDLC_U8);
        float *read = rows ? POOL_NEW(scratch, float, count) : values;
        void *stored_values = (void *)(uintptr_t)npy_read(scratch, f, &h).data;
        values_to_host_order(stored_values, count, tidlc_type_size(h.type), h.big_endian);
        values_load(&port, stored_values, count, read);
        for (size_t at = 0, image = count / (size_t)d[0]; rows && at < count; at += image)
            values_transpose(read + at, values + at, rows, image / rows, sizeof(float));
    }
    pool_free(scratch);
    return values;
}

/* Judging */

/* Adds a row. The first that departs is searched for a pattern. */
static void judge(pool *p, comparison *c, layer_error e, const float *want, const float *got,
                  bool planar, double least_db, double least_channel_db)
{
    pool *scratch = pool_new(p);
    tally sums = tally_new(scratch, &e.shape, planar);
    tally_add(&sums, want, got, ir_elements(&e.shape));
    e.so_far = tally_db(&sums);
    e.alone = e.at_output = NAN;
    e.worst_channel = tally_worst_channel(scratch, &sums, &e.worst_channel_db);
    bool telling = e.so_far < FAINT_DB && ir_elements(&e.shape) >= 8 * (size_t)sums.channels;
    e.departs |= e.so_far < least_db || (telling && e.worst_channel_db < least_channel_db);
    if (e.departs && !c->worst) {
        tensor_pair pair = pair_of(scratch, want, got, &e.shape, planar);
        e.pattern = pattern_find(p, &pair, false);
        c->worst = &c->layers[c->count];
    }
    c->layers[c->count++] = e;
    pool_free(scratch);
}

/* Another framework */

/* A name belongs to the tensor that bears it, or else to the last node that has it. In Caffe a
 * layer's name is also that of a blob, which later layers may change in place: it means the layer
 * if those have files of their own. */
static map find_owners(const dumps *d, const ir_graph *g)
{
    map owners = {d->by_name.pool}, layers = owners;
    IR_FOR_EACH(g, n) {
        for (int k = 0; n->out_count == 1 && k < n->name_count; k++)
            map_set(&owners, n->names[k], n->out[0]);
        if (n->out_count == 1 && n->name_count)
            map_set(&layers, n->names[0], n->out[0]);
    }
    IR_FOR_EACH(g, n) {
        for (int i = 0; i < n->out_count; i++) {
            const char *name = n->out[i]->name;
            const ir_tensor *layer = name ? map_get(&layers, name) : NULL;
            if (name)
                map_set(&owners, name,
                        layer && n->name_count && dumps_find(d, n->names[0]) ? layer : n->out[i]);
        }
    }
    for (int i = 0; i < g->input_count; i++)
        if (!map_get(&owners, g->inputs[i].name))
            map_set(&owners, g->inputs[i].name, g->inputs[i].tensor);
    return owners;
}

static void tap_tensor(dumps *d, ir_graph *g, const map *owners, ir_tensor *t, const char *name,
                       int images)
{
    if (!name || t->output_count || map_get(owners, name) != t || !dumps_find(d, name))
        return;
    const ir_node *n = t->producer;
    int count = g->output_count;
    *POOL_PUSH(d->by_name.pool, d->rows, count) =
        (layer_error){name, n && n->source_type ? n->source_type : "Input",
                      n && n->name_count ? n->names[0] : name, -1, t->shape};
    ir_add_port(g, TIDLC_OUTPUT, name, t)->info.layout =
        t->shape.rank == 4 ? images : TIDLC_LAYOUT_PLAIN;
}

void dumps_tap(dumps *d, ir_graph *g, int images)
{
    map owners = find_owners(d, g);
    for (; g->output_count; g->output_count--)
        g->outputs[g->output_count - 1].tensor->output_count--;
    for (const ir_port *port = g->inputs; port < g->inputs + g->input_count; port++)
        tap_tensor(d, g, &owners, port->tensor, port->name, port->info.layout);
    IR_FOR_EACH(g, n) {
        for (int i = 0; i < n->out_count; i++)
            tap_tensor(d, g, &owners, n->out[i], n->out[i]->name, images);
        for (int k = n->name_count - 1; n->out_count && k >= 0; k--)
            tap_tensor(d, g, &owners, n->out[0], n->names[k], images);
    }
    if (!g->output_count)
        ctx_fail(g->ctx, TIDLC_ERROR_INVALID,
                 "%s: no file is named after a tensor of the model, such as \"%s\"; save each as "
                 "<its name>.npy, with _ for /",
                 d->folder, g->last ? ir_node_name(g->last) : "");
}

static comparison run_against(pool *p, const ir_graph *g, const dumps *d, exec *e,
                              void *const *inputs, void *const *outputs)
{
    comparison c = {AGAINST_FRAMEWORK, 1, POOL_NEW(p, layer_error, g->output_count)};
    exec_run(e, (const void *const *)inputs, outputs, 1);
    bool rounded = false;
    for (const ir_port *port = g->outputs; port < g->outputs + g->output_count; port++) {
        pool *scratch = pool_new(p);
        const ir_tensor *t = port->tensor;
        const char *path = dumps_find(d, port->name);
        ir_quant grid = compile_storage(t, &(compile_options){.floating = true});
        float *want = dump_read(scratch, path, &t->shape, &grid),
              *got = POOL_NEW(scratch, float, ir_elements(&t->shape));
        exec_load(&grid, outputs[port - g->outputs], got, ir_elements(&t->shape));
        layer_error row = d->rows[port - g->outputs];
        rounded |= grid.count && strcmp(row.type, "Input") != 0;
        if (want)
            judge(p, &c, row, want, got, port->info.layout == TIDLC_LAYOUT_NCHW,
                  rounded ? DEPARTED_ROUNDED_DB : DEPARTED_DB, rounded ? -3 : DEPARTED_CHANNEL_DB);
        else if (!c.worst) {
            row.so_far = row.worst_channel_db = -VERIFY_EXACT_DB;
            row.alone = row.at_output = NAN;
            row.departs = true;
            row.pattern = (pattern){"shape",
                                    pool_printf(p, "%s has another shape than %s", path_name(path),
                                                ir_shape_text(scratch, &t->shape)),
                                    "check the input's size, and the layer's padding and stride"};
            c.worst = &c.layers[c.count];
            c.layers[c.count++] = row;
        }
        pool_free(scratch);
    }
    return c;
}

/* A copy of a three-channel image with the first and the last exchanged; NULL for other inputs. */
static void *with_colours_swapped(pool *p, const ir_port *port, const uint8_t *values)
{
    const ir_shape *s = &port->tensor->shape;
    int axis = port->info.layout == TIDLC_LAYOUT_NCHW ? 1 : 3;
    if (s->rank != 4 || port->info.layout == TIDLC_LAYOUT_PLAIN || s->dim[axis] != 3)
        return NULL;
    size_t run = ir_elements_between(s, axis + 1, 4) * tidlc_type_size(port->tensor->quant.type);
    size_t runs = ir_elements_between(s, 0, axis + 1);
    uint8_t *copy = pool_alloc(p, runs, run);
    for (size_t i = 0; i < runs; i++)
        memcpy(copy + i * run, values + (i + 2 - i % 3 * 2) * run, run);
    return copy;
}

comparison compare_framework(pool *p, const ir_graph *g, const dumps *d, void *const *inputs)
{
    pool *scratch = pool_new(p);
    ir_tensor **tensors = POOL_NEW(scratch, ir_tensor *, g->input_count + g->output_count),
              **tapped = tensors + g->input_count;
    void **outputs = POOL_NEW(scratch, void *, g->output_count);
    for (int i = 0; i < g->input_count; i++)
        tensors[i] = g->inputs[i].tensor;
    for (int i = 0; i < g->output_count; i++) {
        tapped[i] = g->outputs[i].tensor;
        outputs[i] = pool_alloc(scratch, ir_elements(&tapped[i]->shape), sizeof(int64_t));
    }
    exec *e = exec_part(scratch, g, tensors, g->input_count, tapped, g->output_count, true);
    comparison c = run_against(p, g, d, e, inputs, outputs);

    /* Colours in the wrong order leave no pattern once a layer has mixed or normalized them. */
    void **swapped = POOL_COPY(scratch, void *, inputs, g->input_count);
    if (c.worst && c.worst->so_far > -VERIFY_EXACT_DB && g->input_count &&
        (*swapped = with_colours_swapped(scratch, g->inputs, *inputs))) {
        layer_error *first = &c.layers[c.worst - c.layers];
        comparison other = run_against(scratch, g, d, e, swapped, outputs);
        if (other.count > first - c.layers &&
            other.layers[first - c.layers].so_far > first->so_far + 12)
            first->pattern =
                (pattern){"swapped", "it matches once channels 0 and 2 of the input are swapped",
                          "these are the colours, RGB against BGR; change inDataFormat"};
    }
    if (c.count < d->count)
        c.remark = pool_printf(p,
                               "%d of the %d files were left out: they are constants, or have the "
                               "name or the shape of no tensor of the model.",
                               d->count - c.count, d->count);
    pool_free(scratch);
    return c;
}

/* A board */

comparison compare_board(pool *p, const taps *t, const dumps *d)
{
    comparison c = {AGAINST_BOARD, 1, POOL_NEW(p, layer_error, t->list->count)};
    for (int i = 0; i < d->count; i++)
        if (trace_id(d->paths[i]) >= t->list->count)
            ctx_fail(pool_context(p), TIDLC_ERROR_INVALID,
                     "%s: the net has data ids 0 to %d only; give traces of this very net",
                     d->paths[i], t->list->count - 1);
    for (int id = 0; id < t->list->count; id++) {
        const char *path = dumps_find_trace(d, id);
        if (!path)
            continue;
        pool *scratch = pool_new(p);
        const net_layer *l = &t->list->items[id];
        float *here = POOL_NEW(scratch, float, layer_elements(l)),
              *there = trace_read(scratch, l, path);
        bool stored = path_has_suffix(path, ".y");
        if (stored) {
            const void *integers = there;
            taps_load(l, integers, there = POOL_NEW(scratch, float, layer_elements(l)));
        }
        taps_reals(t, id, here);
        layer_error row = {l->name, layer_title(p, l), listing_source(t->list, id), id,
                           l->output_shape};
        size_t unequal = 0;
        for (size_t i = 0; stored && i < layer_elements(l); i++)
            unequal += here[i] != there[i];
        row.departs = unequal;
        if (unequal)
            row.cause = pool_printf(p, "%zu of its %zu values differ", unequal, layer_elements(l));
        judge(p, &c, row, here, there, l->planar, DEPARTED_BOARD_DB, -VERIFY_EXACT_DB);
        pool_free(scratch);
    }
    return c;
}
