/* A sparse tensor is a tree with a level for each axis, in a given order, and then one for each
 * axis that is cut into blocks. A level is dense, or lists its children as compressed rows do. The
 * leaves are the stored values, in order. */
#include "frontends/tflite/reader.h"

#include <string.h>

enum { SPARSITY_ORDER, SPARSITY_BLOCK_MAP, SPARSITY_LEVELS };
enum { LEVEL_FORMAT, LEVEL_DENSE_SIZE, LEVEL_SEGMENTS, LEVEL_INDICES = LEVEL_SEGMENTS + 2 };
enum { MAX_LEVELS = 2 * IR_MAX_RANK, MAX_GROWTH = 1024 };

typedef struct {
    int size;      /* an index is below this */
    size_t stride; /* of an index, in the dense tensor */
    bool dense;
    fb_list segments, indices;
} level;

typedef struct {
    fb_file *file;
    const char *name;
    level levels[MAX_LEVELS];
    int level_count;
    size_t width;
    span stored; /* what is left */
    uint8_t *dense;
} expansion;

static void require(const expansion *e, bool condition)
{
    if (!condition)
        fb_damaged(e->file, "the layout of sparse tensor '%s' does not fit it", e->name);
}

/* A union of lists of 32, 16 and 8 bits: its tag, then its table. */
static fb_list index_list(const expansion *e, fb_table metadata, int slot)
{
    const int64_t tag = fb_int(metadata, slot, 1, 0);
    require(e, tag >= 1 && tag <= 3);
    return fb_items(fb_child(metadata, slot + 1), 0, 8 >> tag);
}

/* Indices rise, so no position is visited twice. */
static void expand(expansion *e, int depth, int64_t parent, size_t position)
{
    if (depth == e->level_count) {
        require(e, e->stored.size >= e->width);
        memcpy(e->dense + position * e->width, e->stored.data, e->width);
        e->stored = (span){e->stored.data + e->width, e->stored.size - e->width};
        return;
    }
    const level *l = &e->levels[depth];
    const int64_t first =
        l->dense ? parent * l->size : (int64_t)fb_unsigned_at(l->segments, parent);
    const int64_t end =
        l->dense ? first + l->size : (int64_t)fb_unsigned_at(l->segments, parent + 1);
    for (int64_t child = first, previous = -1; child < end; child++) {
        const int64_t index = l->dense ? child - first : (int64_t)fb_unsigned_at(l->indices, child);
        require(e, index > previous && index < l->size);
        expand(e, depth + 1, child, position + (size_t)index * l->stride);
        previous = index;
    }
}

void tflite_densify(src_tensor *tensor, size_t width, fb_table sparsity)
{
    const fb_list order = fb_items(sparsity, SPARSITY_ORDER, 4);
    const fb_list blocked = fb_items(sparsity, SPARSITY_BLOCK_MAP, 4);
    const fb_list levels = fb_items(sparsity, SPARSITY_LEVELS, 4);
    const size_t count = ir_elements(&tensor->shape);
    const int rank = tensor->shape.rank;
    expansion e = {sparsity.file, tensor->name, .level_count = levels.count, .width = width,
                   .stored = tensor->data};
    require(&e, levels.count >= rank && levels.count <= MAX_LEVELS);
    require(&e, count && count / MAX_GROWTH <= e.file->bytes.size);

    ir_shape left = tensor->shape; /* what the outer levels still have to span */
    size_t stride[IR_MAX_RANK];
    for (int k = 0; k < rank; k++)
        stride[k] = ir_elements_between(&left, k + 1, rank);
    for (int depth = levels.count - 1; depth >= 0; depth--) {
        const fb_table metadata = fb_table_at(levels, depth);
        int64_t axis = fb_int_at(order, depth);
        if (depth >= rank)
            axis = fb_int_at(blocked, axis - rank);
        require(&e, axis >= 0 && axis < rank);
        level *l = &e.levels[depth];
        l->dense = !fb_int(metadata, LEVEL_FORMAT, 1, 0);
        l->size = depth < rank ? left.dim[axis] : (int)fb_int(metadata, LEVEL_DENSE_SIZE, 4, 0);
        require(&e, l->size > 0 && left.dim[axis] % l->size == 0);
        l->stride = stride[axis];
        stride[axis] *= (size_t)l->size;
        left.dim[axis] /= l->size;
        if (!l->dense) {
            l->segments = index_list(&e, metadata, LEVEL_SEGMENTS);
            l->indices = index_list(&e, metadata, LEVEL_INDICES);
        }
    }
    e.dense = pool_alloc(e.file->pool, count, width);
    expand(&e, 0, 0, 0);
    require(&e, !e.stored.size && ir_elements(&left) == 1);
    tensor->data = (span){e.dense, count * width};
}
