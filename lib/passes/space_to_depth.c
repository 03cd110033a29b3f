/* A convolution of an image whose blocks of pixels were stacked as channels, as by YOLOX's Focus,
 * is a convolution of the image itself with a larger kernel and stride. */
#include "passes/rules.h"

typedef struct {
    ir_tensor *image;
    int block[2];
    int *offset; /* of each stacked channel from its block's first element, in the image */
} stacking;

static bool is_tiled_by(stacking *s, const ir_shape *deep)
{
    const ir_shape *image = &s->image->shape;
    if (image->rank != 4 || image->dim[0] != deep->dim[0])
        return false;
    for (int k = 0; k < 2; k++) {
        s->block[k] = image->dim[1 + k] / deep->dim[1 + k];
        if (image->dim[1 + k] % deep->dim[1 + k])
            return false;
    }
    return s->block[0] * s->block[1] > 1 && ir_elements(image) == ir_elements(deep);
}

/* A concatenation of strided slices. */
static bool match_slices(const ir_node *concat, stacking *s)
{
    const ir_shape *deep = &concat->out[0]->shape;
    for (int i = 0, filled = 0; i < concat->in_count; i++) {
        const ir_node *n = rw_from(concat->in[i], OP_SLICE);
        if (!n || concat->axis != 3 || (i && n->in[0] != s->image))
            return false;
        s->image = n->in[0];
        if (!is_tiled_by(s, deep) || n->slice.start[0])
            return false;
        const int *start = n->slice.start, *d = s->image->shape.dim;
        for (int k = 0; k < 2; k++)
            if (start[1 + k] >= s->block[k] ||
                (deep->dim[1 + k] > 1 && n->slice.step[1 + k] != s->block[k]))
                return false;
        for (int c = 0; c < n->slice.size[3]; c++)
            s->offset[filled++] =
                (start[1] * d[2] + start[2]) * d[3] + start[3] + c * n->slice.step[3];
    }
    return true;
}

/* The index in a transpose's input of element `index` of its output. */
static int source_index(const ir_node *n, int index)
{
    const ir_shape *from = &n->in[0]->shape;
    int source = 0;
    for (int k = from->rank - 1; k >= 0; k--) {
        int axis = n->perm[k];
        source += index % from->dim[axis] * (int)ir_elements_between(from, axis + 1, from->rank);
        index /= from->dim[axis];
    }
    return source;
}

/* A transpose between reshapes. */
static bool match_transpose(const ir_node *n, const ir_shape *deep, stacking *s)
{
    s->image = rw_unshaped(n->in[0]);
    if (!is_tiled_by(s, deep))
        return false;
    /* The axes that are not channels must be the batch, the row and the column of blocks. */
    const int *d = s->image->shape.dim, *got = n->out[0]->shape.dim;
    int strides[] = {d[1] * d[2] * d[3], s->block[0] * d[2] * d[3], s->block[1] * d[3]};
    for (int k = 0, axis = 0; k < 3; k++) {
        if (deep->dim[k] == 1)
            continue;
        while (got[axis] == 1)
            axis++;
        if (got[axis++] != deep->dim[k] ||
            source_index(n, (int)ir_elements_between(deep, k + 1, 4)) != strides[k])
            return false;
    }
    for (int c = 0; c < deep->dim[3]; c++) {
        s->offset[c] = source_index(n, c);
        if (s->offset[c] / (d[2] * d[3]) >= s->block[0] ||
            s->offset[c] / d[3] % d[2] >= s->block[1])
            return false;
    }
    return true;
}

bool fold_space_to_depth(rewriter *r, ir_node *n)
{
    const ir_shape *deep = &n->in[0]->shape;
    if (n->op != OP_CONV || deep->rank != 4 || n->conv.groups > 1 || n->conv.pad_value)
        return false;
    const ir_node *concat = rw_from(n->in[0], OP_CONCAT);
    const ir_node *transpose = rw_from(rw_unshaped(n->in[0]), OP_TRANSPOSE);
    if (!concat && !transpose)
        return false;
    stacking s = {.offset = POOL_NEW(r->scratch, int, deep->dim[3])};
    if (!(concat ? match_slices(concat, &s) : match_transpose(transpose, deep, &s)))
        return false;

    ir_window old = n->conv.window, w = old;
    for (int k = 0; k < 2; k++) {
        int largest = MAX(MAX(w.kernel[k], w.stride[k]), MAX(w.pad_before[k], w.pad_after[k]));
        if (w.dilation[k] != 1 || largest > IR_MAX_WINDOW / s.block[k])
            return false;
        w.kernel[k] *= s.block[k];
        w.stride[k] *= s.block[k];
        w.pad_before[k] *= s.block[k];
        w.pad_after[k] *= s.block[k];
    }
    int rows = n->in[1]->shape.dim[0], width = s.image->shape.dim[2], depth = ir_channels(s.image);
    float *values;
    ir_tensor *weights =
        rw_new_weights(r, n->in[1], IR_SHAPE(rows, w.kernel[0], w.kernel[1], depth), NULL, &values);
    bool *taken = POOL_NEW(r->scratch, bool, deep->dim[3]);
    for (int c = 0; c < deep->dim[3]; c++) {
        int dy = s.offset[c] / depth / width, dx = s.offset[c] / depth % width,
            channel = s.offset[c] % depth;
        bool *seen = &taken[(dy * s.block[1] + dx) * depth + channel];
        if (*seen)
            return false;
        *seen = true;
        for (int tap = 0; tap < rows * old.kernel[0] * old.kernel[1]; tap++) {
            int y = tap / old.kernel[1] * s.block[0] + dy,
                x = tap % old.kernel[1] * s.block[1] + dx;
            values[(y * w.kernel[1] + x) * depth + channel] =
                n->in[1]->reals[tap * deep->dim[3] + c];
        }
    }
    n->conv.window = w;
    rw_set_input(r, n, 1, weights);
    return rw_set_input(r, n, 0, s.image);
}
