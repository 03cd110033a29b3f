#include "compile/lower.h"

void lower_detection(compiler *c, const ir_node *n)
{
    ctx_fail(c->g->ctx, TIDLC_ERROR_UNSUPPORTED, "\"%s\" cannot be compiled yet", ir_node_name(n));
}
