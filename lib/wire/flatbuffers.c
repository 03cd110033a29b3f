#include "wire/flatbuffers.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

enum { MAX_SHARING = 16 };

void fb_damaged(const fb_file *f, const char *format, ...)
{
    char cause[512];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    ctx_fail(pool_context(f->pool), TIDLC_ERROR_INVALID,
             "%s is damaged or cut short: %s. Copy or export it again", f->path, cause);
}

span fb_range(const fb_file *f, uint64_t at, uint64_t size)
{
    if (at > f->bytes.size || size > f->bytes.size - at)
        fb_damaged(f, "it refers to %" PRIu64 " bytes at offset %" PRIu64 ", but has only %zu",
                   size, at, f->bytes.size);
    return (span){f->bytes.data + at, (size_t)size};
}

uint64_t fb_load(const fb_file *f, uint64_t at, int width)
{
    const uint8_t *bytes = fb_range(f, at, (uint64_t)width).data;
    uint64_t value = 0;
    for (int i = 0; i < width; i++)
        value |= (uint64_t)bytes[i] << 8 * i;
    return value;
}

int64_t fb_load_signed(const fb_file *f, uint64_t at, int width)
{
    const uint64_t sign = UINT64_C(1) << (8 * width - 1);
    return (int64_t)((fb_load(f, at, width) ^ sign) - sign);
}

double fb_load_real(const fb_file *f, uint64_t at, int width)
{
    if (width != 4 && width != 8)
        fb_damaged(f, "a real number has %d bytes", width);
    const union {
        uint64_t bits;
        double value;
    } wide = {fb_load(f, at, width)};
    const union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)wide.bits};
    return width == 4 ? narrow.value : wide.value;
}

static uint64_t follow(const fb_file *f, uint64_t at)
{
    const uint64_t offset = fb_load(f, at, 4);
    if (!offset)
        fb_damaged(f, "the reference at offset %" PRIu64 " points at itself", at);
    return at + offset;
}

fb_table fb_root(fb_file *f)
{
    return (fb_table){f, follow(f, 0)};
}

/* A vtable holds its own size, the table's size, and an offset for each slot. */
static uint64_t vtable(fb_table t)
{
    return t.at - (uint64_t)fb_load_signed(t.file, t.at, 4);
}

int fb_slot_count(fb_table t)
{
    if (!t.at)
        return 0;
    const uint64_t size = fb_load(t.file, vtable(t), 2);
    if (size < 4)
        fb_damaged(t.file, "the table at offset %" PRIu64 " has no list of fields", t.at);
    return (int)size / 2 - 2;
}

/* The field's position; 0 when absent. */
static uint64_t field(fb_table t, int slot)
{
    if (slot >= fb_slot_count(t))
        return 0;
    const uint64_t offset = fb_load(t.file, vtable(t) + 4 + 2 * (uint64_t)slot, 2);
    return offset ? t.at + offset : 0;
}

bool fb_has(fb_table t, int slot)
{
    return field(t, slot) != 0;
}

int64_t fb_int(fb_table t, int slot, int width, int64_t absent)
{
    const uint64_t at = field(t, slot);
    return at ? fb_load_signed(t.file, at, width) : absent;
}

uint64_t fb_unsigned(fb_table t, int slot, int width)
{
    const uint64_t at = field(t, slot);
    return at ? fb_load(t.file, at, width) : 0;
}

float fb_real(fb_table t, int slot)
{
    const uint64_t at = field(t, slot);
    return at ? (float)fb_load_real(t.file, at, 4) : 0;
}

fb_table fb_child(fb_table t, int slot)
{
    const uint64_t at = field(t, slot);
    return (fb_table){t.file, at ? follow(t.file, at) : 0};
}

static span list_bytes(fb_table t, int slot, int width)
{
    const uint64_t at = fb_child(t, slot).at;
    return at ? fb_range(t.file, at + 4, fb_load(t.file, at, 4) * (uint64_t)width)
              : fb_range(t.file, 0, 0);
}

span fb_bytes(fb_table t, int slot)
{
    return list_bytes(t, slot, 1);
}

fb_list fb_items(fb_table t, int slot, int width)
{
    fb_file *f = t.file;
    const span bytes = list_bytes(t, slot, width);
    const size_t count = bytes.size / (size_t)width;
    f->visited += count;
    if (count > INT_MAX || f->visited / MAX_SHARING > f->bytes.size)
        fb_damaged(f, "its lists hold far more items than it has bytes");
    return (fb_list){f, (uint64_t)(bytes.data - f->bytes.data), (int)count, width};
}

char *fb_text(fb_table t, int slot)
{
    const fb_list chars = fb_items(t, slot, 1);
    return pool_text(t.file->pool, t.file->bytes.data + chars.at, (size_t)chars.count);
}

static uint64_t item(fb_list l, int64_t index)
{
    if (index < 0 || index >= l.count)
        fb_damaged(l.file, "it refers to item %" PRId64 " of a list of %d", index, l.count);
    return l.at + (uint64_t)index * (uint64_t)l.width;
}

int64_t fb_int_at(fb_list l, int64_t index)
{
    return fb_load_signed(l.file, item(l, index), l.width);
}

uint64_t fb_unsigned_at(fb_list l, int64_t index)
{
    return fb_load(l.file, item(l, index), l.width);
}

float fb_real_at(fb_list l, int64_t index)
{
    return (float)fb_load_real(l.file, item(l, index), l.width);
}

fb_table fb_table_at(fb_list l, int64_t index)
{
    return (fb_table){l.file, follow(l.file, item(l, index))};
}
