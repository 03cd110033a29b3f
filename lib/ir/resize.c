#include "ir/resize.h"

#include "ir/build.h"

#include <math.h>

#define MAX_TABLE (1 << 24) /* taps of one axis */

typedef struct {
    const ir_resize_spec *spec;
    int in, out;
    float scale, from, to;
    bool whole; /* the scale is out / in, rather than given */
} axis_map;

/* In single precision, step by step as the frameworks compute it: that decides a nearest filter's
 * ties. */
static float source_position(const axis_map *m, int index)
{
    const ir_resize_spec *spec = m->spec;
    float i = (float)index, in = (float)m->in, out = (float)m->out;
    float centre = spec->transform == RESIZE_ASYMMETRIC ? i : i + 0.5F;
    float scaled = spec->by_step && m->whole ? centre * (in / out) : centre / m->scale;
    switch (spec->transform) {
    case RESIZE_HALF_PIXEL: return scaled - 0.5F;
    case RESIZE_HALF_PIXEL_SYMMETRIC: return in / 2 * (1 - out / (m->scale * in)) + scaled - 0.5F;
    case RESIZE_PYTORCH_HALF_PIXEL: return m->out > 1 ? scaled - 0.5F : 0;
    case RESIZE_ALIGN_CORNERS:
        if (m->out == 1)
            return 0;
        return spec->by_step ? i * ((in - 1) / (out - 1)) : i * (in - 1) / (out - 1);
    case RESIZE_CROP:
        if (m->out == 1)
            return 0.5F * (m->from + m->to) * (in - 1);
        return m->from * (in - 1) + i * (m->to - m->from) * (in - 1) / (out - 1);
    default: return scaled;
    }
}

static int clamp_index(double index, int size)
{
    return index > 0 ? (int)MIN(index, size - 1) : 0;
}

static int nearest(const axis_map *m, double position)
{
    double tie = m->spec->by_step ? 0 : 1e-6; /* what ONNX Runtime takes for one */
    switch (m->spec->rounding) {
    case RESIZE_HALF_DOWN: return clamp_index(ceil(position - 0.5 - tie), m->in);
    case RESIZE_HALF_UP: return clamp_index(floor(position + 0.5 + tie), m->in);
    case RESIZE_FLOOR: return clamp_index(floor(position), m->in);
    default: return clamp_index(ceil(position), m->in);
    }
}

