/* The steps of an import, in their order. */
#include "analyze/plausible.h"
#include "api/importer.h"
#include "base/file.h"
#include "compile/describe.h"
#include "passes/passes.h"
#include "quantize/quantize.h"

#include <limits.h>
#include <string.h>

#define NOISE_FRAMES 2
#define MOST_HELD_OUT 8 /* frames that verification runs */
#define MOST_FITTED 4

typedef struct {
    tidlc_importer *imp;
    pool *pool; /* for what the result does not need */
    const options *o;
    ir_graph *g;
    const tidlc_port *ports;
    dataset *data;
    bool synthetic;
    bool trial; /* it reads no data */
    int fitted; /* frames */
} import_state;

static const src_model *read_model(const tidlc_importer *imp, pool *p, const options *o)
{
    if (imp->built)
        return imp->built;
    model_files files = imp->in_memory;
    files.dialect = opt_int(o, OPT_modelType, 0, -1);
    if (files.path)
        return frontend_read(p, &files);
    files.path = opt_path(o, OPT_inputNetFile);
    if (!files.path)
        opt_fail(o, OPT_inputNetFile, "no model is named; set this key to its path");
    frontend_require_file(p, files.path);
    files.bytes = file_read(p, files.path, "model");
    bool caffe = files.dialect == DIALECT_CAFFE ||
                 (files.dialect < 0 && path_has_suffix(files.path, ".prototxt"));
    files.params_path = caffe ? opt_path(o, OPT_inputParamsFile) : NULL;
    if (files.params_path)
        files.params = file_read(p, files.params_path, "weights");
    return frontend_read(p, &files);
}

/* The source is freed at once: beside it, the graph and the net would not fit a large model. */
void import_translate(tidlc_importer *imp, pool *p, const options *o, ir_graph **graph)
{
    ctx_progress(&imp->h.ctx, "reading", 0);
    pool *source = pool_new(p);
    const src_model *model = imp->parsed ? imp->parsed : read_model(imp, source, o);
    ir_graph *g = ir_graph_new(p);
    g->fold = exec_fold;
    frontend_translate(g, model, o);
    *graph = g;
    frontend_require_supported(g, model);
    pool_free(source);
    pool_free(imp->parsed_pool);
    imp->parsed_pool = NULL;
    imp->parsed = NULL;
}

static int frame_limit(const options *o)
{
    int frames = opt_int(o, OPT_numFrames, 0, -1);
    return frames < 0 ? INT_MAX : frames;
}

dataset *import_open_data(pool *p, const options *o, int input_count)
{
    const char *path = opt_path(o, OPT_inData);
    if (!path)
        opt_fail(o, OPT_inData,
                 "a fixed-point net needs calibration data; name an image, a list, a folder or a "
                 ".npy file, or set numParamBits = 32 for a float net");
    raw_form *raw = POOL_NEW(p, raw_form, input_count);
    for (int i = 0; i < input_count; i++)
        raw[i] = (raw_form){opt_int(o, OPT_rawDataInElementType, i, -1),
                            opt_int(o, OPT_inLayout, i, TIDLC_LAYOUT_NCHW) == TIDLC_LAYOUT_NCHW};
    dataset *d = dataset_new(p, input_count, frame_limit(o));
    dataset_add_file(d, 0, input_count, path,
                     (data_format)opt_int(o, OPT_inFileFormat, 0, FORMAT_LIST), raw);
    return d;
}

static void use_noise(import_state *im, int frames)
{
    im->data = dataset_new(im->pool, im->g->input_count, INT_MAX);
    dataset_add_noise(im->data, frames);
    im->synthetic = true;
}

