/* From the bytes of an ONNX file to a source model. */
#ifndef TIDLC_FRONTENDS_ONNX_READER_H
#define TIDLC_FRONTENDS_ONNX_READER_H

#include "base/map.h"
#include "frontends/frontend.h"
#include "wire/protobuf.h"

/* Local functions are inlined. The branches of an If join the main graph, and their results become
 * its inputs: the condition, then those of the `then` branch, then those of the `else` branch. */
src_model *onnx_read(pool *p, const model_files *files);

/* TIDLC_F32 and so on for one of ONNX's data types; -1 for one that we do not have. */
int onnx_element_type(int64_t data_type);

typedef struct {
    pool *pool;
    const char *path; /* of the model */
    map external;     /* the bytes of each weights file, by the name that the model gives it */
} onnx_storage;

/* One value of a field of TensorProtos, or of ValueInfoProtos. */
src_tensor onnx_read_constant(onnx_storage *s, pb_callback_t field, int index);
src_tensor onnx_read_description(pb_callback_t field, int index);

#endif
