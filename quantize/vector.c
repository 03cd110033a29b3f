#include "quantize/vector.h"

#include "base/workers.h"

#include <stdatomic.h>

#define INNER_BLOCK 128 /* rows of b whose tile stays in the first cache */
#define BAND 32         /* rows of c in one task */
#define WORTH_SHARING 200000

typedef struct {
    void (*body)(void *, int);
    void *job;
    int count;
    atomic_int next;
} loop;

static void take_indices(void *arg, int worker)
{
    (void)worker;
    loop *l = arg;
    for (int i; (i = atomic_fetch_add(&l->next, 1)) < l->count;)
        l->body(l->job, i);
}

void parallel_for(context *ctx, int count, void (*body)(void *, int), void *job)
{
    loop l = {body, job, count, 0};
    workers_run(ctx->workers, take_indices, &l, MIN(count, workers_count(ctx->workers)));
}

/* `rows` and `columns` are constants, so the sums stay in registers. */
static inline __attribute__((always_inline)) void tile(const product *p, int i, int j, int from,
                                                       int to, int rows, int columns)
{
    float sums[4][4 * LANES];
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < columns; v++)
            sums[r][v] = 0;
    const float *a = p->a + i * p->a_row + from * p->a_inner, *b = p->b + from * p->b_row + j;
    for (int k = from; k < to; k++, a += p->a_inner, b += p->b_row) {
#pragma GCC unroll 4
        for (int r = 0; r < rows; r++) {
            float factor = a[r * p->a_row];
#pragma omp simd
            for (int v = 0; v < columns; v++)
                sums[r][v] += factor * b[v];
        }
    }
    float sign = p->sign;
    for (int r = 0; r < rows; r++) {
        float *c = p->c + (i + r) * p->c_row + j;
#pragma omp simd
        for (int v = 0; v < columns; v++)
            c[v] += sign * sums[r][v];
    }
}

VECTOR_CLONES static void multiply_rows(const product *p, int first, int end)
{
    int left = p->upper ? first / LANES * LANES : 0, fours = first + (end - first) / 4 * 4;
    for (int from = 0; from < p->inner; from += INNER_BLOCK) {
        int to = MIN(from + INNER_BLOCK, p->inner), j = left;
        for (; fours > first && j + 2 * LANES <= p->columns; j += 2 * LANES)
            for (int i = first; i < fours; i += 4)
                tile(p, i, j, from, to, 4, 2 * LANES);
        for (int i = first; j < p->columns && i < fours; i += 4)
            tile(p, i, j, from, to, 4, LANES);
        for (int i = fours; i < end; i++) {
            for (j = left; j + 4 * LANES <= p->columns; j += 4 * LANES)
                tile(p, i, j, from, to, 1, 4 * LANES);
            for (; j < p->columns; j += LANES)
                tile(p, i, j, from, to, 1, LANES);
        }
    }
}

static void multiply_band(void *job, int band)
{
    const product *p = job;
    multiply_rows(p, band * BAND, MIN(band * BAND + BAND, p->rows));
}

void multiply(const product *p)
{
    for (int first = 0; first < p->rows; first += BAND)
        multiply_rows(p, first, MIN(first + BAND, p->rows));
}

void multiply_in_parallel(context *ctx, const product *p)
{
    product shared = *p;
    if ((int64_t)p->rows * p->columns * p->inner < WORTH_SHARING)
        multiply(p);
    else
        parallel_for(ctx, (p->rows + BAND - 1) / BAND, multiply_band, &shared);
}
