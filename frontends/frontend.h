/* From a model file to a graph. */
#ifndef TIDLC_FRONTENDS_FRONTEND_H
#define TIDLC_FRONTENDS_FRONTEND_H

#include "base/options.h"
#include "frontends/source.h"

typedef struct {
    int dialect;             /* a src_dialect, or -1 to tell from the path's extension */
    const char *path;        /* names the model in messages, and locates external weights */
    span bytes;              /* must outlive the result */
    const char *params_path; /* Caffe's weights */
    span params;
} model_files;

/* Fails, saying how to export it, if the path names a folder such as a SavedModel. */
void frontend_require_file(pool *p, const char *path);

src_model *frontend_read(pool *p, const model_files *files);

/* Fills an empty graph, whose fold hook is set. Honours the keys that size the inputs, cut the
 * model and add a detection layer. Ports are the model's own: real-valued, with source_type and
 * layout set; where the model's port is quantized, its tensor is pinned with the port's own type.
 * A node that cannot be translated becomes an OP_UNSUPPORTED. The graph copies all that it keeps.
 */
void frontend_translate(ir_graph *g, const src_model *model, const options *o);

/* Fails, listing them all, if the graph has unsupported nodes. */
void frontend_require_supported(const ir_graph *g, const src_model *model);

#endif
