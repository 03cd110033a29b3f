/* A net as an ONNX model: float operators between QuantizeLinear and DequantizeLinear pairs, with
 * the net's own integers and scales. */
#ifndef TIDLC_EXPORT_ONNX_H
#define TIDLC_EXPORT_ONNX_H

#include "export/json.h"

/* Writes the file, and returns a report that says how far TI's importer can take it. `details`
 * gets the same facts. */
char *export_onnx(pool *p, const tidlc_net *net, const char *path, json details);

#endif
