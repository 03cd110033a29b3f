#include "quantize/latency.h"

#include "ir/ops.h"

#define NS_A_NODE 300
#define NS_A_BYTE 0.012

/* For 8 bits, 16 bits and float. */
static const struct {
    double dense, depthwise; /* a multiply-add */
    double result;           /* an output value */
} speeds[3] = {{0.0028, 0.012, 0.04}, {0.0058, 0.024, 0.1}, {0.011, 0.024, 0.06}};

double estimate_latency(const ir_node *n, int weight_bits)
{
    double bytes = 0, results = 0;
    bool narrow = true;
    for (int i = 0; i < n->in_count + n->out_count; i++) {
        bool read = i < n->in_count;
        const ir_tensor *t = read ? n->in[i] : n->out[i - n->in_count];
        double elements = (double)ir_elements(&t->shape);
        if (ir_is_constant(t))
            continue;
        bytes += elements * (double)tidlc_type_size(t->quant.type);
        results += read ? 0 : elements;
        narrow &= t->quant.type == TIDLC_U8;
    }
    if (n->op == OP_RESHAPE)
        return 0;
    double time = NS_A_NODE + bytes * NS_A_BYTE;
    if (ir_ops[n->op].flags & OPF_MOVES)
        return time;
    int kind = !narrow;
    if (n->op == OP_CONV)
        kind = !weight_bits ? 2 : weight_bits > 8;
    if (n->op == OP_MATMUL)
        kind = n->in[0]->quant.type == TIDLC_U8 && n->in[1]->quant.type == TIDLC_U8 ? 0 : 2;
    bool depthwise = n->op == OP_CONV && ir_is_depthwise(n);
    time += (double)ir_macs(n) * (depthwise ? speeds[kind].depthwise : speeds[kind].dense);
    if (n->op == OP_CONV)
        time += (double)ir_elements(&n->in[1]->shape) * (1 << kind) * NS_A_BYTE;
    return time + results * speeds[kind ? kind : !narrow].result;
}
