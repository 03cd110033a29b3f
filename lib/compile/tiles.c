#include "compile/tiles.h"

#include <limits.h>
#include <string.h>

/* An operand as a transfer sees it: without what is broadcast, and with neighbours as channels.
 * Its type is -1 if no elements are neighbours. */
static rt_tensor transfer_view(const rt_tensor *operand, int *inner)
{
    rt_tensor t = *operand;
    int size = (int)tidlc_type_size(t.type);
    t.grid = t.grid_axis = t.gain = 0;
    for (int axis = RT_Y; axis < RT_AXES; axis++)
        t.dim[axis] = t.stride[axis] ? t.dim[axis] : 1;
    *inner = t.stride[RT_X] == size && t.dim[RT_X] > 1 ? RT_X : RT_C;
    if (t.dim[*inner] > 1 && t.stride[*inner] != size)
        t.type = -1;
    if (*inner == RT_X) {
        int width = t.dim[RT_X];
        t.dim[RT_X] = t.dim[RT_C];
        t.stride[RT_X] = t.stride[RT_C];
        t.dim[RT_C] = width;
    }
    t.stride[RT_C] = size;
    return t;
}

static rt_tensor tile_view(const tile *t)
{
    return transfer_view(&t->layer->tensors[t->operand], &(int){0});
}

static size_t row_bytes(const rt_tensor *t)
{
    return (size_t)t->dim[RT_X] * (size_t)t->dim[RT_C] * tidlc_type_size(t->type);
}

static bool is_input(const layer *l, int operand)
{
    return operand < l->record.input_count;
}

/* Inputs that are the same view share a tile. */
static tile *tile_of(tiles all, const layer *l, int operand)
{
    for (tile *t = all.items; t && t < all.items + all.count; t++)
        if (is_input(l, operand) && is_input(t->layer, t->operand)
                ? t->layer->buffers[t->operand] == l->buffers[operand] &&
                      !memcmp(&t->layer->tensors[t->operand], &l->tensors[operand],
                              offsetof(rt_tensor, grid))
                : t->layer == l && t->operand == operand)
            return t;
    return NULL;
}

/* The rows of an operand's transfer_view that belong to these rows of its layer. */
static rows rows_moved(const layer *l, int operand, rows made)
{
    rows r = is_input(l, operand)           ? rows_read(l, operand, made)
             : l->split == RT_SPLIT_NOTHING ? (rows){0, l->tensors[operand].dim[RT_Y]}
                                            : made;
    return l->tensors[operand].stride[RT_Y] || r.first >= r.end ? r : (rows){0, 1};
}

static int oldest_needed(const layer *layers, int count, const int *done, tiles all, const tile *t)
{
    int oldest = INT_MAX;
    for (int k = 0; k < count; k++) {
        const layer *l = &layers[k];
        for (int i = 0; i < layer_operands(l); i++)
            if (l->buffers[i] == t->layer->buffers[t->operand] && tile_of(all, l, i) == t)
                oldest = MIN(oldest, rows_moved(l, i, (rows){done[k], layer_height(l)}).first);
    }
    return oldest;
}

/* Sizes the tiles, and returns the chain with their transfers among its steps. `indices` are the
 * layers' own in that chain. */
static chain follow_steps(const plan *p, const chain *ch, tiles all, const int *indices)
{
    const layer *layers = &p->c->layers[ch->first];
    chain result = {.leaks = true};
    int done[LONGEST_CHAIN] = {0};
    for (int i = 0; i < all.count; i++)
        all.items[i].copied = 0;
    for (int s = 0; s < ch->step_count; s++) {
        int k = (int)(ch->steps[s] >> 16);
        const layer *l = &layers[k];
        rows made = {done[k], (int)(ch->steps[s] & MOST_ROWS)};
        for (int i = 0; i < layer_operands(l); i++) {
            if (i == l->record.input_count)
                *POOL_PUSH(p->pool, result.steps, result.step_count) =
                    (uint32_t)indices[k] << 16 | (uint32_t)made.end;
            tile *t = tile_of(all, l, i);
            int end = rows_moved(l, i, made).end;
            if (!t || end <= t->copied)
                continue;
            t->place.ring =
                MAX(t->place.ring, end - oldest_needed(layers, ch->count, done, all, t));
            t->copied = end;
            *POOL_PUSH(p->pool, result.steps, result.step_count) =
                (uint32_t)t->index << 16 | (uint32_t)end;
        }
        done[k] = made.end;
    }
    return result;
}