static void open_data(import_state *im)
{
    const tidlc_importer *imp = im->imp;
    int inputs = im->g->input_count;
    if (imp->frame_inputs) {
        im->data = dataset_new(im->pool, inputs, frame_limit(im->o));
        for (int i = 0; i < MAX(inputs, imp->frame_inputs); i++) {
            if (i >= inputs || i >= imp->frame_inputs || !imp->frames[i].size)
                ctx_fail(im->g->ctx, TIDLC_ERROR_CALL,
                         "the model has %d input(s); add frames for each of them, and for no other",
                         inputs);
            dataset_add_memory(im->data, i, imp->frames[i].type,
                               (span){imp->frames[i].data, imp->frames[i].size});
        }
    } else if (opt_int(im->o, OPT_inFileFormat, 0, -1) == FORMAT_RANDOM &&
               !path_has_suffix(opt_count(im->o, OPT_inData) ? opt_text(im->o, OPT_inData, 0) : "",
                                ".npy")) {
        use_noise(im, MAX(opt_int(im->o, OPT_numFrames, 0, NOISE_FRAMES), 1));
    } else {
        im->data = import_open_data(im->pool, im->o, inputs);
    }
}

dataset *import_open_frames(tidlc_importer *imp, pool *p, const options *o, ir_graph *g,
                            bool *synthetic)
{
    import_state im = {imp, p, o, g};
    if (opt_count(o, OPT_inData) || imp->frame_inputs)
        open_data(&im);
    else
        use_noise(&im, NOISE_FRAMES);
    *synthetic = im.synthetic;
    return im.data;
}

/* An input as the net will have it. */
static tidlc_port port_of(const ir_port *input)
{
    const ir_tensor *t = input->tensor;
    tidlc_port port = input->info;
    port.struct_size = sizeof port;
    port.name = input->name;
    port.type = t->quant.type;
    port.rank = MIN(t->shape.rank, TIDLC_MAX_RANK);
    memcpy(port.dims, t->shape.dim, sizeof port.dims);
    port.scale = t->quant.count ? t->quant.scale[0] : 1;
    port.zero_point = t->quant.count ? t->quant.zero[0] : 0;
    port.bytes = ir_elements(&t->shape) * tidlc_type_size(port.type);
    int row =
        port.layout == TIDLC_LAYOUT_PLAIN ? 0 : port.rank - 1 - (port.layout == TIDLC_LAYOUT_NHWC);
    port.row_bytes =
        ir_elements_between(&t->shape, row, t->shape.rank) * tidlc_type_size(port.type);
    return port;
}

const tidlc_port *import_input_ports(pool *p, const ir_graph *g)
{
    tidlc_port *ports = POOL_NEW(p, tidlc_port, g->input_count);
    for (int i = 0; i < g->input_count; i++)
        ports[i] = port_of(&g->inputs[i]);
    return ports;
}

/* Only for verification, so data that cannot be read is no reason to stop. */
static void try_optional_data(void *arg)
{
    import_state *im = arg;
    open_data(im);
    dataset_bind(im->data, im->ports);
    void **inputs = POOL_NEW(im->pool, void *, im->g->input_count);
    for (int i = 0; i < im->g->input_count; i++)
        inputs[i] = pool_alloc(im->pool, im->ports[i].bytes, 1);
    int frames = is_float_function(im->g) ? 1 : MIN(dataset_frames(im->data), MOST_HELD_OUT);
    for (int frame = 0; frame < frames; frame++)
        dataset_read(im->data, frame, inputs);
}

static void find_optional_data(import_state *im)
{
    context *ctx = im->g->ctx;
    if (opt_count(im->o, OPT_inData) || im->imp->frame_inputs) {
        tidlc_status status = ctx_try(ctx, try_optional_data, im);
        if (status == TIDLC_OK)
            return;
        if (status == TIDLC_ERROR_MEMORY)
            ctx_fail(ctx, status, "%s", ctx->message);
        ctx_log(ctx, LOG_WARNING,
                "this import needs no data, and verifies on synthetic input instead of inData: %s",
                ctx->message);
    }
    use_noise(im, NOISE_FRAMES);
    dataset_bind(im->data, im->ports);
}

