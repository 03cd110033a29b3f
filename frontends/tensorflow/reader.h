/* From a frozen GraphDef to a source model. A node's first output has the node's name, and the
 * others add ":1" and so on. */
#ifndef TIDLC_FRONTENDS_TENSORFLOW_READER_H
#define TIDLC_FRONTENDS_TENSORFLOW_READER_H

#include "frontends/frontend.h"
#include "wire/tensorflow.pb.h"

src_model *tf_read(pool *p, const model_files *files);

/* What the reader's parts share. */

typedef struct {
    pool *pool;
    const char *path;
    size_t allowance; /* bytes that short forms and function calls may still expand to */
    int producer;     /* the graph's version */
} tf_file;

_Noreturn void tf_invalid(const tf_file *f, const char *format, ...) PRINTF_LIKE(2, 3);
void tf_spend(tf_file *f, size_t bytes); /* fails past the allowance */

/* A type becomes its TIDLC_ number, a function its name, and a shape a tensor without values. */
src_attr tf_read_attr(tf_file *f, const char *node, const tf_AttrEntry *entry);
const src_attr *tf_find_attr(const src_node *node, const char *name);
int64_t tf_int_attr(const src_node *node, const char *name, int64_t absent);

/* Takes every node of the graph, with its inputs as the file has them and no outputs. Drops control
 * inputs and the branches that a constant condition rules out, and finds the tensors and ports. */
src_model *tf_link(tf_file *f, src_node *nodes, int count);

#endif
