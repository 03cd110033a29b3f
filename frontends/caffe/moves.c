/* The layers that only move data. */
#include "frontends/caffe/caffe.h"

ir_shape caffe_splice(translator *t, const ir_tensor *x, int from, int to, ir_shape middle)
{
    if (from < 0 || to < from || to > x->shape.rank)
        tr_refuse(t, "its axes do not exist in a bottom of shape %s",
                  ir_shape_text(t->scratch, &x->shape));
    ir_shape s = {x->shape.rank - (to - from) + middle.rank};
    if (s.rank > IR_MAX_RANK)
        tr_refuse(t, "the result would have more than %d axes", IR_MAX_RANK);
    for (int k = 0; k < s.rank; k++)
        s.dim[k] = k < from                 ? x->shape.dim[k]
                   : k < from + middle.rank ? middle.dim[k - from]
                                            : x->shape.dim[k - from - middle.rank + to];
    return s;
}

static void split(translator *t)
{
    for (int i = 0; i < t->out_count; i++)
        t->out[i] = t->in[0];
}

static void concat(translator *t)
{
    int axis = caffe_axis(t, "concat_param.axis", caffe_int(t, "concat_param.concat_dim", 1));
    t->out[0] = ir_concat(t->g, t->in, t->in_count, axis);
}

static void slice(translator *t)
{
    int axis = caffe_axis(t, "slice_param.axis", caffe_int(t, "slice_param.slice_dim", 1));
    int size = t->in[0]->shape.dim[axis], *ends = POOL_NEW(t->scratch, int, t->out_count);
    int count = tr_ints(t, "slice_param.slice_point", ends, t->out_count);
    if (count ? count != t->out_count - 1 : size % t->out_count)
        tr_refuse(t, "%d tops need %d slice points, or a size that they divide, unlike %d",
                  t->out_count, t->out_count - 1, size);
    for (int i = 0, start = 0; i < t->out_count; i++) {
        int end = i < count ? ends[i] : count ? size : start + size / t->out_count;
        if (end <= start || end > size)
            tr_refuse(t, "the slice points must rise, and lie below %d", size);
        t->out[i] = ir_slice(t->g, t->in[0], axis, start, end - start, 1);
        start = end;
    }
}

static void crop(translator *t)
{
    ir_tensor *x = t->in[0];
    const ir_shape *like = &t->in[1]->shape;
    int axis = caffe_axis(t, "crop_param.axis", 2), offsets[IR_MAX_RANK] = {0};
    int count = tr_ints(t, "crop_param.offset", offsets, IR_MAX_RANK);
    if (like->rank != x->shape.rank || (count > 1 && axis + count != like->rank))
        tr_refuse(t, "it needs bottoms of one rank, and one offset or one for each cropped axis");
    for (int k = axis; k < like->rank; k++)
        x = ir_slice(t->g, x, k, offsets[count > 1 ? k - axis : 0], like->dim[k], 1);
    t->out[0] = x;
}

static void flatten(translator *t)
{
    ir_tensor *x = t->in[0];
    int from = caffe_axis(t, "flatten_param.axis", 1),
        to = caffe_axis(t, "flatten_param.end_axis", -1);
    t->out[0] = ir_reshape(t->g, x, caffe_splice(t, x, from, to + 1, IR_SHAPE(-1)));
}

static void reshape(translator *t)
{
    ir_tensor *x = t->in[0];
    int rank = x->shape.rank, axis = caffe_int(t, "reshape_param.axis", 0),
        count = caffe_int(t, "reshape_param.num_axes", -1),
        from = axis < 0 ? axis + rank + 1 : axis;
    ir_shape middle = {0};
    middle.rank = tr_ints(t, "reshape_param.shape.dim", middle.dim, IR_MAX_RANK);
    ir_shape s = caffe_splice(t, x, from, count == -1 ? rank : from + count, middle);
    for (int k = 0; k < MIN(s.rank, rank); k++)
        s.dim[k] = s.dim[k] ? s.dim[k] : x->shape.dim[k];
    t->out[0] = ir_reshape(t->g, x, s);
}

/* The axes that it does not list follow in their own order. */
static void permute(translator *t)
{
    int rank = t->in[0]->shape.rank, order[2 * IR_MAX_RANK];
    int count = tr_ints(t, "permute_param.order", order, rank);
    unsigned listed = op_axis_mask(t->g, order, count, rank);
    for (int k = 0; k < rank; k++)
        if (!(listed >> k & 1))
            order[count++] = k;
    t->out[0] = ir_transpose(t->g, t->in[0], order);
}

static void tile(translator *t)
{
    t->out[0] = ir_tile(t->g, t->in[0], caffe_axis(t, "tile_param.axis", 1),
                        caffe_int(t, "tile_param.tiles", 1));
}

static void shuffle_channel(translator *t)
{
    ir_tensor *x = caffe_image(t);
    int groups = caffe_int(t, "shuffle_channel_param.group", 1);
    ir_tensor *y = ir_reshape(t->g, x, caffe_splice(t, x, 1, 2, IR_SHAPE(groups, -1)));
    t->out[0] = ir_reshape(t->g, ir_move_axis(t->g, y, 1, 2), x->shape);
}

const tr_operator caffe_moves[] = {
    {"Concat", concat, 1},   {"Crop", crop, 2},
    {"Flatten", flatten, 1}, {"Permute", permute, 1},
    {"Reshape", reshape, 1}, {"ShuffleChannel", shuffle_channel, 1},
    {"Slice", slice, 1},     {"Split", split, 1},
    {"Tile", tile, 1},       {NULL},
};
