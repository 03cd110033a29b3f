/* Reads FlatBuffers in place. Every offset and length is checked, and a wrong one fails the context
 * with TIDLC_ERROR_INVALID. Widths are in bytes. */
#ifndef TIDLC_WIRE_FLATBUFFERS_H
#define TIDLC_WIRE_FLATBUFFERS_H

#include "base/pool.h"

typedef struct {
    pool *pool;
    const char *path; /* for messages */
    span bytes;
    uint64_t visited; /* items of the lists handed out so far */
} fb_file;

/* An absent table has `at` 0, and all its fields are absent. */
typedef struct {
    fb_file *file;
    uint64_t at;
} fb_table;

/* An absent list is empty. */
typedef struct {
    fb_file *file;
    uint64_t at;
    int count, width;
} fb_list;

_Noreturn void fb_damaged(const fb_file *f, const char *format, ...) PRINTF_LIKE(2, 3);

/* By position in the file. */
span fb_range(const fb_file *f, uint64_t at, uint64_t size);
uint64_t fb_load(const fb_file *f, uint64_t at, int width);
int64_t fb_load_signed(const fb_file *f, uint64_t at, int width);
double fb_load_real(const fb_file *f, uint64_t at, int width); /* 4 or 8 */

fb_table fb_root(fb_file *f);
int fb_slot_count(fb_table t);
bool fb_has(fb_table t, int slot);

int64_t fb_int(fb_table t, int slot, int width, int64_t absent);
uint64_t fb_unsigned(fb_table t, int slot, int width); /* 0 when absent */
float fb_real(fb_table t, int slot);                   /* 0 when absent */
fb_table fb_child(fb_table t, int slot);
span fb_bytes(fb_table t, int slot);
char *fb_text(fb_table t, int slot); /* a copy; "" when absent */

/* A list of tables has width 4. Tables may share a list, so a small file could describe a huge
 * model: reading fails once the lists and texts read are many times the file's size. */
fb_list fb_items(fb_table t, int slot, int width);

/* The index is checked. */
int64_t fb_int_at(fb_list l, int64_t index);
uint64_t fb_unsigned_at(fb_list l, int64_t index);
float fb_real_at(fb_list l, int64_t index);
fb_table fb_table_at(fb_list l, int64_t index);

#endif