tiles find_tiles(const plan *p, int chain_index, const chain *ch, bool with_arena)
{
    tiles all = {0};
    for (const layer *l = &p->c->layers[ch->first]; l < &p->c->layers[ch->first + ch->count]; l++) {
        for (int i = 0; i < layer_operands(l); i++) {
            int region = p->places[p->places[l->buffers[i]->id].host].region;
            tile t = {l, i, {RT_REGION_ARENA, .first = chain_index, .last = chain_index, 1}};
            rt_tensor moved = tile_view(&t);
            if (rt_level_of(region) == TIDLC_LEVEL_DDR && region != RT_REGION_RINGS &&
                moved.type >= 0 && MAX(moved.dim[RT_Y], layer_height(l)) <= MOST_ROWS &&
                (with_arena || region != RT_REGION_ARENA ||
                 (l->split != RT_SPLIT_NOTHING && moved.dim[RT_Y] > 1)) &&
                !tile_of(all, l, i))
                *POOL_PUSH(p->pool, all.items, all.count) = t;
        }
    }
    if (all.count)
        pool_release(follow_steps(p, ch, all, (int[LONGEST_CHAIN]){0}).steps);
    for (int i = 0; i < all.count; i++) {
        rt_tensor moved = tile_view(&all.items[i]);
        all.items[i].place.bytes = (size_t)all.items[i].place.ring * row_bytes(&moved);
    }
    return all;
}

/* Points a tensor at a tile, where the axis `inner` is packed. */
static void move_to_tile(rt_tensor *t, const tile *at, int inner)
{
    rt_tensor moved = tile_view(at);
    int size = moved.stride[RT_C];
    t->region = at->place.region;
    t->offset = (rt_u32)at->place.offset;
    t->ring = at->place.ring < moved.dim[RT_Y] ? at->place.ring : 0;
    for (int axis = 0; axis < RT_AXES; axis++) {
        if (axis < RT_Y)
            t->stride[axis] = 0;
        else if (t->dim[axis] > 1 && t->stride[axis] && axis != inner)
            t->stride[axis] = axis == RT_Y ? (int)row_bytes(&moved) : moved.dim[RT_C] * size;
    }
}

static layer make_transfer(const plan *p, int chain_index, const tile *t)
{
    layer l = {{RT_COPY, 1, 1, .transfer = 1}, .split = RT_SPLIT_ROWS, .node = t->layer->node};
    bool inward = is_input(t->layer, t->operand);
    l.tensors = writer_add(&p->c->writer, 2, sizeof(rt_tensor), &l.record.tensors);
    l.tensors[0] = l.tensors[1] = tile_view(t);
    settle_tensor(p, chain_index, t->layer->buffers[t->operand], &l.tensors[!inward]);
    move_to_tile(&l.tensors[inward], t, RT_C);
    return l;
}

void add_transfers(const plan *p, int chain_index, tiles found, layer **layers, int *count)
{
    chain *ch = &p->chains[chain_index];
    tiles all = {found.items};
    for (int i = 0; i < found.count; i++)
        if (found.items[i].place.region != RT_REGION_ARENA)
            all.items[all.count++] = found.items[i];
    const layer *own = &p->c->layers[ch->first];
    int first = *count, indices[LONGEST_CHAIN];
    for (int k = 0; k < ch->count; k++) {
        for (int i = 0; i < layer_operands(&own[k]); i++) {
            if (i == own[k].record.input_count) {
                indices[k] = *count - first;
                *POOL_PUSH(p->pool, *layers, *count) = own[k];
            }
            tile *t = tile_of(all, &own[k], i);
            if (t && t->layer == &own[k] && t->operand == i) {
                t->index = *count - first;
                *POOL_PUSH(p->pool, *layers, *count) = make_transfer(p, chain_index, t);
            }
        }
    }
    chain result = follow_steps(p, ch, all, indices);
    /* Tiles are found by their first user's tensor, so that one changes last. */
    for (int k = ch->count - 1; k >= 0; k--) {
        for (int i = layer_operands(&own[k]) - 1, inner; i >= 0; i--) {
            const tile *t = tile_of(all, &own[k], i);
            transfer_view(&own[k].tensors[i], &inner);
            if (t)
                move_to_tile(&own[k].tensors[i], t, inner);
            else
                settle_tensor(p, chain_index, own[k].buffers[i], &own[k].tensors[i]);
        }
    }
    result.first = first;
    result.count = *count - first;
    *ch = result;
}
