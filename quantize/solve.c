/* With U' U = X' X + damping, the error is |U D - z| for U' z = X' R. U is triangular, so D follows
 * by back substitution; rounding each weight on the way lets the later ones make up for it (Babai's
 * nearest plane, of which GPTQ is the case R = 0). How far the moments can be trusted varies, so
 * several dampings are tried, and judged on other frames beside plain rounding. */
#include "quantize/solve.h"

#include "quantize/quantizer.h" // KNOB
#include "quantize/vector.h"

#include <math.h>
#include <string.h>

#define WORTH_SHARING 20000

typedef struct {
    float
        damping; /* relative to the mean variance and to length / rows; infinite: plain rounding */
    bool refits; /* also takes on the errors of earlier layers */
} recipe;

static const recipe recipes[] = {
    {INFINITY, false}, {1, false}, {3, true}, {0.3F, true}, {0.03F, true}};
#define UNJUDGED 1 /* the recipe for when there are no judges */

typedef struct attempt {
    float *factor, *change, *work;
    double error;
} attempt;

solver *solver_new(pool *p, int length, int outputs, float most)
{
    size_t square = (size_t)length * whole_lanes(length),
           wide = (size_t)length * whole_lanes(outputs);
    solver *s = POOL_NEW(p, solver, 1);
    *s = (solver){length,
                  outputs,
                  most,
                  {0, POOL_NEW(p, float, square), POOL_NEW(p, float, wide)},
                  {0, POOL_NEW(p, float, square), POOL_NEW(p, float, wide)},
                  POOL_NEW(p, float, wide),
                  POOL_NEW(p, attempt, COUNT_OF(recipes))};
    for (int i = 0; i < COUNT_OF(recipes); i++)
        s->attempts[i] = (attempt){POOL_NEW(p, float, square), POOL_NEW(p, float, wide),
                                   POOL_NEW(p, float, wide)};
    return s;
}

/* Rows are finished four at a time, since a product of four rows is much the faster. */
#define PANEL 4

/* Replaces the rows of `b` by the solution of U' x = b. With b = U this makes U: the Cholesky
 * factor of what it held. Returns false if that is not positive definite. */
VECTOR_CLONES static bool substitute_forward(float *u, int length, float *b, int width)
{
    ptrdiff_t stride = whole_lanes(length);
    for (int k = 0; k < length; k++) {
        int first = k / PANEL * PANEL, left = b == u ? first / LANES * LANES : 0;
        int from = k == first ? 0 : first;
        float *row = b + (ptrdiff_t)k * width;
        multiply(&(product){k == first ? MIN(PANEL, length - k) : 1, width - left, k - from,
                            u + from * stride + k, 1, stride, b + (ptrdiff_t)from * width + left,
                            width, row + left, width, -1});
        float pivot = u[k * stride + k];
        if (!(pivot > 0))
            return false;
        float inverse = 1 / (b == u ? sqrtf(pivot) : pivot);
        for (int j = left; j < width; j++)
            row[j] *= inverse;
    }
    return true;
}

VECTOR_CLONES static void round_row(const float *weights, const float *wanted, float factor,
                                    float most, float *change, int count)
{
#pragma omp simd
    for (int j = 0; j < count; j++) {
        float value = weights[j] + wanted[j] * factor;
        value = value > -most - 1 ? value : -most - 1;
        change[j] = round_even(value < most ? value : most) - weights[j];
    }
}

static void substitute_back(const solver *s, const attempt *a)
{
    ptrdiff_t stride = whole_lanes(s->length), width = whole_lanes(s->outputs);
    for (int end = s->length; end > 0; end -= PANEL) {
        int first = MAX(end - PANEL, 0);
        multiply(&(product){end - first, (int)width, s->length - end,
                            a->factor + first * stride + end, stride, 1, a->change + end * width,
                            width, a->work + first * width, width, -1});
        for (int k = end - 1; k >= first; k--) {
            const float *row = a->factor + k * stride;
            multiply(&(product){1, (int)width, end - k - 1, row + k + 1, 0, 1,
                                a->change + (k + 1) * width, width, a->work + k * width, 0, -1});
            round_row(s->weights + k * width, a->work + k * width, 1 / row[k], s->most,
                      a->change + k * width, (int)width);
        }
    }
}

static bool solve_damped(const solver *s, const recipe *r, const attempt *a)
{
    int stride = whole_lanes(s->length), width = whole_lanes(s->outputs);
    double trace = 0;
    for (int k = 0; k < s->length; k++)
        trace += s->fitted.gram[k * stride + k];
    float damping =
        (float)(KNOB("DAMP", 1) * r->damping * trace * MAX(1.0 / s->fitted.rows, 1e-3 / s->length));
    memcpy(a->factor, s->fitted.gram, sizeof(float) * (size_t)s->length * stride);
    for (int k = 0; k < s->length; k++)
        a->factor[k * stride + k] += damping;
    if (!substitute_forward(a->factor, s->length, a->factor, stride))
        return false;
    if (r->refits && KNOB("REFIT", 1)) {
        memcpy(a->work, s->fitted.cross, sizeof(float) * (size_t)s->length * width);
        substitute_forward(a->factor, s->length, a->work, width);
    }
    substitute_back(s, a);
    return true;
}

/* |X D - R|^2 - |R|^2 on the judges, halved. Their Gram matrix has had its diagonal halved and what
 * lies below cleared. */
static double judged_error(const solver *s, const attempt *a)
{
    ptrdiff_t stride = whole_lanes(s->length), width = whole_lanes(s->outputs);
    memcpy(a->work, s->judges.cross, sizeof(float) * (size_t)(s->length * width));
    for (int k = 0; k < s->length; k += 2 * LANES)
        multiply(&(product){MIN(2 * LANES, s->length - k), (int)width, s->length - k,
                            s->judges.gram + k * stride + k, stride, 1, a->change + k * width,
                            width, a->work + k * width, width, -1});
    double error = 0;
    for (int k = 0; k < s->length; k++)
        for (int j = 0; j < s->outputs; j++)
            error -= a->change[k * width + j] * a->work[k * width + j];
    return error;
}

static void try_recipe(void *job, int index)
{
    const solver *s = job;
    const recipe *r = &recipes[index];
    attempt *a = &s->attempts[index];
    int count = s->length * whole_lanes(s->outputs);
    memset(a->work, 0, sizeof(float) * (size_t)count);
    a->error = INFINITY;
    if (isinf(r->damping))
        round_row(s->weights, a->work, 0, s->most, a->change, count);
    else if (!solve_damped(s, r, a))
        return;
    a->error = s->judges.rows ? judged_error(s, a) : -index;
}

const float *solver_run(context *ctx, solver *s)
{
    int stride = whole_lanes(s->length);
    for (int k = 0; k < s->length; k++) {
        memset(s->judges.gram + (ptrdiff_t)k * stride, 0, sizeof(float) * (size_t)k);
        s->judges.gram[k * stride + k] /= 2;
    }
    int count = s->judges.rows ? COUNT_OF(recipes) : UNJUDGED + 1, best = 0;
    count = MIN(count, (int)KNOB("RECIPES", 9));
    if ((int64_t)s->length * s->length * s->outputs > WORTH_SHARING)
        parallel_for(ctx, count, try_recipe, s);
    else
        for (int i = 0; i < count; i++)
            try_recipe(s, i);
    for (int i = 1; i < count; i++)
        best = s->attempts[i].error < s->attempts[best].error ? i : best;
    return s->attempts[best].change;
}
