#include "analyze/traces.h"

#include "base/escape.h"
#include "base/file.h"
#include "data/values.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Between the layer's order on this host, and the planar, little-endian one of the files. */
static span reordered(pool *p, const net_layer *l, const void *values, size_t size, bool to_file)
{
    size_t bytes = layer_elements(l) * size, channels = (size_t)layer_channels(l);
    uint8_t *result = pool_copy(p, values, bytes, 1);
    size_t pixels = layer_is_interleaved(l) ? ir_elements_between(&l->output_shape, 1, 3) : 0;
    for (size_t at = 0; pixels && at < bytes; at += pixels * channels * size)
        values_transpose((const uint8_t *)values + at, result + at, to_file ? pixels : channels,
                         to_file ? channels : pixels, size);
    values_to_host_order(result, layer_elements(l), size, false);
    return (span){result, bytes};
}

int traces_write(pool *parent, const taps *t, const char *base, int level)
{
    int files = 0;
    if (level && path_name(base) > base)
        file_make_folder(parent, pool_text(parent, base, (size_t)(path_name(base) - base)));
    for (int id = 0; level && id < t->list->count; id++) {
        ctx_progress(pool_context(parent), "tracing", (double)id / t->list->count);
        pool *p = pool_new(parent);
        const net_layer *l = &t->list->items[id];
        ir_shape s = layer_nchw(l);
        const char *stem = pool_printf(p, "%s%04d_%05d_%05d_%05dx%05d", base, id, s.dim[0],
                                       s.dim[1], s.dim[3], s.dim[2]);
        size_t size = tidlc_type_size(l->output_type);
        void *values = pool_alloc(p, layer_elements(l), MAX(size, sizeof(float)));
        taps_stored(t, id, values);
        span stored = reordered(p, l, values, size, true);
        /* Tensors have no border here, so the padded trace is the same. */
        for (int k = 0; l->output_type != TIDLC_F32 && k <= (level == 2); k++, files++)
            file_write(p, pool_printf(p, "%s%s.y", stem, k ? "_paded" : ""), stored, "trace");
        if (level == 3 || l->output_type == TIDLC_F32) {
            taps_reals(t, id, values);
            file_write(p, pool_printf(p, "%s_float.bin", stem),
                       reordered(p, l, values, sizeof(float), true), "trace");
            files++;
        }
        pool_free(p);
    }
    return files;
}

static char *range_text(pool *p, const taps *t, int id)
{
    size_t count = layer_elements(&t->list->items[id]);
    float *values = POOL_NEW(p, float, count), low = INFINITY, high = -INFINITY;
    double sum = 0;
    taps_reals(t, id, values);
    for (size_t i = 0; i < count; i++) {
        low = MIN(low, values[i]);
        high = MAX(high, values[i]);
        sum += values[i];
    }
    return pool_printf(p, ", from %g to %g, mean %g", low, high, sum / (double)MAX(count, 1));
}

void traces_log(pool *parent, const taps *t, int level)
{
    for (int id = 0; level && id < t->list->count; id++) {
        pool *p = pool_new(parent);
        const net_layer *l = &t->list->items[id];
        ctx_log(pool_context(p), LOG_NOTE, "%4d %s \"%s\" %s %s, %.1f us%s", id,
                printable(p, layer_title(p, l)), printable(p, l->name),
                ir_shape_text(p, &l->output_shape), type_name(l->output_type),
                1e6 * taps_seconds(t, id), level > 1 ? range_text(p, t, id) : "");
        pool_free(p);
    }
}

int trace_id(const char *path)
{
    static const char form[] = "0000_00000_00000_00000x00000";
    const char *name = path_name(path), *suffix = path_has_suffix(name, ".y") ? ".y" : "_float.bin";
    if (!path_has_suffix(name, suffix))
        return -1;
    /* Backwards, since the base may end in digits, and a size may have more of them. */
    const char *at = name + strlen(name) - strlen(suffix);
    for (int k = (int)strlen(form) - 1; k >= 0; k--) {
        while (form[k] != '0' && at > name && isdigit((unsigned char)at[-1]))
            at--;
        if (at == name || (form[k] == '0' ? !isdigit((unsigned char)at[-1]) : at[-1] != form[k]))
            return -1;
        at--;
    }
    return (int)strtol(at, NULL, 10);
}

void *trace_read(pool *p, const net_layer *l, const char *path)
{
    size_t size = path_has_suffix(path, ".y") ? tidlc_type_size(l->output_type) : sizeof(float);
    span bytes = file_read(p, path, "trace");
    if (bytes.size != size * layer_elements(l))
        ctx_fail(pool_context(p), TIDLC_ERROR_INVALID,
                 "%s has %zu bytes, but layer \"%s\" gives %zu; give traces of this very net, in a "
                 "folder of their own",
                 path, bytes.size, l->name, size * layer_elements(l));
    return (void *)(uintptr_t)reordered(p, l, bytes.data, size, false).data;
}
