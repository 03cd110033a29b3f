/* Edits of weights that keep a pinned grid exact. */
#include "passes/rewrite.h"

#include <math.h>

bool rw_all_equal(const float *values, int count)
{
    for (int i = 1; values && i < count; i++)
        if (values[i] != values[0])
            return false;
    return true;
}

bool rw_all_positive(const float *values, int count)
{
    for (int i = 0; i < count; i++)
        if (!(values[i] > 0))
            return false;
    return true;
}

static bool has_row_grid(const ir_tensor *w)
{
    return w->quant.pinned && (w->quant.count == 1 || w->quant.axis == 0);
}

/* Gives `w` a grid for each row, taken from `old`, and returns its arrays for editing. */
static void own_row_grids(ir_graph *g, ir_tensor *w, const ir_quant *old, const int *rows,
                          float **scale, int **zero)
{
    int count = w->shape.dim[0];
    *scale = POOL_NEW(g->pool, float, count);
    *zero = POOL_NEW(g->pool, int, count);
    for (int i = 0; i < count; i++) {
        int from = old->count == 1 ? 0 : rows ? rows[i] : i;
        (*scale)[i] = old->scale[from];
        (*zero)[i] = old->zero[from];
    }
    w->quant = (ir_quant){old->type, count, 0, *scale, *zero, true};
}

ir_tensor *rw_new_weights(rewriter *r, const ir_tensor *old, ir_shape shape, const int *rows,
                          float **fill)
{
    ir_tensor *w = ir_new_reals(r->g, shape, fill);
    float *scale;
    int *zero;
    if (has_row_grid(old) && old->quant.count > 1)
        own_row_grids(r->g, w, &old->quant, rows, &scale, &zero);
    else if (has_row_grid(old))
        w->quant = old->quant;
    return w;
}

ir_tensor *rw_scaled_rows(rewriter *r, const ir_tensor *weights, const float *factors)
{
    float *values, *scale = NULL;
    int *zero = NULL;
    ir_tensor *w = ir_new_reals(r->g, weights->shape, &values);
    if (has_row_grid(weights))
        own_row_grids(r->g, w, &weights->quant, NULL, &scale, &zero);
    size_t width = ir_elements_between(&w->shape, 1, w->shape.rank);
    for (int o = 0; o < w->shape.dim[0]; o++) {
        float *row = values + o * width;
        for (size_t i = 0; i < width; i++)
            row[i] = weights->reals[o * width + i] * factors[o];
        if (!scale || !isnormal(scale[o] * factors[o]))
            continue; /* a row of zeros is on any grid */
        scale[o] *= fabsf(factors[o]);
        /* A negative factor negates the integers; if they no longer fit, the grid is mirrored. */
        double low, high;
        ir_type_range(w->quant.type, &low, &high);
        bool fits = true;
        for (size_t i = 0; factors[o] < 0 && i < width; i++) {
            double stored = (double)rintf(row[i] / scale[o]) + zero[o];
            fits &= stored >= low && stored <= high;
        }
        zero[o] = fits ? zero[o] : (int)(low + high) - zero[o];
    }
    return w;
}

ir_tensor *rw_pick(rewriter *r, ir_tensor *x, int axis, const int *indices, int count)
{
    int64_t *values;
    ir_tensor *list = ir_new_ints(r->g, IR_SHAPE(count), &values);
    for (int i = 0; i < count; i++)
        values[i] = indices[i];
    return ir_gather(r->g, x, list, axis);
}

const float *rw_pick_reals(rewriter *r, const float *values, const int *indices, int count)
{
    float *picked = values ? POOL_NEW(r->g->pool, float, count) : NULL;
    for (int i = 0; picked && i < count; i++)
        picked[i] = values[indices[i]];
    return picked;
}

ir_tensor *rw_conv_rows(rewriter *r, const ir_node *conv, ir_tensor *x, const int *rows, int count)
{
    ir_node model = *conv;
    model.conv.groups = conv->conv.groups > 1 ? count : 1;
    model.epilogue.slopes = rw_pick_reals(r, conv->epilogue.slopes, rows, count);
    ir_tensor *weights = rw_pick(r, conv->in[1], 0, rows, count);
    ir_tensor *bias = rw_pick(r, conv->in[2], 0, rows, count);
    return rw_clone(r, &model, (ir_tensor *[]){x, weights, bias});
}