static double filter_weight(const ir_resize_spec *spec, double distance)
{
    double d = fabs(distance), a = spec->cubic_a;
    if (spec->filter == RESIZE_LINEAR)
        return MAX(0, 1 - d);
    return d <= 1 ? ((a + 2) * d - a - 3) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static void blend(const axis_map *m, double position, double narrowing, int taps, int *index,
                  float *weight)
{
    double first = floor(position) + 1 - 0.5 * taps, sum = 0;
    for (int t = 0; t < taps; t++) {
        double at = first + t;
        bool dropped = m->spec->exclude_outside && (at < 0 || at >= m->in);
        index[t] = clamp_index(at, m->in);
        sum += weight[t] = dropped ? 0 : (float)filter_weight(m->spec, (at - position) * narrowing);
    }
    for (int t = 0; t < taps; t++)
        weight[t] = sum ? (float)(weight[t] / sum) : (float)!t;
}

static ir_resize_axis tabulate(pool *p, const axis_map *m)
{
    const ir_resize_spec *spec = m->spec;
    double narrowing = spec->antialias ? MIN(m->scale, 1) : 1;
    double reach = spec->filter == RESIZE_CUBIC ? 2 : 1;
    double width = spec->filter == RESIZE_NEAREST ? 1 : 2 * ceil(reach / narrowing);
    if (m->in < 1 || m->out < 1 || !(m->scale > 0) || !(width * m->out <= MAX_TABLE) ||
        !isfinite(m->scale + m->from + m->to))
        ctx_fail(pool_context(p), TIDLC_ERROR_INVALID,
                 "%d pixels cannot be resized to %d at a scale of %g", m->in, m->out, m->scale);
    int taps = (int)width;
    int *index = POOL_NEW(p, int, m->out *taps);
    float *weight = taps > 1 ? POOL_NEW(p, float, m->out *taps) : NULL;
    for (int i = 0; i < m->out; i++) {
        float position = source_position(m, i);
        size_t row = (size_t)i * (size_t)taps;
        if (spec->transform == RESIZE_CROP && !(position >= 0 && position <= (float)(m->in - 1))) {
            for (int t = 0; t < taps; t++)
                index[row + t] = -1;
            if (weight)
                weight[row] = 1;
        } else if (weight) {
            blend(m, position, narrowing, taps, index + row, weight + row);
        } else {
            index[i] = nearest(m, position);
        }
    }
    return (ir_resize_axis){m->out, taps, index, weight};
}

static ir_resize_axis unchanged(ir_graph *g, int size)
{
    int *index = POOL_NEW(g->pool, int, size);
    for (int i = 0; i < size; i++)
        index[i] = i;
    return (ir_resize_axis){size, 1, index};
}

static bool changes(const ir_resize_axis *a, int size)
{
    for (int i = 0; a->size == size && i < size * a->taps; i++)
        if (a->index[i] != i / a->taps && (!a->weight || a->weight[i] != 0))
            return true;
    return a->size != size;
}

/* Resizes `axis` and the next, where a table of size 0 leaves one alone. */
static ir_tensor *resize_pair(ir_graph *g, ir_tensor *x, int axis, const ir_resize_axis *tables,
                              float fill)
{
    ir_shape s = x->shape;
    bool planar = s.rank == 4 && axis == 2, interleaved = s.rank == 4 && axis == 1;
    int next = MIN(axis + 2, s.rank);
    if (planar)
        x = ir_move_axis(g, x, 1, -1);
    else if (!interleaved)
        x = ir_reshape(g, x,
                       IR_SHAPE((int)ir_elements_between(&s, 0, axis), s.dim[axis],
                                (int)ir_elements_between(&s, axis + 1, next),
                                (int)ir_elements_between(&s, next, s.rank)));
    ir_node proto = {.op = OP_RESIZE, .resize.fill = fill};
    for (int i = 0; i < 2; i++) {
        proto.resize.axis[i] = tables[i].size ? tables[i] : unchanged(g, x->shape.dim[1 + i]);
        if (tables[i].size)
            s.dim[axis + i] = tables[i].size;
    }
    x = *ir_emit(g, &proto, &x, 1);
    return planar ? ir_move_axis(g, x, -1, 1) : ir_reshape(g, x, s);
}

ir_tensor *ir_resize(ir_graph *g, ir_tensor *x, const ir_resize_spec *spec)
{
    ir_resize_axis tables[IR_MAX_RANK + 1] = {0};
    int rank = x->shape.rank;
    for (int k = 0; k < rank; k++) {
        int in = x->shape.dim[k], out = spec->size[k];
        if (!out)
            continue;
        axis_map m = {spec, in, out, spec->scale[k], spec->from[k], spec->to[k], !spec->scale[k]};
        m.scale = m.whole ? (float)out / (float)in : m.scale;
        ir_resize_axis table = tabulate(g->pool, &m);
        if (changes(&table, in))
            tables[k] = table;
    }
    for (int k = 0; k < rank; k++) {
        /* The width of a planar image pairs with its height, even if that stays as it is. */
        if (tables[k].size || (rank == 4 && k == 2 && tables[3].size)) {
            x = resize_pair(g, x, k, &tables[k], spec->fill);
            k++;
        }
    }
    return x;
}

/* The weight that output i gives to an input pixel. */
static float weight_of(const ir_resize_axis *a, int i, int pixel)
{
    float sum = 0;
    for (int t = i * a->taps; t < (i + 1) * a->taps; t++)
        sum += a->index[t] != pixel ? 0 : a->weight ? a->weight[t] : 1;
    return sum;
}

static bool is_table_of(pool *p, const ir_resize_spec *spec, const ir_resize_axis *a, int in)
{
    axis_map m = {spec, in, a->size, (float)a->size / (float)in, .whole = true};
    ir_resize_axis own = tabulate(p, &m);
    for (int side = 0; side < 2; side++) {
        const ir_resize_axis *taps = side ? a : &own;
        for (int t = 0; t < a->size * taps->taps; t++) {
            int i = t / taps->taps, pixel = taps->index[t];
            if (!(fabsf(weight_of(a, i, pixel) - weight_of(&own, i, pixel)) < 1e-4F))
                return false;
        }
    }
    return true;
}

bool ir_resize_recognize(const ir_node *n, pool *p, ir_resize_spec *spec)
{
    static const ir_resize_transform transforms[] = {RESIZE_ASYMMETRIC, RESIZE_HALF_PIXEL,
                                                     RESIZE_ALIGN_CORNERS};
    static const ir_resize_spec kinds[] = {{RESIZE_NEAREST, .rounding = RESIZE_FLOOR},
                                           {RESIZE_NEAREST, .rounding = RESIZE_HALF_UP},
                                           {RESIZE_NEAREST, .rounding = RESIZE_HALF_DOWN},
                                           {RESIZE_NEAREST, .rounding = RESIZE_CEIL},
                                           {RESIZE_LINEAR},
                                           {RESIZE_CUBIC, .cubic_a = -0.75F}};
    const int *in = &n->in[0]->shape.dim[1];
    for (int i = 0; i < COUNT_OF(kinds) * COUNT_OF(transforms); i++) {
        *spec = kinds[i / COUNT_OF(transforms)];
        spec->transform = transforms[i % COUNT_OF(transforms)];
        if (is_table_of(p, spec, &n->resize.axis[0], in[0]) &&
            is_table_of(p, spec, &n->resize.axis[1], in[1]))
            return true;
    }
    return false;
}
