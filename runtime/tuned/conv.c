/* Dense and grouped convolutions, as matrix products. A window, or an input that needs converting,
 * is first staged: a part of the image is copied with its padding, so that each tap is a fixed
 * offset. Pixels then go in chunks that stay in cache, past one panel of weights after another. */
#include "runtime/tuned/finish.h"
#include "runtime/tuned/gemm.h"

#define BATCH 24 /* pixels; a multiple of every tile */
#define MOST_CHUNK (22 * BATCH)
#define NEAR_BYTES (16 << 10) /* of pixels, to stay in the first cache */
#define FAR_BYTES (384 << 10) /* of pixels or a panel, to stay in the second */

typedef struct {
    rt_conv_sizes sizes;
    gemm_kind kind;
    bool staged, widened; /* the second: bytes are staged as 16 bits */
    int rows, columns;    /* of the output, that are staged at once */
    int chunk, panel;
    ptrdiff_t pixel_bytes, pitch; /* as staged */
    rt_u32 stage_bytes, derived_bytes, derived_at;
    rt_s32 offsets[];
} plan;

static const rt_s32 zeros[PANEL * RT_BLOCK];

/* One call's state. */
typedef struct {
    const rt_job *job;
    const plan *plan;
    const rt_u8 *weights, *ones;
    const rt_s32 *start;
    gemm origin; /* with the input of the segment's first pixel */
    int y, x;    /* its output */
} work;

static int extent(const rt_window *w, int axis, int outputs)
{
    return (outputs - 1) * w->stride[axis] + (w->size[axis] - 1) * w->dilation[axis] + 1;
}

/* The most outputs whose extent is within a size. */
static int outputs_within(const rt_window *w, int axis, size_t size)
{
    return ((int)RT_MIN(size, 1U << 28) - extent(w, axis, 1)) / w->stride[axis] + 1;
}

static void plan_stage(const rt_job *job, plan *p)
{
    const rt_window *w = &((const rt_conv *)job->params)->window;
    size_t wanted = RT_CLAMP(p->sizes.bytes, NEAR_BYTES, FAR_BYTES), pixel = (size_t)p->pixel_bytes;
    size_t budget = rt_scratch_budget(job, wanted + VBYTES) - VBYTES;
    size_t most = rt_scratch_budget(job, (w->size[0] > 1 ? FAR_BYTES : wanted) + VBYTES) - VBYTES;
    /* With fewer rows, staging would copy each input row more than twice. */
    int least =
        most < wanted ? 1 : RT_CLAMP((extent(w, 0, 1) - 1) / w->stride[0], 1, job->out->height);
    p->columns = outputs_within(w, 1, most / pixel / (size_t)extent(w, 0, least));
    p->columns = RT_CLAMP(p->columns, 1, job->out->width);
    if (p->columns < job->out->width && p->columns > BATCH)
        p->columns -= p->columns % BATCH;
    p->pitch = rt_times((rt_u32)extent(w, 1, p->columns), (rt_u32)pixel);
    p->rows = RT_CLAMP(outputs_within(w, 0, budget / (size_t)p->pitch), least, job->out->height);
    p->stage_bytes = rt_plus(rt_times((rt_u32)extent(w, 0, p->rows), (rt_u32)p->pitch), VBYTES);
    p->stage_bytes = RT_ROUND_UP(p->stage_bytes, RT_ALIGN);
}

