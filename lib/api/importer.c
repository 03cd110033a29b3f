#include "api/importer.h"

#include "base/file.h"
#include "base/option_info.h"
#include "export/manual.h"

#include <string.h>

#define MAX_INPUTS 4096

static tidlc_status make_options(tidlc_importer *imp)
{
    HANDLE_ENTER(imp);
    imp->options = options_new(imp->h.pool);
    return handle_leave(imp);
}

tidlc_status tidlc_importer_create(tidlc_importer **importer)
{
    if (!importer)
        return TIDLC_ERROR_CALL;
    *importer = handle_new(sizeof **importer);
    if (make_options(*importer) == TIDLC_OK)
        return TIDLC_OK;
    tidlc_importer_destroy(*importer);
    *importer = NULL;
    return TIDLC_ERROR_MEMORY;
}

void tidlc_importer_destroy(tidlc_importer *importer)
{
    handle_free((handle *)importer);
}

const char *tidlc_importer_message(const tidlc_importer *importer)
{
    return handle_message((const handle *)importer);
}

tidlc_status tidlc_importer_set_callbacks(tidlc_importer *importer, tidlc_log_fn *log,
                                          tidlc_progress_fn *progress, void *user)
{
    return handle_set_callbacks((handle *)importer, log, progress, user);
}

tidlc_status tidlc_importer_set_threads(tidlc_importer *importer, int threads)
{
    HANDLE_ENTER(importer);
    handle_require(&importer->h, threads >= 0, "the number of threads is negative");
    importer->threads = threads;
    return handle_leave(importer);
}

/* After a key was set: drops what it has made stale. */
static void changed(tidlc_importer *imp, option_key key)
{
    imp->current &= key == OPT_outputNetFile || key == OPT_outputParamsFile;
    if (key == OPT_modelType || key == OPT_inputNetFile || key == OPT_inputParamsFile) {
        pool_free(imp->parsed_pool);
        imp->parsed_pool = NULL;
        imp->parsed = NULL;
    }
    if (key == OPT_inputNetFile) {
        pool_free(imp->memory_pool);
        imp->memory_pool = NULL;
        imp->in_memory = (model_files){0};
        imp->built = NULL;
    }
}

tidlc_status tidlc_importer_set_option(tidlc_importer *importer, const char *key, const char *value)
{
    HANDLE_ENTER(importer);
    handle_require(&importer->h, key, "the key is NULL");
    options_set(importer->options, key, value);
    changed(importer, option_find(key));
    return handle_leave(importer);
}

tidlc_status tidlc_importer_read_config(tidlc_importer *importer, const char *path)
{
    HANDLE_ENTER(importer);
    handle_require(&importer->h, path, "the path is NULL");
    const char *model = opt_text(importer->options, OPT_inputNetFile, 0);
    options_read(importer->options, path);
    changed(importer, model == opt_text(importer->options, OPT_inputNetFile, 0) ? OPT_modelType
                                                                                : OPT_inputNetFile);
    importer->config_path = pool_printf(importer->h.pool, "%s", path);
    return handle_leave(importer);
}

tidlc_status tidlc_importer_describe_options(tidlc_importer *importer, const char *key, int format,
                                             const char **answer)
{
    HANDLE_ENTER(importer);
    handle *h = &importer->h;
    bool markdown = format == TIDLC_FORMAT_MARKDOWN;
    bool as_json = handle_wants_json(h, markdown ? TIDLC_FORMAT_TEXT : format, answer);
    option_key first = key ? option_require(h->scratch, key) : 0, end = key ? first + 1 : OPT_COUNT;
    return handle_answer(h,
                         (markdown  ? manual_markdown
                          : as_json ? manual_json
                                    : manual_text)(h->scratch, first, end),
                         answer);
}

