/* What a TFLite file and a host's structures both need, to become a source model. */
#include "frontends/source.h"

const char *src_unique_name(const map *taken, const char *name, int number)
{
    while (!*name || map_get(taken, name))
        name = pool_printf(taken->pool, "%s#%d", *name ? name : "tensor", number);
    return name;
}

bool src_set_grid(src_tensor *t, int count, int axis, float *scales, const int *zeros)
{
    /* Converters leave ranges on real tensors and a scale of 0 on plain integers. */
    const bool integers = t->type >= 0 && t->type <= TIDLC_S64 && t->type != TIDLC_F32;
    if (!integers || !count || (count == 1 && *scales == 0))
        return true;
    for (int c = 0; c < count; c++) /* a channel of zeros may have a scale of 0 */
        scales[c] = scales[c] == 0 ? 1e-20f : scales[c];
    /* Early converters gave a bias the axis of its weights. */
    axis = count > 1 && t->shape.rank > 1 ? axis : 0;
    t->quant = (ir_quant){t->type, count, axis, scales, zeros};
    return count == 1 || (axis >= 0 && axis < t->shape.rank && t->shape.dim[axis] == count);
}
