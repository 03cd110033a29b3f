/* Reads and writes protobuf messages through nanopb, one level at a time.
 *
 * Scalars and optional messages arrive in nanopb's struct. Every other field (strings, bytes,
 * anything repeated) is a pb_callback_t there, whose values these functions hand out:
 *
 *     onnx_ModelProto model;
 *     proto_read(p, bytes, path, onnx_ModelProto_fields, &model);
 *     for (int i = 0; i < proto_count(model.opset_import); i++) {
 *         onnx_OperatorSetIdProto set;
 *         proto_child(model.opset_import, i, onnx_OperatorSetIdProto_fields, &set);
 *         use(proto_text(set.domain, -1), set.version);
 *     }
 *
 * A schema may have no oneof and no max_count, and declares a message that would contain itself as
 * repeated. Index -1 is the last value, which is the one that counts in an optional field. Results
 * point into the file's bytes or belong to the pool. */
#ifndef TIDLC_WIRE_PROTOBUF_H
#define TIDLC_WIRE_PROTOBUF_H

#include "base/pool.h"

#include <pb.h>

#define PROTO_MAX_ITEMS (1 << 20) /* messages or strings in one field */
#define PROTO_MAX_DEPTH 64        /* of proto_child within proto_child */

/* These two fail with TIDLC_ERROR_INVALID, naming `path`, on damage or too deep a nesting. */
void proto_read(pool *p, span bytes, const char *path, const pb_msgdesc_t *fields, void *message);
void proto_child(pb_callback_t field, int index, const pb_msgdesc_t *fields, void *message);

int proto_count(pb_callback_t field); /* of values, packed or not */

/* Of a string, bytes or message field. */
span proto_bytes(pb_callback_t field, int index);       /* not copied; empty when absent */
const char *proto_text(pb_callback_t field, int index); /* terminated; "" when absent */
const char **proto_texts(pb_callback_t field);          /* all of them */

/* Of a repeated integer, enum or bool field. Negative int32 values are sign-extended. */
const int64_t *proto_ints(pb_callback_t field);

/* Of a repeated float, double or fixed field: little-endian, unaligned, and not copied if the
 * values were packed. */
span proto_fixed(pb_callback_t field);
const float *proto_floats(pb_callback_t field); /* an aligned copy of a float field */

/* Writing starts from a zeroed struct. These append a value to a field of it, without copying the
 * bytes; a child message is added as what proto_write made of it. */
void proto_add_int(pool *p, pb_callback_t *field, int64_t value);
void proto_add_bytes(pool *p, pb_callback_t *field, span value);
void proto_add_text(pool *p, pb_callback_t *field, const char *value);
span proto_write(pool *p, const pb_msgdesc_t *fields, const void *message);

#endif
