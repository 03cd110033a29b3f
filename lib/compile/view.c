#include "compile/view.h"

#define GOOD_ROW 1024 /* elements: enough to hide a row's fixed costs */

int view_size(const view *v)
{
    return (int)tidlc_type_size(v->quant.type);
}

int view_dim(const view *v, int from_end)
{
    return from_end <= v->shape.rank ? v->shape.dim[v->shape.rank - from_end] : 1;
}

view view_dense(buffer *b, ir_shape shape, ir_quant quant)
{
    view v = {.buffer = b, .shape = shape, .quant = quant};
    for (int k = 0; k < shape.rank; k++)
        v.stride[k] = (ptrdiff_t)ir_elements_between(&shape, k + 1, shape.rank) * view_size(&v);
    return v;
}

int view_unit_axis(const view *v)
{
    for (int k = v->shape.rank - 1; k >= 0; k--)
        if (v->shape.dim[k] > 1 && v->stride[k] == view_size(v))
            return k;
    return v->shape.rank - 1;
}

bool view_is_packed(const view *v)
{
    return view_dim(v, 1) == 1 || v->stride[v->shape.rank - 1] == view_size(v);
}

bool view_same_place(const view *a, const view *b)
{
    bool same = a->buffer == b->buffer && a->offset == b->offset;
    for (int k = 0; k < a->shape.rank; k++)
        same &= a->shape.dim[k] == 1 || a->stride[k] == b->stride[k];
    return same;
}

view view_transposed(view v, const int *perm)
{
    view t = v;
    for (int k = 0; k < v.shape.rank; k++) {
        t.shape.dim[k] = v.shape.dim[perm[k]];
        t.stride[k] = v.stride[perm[k]];
        t.quant.axis = perm[k] == v.quant.axis ? k : t.quant.axis;
    }
    return t;
}

view view_moved(view v, int from, int to)
{
    int perm[IR_MAX_RANK] = {0};
    for (int k = 0, next = 0; k < v.shape.rank; k++) {
        next += next == from;
        perm[k] = k == to ? from : next++;
    }
    return view_transposed(v, perm);
}

view view_sliced(view v, int axis, int start, int size, int step)
{
    v.offset += start * v.stride[axis];
    v.stride[axis] *= size > 1 ? step : 1;
    v.shape.dim[axis] = size;
    return v;
}

view view_expanded(view v, ir_shape shape)
{
    for (int k = 0; k < shape.rank; k++)
        v.stride[k] = v.shape.dim[k] == shape.dim[k] ? v.stride[k] : 0;
    v.shape = shape;
    return v;
}

view view_raised(view v, int rank)
{
    for (; v.shape.rank < rank; v.quant.axis++) {
        v.shape.dim[v.shape.rank] = 1;
        v.stride[v.shape.rank++] = 0;
        int axis = v.quant.axis;
        v = view_moved(v, v.shape.rank - 1, 0);
        v.quant.axis = axis;
    }
    return v;
}

bool view_reshape(view *v, ir_shape shape)
{
    view r = *v;
    r.shape = shape;
    r.quant.axis = -1;
    /* From the last axis on, each new one takes a factor of a run of evenly spaced elements. */
    int from = v->shape.rank;
    ptrdiff_t left = 1, stride = view_size(v);
    for (int k = shape.rank - 1; k >= 0; k--) {
        while (left % shape.dim[k] && from > 0) {
            if (v->shape.dim[--from] == 1)
                continue;
            if (left > 1 && v->stride[from] != stride * left)
                return false;
            stride = left > 1 ? stride : v->stride[from];
            left *= v->shape.dim[from];
        }
        r.stride[k] = stride;
        stride *= shape.dim[k];
        left /= shape.dim[k];
        if (v->quant.count > 1 && v->quant.axis >= 0 && shape.dim[k] == v->quant.count &&
            ir_elements_between(&shape, 0, k) == ir_elements_between(&v->shape, 0, v->quant.axis))
            r.quant.axis = k;
    }
    *v = r;
    return true;
}

static bool can_merge(const view *views, int count, int outer, int inner)
{
    for (const view *v = views; v < views + count; v++)
        if (v->stride[outer] != v->stride[inner] * v->shape.dim[inner])
            return false;
    return true;
}

/* The least factor of `size` that is `least` or more. */
static int factor_from(int size, int least)
{
    int best = size;
    for (int f = 1; (int64_t)f * f <= size; f++) {
        if (size % f == 0 && f >= least)
            return f;
        best = size % f == 0 && size / f >= least ? size / f : best;
    }
    return best;
}

void view_fold(view *views, int count, int kept)
{
    const ir_shape *s = &views->shape;
    /* An image keeps its rows, so that it can be chained. */
    bool image = s->rank == 4 && s->dim[1] > 1 && s->dim[2] > 1 && s->dim[2] * s->dim[3] >= 32;
    int sizes[IR_MAX_RANK + 3] = {0}, n = 0, inner = -1; /* innermost first */
    for (int k = s->rank - 1; k >= 0; k--) {
        bool fixed = k >= s->rank - kept || (image && k < 2);
        while (image && k == 1 && n < 2)
            sizes[n++] = 1;
        if (!fixed && s->dim[k] == 1)
            continue;
        if (!fixed && inner >= 0 && can_merge(views, count, k, inner))
            sizes[n - 1] *= s->dim[k];
        else
            sizes[n++] = s->dim[k];
        inner = fixed ? -1 : k;
    }
    if (n == 1 && !kept) {
        int row = factor_from(sizes[0], GOOD_ROW);
        sizes[n++] = sizes[0] / row;
        sizes[0] = row;
    }
    if (n == 2 && kept < 2) {
        int row = factor_from(sizes[1], GOOD_ROW / sizes[0]);
        sizes[n++] = sizes[1] / row;
        sizes[1] = row;
    }
    ir_shape folded = {MAX(n, 3)};
    for (int k = 0; k < folded.rank; k++)
        folded.dim[folded.rank - 1 - k] = MAX(sizes[k], 1);
    for (view *v = views; v < views + count; v++) {
        if (kept)
            folded.dim[folded.rank - 1] = view_dim(v, 1);
        view_reshape(v, folded);
    }
}