static void make_plan(const rt_job *job, plan *p)
{
    static const gemm_kind kinds[] = {DOT_TAPS == 4 ? QUADS : PAIRS, PAIRS_IN_BLOCKS, FLOATS,
                                      FUSED_FLOATS};
    const rt_conv *c = job->params;
    const rt_window *w = &c->window;
    const rt_plane *in = job->in, *out = job->out;
    const rt_conv_sizes *s = &p->sizes;
    *p = (plan){.kind = kinds[c->arithmetic], .rows = out->height, .columns = out->width};
    rt_measure_conv(c, in->channels, out->channels, &p->sizes);
    p->widened = in->size == 1 && p->kind != QUADS;
    p->pixel_bytes = (ptrdiff_t)in->channels * in->size << p->widened;
    p->staged = p->widened || (p->kind == QUADS && DOT_FLIP) || w->size[0] * w->size[1] > 1 ||
                w->pad[0] || w->pad[1] || extent(w, 0, out->height) > in->height ||
                extent(w, 1, out->width) > in->width || (s->inputs * in->size % 4 && !in->slack);
    if (p->staged)
        plan_stage(job, p);

    size_t bytes = (size_t)p->pixel_bytes + (size_t)out->channels * (size_t)out->size;
    size_t chunk =
        s->bytes > NEAR_BYTES * 4 ? FAR_BYTES / (size_t)p->pixel_bytes : NEAR_BYTES / bytes;
    p->chunk = (int)RT_CLAMP(chunk / BATCH * BATCH, 4 * BATCH, MOST_CHUNK);
    p->panel = BLOCK_VECTORS == 1 && s->block_bytes > FAR_BYTES / 3 ? 3 : PANEL;

    p->derived_at = RT_ROUND_UP(rt_plus(sizeof *p, rt_times((rt_u32)s->runs, 4)), RT_ALIGN);
    if (p->kind == PAIRS)
        p->derived_bytes = rt_times(s->bytes, 2);
    else if (p->kind == QUADS && (c->weight_bias || DOT_FLIP))
        p->derived_bytes = rt_plus(s->block_bytes, rt_times((rt_u32)(s->blocks * c->groups), 64));
}

/* For a processor without products of bytes: each step becomes two, with the weight bias added. */
static void widen_weights(const rt_job *job, const rt_conv_sizes *s, rt_s16 *to)
{
    const rt_conv *c = job->params;
    const rt_s8 *from = (const rt_s8 *)rt_conv_weights(job, s);

    for (int block = 0; block < s->blocks * c->groups; block++) {
        const rt_s32 *bias =
            c->weight_bias ? RT_ITEMS(job, rt_s32, c->weight_bias) + block * RT_BLOCK : zeros;
        for (int step = 0; step < s->runs * s->run_steps; step++, from += STEP_BYTES) {
            int left = s->inputs * c->run_taps - step % s->run_steps * 4;
            for (int k = 0; k < 4; k += 2, to += 2 * RT_BLOCK) {
                for (int n = 0; n < RT_BLOCK; n++) {
                    to[2 * n] = (rt_s16)(from[4 * n + k] + (k < left ? (rt_s16)bias[n] : 0));
                    to[2 * n + 1] =
                        (rt_s16)(from[4 * n + k + 1] + (k + 1 < left ? (rt_s16)bias[n] : 0));
                }
            }
        }
    }
}

/* Otherwise: a block of ones, which sums a pixel's bytes for the weight bias; then starting sums
 * that make up for flipped inputs. */
static void derive(const rt_job *job, const plan *p, rt_u8 *to)
{
    const rt_conv *c = job->params;
    const rt_conv_sizes *s = &p->sizes;
    int steps = s->runs * s->run_steps, run = s->inputs * c->run_taps;
    if (p->kind == PAIRS) {
        widen_weights(job, s, (rt_s16 *)to);
        return;
    }
    for (int step = 0; step < steps; step++) {
        int left = RT_MIN(run - step % s->run_steps * 4, 4);
        for (int v = 0; v < BLOCK_VECTORS; v++, to += VBYTES)
            vi_store(to, vi_set(0x01010101 >> (32 - 8 * left)));
    }
    for (int v = 0; DOT_FLIP && v < s->blocks * c->groups * BLOCK_VECTORS; v++, to += VBYTES) {
        const rt_u8 *w = rt_conv_weights(job, s) + (size_t)(v / BLOCK_VECTORS) * s->block_bytes +
                         v % BLOCK_VECTORS * VBYTES;
        vi total = vi_set(0);
        for (int step = 0; step < steps; step++)
            total = vi_dot(total, vi_set(0x01010101), vi_load(w + step * STEP_BYTES));
        if (c->weight_bias)
            total = vi_add(total,
                           vi_multiply(vi_set(run * s->runs),
                                       vi_load(RT_ITEMS(job, rt_s32, c->weight_bias) + v * LANES)));
        vi_store(to, vi_add(vi_load(rt_conv_bias(job, s) + v * LANES),
                            vi_multiply(total, vi_set(DOT_FLIP))));
    }
}

