/* Either phase through ONNX Runtime's C API, for a model with one float input of a fixed size.
 *
 *   phases PROVIDER MODEL.onnx FOLDER compile|run < FRAMES > RESULTS
 *
 * Frames and results are raw float32. The compile phase takes 20 frames. */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi *ort;

static void check(OrtStatus *status)
{
    if (status) {
        fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
        exit(1);
    }
}

static OrtSession *open_model(OrtEnv *env, const char *model, const char *folder, bool compile)
{
    const char *keys[] = {"artifacts_folder", "compile"}, *values[] = {folder, compile ? "1" : "0"};
    const OrtEpDevice *const *devices;
    size_t count;
    OrtSessionOptions *options;
    OrtSession *session;
    check(ort->GetEpDevices(env, &devices, &count));
    check(ort->CreateSessionOptions(&options));
    for (size_t i = 0; i < count; i++)
        if (!strcmp(ort->EpDevice_EpName(devices[i]), "tidlc"))
            check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, keys,
                                                                values, 2));
    check(ort->CreateSession(env, model, options, &session));
    ort->ReleaseSessionOptions(options);
    return session;
}

static OrtValue *new_input(OrtSession *session, OrtAllocator *allocator)
{
    OrtTypeInfo *type;
    const OrtTensorTypeAndShapeInfo *tensor;
    int64_t dims[8];
    size_t rank;
    OrtValue *input;
    check(ort->SessionGetInputTypeInfo(session, 0, &type));
    check(ort->CastTypeInfoToTensorInfo(type, &tensor));
    check(ort->GetDimensionsCount(tensor, &rank));
    check(ort->GetDimensions(tensor, dims, 8));
    check(ort->CreateTensorAsOrtValue(allocator, dims, rank < 8 ? rank : 8,
                                      ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
    ort->ReleaseTypeInfo(type);
    return input;
}

static void run_frames(OrtSession *session)
{
    OrtAllocator *allocator;
    char *names[2];
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    check(ort->SessionGetInputName(session, 0, allocator, &names[0]));
    check(ort->SessionGetOutputName(session, 0, allocator, &names[1]));
    OrtValue *input = new_input(session, allocator), *output = NULL;
    void *frame, *result;
    size_t frame_bytes, result_bytes;
    check(ort->GetTensorMutableData(input, &frame));
    check(ort->GetTensorSizeInBytes(input, &frame_bytes));
    while (fread(frame, frame_bytes, 1, stdin) == 1) {
        check(ort->Run(session, NULL, (const char *[]){names[0]}, (const OrtValue *[]){input}, 1,
                       (const char *[]){names[1]}, 1, &output));
        check(ort->GetTensorMutableData(output, &result));
        check(ort->GetTensorSizeInBytes(output, &result_bytes));
        fwrite(result, result_bytes, 1, stdout);
    }
    ort->ReleaseValue(input);
    ort->ReleaseValue(output);
    check(ort->AllocatorFree(allocator, names[0]));
    check(ort->AllocatorFree(allocator, names[1]));
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fprintf(stderr, "usage: %s PROVIDER MODEL.onnx FOLDER compile|run\n", argv[0]);
        return 2;
    }
    OrtEnv *env;
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "phases", &env));
    check(ort->RegisterExecutionProviderLibrary(env, "tidlc", argv[1]));
    OrtSession *session = open_model(env, argv[2], argv[3], !strcmp(argv[4], "compile"));
    run_frames(session);
    ort->ReleaseSession(session);
    ort->ReleaseEnv(env);
    return 0;
}
