/* First the real weights take on what they can of R, by ridge regression. How far the moments can
 * be trusted varies, so several dampings are tried, and judged on other frames.
 *
 * Then they are rounded. With U' U = X' X + damping, rounding by E costs |U E|. U is triangular, so
 * going from the last weight to the first, each can make up for those after it (Babai's nearest
 * plane, or GPTQ). Nothing makes up for the first few, so the weakest inputs come first, and
 * several gains are tried: one of them will happen to suit those weights. */
#include "quantize/solve.h"

#include "quantize/vector.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WORTH_SHARING 20000
#define TRIES_WORK 3e7    /* multiply-adds for trying gains */
#define GAIN_STEP 0.0026F /* from one try to the next: a third of a step of the largest weight */

/* Relative to the mean variance and to length / rows. Rounding uses the first. */
static const float dampings[] = {0.3F, 3, 0.03F};

typedef struct {
    float *factor, *change, *work; /* the first two are in the order of `order` */
    double error;
} attempt;

typedef struct {
    float variance;
    int index;
} input;

struct solver_private {
    int tries; /* for each output; 0 if its gain is 1 */
    input *order;
    attempt attempts[COUNT_OF(dampings)];
    float *wanted, *slips, *work; /* [length, outputs * tries] */
    float *gains, *costs;         /* [outputs * tries] */
};

