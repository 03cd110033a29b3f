/* One sweep down the rows. Each box wants to lie below its inputs, and a join that has a row to
 * itself wants the middle, so that branches close where they opened. Neighbours that overlap share
 * the displacement, and lines give way to boxes. The time is linear in the rows that lines cross.
 */
#include "export/layout.h"

#include <stdlib.h>

#define BOX_GAP 20
#define LANE_WIDTH 12
#define LANE_WEIGHT 1e-3
#define MOST_LANE_ROWS 400000 /* in all; further lines take no care of what they cross */
#define MARGIN 16

/* A box or a line, within one row. */
typedef struct {
    float *x;
    double wish, weight, width;
    int order;
} occupant;

static int by_wish(const void *a, const void *b)
{
    const occupant *x = a, *y = b;
    return x->wish != y->wish ? (x->wish < y->wish ? -1 : 1) : x->order - y->order;
}

/* The nearest places that keep their order and do not overlap: runs that touch move as one. */
static void settle_row(pool *p, occupant *row, int count)
{
    struct {
        double sum, weight;
        int end;
    } *runs = pool_alloc(p, (size_t)count, sizeof *runs);
    double *packed = POOL_NEW(p, double, count);
    int run_count = 0;
    qsort(row, (size_t)count, sizeof *row, by_wish);
    for (int i = 0; i < count; i++) {
        packed[i] = i ? packed[i - 1] + (row[i - 1].width + row[i].width) / 2 : 0;
        double sum = row[i].weight * (row[i].wish - packed[i]), weight = row[i].weight;
        for (; run_count && runs[run_count - 1].sum / runs[run_count - 1].weight > sum / weight;
             run_count--) {
            sum += runs[run_count - 1].sum;
            weight += runs[run_count - 1].weight;
        }
        runs[run_count].sum = sum;
        runs[run_count].weight = weight;
        runs[run_count++].end = i + 1;
    }
    for (int i = 0, run = 0; i < count; i++) {
        run += i == runs[run].end;
        *row[i].x = (float)(int)(runs[run].sum / runs[run].weight + packed[i]);
    }
    pool_release(runs);
    pool_release(packed);
}

/* Where a spot's line is in a row, or was last. */
static float x_in_row(const spot *s, int row)
{
    int steps = MIN(row - s->row, s->lane_rows);
    return steps > 0 ? s->lane[steps - 1] : s->x;
}

static double wish_of(const layout *l, const spot *s, bool alone)
{
    double sum = 0, count = 0;
    for (int k = 0; k < s->input_count; k++) {
        const spot *from = &l->spots[s->inputs[k]];
        count += from->row == s->row - 1;
        sum += from->row == s->row - 1 ? from->x : 0;
    }
    return (alone && s->input_count > 1) || count == 0 ? 0 : sum / count;
}

/* Returns the number of rows. */
static int assign_rows(pool *p, layout *l, const listing *list)
{
    int rows = 0, room = MOST_LANE_ROWS;
    for (int id = 0; id < l->count; id++) {
        spot *s = &l->spots[id];
        int source = id < list->count ? -1 : list->description.outputs[id - list->count];
        *s = id < list->count ? (spot){list->items[id].inputs, list->items[id].input_count}
                              : (spot){POOL_COPY(p, int, &source, 1), source >= 0};
        for (int k = 0; k < s->input_count; k++)
            s->row = MAX(s->row, l->spots[s->inputs[k]].row + 1);
        for (int k = 0; k < s->input_count; k++) {
            spot *from = &l->spots[s->inputs[k]];
            from->lane_rows = MAX(from->lane_rows, s->row - from->row - 1);
        }
        rows = MAX(rows, s->row + 1);
    }
    for (spot *s = l->spots; s < l->spots + l->count; s++) {
        s->lane_rows = s->lane_rows <= room ? s->lane_rows : 0;
        room -= s->lane_rows;
        s->lane = POOL_NEW(p, float, s->lane_rows);
    }
    return rows;
}

static void sweep(pool *p, layout *l, int rows)
{
    int *first = POOL_NEW(p, int, rows), *next = POOL_NEW(p, int, l->count); /* from 1 */
    for (int id = l->count - 1; id >= 0; id--) {
        next[id] = first[l->spots[id].row];
        first[l->spots[id].row] = id + 1;
    }
    occupant *row = POOL_NEW(p, occupant, l->count);
    int *passing = POOL_NEW(p, int, l->count), passing_count = 0;
    for (int y = 0; y < rows; y++) {
        int count = 0, kept = 0;
        for (int i = 0; i < passing_count; i++) {
            spot *s = &l->spots[passing[i]];
            if (y - s->row > s->lane_rows)
                continue;
            row[count++] = (occupant){&s->lane[y - s->row - 1], x_in_row(s, y - 1), LANE_WEIGHT,
                                      LANE_WIDTH, 2 * l->count - passing[i]};
            passing[kept++] = passing[i];
        }
        for (int id = first[y] - 1; id >= 0; id = next[id] - 1) {
            spot *s = &l->spots[id];
            row[count++] =
                (occupant){&s->x, wish_of(l, s, !next[first[y] - 1]), 1, BOX_WIDTH + BOX_GAP, id};
            passing[kept++] = id;
        }
        passing_count = kept;
        settle_row(p, row, count);
    }
}

layout layout_of(pool *p, const listing *list)
{
    layout l = {.count = list->count + list->port_counts[TIDLC_OUTPUT]};
    l.spots = POOL_NEW(p, spot, l.count);
    int rows = assign_rows(p, &l, list);
    sweep(p, &l, rows);
    float left = 0, right = 0;
    for (const spot *s = l.spots; s < l.spots + l.count; s++) {
        for (int k = 0; k <= s->lane_rows; k++) {
            float reach = MARGIN + (k ? 0 : BOX_WIDTH / 2.0F);
            left = MIN(left, x_in_row(s, s->row + k) - reach);
            right = MAX(right, x_in_row(s, s->row + k) + reach);
        }
    }
    for (spot *s = l.spots; s < l.spots + l.count; s++) {
        s->x -= left;
        for (int k = 0; k < s->lane_rows; k++)
            s->lane[k] -= left;
    }
    l.width = right - left;
    l.height = (float)rows * ROW_PITCH;
    return l;
}
