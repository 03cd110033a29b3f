/* The tensors of an ONNX export: their order of axes, their types and their roundings. */
#include "export/onnx_graph.h"
#include "ir/build.h"

#include <math.h>

const axis_order own_order = {{0, 1, 2, 3, 4, 5, 6, 7}}, planar_order = {{0, 3, 1, 2}};

bool has_grid(const ir_quant *q)
{
    return q->count && q->type <= TIDLC_S16;
}

void deviate(exporter *e, const char *reason)
{
    if (!e->deviations[e->node->id])
        e->deviations[e->node->id] = reason;
}

int file_axis(const value *v, int axis)
{
    int k = 0;
    while (k < v->shape.rank - 1 && v->order.axis[k] != axis)
        k++;
    return k;
}

void file_list(const value *v, const int *list, int *ordered)
{
    for (int k = 0; k < v->shape.rank; k++)
        ordered[k] = list[v->order.axis[k]];
}

ir_shape file_shape(const value *v)
{
    ir_shape shape = {v->shape.rank};
    file_list(v, v->shape.dim, shape.dim);
    return shape;
}

value result_like(value like, const char *name)
{
    return (value){name, TIDLC_F32, like.shape, like.order};
}

value converted(exporter *e, value v, int type)
{
    if (v.type == type)
        return v;
    v = result_like(v, onnx_node(e->file, "Cast", ONNX_INPUTS(v.name),
                                 ONNX_ATTRIBUTES(ONNX_INT("to", onnx_data_type(type)))));
    v.type = type;
    return v;
}

/* The grid as the file states it: unsigned with the middle for zero becomes signed. */
static ir_quant stated_grid(exporter *e, ir_quant grid)
{
    bool centred = grid.type == TIDLC_U8;
    for (int c = 0; c < grid.count; c++)
        centred &= grid.zero[c] == 128;
    if (centred) {
        grid.type = TIDLC_S8;
        grid.zero = POOL_NEW(e->file->pool, int, grid.count);
    }
    return grid;
}

/* The scale and the zero point of a QuantizeLinear or a DequantizeLinear. */
static void write_grid(exporter *e, const ir_quant *grid, const char **names)
{
    ir_shape shape = {grid->count > 1, {grid->count}};
    names[0] = onnx_reals(e->file, shape, grid->scale);
    names[1] = onnx_integers(e->file, grid->type, shape, grid->zero);
    e->wide |= tidlc_type_size(grid->type) == 2;
}

static const char *grid_node(exporter *e, const char *type, const char *x, const ir_quant *grid,
                             const char *const *names)
{
    return onnx_node(e->file, type, ONNX_INPUTS(x, names[0], names[1]),
                     grid->count > 1 ? ONNX_ATTRIBUTES(ONNX_INT("axis", grid->axis)) : NULL);
}

const char *dequantized(exporter *e, const char *stored, ir_quant grid)
{
    const char *names[2];
    write_grid(e, &grid, names);
    return grid_node(e, "DequantizeLinear", stored, &grid, names);
}

static const char *along(exporter *e, const value *v, int axis, const float *values)
{
    value list = *v;
    for (int k = 0; k < list.shape.rank; k++)
        list.shape.dim[k] = k == axis ? list.shape.dim[k] : 1;
    return onnx_reals(e->file, file_shape(&list), values);
}

/* The grid of a pair that has an axis. ONNX Runtime fuses an operator with such pairs around it and
 * then cannot run it, so their scales are a Div before and a Mul after. */
static ir_quant steps_grid(exporter *e, const value *v)
{
    ir_quant grid = v->grid;
    float *ones = POOL_NEW(e->file->pool, float, grid.count);
    for (int c = 0; c < grid.count; c++)
        ones[c] = 1;
    grid.scale = ones;
    grid.axis = file_axis(v, grid.axis);
    return grid;
}

const char *in_steps(exporter *e, const value *v)
{
    return v->stored ? dequantized(e, v->stored, steps_grid(e, v))
                     : NODE("Div", v->name, along(e, v, v->grid.axis, v->grid.scale));
}

static const char *from_steps(exporter *e, const value *v)
{
    return NODE("Mul", in_steps(e, v), along(e, v, v->grid.axis, v->grid.scale));
}

value rounded(exporter *e, value v, ir_quant grid)
{
    if (!has_grid(&grid))
        return v;
    grid = stated_grid(e, grid);
    if (v.stored && ir_same_quant(&v.grid, &grid) && (grid.count == 1 || v.grid.axis == grid.axis))
        return v;
    v = converted(e, v, TIDLC_F32);
    v.grid = grid;
    v.stored = NULL;
    const char *names[2], *x = grid.count > 1 ? in_steps(e, &v) : v.name;
    grid = grid.count > 1 ? steps_grid(e, &v) : grid;
    write_grid(e, &grid, names);
    v.stored = grid_node(e, "QuantizeLinear", x, &grid, names);
    v.name = grid.count > 1 ? from_steps(e, &v)
                            : grid_node(e, "DequantizeLinear", v.stored, &grid, names);
    return v;
}

