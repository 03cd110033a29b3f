/* TFLite's operators, and how their options become a source node's attributes.
 * Attributes have the names of the schema's fields, and an enumeration's value is its name, so that
 * a node may come from a file or from the interpreter's structures. */
#ifndef TIDLC_FRONTENDS_TFLITE_SCHEMA_H
#define TIDLC_FRONTENDS_TFLITE_SCHEMA_H

#include "frontends/source.h"

enum { TFLITE_CUSTOM = 32 };

typedef enum {
    SLOT_IGNORED, /* implied by the tensors, or only a choice of kernel */
    SLOT_RETIRED, /* only files have its slot */
    SLOT_BYTE,    /* or a boolean */
    SLOT_INT,
    SLOT_REAL,
    SLOT_INTS
} tflite_field_kind;

typedef struct {
    const char *name;
    tflite_field_kind kind;
    int absent;                 /* the schema's default */
    const char *const *choices; /* an enumeration's names, ending with NULL */
} tflite_field;

typedef struct {
    int code;                   /* in BuiltinOperator */
    int tag;                    /* in the BuiltinOptions union */
    const tflite_field *fields; /* by slot, ending with a NULL name */
} tflite_options;

const char *tflite_operator_name(pool *p, int64_t code);
const tflite_options *tflite_operator_options(int64_t code); /* NULL if it has none that we read */

/* The attribute for a SLOT_BYTE or SLOT_INT field, from the value that a file would hold. */
src_attr tflite_integer_option(pool *p, const tflite_field *field, int64_t value);

/* Sets the type and attributes of a builtin operator, from the interpreter's builtin_data. */
void tflite_parsed_operator(pool *p, src_node *node, int code, const void *data);

/* Sets the type, domain and attributes of a custom operator. `where` names it in a failure. */
void tflite_custom_operator(pool *p, src_node *node, const char *code, span bytes,
                            const char *where);

#endif
