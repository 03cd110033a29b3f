/* Constant folding. Data movement and integer arithmetic are done here, since shape arithmetic
 * needs all 64 bits; real arithmetic goes to the graph's hook, which runs the runtime's kernels. */
#include "ir/ops.h"
#include "ir/storage.h"

#include <math.h>
#include <string.h>

static size_t element_size(const ir_tensor *t)
{
    return t->integer ? sizeof(int64_t) : sizeof(float);
}

/* Where each index of one output axis reads: an offset in elements, or -1 for the fill. */
static ptrdiff_t *source_offsets(pool *p, const ir_node *n, const ir_tensor *x, int axis)
{
    int size = n->out[0]->shape.dim[axis], from = n->op == OP_TRANSPOSE ? n->perm[axis] : axis;
    int extent = x->shape.dim[from];
    ptrdiff_t stride = (ptrdiff_t)ir_elements_between(&x->shape, from + 1, x->shape.rank);
    ptrdiff_t *offsets = POOL_NEW(p, ptrdiff_t, size);
    for (int i = 0; i < size; i++) {
        int index = extent == 1 ? 0 : i;
        if (n->op == OP_SLICE)
            index = n->slice.start[axis] + i * n->slice.step[axis];
        else if (n->op == OP_PAD)
            index = ir_pad_source(n->pad.mode, i - n->pad.before[axis], extent);
        else if (n->op == OP_GATHER && axis == n->axis)
            index = ((int)ir_value(n->in[1], (size_t)i) + extent) % extent;
        offsets[i] = index < 0 ? -1 : index * stride;
    }
    return offsets;
}

/* The values of input `x`, at each position of the node's output. */
static void rearrange(pool *p, const ir_node *n, const ir_tensor *x, void *values)
{
    const ir_shape *s = &n->out[0]->shape;
    const ptrdiff_t origin = 0, *offsets[IR_MAX_RANK] = {&origin};
    for (int k = 0; k < s->rank; k++)
        offsets[k] = source_offsets(p, n, x, k);
    int last = MAX(s->rank - 1, 0), width = ir_channels(n->out[0]), at[IR_MAX_RANK] = {0};
    float fill = n->op == OP_PAD ? n->pad.value : 0;
    for (size_t row = 0; row < ir_elements(s); row += (size_t)width) {
        ptrdiff_t base = 0;
        for (int k = 0; k < last && base >= 0; k++)
            base = offsets[k][at[k]] < 0 ? -1 : base + offsets[k][at[k]];
        for (int i = 0; i < width; i++) {
            ptrdiff_t offset = offsets[last][i];
            bool filled = (base | offset) < 0;
            if (x->integer)
                ((int64_t *)values)[row + i] = filled ? ir_truncate(fill) : x->ints[base + offset];
            else
                ((float *)values)[row + i] = filled ? fill : x->reals[base + offset];
        }
        for (int k = last - 1; k >= 0 && ++at[k] == s->dim[k]; k--)
            at[k] = 0;
    }
}

static void concatenate(const ir_node *n, uint8_t *values)
{
    size_t rows = ir_elements_between(&n->out[0]->shape, 0, n->axis);
    for (size_t row = 0; row < rows; row++) {
        for (int i = 0; i < n->in_count; i++) {
            const ir_tensor *x = n->in[i];
            size_t bytes = ir_elements_between(&x->shape, n->axis, x->shape.rank) * element_size(x);
            memcpy(values, (const uint8_t *)x->storage->values + row * bytes, bytes);
            values += bytes;
        }
    }
}

/* A moved constant stays on its grid if the grid's axis survives. */
static void carry_grid(ir_graph *g, const ir_node *n)
{
    const ir_tensor *x = n->in[0];
    ir_tensor *y = n->out[0];
    ir_quant q = x->quant;
    if (n->op == OP_CONCAT || (n->op == OP_PAD && n->pad.value != 0))
        return;
    int axis = q.count > 1 ? -1 : 0;
    size_t stride = q.count > 1 ? ir_elements_between(&x->shape, q.axis + 1, x->shape.rank) : 1;
    size_t step = 1;
    for (int k = 0; axis < 0 && stride && k < y->shape.rank; k++) {
        bool same = n->op == OP_TRANSPOSE ? n->perm[k] == q.axis : k == q.axis;
        step = ir_elements_between(&y->shape, k + 1, y->shape.rank);
        if (n->op == OP_RESHAPE) /* it may become part of a longer axis */
            same = step && stride % step == 0 && step * y->shape.dim[k] % (stride * q.count) == 0;
        axis = same ? k : -1;
    }
    if (axis < 0)
        return;
    if (q.count > 1 && (n->op != OP_RESHAPE || y->shape.dim[axis] != q.count)) {
        const ptrdiff_t *offsets = n->op == OP_RESHAPE ? NULL : source_offsets(g->pool, n, x, axis);
        float *scale = POOL_NEW(g->pool, float, y->shape.dim[axis]);
        int *zero = POOL_NEW(g->pool, int, y->shape.dim[axis]);
        for (int i = 0; i < y->shape.dim[axis]; i++) {
            size_t from = (offsets ? (size_t)MAX(offsets[i], 0) : i * step) / stride % q.count;
            scale[i] = q.scale[from];
            zero[i] = q.zero[from];
        }
        q = (ir_quant){q.type, y->shape.dim[axis], axis, scale, zero, q.pinned};
    }
    y->quant = q;
    y->quant.axis = axis;
}