static void prepare(const rt_job *job, void *prepared)
{
    const rt_conv *c = job->params;
    const rt_window *w = &c->window;
    plan *p = prepared;
    make_plan(job, p);
    for (int run = 0; run < p->sizes.runs; run++) {
        int tap = run * c->run_taps;
        p->offsets[run] = (rt_s32)(tap / w->size[1] * w->dilation[0] * p->pitch +
                                   tap % w->size[1] * w->dilation[1] * p->pixel_bytes);
    }
    if (p->derived_bytes && c->weights)
        derive(job, p, (rt_u8 *)prepared + p->derived_at);
}

/* Stages `count` pixels that are `step` apart. */
RT_INLINE rt_u8 *stage_pixels(const plan *p, rt_u8 *to, const rt_u8 *from, ptrdiff_t step,
                              int count)
{
    ptrdiff_t size = p->pixel_bytes >> p->widened;
    if (!count)
        return to;
    if (step == size) {
        size *= count;
        count = 1;
    }
    for (; count > 0; count--, from += step, to += size << p->widened) {
        if (p->widened) {
            for (ptrdiff_t i = 0; i < size; i += VBYTES / 2)
                vi_store(to + 2 * i, vs_load_u8(from + i, (int)RT_MIN(size - i, VBYTES / 2)));
        } else {
            vi flip = vi_set(p->kind == QUADS ? (rt_s32)(DOT_FLIP * 0x01010101U) : 0);
            for (ptrdiff_t i = 0; i < size; i += VBYTES)
                vi_store(to + i, vb_load(from + i, (int)RT_MIN(size - i, VBYTES)) ^ flip);
        }
    }
    return to;
}

static void stage(const work *k, int y, int x, int rows, int columns)
{
    const rt_job *job = k->job;
    const rt_conv *c = job->params;
    const rt_plane *in = job->in;
    const rt_u8 *pad = rt_items(job->net, c->pad, (rt_u32)in->size);
    int left = rt_tap(&c->window, 1, x, 0), span = extent(&c->window, 1, columns);
    int top = rt_tap(&c->window, 0, y, 0), height = extent(&c->window, 0, rows);
    for (int row = 0; row < height; row++) {
        bool inside = top + row >= 0 && top + row < in->height;
        int before = inside ? RT_CLAMP(-left, 0, span) : span;
        int within = RT_CLAMP(in->width - left - before, 0, span - before);
        rt_u8 *to =
            stage_pixels(k->plan, (rt_u8 *)job->scratch + row * k->plan->pitch, pad, 0, before);
        if (within)
            to =
                stage_pixels(k->plan, to, rt_pixel(in, top + row, left + before), in->step, within);
        stage_pixels(k->plan, to, pad, 0, span - before - within);
    }
}

/* Each pixel's sum of bytes. */
static void find_totals(const work *k, gemm g, int pixels, rt_s32 *totals)
{
    vi sums[BATCH + 1];
    g.vectors = 1;
    g.weights = k->ones;
    g.start = zeros;
    for (int done = 0; done < pixels; done += BATCH) {
        g.sums = sums;
        rt_gemm(&g, RT_MIN(BATCH, pixels - done));
        for (int m = 0; m < RT_MIN(BATCH, pixels - done); m++)
            totals[done + m] = sums[m][0];
    }
}

/* A panel's starting sums for the tile's first pixel, whose window reads padding. */
static void add_edges(const work *k, const rt_tile *t, int index, int vectors, vi *start)
{
    const rt_job *job = k->job;
    const rt_conv *c = job->params;
    const rt_s32 *edge = RT_ITEMS(job, rt_s32, c->edge) + index;
    int y = t->y + t->x / job->out->width, x = t->x % job->out->width;
    for (int v = 0; v < vectors; v++)
        start[v] = k->start ? vi_load(k->start + index + v * LANES) : vi_set(0);
    for (int ky = 0; ky < c->window.size[0]; ky++) {
        for (int kx = 0; kx < c->window.size[1]; kx++) {
            if ((unsigned)rt_tap(&c->window, 0, y, ky) >= (unsigned)job->in->height ||
                (unsigned)rt_tap(&c->window, 1, x, kx) >= (unsigned)job->in->width)
                for (int v = 0; v < vectors; v++)
                    start[v] = vi_add(start[v], vi_load(edge + v * LANES));
            edge += k->plan->sizes.blocks * c->groups * RT_BLOCK;
        }
    }
}

