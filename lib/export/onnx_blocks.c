/* Finds DepthToSpace in the reshape, transpose and reshape that a graph has for it. */
#include "export/onnx_graph.h"

#define LARGEST_BLOCK 16

typedef struct {
    int block;
    bool channel_major;
    bool planar; /* the transpose also leads to NCHW */
} spreading;

/* Whether a transpose puts the elements of the image in the sequence of that DepthToSpace. */
static bool is_spreading(const ir_node *transpose, const ir_shape *image, spreading s)
{
    const ir_shape *from = &transpose->in[0]->shape, *to = &transpose->out[0]->shape;
    int area = s.block * s.block, channels = image->dim[3] / area;
    int height = image->dim[1] * s.block, width = image->dim[2] * s.block;
    size_t strides[IR_MAX_RANK];
    for (int k = 0; k < from->rank; k++)
        strides[k] = ir_elements_between(from, transpose->perm[k] + 1, from->rank);
    for (int i = 0, count = (int)ir_elements(to); i < count; i++) {
        size_t source = 0;
        for (int k = to->rank - 1, rest = i; k >= 0; rest /= to->dim[k--])
            source += (size_t)(rest % to->dim[k]) * strides[k];
        int c = (s.planar ? i / width / height : i) % channels;
        int pixel = (s.planar ? i : i / channels) % (height * width);
        int row = i / channels / width / height * height + pixel / width, column = pixel % width;
        int place = row % s.block * s.block + column % s.block;
        int wanted = (row / s.block * image->dim[2] + column / s.block) * image->dim[3] +
                     (s.channel_major ? c * area + place : place * channels + c);
        if (source != (size_t)wanted)
            return false;
    }
    return true;
}

/* The image that the transpose takes through a reshape, if nothing is rounded on the way. */
static ir_tensor *deep_image(const ir_node *transpose)
{
    const ir_node *split = transpose->in[0]->producer;
    if (!split || split->op != OP_RESHAPE || split->in[0]->shape.rank != 4)
        return NULL;
    for (int i = 0; i < 2; i++) {
        const ir_quant *q = &(i ? transpose : split)->out[0]->quant;
        if (q->count > 1 || (has_grid(q) && !ir_same_quant(q, &split->in[0]->quant)))
            return NULL;
    }
    return split->in[0];
}

bool write_depth_to_space(exporter *e, const ir_node *reshape, value *y)
{
    const ir_node *n = reshape->in[0]->producer;
    ir_tensor *x = n && n->op == OP_TRANSPOSE ? deep_image(n) : NULL;
    for (int i = 0; x && i < 4 * (LARGEST_BLOCK - 1); i++) {
        spreading s = {2 + i / 4, i & 1, i & 2};
        const int *d = x->shape.dim, area = s.block * s.block;
        if (d[3] % area || !is_spreading(n, &x->shape, s))
            continue;
        const char *name =
            onnx_node(e->file, "DepthToSpace", ONNX_INPUTS(operand(e, x, planar_order).name),
                      ONNX_ATTRIBUTES(ONNX_INT("blocksize", s.block),
                                      ONNX_TEXT("mode", s.channel_major ? "CRD" : "DCR")));
        *y = (value){name, TIDLC_F32, IR_SHAPE(d[0], d[1] * s.block, d[2] * s.block, d[3] / area),
                     planar_order};
        if (s.planar)
            *y = (value){name, TIDLC_F32, file_shape(y), own_order};
        *y = rounded(e, *y, n->out[0]->quant);
        return true;
    }
    return false;
}
