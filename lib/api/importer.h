/* The importer's state. importer.c has its calls, import.c the steps, and save.c the files. */
#ifndef TIDLC_API_IMPORTER_H
#define TIDLC_API_IMPORTER_H

#include "api/handle.h"
#include "base/options.h"
#include "export/summary.h"
#include "frontends/frontend.h"

typedef struct {
    int type;
    uint8_t *data;
    size_t size;
} added_frames;

typedef struct {
    options *options; /* as they were then */
    ir_graph *graph;
    const char *quant_params; /* for quantParamsPrototxtFile, or NULL */
    import_summary summary;
} import_result;

struct tidlc_importer {
    handle h;
    options *options;
    bool has_config;
    int threads;
    model_files in_memory; /* no path: the model is a file */
    pool *memory_pool;
    const src_model *parsed; /* read ahead by tidlc_importer_load_model, or NULL */
    pool *parsed_pool;
    added_frames *frames; /* by input */
    int frame_inputs;
    import_result result;
    pool *result_pool;
    bool current; /* nothing has changed since the result was made */
};

/* The import. It uses up the call's scratch pool. */
void import_run(tidlc_importer *imp);

/* The data that inData and its keys name. */
dataset *import_open_data(pool *p, const options *o, int input_count);

/* evaluate.c: postProcType. The check takes the translated graph; the rest takes the result, and
 * adds to its summary. */
void import_check_post_processing(const ir_graph *g, const options *o);
void import_post_process(tidlc_importer *imp, const char *net_path);

#endif
