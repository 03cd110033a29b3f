/* Tells what a model file is, and hands it to its reader. */
#include "base/file.h"
#include "frontends/driver.h"

#include <string.h>

#define FROM_TENSORFLOW                                                                            \
    "convert it to TFLite, with tf.lite.TFLiteConverter.from_saved_model(folder).convert(), or "   \
    "freeze it with convert_variables_to_constants_v2"
#define FROM_KERAS                                                                                 \
    "a Keras model; convert it to TFLite, with "                                                   \
    "tf.lite.TFLiteConverter.from_keras_model(keras.models.load_model(path)).convert()"
#define FROM_PYTORCH                                                                               \
    "a PyTorch model; export it to ONNX, with torch.onnx.export(model.eval(), (example,), "        \
    "\"model.onnx\")"
#define MAGIC(offset, bytes) offset, bytes, sizeof(bytes) - 1

static const struct {
    const char *name, *suffix;
} formats[] = {
    [DIALECT_CAFFE] = {"Caffe", ".prototxt"},
    [DIALECT_TENSORFLOW] = {"TensorFlow", ".pb"},
    [DIALECT_ONNX] = {"ONNX", ".onnx"},
    [DIALECT_TFLITE] = {"TFLite", ".tflite"},
};

/* Files that people take for models that we read. The first row that fits counts. */
static const struct {
    const char *suffix;
    size_t offset;
    const char *magic;
    size_t magic_size;
    const char *verdict;
} strangers[] = {
    {NULL, MAGIC(0, "version https://git-lfs"), "a Git LFS pointer; run `git lfs pull`"},
    {NULL, MAGIC(0, "<!DOCTYPE"), "a web page; download the model file itself"},
    {NULL, MAGIC(0, "\x1f\x8b"), "a compressed archive; unpack it"},
    {NULL, MAGIC(0, "\x89HDF"), FROM_KERAS},
    {NULL, MAGIC(4, "ORTM"), "in ONNX Runtime's own format; use the .onnx file that it came from"},
    {NULL, MAGIC(0, "\x08\x01\x12"), "part of a TensorFlow SavedModel; " FROM_TENSORFLOW},
    {".h5", MAGIC(0, ""), FROM_KERAS},
    {".keras", MAGIC(0, ""), FROM_KERAS},
    {".pt", MAGIC(0, ""), FROM_PYTORCH},
    {".pt2", MAGIC(0, ""), FROM_PYTORCH},
    {".pth", MAGIC(0, ""), FROM_PYTORCH},
    {".safetensors", MAGIC(0, ""), "only the weights of " FROM_PYTORCH},
    {"saved_model.pb", MAGIC(0, ""), "part of a TensorFlow SavedModel; " FROM_TENSORFLOW},
    {".pbtxt", MAGIC(0, ""), "a TensorFlow graph as text; write it with as_text=False"},
    {".caffemodel", MAGIC(0, ""),
     "Caffe's weights; give them as inputParamsFile, and the .prototxt as inputNetFile"},
    {NULL, MAGIC(0, "PK\x03\x04"), "a zip archive; unpack it, unless it is " FROM_PYTORCH},
};

const tr_dialect *dialect_of(context *ctx, int dialect)
{
    static const tr_dialect *const dialects[COUNT_OF(formats)] = {
        [DIALECT_CAFFE] = &caffe_dialect,
        [DIALECT_TENSORFLOW] = &tensorflow_dialect,
        [DIALECT_ONNX] = &onnx_dialect,
        [DIALECT_TFLITE] = &tflite_dialect,
    };
    if (dialect < 0 || dialect >= COUNT_OF(dialects))
        ctx_fail(ctx, TIDLC_ERROR_INVALID,
                 "modelType cannot be %d; use 0 (Caffe), 1 (TensorFlow), 2 (ONNX) or 3 (TFLite)",
                 dialect);
    return dialects[dialect];
}

static bool has_magic(span bytes, size_t offset, const char *magic, size_t size)
{
    return bytes.size >= offset + size && !memcmp(bytes.data + offset, magic, size);
}

/* The dialect that the first bytes point to, or -1. Protobuf writers start with field 1: ONNX's
 * version, or TensorFlow's first node. */
static int dialect_by_content(span bytes)
{
    bool binary = false;
    for (size_t i = 0; i < MIN(bytes.size, 512); i++)
        binary |= bytes.data[i] < '\t' || (bytes.data[i] > '\r' && bytes.data[i] < ' ');
    if (has_magic(bytes, MAGIC(4, "TFL3")))
        return DIALECT_TFLITE;
    if (!binary)
        return memmem(bytes.data, bytes.size, "layer", 5) ? DIALECT_CAFFE : -1;
    return *bytes.data == 0x08 ? DIALECT_ONNX : *bytes.data == 0x0a ? DIALECT_TENSORFLOW : -1;
}

void frontend_require_file(pool *p, const char *path)
{
    if (file_is_folder(path))
        ctx_fail(pool_context(p), TIDLC_ERROR_INVALID, "%s is %s", path,
                 file_exists(pool_printf(p, "%s/saved_model.pb", path))
                     ? "a TensorFlow SavedModel; " FROM_TENSORFLOW
                     : "a folder; name the model file in it");
}

src_model *frontend_read(pool *p, const model_files *files)
{
    context *ctx = pool_context(p);
    const char *path = files->path;
    if (!files->bytes.size)
        ctx_fail(ctx, TIDLC_ERROR_INVALID, "%s is empty; copy or export the model again", path);
    for (int i = 0; i < COUNT_OF(strangers); i++)
        if ((!strangers[i].suffix || path_has_suffix(path, strangers[i].suffix)) &&
            has_magic(files->bytes, strangers[i].offset, strangers[i].magic,
                      strangers[i].magic_size))
            ctx_fail(ctx, TIDLC_ERROR_UNSUPPORTED, "%s is %s", path, strangers[i].verdict);

    int found = dialect_by_content(files->bytes), dialect = files->dialect;
    if (dialect >= 0 && found >= 0 && found != dialect && dialect < COUNT_OF(formats))
        ctx_fail(ctx, TIDLC_ERROR_INVALID,
                 "%s: modelType is %d (%s), and the file is in %s's format; set modelType = %d",
                 path, dialect, formats[dialect].name, formats[found].name, found);
    dialect = dialect < 0 ? found : dialect;
    for (int i = 0; dialect < 0 && i < COUNT_OF(formats); i++)
        dialect = path_has_suffix(path, formats[i].suffix) ? i : -1;
    if (dialect < 0)
        ctx_fail(ctx, TIDLC_ERROR_INVALID,
                 "%s is not a model in a known format; give a .prototxt, .pb, .onnx or .tflite "
                 "file, or set modelType",
                 path);

    src_model *model = dialect_of(ctx, dialect)->read(p, files);
    if (model->node_count > SRC_MAX_NODES)
        ctx_fail(ctx, TIDLC_ERROR_UNSUPPORTED, "%s has %d nodes, and the limit is %d", path,
                 model->node_count, SRC_MAX_NODES);
    model->dialect = (src_dialect)dialect;
    model->path = pool_text(p, path, strlen(path));
    return model;
}