/* Whether the elements lie in the same sequence in both orders. */
static bool is_same_sequence(const value *v, axis_order order)
{
    for (int i = 0, k = 0; i < v->shape.rank; i++) {
        if (v->shape.dim[order.axis[i]] == 1)
            continue;
        while (v->shape.dim[v->order.axis[k]] == 1)
            k++;
        if (v->order.axis[k++] != order.axis[i])
            return false;
    }
    return true;
}

/* Makes `to` from `from` by a Transpose, or without `perm` by a Reshape. The move gets a pair of
 * its own, as runtimes expect; but one with an axis lies around it. */
static value moved(exporter *e, value from, value to, const int *perm)
{
    ir_shape had = file_shape(&from), shape = file_shape(&to);
    if (!perm && ir_same_shape(&had, &shape))
        return to;
    bool inside = to.stored && to.grid.count > 1;
    const char *x = inside ? from.stored : from.name;
    to.name = perm ? onnx_node(e->file, "Transpose", ONNX_INPUTS(x),
                               ONNX_ATTRIBUTES(ONNX_INTS("perm", perm, shape.rank)))
                   : NODE("Reshape", x, onnx_list(e->file, shape.dim, shape.rank));
    if (inside) {
        to.stored = to.name;
        to.name = from_steps(e, &to);
    } else if (to.stored) {
        to.stored = NULL;
        to = rounded(e, to, to.grid);
    }
    return to;
}

value reordered(exporter *e, value v, axis_order order)
{
    value to = v;
    to.order = order;
    int perm[IR_MAX_RANK];
    text key = {e->file->pool};
    for (int k = 0; k < v.shape.rank; k++)
        text_printf(&key, "%d", perm[k] = file_axis(&v, order.axis[k]));
    text_printf(&key, " %s", v.name);
    const value *known = map_get(&e->reordered, key.chars);
    if (known) {
        to.name = known->name;
        to.stored = known->stored;
        return to;
    }
    to = moved(e, v, to, is_same_sequence(&v, order) ? NULL : perm);
    map_set(&e->reordered, key.chars, POOL_COPY(e->file->pool, value, &to, 1));
    return to;
}

value reshaped_to(exporter *e, value v, ir_shape shape)
{
    if (ir_same_shape(&v.shape, &shape))
        return v;
    v = is_same_sequence(&v, own_order) ? v : reordered(e, v, own_order);
    value to = v;
    to.shape = shape;
    to.order = own_order;
    bool stays_last =
        shape.rank && v.grid.axis == v.shape.rank - 1 && v.grid.count == shape.dim[shape.rank - 1];
    to.stored = v.grid.count == 1 || stays_last ? v.stored : NULL;
    to.grid.axis = shape.rank - 1;
    return moved(e, v, to, NULL);
}

static value constant(exporter *e, ir_tensor *t, axis_order order)
{
    value v = {NULL, TIDLC_F32, t->shape, order};
    t = ir_transpose(e->g, ir_cast(e->g, t, false), order.axis);
    if (!has_grid(&t->quant))
        return result_like(v, onnx_reals(e->file, t->shape, t->reals));
    ir_quant grid = stated_grid(e, t->quant);
    size_t count = ir_elements(&t->shape);
    size_t run = grid.count > 1 ? ir_elements_between(&t->shape, grid.axis + 1, t->shape.rank) : 1;
    int *stored = POOL_NEW(e->file->pool, int, count);
    double low, high;
    ir_type_range(grid.type, &low, &high);
    for (size_t i = 0; i < count; i++) {
        size_t c = i / run % (size_t)grid.count;
        stored[i] =
            (int)fmin(fmax(rint((double)t->reals[i] / grid.scale[c]) + grid.zero[c], low), high);
    }
    v.name = dequantized(e, onnx_integers(e->file, grid.type, t->shape, stored), grid);
    pool_release(stored);
    return v;
}

value operand(exporter *e, ir_tensor *t, axis_order order)
{
    return ir_is_constant(t) ? constant(e, t, order)
                             : converted(e, reordered(e, e->values[t->id], order), TIDLC_F32);
}

axis_order leading_order(const exporter *e, const ir_node *n)
{
    const ir_tensor *largest = NULL;
    for (int i = 0; i < (n->op == OP_GATHER ? 1 : n->in_count); i++)
        if (!ir_is_constant(n->in[i]) &&
            (!largest || ir_elements(&n->in[i]->shape) > ir_elements(&largest->shape)))
            largest = n->in[i];
    return largest ? e->values[largest->id].order : own_order;
}

const char *by_channel(exporter *e, const value *v, const float *values)
{
    return along(e, v, v->shape.rank - 1, values);
}
