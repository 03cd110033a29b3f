/* From a .tflite file to a source model. */
#ifndef TIDLC_FRONTENDS_TFLITE_READER_H
#define TIDLC_FRONTENDS_TFLITE_READER_H

#include "frontends/frontend.h"
#include "wire/flatbuffers.h"

src_model *tflite_read(pool *p, const model_files *files);

/* Replaces the stored values of a sparse constant, of `width` bytes each, by all its values. */
void tflite_densify(src_tensor *tensor, size_t width, fb_table sparsity);

#endif