static void warn_of_data(const import_state *im)
{
    int limit = frame_limit(im->o), items = dataset_items(im->data);
    if (im->synthetic)
        ctx_log(im->g->ctx, LOG_WARNING,
                "inFileFormat = 4 calibrates on noise, so this net is good for timing only; give "
                "real frames for accuracy");
    else if (limit < INT_MAX && items < limit)
        ctx_log(im->g->ctx, LOG_WARNING, "numFrames is %d, but the data has only %d; all are used",
                limit, items);
}

static void verify(const import_state *im, pool *p, import_summary *s)
{
    int fitted = im->fitted;
    int frames = dataset_frames(im->data), first = fitted < frames ? fitted : 0;
    s->basis = im->synthetic     ? MEASURED_SYNTHETIC
               : fitted < frames ? MEASURED_HELD_OUT
                                 : MEASURED_FITTED;
    s->measured_frames = MIN(frames - first, fitted < frames ? MOST_HELD_OUT : MOST_FITTED);
    if (is_float_function(im->g))
        s->measured_frames = 1;
    s->errors = verify_net(p, im->g, s->bytes, im->data, first, s->measured_frames);
    for (int i = 0; i < im->g->output_count; i++) {
        if (s->errors[i].finite)
            continue;
        if (s->errors[i].kind != MEASURE_NONE && !im->synthetic)
            ctx_fail(
                im->g->ctx, TIDLC_ERROR_UNSUPPORTED,
                "output \"%s\" has infinities or NaNs in fixed point and none in float; cut the "
                "model before the layer that makes them (outDataNamesList), or use more bits",
                im->g->outputs[i].name);
        ctx_log(im->g->ctx, LOG_WARNING,
                "output \"%s\" has infinities or NaNs on %s; check the preprocessing and the "
                "model's weights",
                im->g->outputs[i].name, im->synthetic ? "synthetic input" : "inData");
    }
}

/* Left to itself, the quantizer gives each channel a scale, which none of TI's devices can run. */
static void suit_device(pool *p, options *o)
{
    context *ctx = pool_context(p);
    const device *chip = opt_count(o, OPT_perfSimConfig) ? device_from_options(p, o) : NULL;
    int style = opt_int(o, OPT_quantizationStyle, 0, -1);
    if (!chip || opt_int(o, OPT_numParamBits, 0, 8) == 32)
        return;
    if (style < 0) {
        options_set(o, "quantizationStyle", chip->symmetric ? "2" : "6");
        ctx_log(ctx, LOG_NOTE, "quantizationStyle is %d, the most accurate that %s runs",
                opt_int(o, OPT_quantizationStyle, 0, 0), chip->name);
    } else if (style >= 5 && chip->symmetric) {
        ctx_log(ctx, LOG_WARNING,
                "%s runs no zero points, which quantizationStyle = %d has; use 2 or 3", chip->name,
                style);
    }
}

options *import_options(const tidlc_importer *imp, pool *p)
{
    options *o = options_copy(p, imp->options);
    options_check(o, p);
    if (imp->config_path && !opt_count(o, OPT_inDataNorm))
        options_set(o, "inDataNorm", "0"); /* in a config, silence means raw pixels */
    suit_device(p, o);
    return o;
}

/* Without looking at the data. */
static bool names_images(const options *o)
{
    int format = opt_int(o, OPT_inFileFormat, 0, FORMAT_LIST);
    return opt_count(o, OPT_inData) && !path_has_suffix(opt_text(o, OPT_inData, 0), ".npy") &&
           (format == FORMAT_LIST || format == FORMAT_IMAGE);
}

/* A forgotten division by 255 would pass every check, so someone has to say what a pixel is. In a
 * config, silence has TIDL's meaning. */