tidlc_status tidlc_importer_load_model(tidlc_importer *importer, const char *path)
{
    HANDLE_ENTER(importer);
    handle *h = &importer->h;
    handle_require(h, path, "the path is NULL");
    frontend_require_file(h->scratch, path);
    /* Other files may still be waiting for their weights or their modelType. */
    const src_model *model = NULL;
    if (path_has_suffix(path, ".onnx") || path_has_suffix(path, ".tflite") ||
        path_has_suffix(path, ".pb")) {
        model_files files = {opt_int(importer->options, OPT_modelType, 0, -1),
                             pool_printf(h->scratch, "%s", path),
                             file_read(h->scratch, path, "model")};
        model = frontend_read(h->scratch, &files);
    } else {
        pool *probe = pool_new(h->scratch);
        file_open(probe, path, "model");
        pool_free(probe);
    }
    options_set(importer->options, "inputNetFile", path);
    changed(importer, OPT_inputNetFile);
    importer->parsed = model;
    handle_keep(h, &importer->parsed_pool);
    return handle_leave(h);
}

/* As file_read would give it. */
static span copy_as_file(pool *p, const void *bytes, size_t size)
{
    uint8_t *copy = pool_alloc(p, MAX(MIN(size, SIZE_MAX - 1) + 1, 256), 1);
    return (span){memcpy(copy, bytes, size), size};
}

tidlc_status tidlc_importer_load_model_memory(tidlc_importer *importer, const char *name,
                                              const void *bytes, size_t size, const void *params,
                                              size_t params_size)
{
    HANDLE_ENTER(importer);
    handle *h = &importer->h;
    handle_require(h, name && *name && bytes, "the model's name or bytes are missing");
    model_files files = {.path = pool_printf(h->scratch, "%s", name),
                         .bytes = copy_as_file(h->scratch, bytes, size)};
    if (params) {
        files.params_path = pool_printf(h->scratch, "the weights of %s", name);
        files.params = copy_as_file(h->scratch, params, params_size);
    }
    options_set(importer->options, "inputNetFile", name);
    changed(importer, OPT_inputNetFile);
    importer->in_memory = files;
    handle_keep(h, &importer->memory_pool);
    return handle_leave(h);
}

tidlc_status importer_load_built(tidlc_importer *importer, const src_model *model)
{
    HANDLE_ENTER(importer);
    handle_require(&importer->h, model, "the graph is NULL, or has no outputs");
    options_set(importer->options, "inputNetFile", model->path);
    changed(importer, OPT_inputNetFile);
    importer->built = model;
    return handle_leave(importer);
}

tidlc_status tidlc_importer_add_frames(tidlc_importer *importer, int input, int type,
                                       const void *data, size_t bytes)
{
    HANDLE_ENTER(importer);
    handle *h = &importer->h;
    handle_require(h, data && bytes && bytes < SIZE_MAX / 2, "there are no frames");
    handle_require(h, input >= 0 && input < MAX_INPUTS, "there is no such input");
    handle_require(h, tidlc_type_size(type) && type != TIDLC_BF16, "frames cannot have this type");
    importer->frames =
        pool_grow(h->pool, importer->frames, (size_t)input + 1, sizeof(added_frames));
    added_frames *f = &importer->frames[input];
    handle_require(h, !f->size || f->type == type, "the input's earlier frames have another type");
    f->data = pool_grow(h->pool, f->data, f->size + bytes, 1);
    memcpy(f->data + f->size, data, bytes);
    f->size += bytes;
    f->type = type;
    importer->frame_inputs = MAX(importer->frame_inputs, input + 1);
    importer->current = false;
    return handle_leave(h);
}

tidlc_status tidlc_importer_calibrate(tidlc_importer *importer)
{
    HANDLE_ENTER(importer);
    import_run(importer);
    return handle_leave(importer);
}

static const import_summary *require_result(tidlc_importer *imp)
{
    handle_require(&imp->h, imp->current,
                   "there is no net for these options; call tidlc_importer_calibrate first");
    return &imp->result.summary;
}

tidlc_status tidlc_importer_serialize(tidlc_importer *importer, const void **bytes, size_t *size)
{
    HANDLE_ENTER(importer);
    handle_require(&importer->h, bytes && size, "the pointer for the bytes or the size is NULL");
    span net = require_result(importer)->bytes;
    *bytes = net.data;
    *size = net.size;
    return handle_leave(importer);
}

tidlc_status tidlc_importer_summary(tidlc_importer *importer, int format, const char **answer)
{
    HANDLE_ENTER(importer);
    handle *h = &importer->h;
    bool as_json = handle_wants_json(h, format, answer);
    return handle_answer(
        h, (as_json ? summary_json : summary_text)(h->scratch, require_result(importer)), answer);
}
