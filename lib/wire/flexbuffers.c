/* A value's type byte holds its type and, in the low two bits, the log of the width of what it
 * refers to. References are distances backwards. */
#include "wire/flexbuffers.h"

#include <limits.h>
#include <string.h>

enum {
    TYPE_NULL = 0,
    TYPE_INT = 1,
    TYPE_UINT = 2,
    TYPE_FLOAT = 3,
    TYPE_INDIRECT_INT = 6,
    TYPE_INDIRECT_FLOAT = 8,
    TYPE_MAP = 9,
    TYPE_BOOL = 26,
    MAX_KEY = 1024
};

static int checked_width(const fb_file *f, uint64_t width)
{
    if (width != 1 && width != 2 && width != 4 && width != 8)
        fb_damaged(f, "a field's width is not 1, 2, 4 or 8 bytes");
    return (int)width;
}

static uint64_t follow(const fb_file *f, uint64_t at, int width)
{
    const uint64_t distance = fb_load(f, at, width);
    if (distance > at)
        fb_damaged(f, "a reference points before its start");
    return at - distance;
}

static const char *read_key(const fb_file *f, uint64_t at)
{
    const span key = fb_range(f, at, MIN(f->bytes.size - at, MAX_KEY));
    if (!memchr(key.data, 0, key.size))
        fb_damaged(f, "a key has no end");
    return (const char *)key.data;
}

static flex_entry read_value(const fb_file *f, uint64_t at, int width, unsigned type_byte)
{
    unsigned type = type_byte >> 2;
    if (type >= TYPE_INDIRECT_INT && type <= TYPE_INDIRECT_FLOAT) {
        at = follow(f, at, width);
        width = 1 << (type_byte & 3);
        type -= TYPE_INDIRECT_INT - TYPE_INT;
    }
    switch (type) {
    case TYPE_NULL: return (flex_entry){.kind = FLEX_NULL};
    case TYPE_INT:
        return (flex_entry){.kind = FLEX_INTEGER, .integer = fb_load_signed(f, at, width)};
    case TYPE_UINT:
    case TYPE_BOOL:
        return (flex_entry){.kind = FLEX_INTEGER,
                            .integer = (int64_t)MIN(fb_load(f, at, width), INT64_MAX)};
    case TYPE_FLOAT: return (flex_entry){.kind = FLEX_REAL, .real = fb_load_real(f, at, width)};
    default: return (flex_entry){.kind = FLEX_OTHER};
    }
}

flex_entry *flex_read_map(const fb_file *f, int *count)
{
    /* The buffer ends with the root, its type byte and its width. */
    const uint64_t end = f->bytes.size;
    if (end < 3 || fb_load(f, end - 2, 1) >> 2 != TYPE_MAP)
        fb_damaged(f, "it is not a FlexBuffers map");
    const int root_width = checked_width(f, fb_load(f, end - 1, 1));
    const uint64_t values = follow(f, end - 2 - (uint64_t)root_width, root_width);
    const int width = 1 << (fb_load(f, end - 2, 1) & 3);

    /* Before the values come the keys' position, their width and the count; after them, types. */
    const uint64_t step = (uint64_t)width;
    const uint64_t keys = follow(f, values - 3 * step, width);
    const int key_width = checked_width(f, fb_load(f, values - 2 * step, width));
    const uint64_t size = fb_load(f, values - step, width);
    if (size > MIN(end, INT_MAX))
        fb_damaged(f, "a map has more entries than bytes");

    flex_entry *entries = POOL_NEW(f->pool, flex_entry, size);
    for (uint64_t i = 0; i < size; i++) {
        const unsigned type_byte = (unsigned)fb_load(f, values + size * step + i, 1);
        entries[i] = read_value(f, values + i * step, width, type_byte);
        entries[i].key = read_key(f, follow(f, keys + i * (uint64_t)key_width, key_width));
    }
    *count = (int)size;
    return entries;
}