static void require_pixel_meaning(const import_state *im, const input_facts *facts,
                                  const bool *images, bool calibrates)
{
    static const char remedy[] = "set inDataNorm = 1 with inMean and inScale, inQuantFactor = 255 "
                                 "for 0..1, or inDataNorm = 0 for raw 0..255 pixels";
    const options *given = im->imp->options;
    if (opt_count(given, OPT_inDataNorm) || opt_count(given, OPT_inQuantFactor))
        return;
    for (int i = 0; i < im->g->input_count; i++) {
        const ir_tensor *x = im->g->inputs[i].tensor;
        if (x->integer || x->quant.pinned)
            continue;
        if (images[i] && !im->imp->config_path)
            opt_fail(given, OPT_inData,
                     "these are images, and nothing says how the model takes pixels; %s", remedy);
        bool pixels = calibrates ? images[i] : facts[i].image && names_images(given);
        if (pixels && im->imp->config_path && !facts[i].normalizes_itself)
            ctx_log(
                im->g->ctx, LOG_WARNING,
                "input \"%s\" gets raw 0..255 pixels, as in TIDL, since the config does not say "
                "how the model takes them; %s",
                facts[i].name, remedy);
    }
}

/* Returns whether it calibrated. */
static bool make_net(import_state *im, pool *p, import_result *r)
{
    context *ctx = pool_context(p);
    compile_options memory = compile_options_from(im->pool, im->o);
    import_translate(im->imp, p, im->o, &r->graph);
    ir_graph *g = im->g = r->graph;
    import_check_post_processing(g, im->o);
    bool calibrates = quantize_needs_frames(g, im->o);
    if (calibrates && im->trial)
        use_noise(im, 1);
    else if (calibrates)
        open_data(im);
    bool *images = POOL_NEW(im->pool, bool, g->input_count);
    for (int i = 0; calibrates && i < g->input_count; i++)
        images[i] = im->trial ? names_images(im->o) : dataset_has_images(im->data, i);
    input_facts *facts = note_inputs(im->pool, g);
    require_pixel_meaning(im, facts, images, calibrates);

    ctx_progress(ctx, "optimizing", 0);
    passes_adapt_ports(g, im->o, images);
    r->summary.formulas = review_normalization(p, facts, g->input_count, im->o);
    passes_optimize(g, im->o);

    im->ports = import_input_ports(im->pool, g);
    frame_source frames = {0, dataset_read, im->data};
    if (calibrates) {
        dataset_bind(im->data, im->ports);
        if (!im->trial)
            warn_of_data(im);
        frames.count = r->summary.calibration_frames = dataset_frames(im->data);
    }
    quantize_report report = quantize_graph(g, im->o, calibrates ? &frames : NULL);
    r->summary.notes = report.notes;
    r->quant_params = report.params;
    im->fitted = calibrates ? report.fitted : 0;

    ctx_progress(ctx, "compiling", 0);
    r->summary.bytes = compile_graph(p, g, &memory);
    r->summary.net = net_open(p, r->summary.bytes);
    return calibrates;
}

void import_try(tidlc_importer *imp, pool *p, import_result *r)
{
    make_net(&(import_state){imp, p, r->options, .trial = true}, p, r);
}

void import_run(tidlc_importer *imp)
{
    context *ctx = &imp->h.ctx;
    pool *p = imp->h.scratch;
    import_result r = {.options = import_options(imp, p)};
    import_state im = {.imp = imp, .pool = pool_new(p), .o = r.options};
    ctx->workers = workers_new(im.pool, imp->threads);
    bool calibrated = make_net(&im, p, &r);
    if (!calibrated)
        find_optional_data(&im);
    verify(&im, p, &r.summary);
    if (calibrated && !im.synthetic)
        import_explain(p, &r, im.data);

    ctx->workers = NULL;
    pool_free(im.pool);
    handle_keep(&imp->h, &imp->result_pool);
    imp->result = r;
    imp->current = true;
}