/* `g` has the input and the panel's width; `index` is the first channel's in the arrays. */
static void run_panel(const work *k, gemm *g, rt_tile t, int index, bool on_edge)
{
    const rt_job *job = k->job;
    const rt_conv *c = job->params;
    vi start[PANEL];
    g->channels = t.channels;
    g->weights = k->weights + index / RT_BLOCK * g->block_bytes + index % RT_BLOCK * 4;
    g->start = on_edge ? (const rt_s32 *)start : k->start ? k->start + index : zeros;
    g->weight_bias = k->ones ? RT_ITEMS(job, rt_s32, c->weight_bias) + index : NULL;
    if (on_edge)
        add_edges(k, &t, index, g->vectors, start);
    if (c->requant.kind == RT_REAL) {
        vi sums[(BATCH + 1) * PANEL];
        real_sums reals = conv_sums(job, sums, g->vectors * LANES, g->kind <= PAIRS, index);
        for (int end = t.x + t.pixels; t.x < end; t.x += t.pixels) {
            t.pixels = RT_MIN(BATCH, end - t.x);
            g->sums = sums;
            rt_gemm(g, t.pixels);
            rt_finish_sums(job, &t, &reals);
        }
        return;
    }
    epilogue e;
    lane_map map = {.count = 0};
    for (int q = 0, each = 4 / gemm_parts(g->vectors); q < 4; q++)
        map.first[q] = index + RT_MIN(q & (each - 1), g->vectors - 1) * LANES;
    rt_load_epilogue(job, &c->requant, &map, &e);
    g->e = &e;
    g->out = rt_pixel(job->out, t.y, t.x) + t.c;
    g->out_step = job->out->step;
    if (c->residual) {
        g->residual = rt_pixel(job->in + 1, t.y, t.x) + t.c;
        g->residual_step = job->in[1].step;
    }
    rt_gemm(g, t.pixels);
}

/* Pixels of the segment, for all the job's channels. */
static void run_chunk(const work *k, int first, int pixels, bool on_edge)
{
    const rt_job *job = k->job;
    const rt_conv_sizes *s = &k->plan->sizes;
    rt_s32 totals[MOST_CHUNK];
    gemm source = k->origin;
    source.x = first && source.gap ? first % source.width : 0;
    source.in +=
        first * source.step + (first && source.gap ? first / source.width * source.gap : 0);
    source.width = source.gap ? source.width : source.x + pixels + BATCH;
    rt_tile t = {k->y, k->x + first, pixels};
    for (int base = 0, index = 0; base < job->c1;
         base += s->outputs, index += s->blocks * RT_BLOCK) {
        /* The job has the blocks that start within its channels. */
        int c = RT_ROUND_UP(RT_MAX(job->c0 - base, 0), RT_BLOCK);
        int end = RT_MIN(RT_ROUND_UP(job->c1 - base, RT_BLOCK), s->outputs);
        if (k->ones && c < end)
            find_totals(k, source, pixels, totals);
        for (; c < end; c += t.channels) {
            gemm g = source;
            int left = RT_DIVIDE_UP(end - c, LANES);
            g.vectors = BLOCK_VECTORS == 1 && left == 5 ? 3 : RT_MIN(left, k->plan->panel);
            g.kind = k->ones ? BIASED_QUADS : g.kind;
            g.totals = totals;
            t.c = base + c;
            t.channels = RT_MIN(g.vectors * LANES, end - c);
#ifdef vi_half_twice
            if (g.kind == QUADS && g.vectors < PANEL && t.channels <= g.vectors * LANES - LANES / 2)
                g.kind = SHARED_QUADS;
#endif
            run_panel(k, &g, t, index + c, on_edge);
        }
        source.in += (ptrdiff_t)s->inputs * job->in->size << k->plan->widened;
    }
}