static void fold_move(pool *scratch, ir_graph *g, const ir_node *n)
{
    ir_tensor *x = n->in[0], *y = n->out[0];
    if (n->op == OP_RESHAPE) {
        y->storage = x->storage;
        y->storage->owners++;
        y->reals = x->reals;
        y->ints = x->ints;
    } else if (n->op == OP_CONCAT) {
        concatenate(n, ir_make_constant(g, y));
    } else {
        rearrange(scratch, n, x, ir_make_constant(g, y));
    }
    carry_grid(g, n);
}

int64_t ir_truncate(double value)
{
    if (fabs(value) < 0x1p63)
        return (int64_t)value;
    return value < 0 ? INT64_MIN : value > 0 ? INT64_MAX : 0;
}

static int64_t integer_binary(ir_graph *g, rt_binary op, int64_t a, int64_t b)
{
    switch (op) {
    case BINARY_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case BINARY_SUB: return (int64_t)((uint64_t)a - (uint64_t)b);
    case BINARY_MUL: return (int64_t)((uint64_t)a * (uint64_t)b);
    case BINARY_DIV:
        if (!b)
            ctx_fail(g->ctx, TIDLC_ERROR_INVALID, "an integer is divided by zero");
        return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
    case BINARY_MIN: return MIN(a, b);
    case BINARY_MAX: return MAX(a, b);
    case BINARY_POW: return ir_truncate(pow((double)a, (double)b));
    case BINARY_EQUAL: return a == b;
    case BINARY_LESS: return a < b;
    default: return a <= b;
    }
}

static void fold_integers(pool *scratch, ir_graph *g, const ir_node *n)
{
    size_t count = ir_elements(&n->out[0]->shape);
    int64_t *x[3] = {0};
    for (int i = 0; i < n->in_count; i++)
        rearrange(scratch, n, n->in[i], x[i] = POOL_NEW(scratch, int64_t, count));
    int64_t *y = ir_make_constant(g, n->out[0]);
    for (size_t i = 0; i < count && x[0] && x[1]; i++)
        y[i] = x[2] ? x[x[0][i] ? 1 : 2][i] : integer_binary(g, n->binary, x[0][i], x[1][i]);
}

static void fold_reals(pool *scratch, ir_graph *g, ir_node *n)
{
    float **values = POOL_NEW(scratch, float *, n->out_count);
    for (int i = 0; i < n->out_count; i++)
        values[i] = POOL_NEW(scratch, float, ir_elements(&n->out[i]->shape));
    if (ir_elements(&n->out[0]->shape))
        g->fold(g, n, values);
    for (int i = 0; i < n->out_count; i++) {
        size_t count = ir_elements(&n->out[i]->shape);
        void *y = ir_make_constant(g, n->out[i]);
        for (size_t k = 0; n->out[i]->integer && k < count; k++)
            ((int64_t *)y)[k] = ir_truncate(values[i][k]);
        if (!n->out[i]->integer)
            memcpy(y, values[i], count * sizeof(float));
    }
}

bool ir_fold(ir_graph *g, ir_node *n)
{
    bool constant = true, integers = n->op == OP_BINARY || n->op == OP_SELECT;
    for (int i = 0; i < n->in_count; i++) {
        constant &= ir_is_constant(n->in[i]);
        integers &= n->in[i]->integer;
    }
    if (n->out_count == 1 && !ir_elements(&n->out[0]->shape))
        return ir_make_constant(g, n->out[0]); /* an empty tensor is known without its inputs */
    bool moves = ir_ops[n->op].flags & OPF_MOVES;
    if (!constant || n->op == OP_DECONV || !(moves || integers || g->fold))
        return false;
    pool *scratch = pool_new(g->pool);
    if (moves)
        fold_move(scratch, g, n);
    else if (integers)
        fold_integers(scratch, g, n);
    else
        fold_reals(scratch, g, n);
    pool_free(scratch);
    return true;
}
