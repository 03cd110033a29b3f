/* Lowers the operators that move data: to views where strides can say it, else to table lookups. */
#include "compile/lower.h"

#include "ir/ops.h"

/* The input channel that an output channel holds, or -1 for none of this input's. */
static int source_channel(const ir_node *n, int start, int channel)
{
    int last = n->out[0]->shape.rank - 1, size = ir_channels(n->in[0]);
    if (n->op == OP_SLICE)
        return n->slice.start[last] + channel * n->slice.step[last];
    if (n->op == OP_PAD)
        return ir_pad_source(n->pad.mode, channel - n->pad.before[last], size);
    if (n->op == OP_GATHER && n->axis == last)
        return ((int)ir_value(n->in[1], (size_t)channel) + size) % size;
    return n->op == OP_CONCAT && n->axis == last ? channel - start
           : n->op == OP_EXPAND && size == 1     ? 0
                                                 : channel;
}

bool moves_unchanged(compiler *c, const ir_node *n, int input)
{
    const ir_tensor *x = n->in[input], *y = n->out[0];
    ir_quant a = storage_of(c, x), b = storage_of(c, y);
    int last = y->shape.rank - 1, from = ir_channels(x), to = ir_channels(y), start = 0;
    if (a.type != b.type || (a.count <= 1 && b.count <= 1))
        return same_storage(c, &a, &b);
    if (gain_of(c, &a) || gain_of(c, &b) || (n->op == OP_TRANSPOSE && n->perm[last] != last) ||
        (n->op == OP_GATHER && n->axis == last && !ir_is_constant(n->in[1])))
        return false;
    for (int i = 0; i < input; i++)
        start += ir_channels(n->in[i]);
    /* After a reshape the pairs repeat with the least common multiple of the channel counts. */
    for (int k = 0; k < to || (n->op == OP_RESHAPE && (k % to || k % from)); k++) {
        int i = n->op == OP_RESHAPE ? k % from : source_channel(n, start, k);
        if (i >= 0 && i < from &&
            (scale_at(&a, i) != scale_at(&b, k % to) || zero_at(&a, i) != zero_at(&b, k % to)))
            return false;
    }
    return true;
}

/* The input in a storage that survives the move; and in *after, the storage that the result has. */
static view carried(compiler *c, const ir_node *n, ir_quant *after)
{
    view x = view_of(c, n->in[0]);
    *after = storage_of(c, n->out[0]);
    if (moves_unchanged(c, n, 0))
        return x;
    bool fills = n->op == OP_PAD || n->op == OP_RESIZE;
    bool grows = ir_elements(&n->out[0]->shape) > ir_elements(&x.shape);
    if (x.quant.count <= 1 && !fills && !(grows && after->count <= 1))
        *after = x.quant;
    else if (after->count > 1)
        *after = float_storage;
    return stored_as(c, x, *after);
}

static void deliver(compiler *c, const ir_tensor *t, view v)
{
    ir_quant q = storage_of(c, t);
    const view *home = c->homes[t->id];
    if (same_storage(c, &v.quant, &q)) {
        set_view(c, t, v);
    } else { /* a conversion can write any home */
        set_view(c, t, home ? *home : fresh_view(c, t->shape, q));
        convert(c, v, view_of(c, t));
    }
}

static view reshape_values(compiler *c, const ir_node *n, view x)
{
    const view *home = c->homes[n->out[0]->id];
    ir_quant q = storage_of(c, n->out[0]);
    view y = x, target = home ? *home : x;
    if (view_reshape(&y, n->shape))
        return y;
    if (!home || !moves_unchanged(c, n, 0) || !view_reshape(&target, x.shape))
        target = y = fresh_view(c, x.shape, q.type == x.quant.type ? q : x.quant);
    else
        y = *home;
    target.quant = x.quant;
    convert(c, x, target);
    view_reshape(&y, n->shape);
    return y;
}

/* Each of them would otherwise make a packed copy of its own. */
static bool has_packed_readers(const ir_tensor *t)
{
    int count = 0;
    IR_FOR_EACH_USE(t, u)
        count += !(ir_ops[u->node->op].flags & OPF_MOVES) && u->node->op != OP_MATMUL;
    return count > 1;
}

void lower_view(compiler *c, const ir_node *n)
{
    if (n->op == OP_TRANSPOSE) { /* a grid follows its axis */
        deliver(c, n->out[0], view_transposed(view_of(c, n->in[0]), n->perm));
        if (has_packed_readers(n->out[0]))
            set_view(c, n->out[0], packed(c, view_of(c, n->out[0])));
        return;
    }
    ir_quant after;
    view v = carried(c, n, &after);
    if (n->op == OP_RESHAPE)
        v = reshape_values(c, n, v);
    else if (n->op == OP_EXPAND)
        v = view_expanded(v, n->shape);
    for (int k = 0; n->op == OP_SLICE && k < v.shape.rank; k++)
        v = view_sliced(v, k, n->slice.start[k], n->slice.size[k], n->slice.step[k]);
    v.quant = after;
    deliver(c, n->out[0], v);
}