/* Rows whose outputs can be taken as one long row. */
static void run_segment(const work *k, int rows)
{
    const rt_job *job = k->job;
    const rt_conv *c = job->params;
    int columns = k->origin.width, done = 0;
    /* Pixels whose windows read padding have starting sums of their own, and so go apart. */
    for (int row = 0; c->edge && row < rows; row++) {
        const rt_window *w = &c->window;
        bool inside = rt_tap(w, 0, k->y + row, 0) >= 0 &&
                      rt_tap(w, 0, k->y + row, w->size[0] - 1) < job->in->height;
        for (int x = 0, count; x < columns; x += count, done += count) {
            int left = rt_tap(w, 1, k->x + x, 0), room = job->in->width - left - extent(w, 1, 1);
            bool clear = left >= 0 && room >= 0;
            count = clear ? RT_MIN(RT_MIN(room / w->stride[1] + 1, columns - x), MOST_CHUNK) : 1;
            run_chunk(k, done, count, !clear || !inside);
        }
    }
    for (int count; done < rows * columns; done += count) {
        count = RT_MIN(k->plan->chunk, rows * columns - done);
        if (rows * columns - done <= RT_MIN(count * 3 / 2, MOST_CHUNK))
            count = rows * columns - done;
        run_chunk(k, done, count, false);
    }
}

static void run_area(work *k, int y0, int y1)
{
    const rt_job *job = k->job;
    const rt_conv *c = job->params;
    const plan *p = k->plan;
    const rt_s32 *stride = c->window.stride;
    gemm *g = &k->origin;
    g->width = RT_MIN(p->columns, job->out->width - k->x);
    g->step = (p->staged ? p->pixel_bytes : job->in->step) * stride[1];
    g->gap = (p->staged ? p->pitch : job->in->pitch) * stride[0] - g->width * g->step;
    if (p->staged)
        stage(k, y0, k->x, y1 - y0, g->width);
    for (int y = y0, rows; y < y1; y += rows) {
        rows = g->width < job->out->width ? 1 : RT_MIN(y1 - y, rows_in_line(job->out, y));
        if (c->residual)
            rows = RT_MIN(rows, rows_in_line(job->in + 1, y));
        if (p->staged) {
            g->in = (rt_u8 *)job->scratch + (y - y0) * stride[0] * p->pitch;
        } else {
            g->in = rt_row(job->in, y * stride[0]);
            rows = RT_MIN(rows, RT_DIVIDE_UP(rows_before_wrap(job->in, y * stride[0]), stride[0]));
        }
        k->y = y;
        run_segment(k, rows);
    }
}

static void run(const rt_job *job)
{
    const rt_conv *c = job->params;
    const plan *p = job->prepared;
    const rt_conv_sizes *s = &p->sizes;
    int doubled = p->kind == PAIRS;
    work k = {job,
              p,
              rt_conv_weights(job, s),
              NULL,
              rt_conv_bias(job, s),
              .origin = {p->kind, .offsets = p->offsets, .runs = s->runs,
                         .run_steps = s->run_steps << doubled,
                         .block_bytes = (ptrdiff_t)s->block_bytes << doubled,
                         .block_steps = c->block_steps}};
    if (p->derived_bytes) {
        const rt_u8 *derived = (const rt_u8 *)p + p->derived_at;
        if (!c->weights) {
            derived = (rt_u8 *)job->scratch + p->stage_bytes;
            derive(job, p, (rt_u8 *)job->scratch + p->stage_bytes);
        }
        k.weights = doubled ? derived : k.weights;
        k.ones = !doubled && c->weight_bias ? derived : NULL;
        k.start = !doubled && DOT_FLIP ? (const rt_s32 *)(derived + s->block_bytes) : k.start;
    }
    for (int y = job->y0; y < job->y1; y += p->rows)
        for (k.x = 0; k.x < job->out->width; k.x += p->columns)
            run_area(&k, y, RT_MIN(y + p->rows, job->y1));
}

void RT_NAME(rt_choose_conv)(const rt_job *job, rt_choice *choice)
{
    bool fixed = ((const rt_conv *)job->params)->weights;
    plan p;
    make_plan(job, &p);
    *choice = (rt_choice){run, prepare, rt_plus(p.derived_at, fixed ? p.derived_bytes : 0),
                          rt_plus(p.stage_bytes, fixed ? 0 : p.derived_bytes)};
}
