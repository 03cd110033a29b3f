#include "data/npy.h"

#include "data/values.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define SIGNATURE "\x93NUMPY"

bool npy_has_signature(span start)
{
    return start.size >= 6 && !memcmp(start.data, SIGNATURE, 6);
}

static _Noreturn void refuse(const file *f, const char *cause)
{
    ctx_fail(pool_context(f->pool), TIDLC_ERROR_INVALID,
             "%s: %s; save an array of numbers with numpy.save", f->path, cause);
}

/* What follows a key of the header's dictionary. */
static const char *find_value(const file *f, const char *header, const char *key)
{
    const char *at = strstr(header, key);
    if (!at)
        refuse(f, "the .npy header is damaged");
    at += strlen(key);
    return at + strspn(at, "'\": ");
}

static void read_type(const file *f, const char *descr, npy_header *h)
{
    static const char codes[][3] = {"u1", "i1", "u2", "i2", "u4", "i4", "f4",
                                    "u8", "i8", "b1", "f2", "",   "f8"};
    h->big_endian = *descr == '>';
    descr += *descr && strchr("<>|=", *descr);
    for (h->type = 0; h->type < COUNT_OF(codes); h->type++)
        if (*codes[h->type] && !strncmp(descr, codes[h->type], 2) &&
            !isdigit((unsigned char)descr[2]))
            return;
    refuse(f, "the elements are not integers or real numbers");
}

static void read_shape(const file *f, const char *at, npy_header *h)
{
    if (*at != '(')
        refuse(f, "the .npy header is damaged");
    h->count = 1;
    for (at += 1 + strspn(at + 1, " "); *at != ')'; at += strspn(at, "L, ")) {
        char *end;
        long long size = strtoll(at, &end, 10);
        if (end == at || size < 0 || size > INT_MAX || h->rank == NPY_MAX_RANK ||
            __builtin_mul_overflow(h->count, (uint64_t)size, &h->count))
            refuse(f, "the array's shape is damaged, or too large");
        h->dims[h->rank++] = (int)size;
        at = end;
    }
}

npy_header npy_read_header(const file *f)
{
    uint8_t start[12] = {0};
    file_read_at(f, 0, start, (size_t)MIN(f->size, sizeof start));
    if (!npy_has_signature((span){start, sizeof start}))
        refuse(f, "not a .npy file");
    size_t lead = start[6] == 1 ? 10 : 12, length = start[8] | start[9] << 8;
    if ((lead == 12 && (start[10] || start[11])) || lead + length > f->size)
        refuse(f, "the .npy header is cut short");
    char *header = POOL_NEW(f->pool, char, length + 1);
    file_read_at(f, lead, header, length);

    npy_header h = {.offset = lead + length};
    read_type(f, find_value(f, header, "descr"), &h);
    read_shape(f, find_value(f, header, "shape"), &h);
    h.fortran_order = *find_value(f, header, "fortran_order") == 'T';
    if ((f->size - h.offset) / tidlc_type_size(h.type) < h.count)
        refuse(f, "the file is shorter than its array");
    return h;
}

span npy_write_header(pool *p, const int *dims, int rank)
{
    text t = {.pool = p};
    text_append(&t, SIGNATURE "\1\0\0\0", 10);
    text_printf(&t, "{'descr': '%cf4', 'fortran_order': False, 'shape': (",
                __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<');
    for (int i = 0; i < rank; i++)
        text_printf(&t, "%d, ", dims[i]);
    text_printf(&t, ")}%*s\n", (int)(63 - (t.length + 2) % 64), "");
    t.chars[8] = (char)((t.length - 10) & 255);
    t.chars[9] = (char)((t.length - 10) >> 8);
    return (span){(const uint8_t *)t.chars, t.length};
}

/* From Fortran's order, one axis at a time moves from the front to the back of what is left. */
span npy_read(pool *p, const file *f, const npy_header *h)
{
    size_t size = tidlc_type_size(h->type), bytes = (size_t)h->count * size;
    uint8_t *values = pool_alloc(p, (size_t)h->count, size);
    file_read_at(f, h->offset, values, bytes);
    for (int axis = h->rank - 1; bytes && h->fortran_order && axis > 0; axis--) {
        size_t length = (size_t)h->dims[axis];
        uint8_t *moved = pool_alloc(p, bytes, 1);
        values_transpose(values, moved, length, bytes / size / length, size);
        pool_release(values);
        values = moved;
        size *= length;
    }
    return (span){values, bytes};
}