view concat_part(view whole, const ir_node *n, int input, int start)
{
    int size = n->in[input]->shape.dim[n->axis];
    view part = view_sliced(whole, n->axis, start, size, 1);
    if (part.quant.count > 1 && part.quant.axis == n->axis) {
        part.quant.count = size;
        part.quant.scale += start;
        part.quant.zero += start;
    }
    return part;
}

void lower_concat(compiler *c, const ir_node *n)
{
    view whole = *c->homes[n->out[0]->id];
    for (int i = 0, start = 0; i < n->in_count; start += n->in[i++]->shape.dim[n->axis]) {
        view part = concat_part(whole, n, i, start);
        bool constant = n->in[i]->reals && part.quant.count && !gain_of(c, &part.quant);
        convert(c, constant ? constant_view(c, n->in[i], part.quant) : view_of(c, n->in[i]), part);
    }
    set_view(c, n->out[0], whole);
}

/* The source index for each output index of an axis, or NULL if the axis stays as it is. */
static const int *index_table(compiler *c, const ir_node *n, int axis)
{
    int size = n->out[0]->shape.dim[axis], extent = n->in[0]->shape.dim[axis];
    if (n->op == OP_RESIZE)
        return axis == 1 || axis == 2 ? n->resize.axis[axis - 1].index : NULL;
    if (n->op == OP_PAD ? size == extent : axis != n->axis)
        return NULL;
    int *table = POOL_NEW(c->pool, int, size);
    for (int i = 0; i < size; i++)
        table[i] = n->op == OP_PAD ? ir_pad_source(n->pad.mode, i - n->pad.before[axis], extent)
                                   : ((int)ir_value(n->in[1], (size_t)i) + extent) % extent;
    return table;
}

/* `tables` are for the views' last three axes. */
static void emit_remap(compiler *c, const view *pair, const int *const *tables, float fill)
{
    rt_remap params = {0};
    int channels = view_dim(&pair[1], 1);
    for (int i = 0; i < 3; i++)
        if (tables[i])
            params.index[i] =
                writer_copy(&c->writer, tables[i], (size_t)view_dim(&pair[1], 3 - i), 4);
    float *pixel = POOL_NEW(c->pool, float, channels);
    for (int i = 0; i < channels; i++)
        pixel[i] = fill;
    store_reals(&pair[1].quant, pixel,
                writer_add(&c->writer, (size_t)channels, (size_t)view_size(pair), &params.fill),
                channels);
    emit(c, RT_REMAP, pair, 1, 1, 0, &params, sizeof params)->rows =
        (row_map){.table = tables[0], .taps = 1};
}

/* OP_PAD, OP_GATHER with constant indices, and OP_RESIZE with one tap. The first layer does the
 * last three axes, and one more does each other axis. */
void lower_remap(compiler *c, const ir_node *n)
{
    ir_quant after;
    const ir_tensor *y = n->out[0];
    int rank = MAX(y->shape.rank, 3), extra = rank - y->shape.rank, passes = 0;
    view v = view_raised(packed(c, carried(c, n, &after)), rank);
    ir_quant own = storage_of(c, y);
    const int *tables[IR_MAX_RANK] = {0};
    for (int k = extra; k < rank; k++)
        if ((tables[k] = index_table(c, n, k - extra)) != NULL)
            passes |= 1 << MIN(k, rank - 3);
    float fill = n->op == OP_PAD ? n->pad.value : n->op == OP_RESIZE ? n->resize.fill : 0;
    for (int axis = rank - 3; axis >= 0; axis--) {
        if (!(passes >> axis & 1))
            continue;
        passes &= ~(1 << axis);
        ir_shape shape = y->shape;
        for (int k = 0; k < axis - extra; k++)
            shape.dim[k] = n->in[0]->shape.dim[k];
        view out =
            view_raised(!passes && same_storage(c, &after, &own) ? result_view(c, y)
                                                                 : fresh_view(c, shape, after),
                        rank);
        view pair[] = {view_moved(v, axis, rank - 3), view_moved(out, axis, rank - 3)};
        emit_remap(c, pair,
                   axis == rank - 3 ? tables + axis : (const int *[]){tables[axis], NULL, NULL},
                   fill);
        v = out;
    }
    view_reshape(&v, y->shape);
    v.quant = after;
    deliver(c, y, v);
}

void lower_gather(compiler *c, const ir_node *n)
{
    if (ir_is_constant(n->in[1])) {
        lower_remap(c, n);
        return;
    }
    ir_quant after;
    view x = carried(c, n, &after);
    const ir_shape *s = &n->in[0]->shape;
    ir_shape flat = IR_SHAPE((int)ir_elements_between(s, 0, n->axis), s->dim[n->axis],
                             (int)ir_elements_between(s, n->axis + 1, s->rank));
    x.quant.count = MIN(x.quant.count, 1); /* only stored values move */
    view views[3] = {packed(c, reshaped(c, x, flat)),
                     packed(c, stored_as(c, view_of(c, n->in[1]), float_storage))};
    flat.dim[1] = n->in[1]->shape.dim[0];
    views[2] = fresh_view(c, flat, after);
    emit(c, RT_GATHER, views, 2, 1, 0, NULL, 0)->split = RT_SPLIT_NOTHING;
    deliver(c, n->out[0], view_dense(views[2].buffer, n->out[0]->shape, after));
}