solver *solver_new(pool *p, int length, int outputs, float most, bool free_gains)
{
    size_t square = (size_t)length * whole_lanes(length),
           wide = (size_t)length * whole_lanes(outputs);
    struct solver_private *r = POOL_NEW(p, struct solver_private, 1);
    double affordable = TRIES_WORK / length / length / outputs;
    r->tries = free_gains ? (int)MIN(MAX(affordable, 1), LANES) : 0;
    r->order = POOL_NEW(p, input, length);
    for (int i = 0; i < COUNT_OF(dampings); i++)
        r->attempts[i] = (attempt){POOL_NEW(p, float, square), POOL_NEW(p, float, wide),
                                   POOL_NEW(p, float, wide)};
    size_t columns = (size_t)whole_lanes(outputs * MAX(r->tries, 1));
    r->wanted = POOL_NEW(p, float, columns *length);
    r->slips = POOL_NEW(p, float, columns *length);
    r->work = POOL_NEW(p, float, columns *length);
    r->gains = POOL_NEW(p, float, columns);
    r->costs = POOL_NEW(p, float, columns);
    solver s = {length,
                outputs,
                most,
                {0, POOL_NEW(p, float, square), POOL_NEW(p, float, wide)},
                {0, POOL_NEW(p, float, square), POOL_NEW(p, float, wide)},
                POOL_NEW(p, float, wide),
                POOL_NEW(p, float, wide),
                POOL_NEW(p, float, outputs),
                r};
    return POOL_COPY(p, solver, &s, 1);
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

static inline float nearest(float value, float most)
{
    value = value > -most - 1 ? value : -most - 1;
    return round_even(value < most ? value : most);
}

/* Solves U x = b, and spoils b. With `wanted`, x is kept to what makes that whole, and `costs` gain
 * the square of what then remains of b. */
VECTOR_CLONES static void substitute_back(const solver *s, const float *u, float *b, float *x,
                                          ptrdiff_t width, const float *wanted, float *costs)
{
    ptrdiff_t stride = whole_lanes(s->length);
    float most = s->most;
    for (int end = s->length; end > 0; end -= PANEL) {
        int first = MAX(end - PANEL, 0);
        multiply(&(product){end - first, (int)width, s->length - end, u + first * stride + end,
                            stride, 1, x + end * width, width, b + first * width, width, -1});
        for (int k = end - 1; k >= first; k--) {
            float pivot = u[k * stride + k], inverse = 1 / pivot;
            float *rest = b + k * width, *row = x + k * width;
            multiply(&(product){1, (int)width, end - k - 1, u + k * stride + k + 1, 0, 1,
                                row + width, width, rest, 0, -1});
            for (int j = 0; j < width; j++)
                row[j] = rest[j] * inverse;
            if (!wanted)
                continue;
#pragma omp simd
            for (int j = 0; j < width; j++) {
                float weight = wanted[k * width + j];
                row[j] = nearest(weight + row[j], most) - weight;
                costs[j] += (rest[j] - row[j] * pivot) * (rest[j] - row[j] * pivot);
            }
        }
    }
}

static int by_variance(const void *a, const void *b)
{
    const input *x = a, *y = b;
    if (x->variance != y->variance)
        return x->variance < y->variance ? -1 : 1;
    return x->index - y->index;
}

static void mirror(float *gram, int length)
{
    ptrdiff_t stride = whole_lanes(length);
    for (int k = 0; k < length; k++)
        for (int j = 0; j < k; j++)
            gram[k * stride + j] = gram[j * stride + k];
}

static bool factorize(const solver *s, float damping, float *factor)
{
    const input *order = s->rest->order;
    ptrdiff_t stride = whole_lanes(s->length);
    double trace = 0;
    for (int k = 0; k < s->length; k++)
        trace += order[k].variance;
    damping *= (float)(trace * MAX(1.0 / s->fitted.rows, 1e-3 / s->length));
    memset(factor, 0, sizeof(float) * (size_t)(s->length * stride));
    for (int k = 0; k < s->length; k++) {
        for (int j = k; j < s->length; j++)
            factor[k * stride + j] = s->fitted.gram[order[k].index * stride + order[j].index];
        factor[k * stride + k] += damping;
    }
    return substitute_forward(factor, s->length, factor, (int)stride);
}

/* |X D - R|^2 - |R|^2 on the judges, halved. Their Gram matrix has had its diagonal halved and what
 * lies below cleared. */
VECTOR_CLONES static double judged_error(const solver *s, const float *change, float *work)
{
    ptrdiff_t stride = whole_lanes(s->length), width = whole_lanes(s->outputs);
    memcpy(work, s->judges.cross, sizeof(float) * (size_t)(s->length * width));
    for (int k = 0; k < s->length; k += 2 * LANES)
        multiply(&(product){MIN(2 * LANES, s->length - k), (int)width, s->length - k,
                            s->judges.gram + k * stride + k, stride, 1, change + k * width, width,
                            work + k * width, width, -1});
    double sums[LANES] = {0}, error = 0;
    for (ptrdiff_t i = 0; i < s->length * width; i += LANES)
        for (int v = 0; v < LANES; v++)
            sums[v] += change[i + v] * work[i + v];
    for (int v = 0; v < LANES; v++)
        error -= sums[v];
    return error;
}

/* Without judges it only makes the factor. */
static void try_damping(void *job, int index)
{
    const solver *s = job;
    attempt *a = &s->rest->attempts[index];
    const input *order = s->rest->order;
    size_t width = (size_t)whole_lanes(s->outputs), row = width * sizeof(float);
    a->error = factorize(s, dampings[index], a->factor) ? 0 : INFINITY;
    if (a->error || !s->judges.rows)
        return;
    for (int k = 0; k < s->length; k++)
        memcpy(a->change + k * width, s->fitted.cross + order[k].index * width, row);
    substitute_forward(a->factor, s->length, a->change, (int)width);
    substitute_back(s, a->factor, a->change, a->work, (ptrdiff_t)width, NULL, NULL);
    for (int k = 0; k < s->length; k++)
        memcpy(a->change + order[k].index * width, a->work + k * width, row);
    a->error = judged_error(s, a->change, a->work);
}

/* Sets `change` to the best real one, which may be none. */
static void refit(context *ctx, solver *s)
{
    int count = s->judges.rows ? COUNT_OF(dampings) : 1;
    if ((int64_t)s->length * s->length * s->outputs > WORTH_SHARING)
        parallel_for(ctx, count, try_damping, s);
    else
        for (int i = 0; i < count; i++)
            try_damping(s, i);
    size_t size = sizeof(float) * (size_t)s->length * whole_lanes(s->outputs);
    memset(s->change, 0, size);
    double least = 0;
    for (const attempt *a = s->rest->attempts; a < s->rest->attempts + count; a++)
        if (a->error < least) {
            least = a->error;
            memcpy(s->change, a->change, size);
        }
}

/* Column t * outputs + o holds try t of output o. */
VECTOR_CLONES static void round_together(solver *s)
{
    const struct solver_private *r = s->rest;
    ptrdiff_t tries = MAX(r->tries, 1), outputs = s->outputs;
    ptrdiff_t width = whole_lanes(s->outputs), columns = whole_lanes((int)(outputs * tries));
    memset(s->gains, 0, sizeof(float) * (size_t)outputs);
    for (ptrdiff_t k = 0; k < s->length; k++)
        for (ptrdiff_t o = 0; o < outputs; o++)
            s->gains[o] =
                MAX(s->gains[o], fabsf(s->weights[k * width + o] + s->change[k * width + o]));
    for (ptrdiff_t t = 0; t < tries; t++)
        for (ptrdiff_t o = 0; o < outputs; o++)
            r->gains[t * outputs + o] =
                (r->tries ? MIN(MAX(s->gains[o] / s->most, 1), MOST_GAIN - LANES * GAIN_STEP) : 1) +
                (float)t * GAIN_STEP;
    for (ptrdiff_t k = 0; k < s->length; k++)
        for (ptrdiff_t t = 0, at = r->order[k].index * width; t < tries; t++)
            for (ptrdiff_t o = 0; o < outputs; o++)
                r->wanted[k * columns + t * outputs + o] =
                    (s->weights[at + o] + s->change[at + o]) / r->gains[t * outputs + o];
    memset(r->work, 0, sizeof(float) * (size_t)(s->length * columns));
    memset(r->costs, 0, sizeof(float) * (size_t)columns);
    substitute_back(s, r->attempts->factor, r->work, r->slips, columns, r->wanted, r->costs);
    for (ptrdiff_t o = 0; o < outputs; o++) {
        ptrdiff_t best = o;
        for (ptrdiff_t j = o; j < tries * outputs; j += outputs) {
            r->costs[j] *= r->gains[j] * r->gains[j];
            best = r->costs[j] < r->costs[best] ? j : best;
        }
        s->gains[o] = r->gains[best];
        for (ptrdiff_t k = 0; k < s->length; k++) {
            ptrdiff_t at = r->order[k].index * width + o, from = k * columns + best;
            s->change[at] = (r->wanted[from] + r->slips[from]) * s->gains[o] - s->weights[at];
        }
    }
}

void solver_run(context *ctx, solver *s)
{
    const struct solver_private *r = s->rest;
    ptrdiff_t stride = whole_lanes(s->length),
              count = (ptrdiff_t)s->length * whole_lanes(s->outputs);
    for (int k = 0; k < s->length; k++) {
        memset(s->judges.gram + k * stride, 0, sizeof(float) * (size_t)k);
        s->judges.gram[k * stride + k] /= 2;
        r->order[k] = (input){s->fitted.gram[k * stride + k], k};
    }
    qsort(r->order, (size_t)s->length, sizeof *r->order, by_variance);
    mirror(s->fitted.gram, s->length);
    refit(ctx, s);

    float *plain = r->attempts->change, *work = r->attempts->work;
    for (ptrdiff_t i = 0; i < count; i++)
        plain[i] = nearest(s->weights[i], s->most) - s->weights[i];
    if (isfinite(r->attempts->error)) {
        round_together(s);
        if (judged_error(s, s->change, work) <= judged_error(s, plain, work))
            return;
    }
    memcpy(s->change, plain, sizeof(float) * (size_t)count);
    for (int o = 0; o < s->outputs; o++)
        s->gains[o] = 1;
}
