#include "data/exif.h"

#include <string.h>

enum { MARKER_APP1 = 0xe1, MARKER_SCAN = 0xda, TAG_ORIENTATION = 0x112, ENTRY_BYTES = 12 };

/* 0 past the end. */
static size_t number(span bytes, size_t at, size_t size, bool big_endian)
{
    size_t value = 0;
    for (size_t i = 0; at < bytes.size && size <= bytes.size - at && i < size; i++)
        value = value << 8 | bytes.data[at + (big_endian ? i : size - 1 - i)];
    return value;
}

/* The TIFF structure in the first Exif segment; empty if there is none. */
static span find_tiff(span jpeg)
{
    for (size_t at = 2; number(jpeg, at, 1, true) == 0xff;) {
        size_t marker = number(jpeg, at + 1, 1, true), length = number(jpeg, at + 2, 2, true);
        if (marker == MARKER_SCAN || at + 2 + length > jpeg.size)
            break;
        if (marker == MARKER_APP1 && length > 8 && !memcmp(jpeg.data + at + 4, "Exif\0", 6))
            return (span){jpeg.data + at + 10, length - 8};
        at += 2 + length;
    }
    return (span){0};
}

orientation exif_orientation(span jpeg)
{
    static const orientation by_value[] = {[2] = {0, 1, 0}, {0, 1, 1}, {0, 0, 1}, {1, 0, 0},
                                           {1, 0, 1},       {1, 1, 1}, {1, 1, 0}};
    span tiff = find_tiff(jpeg);
    bool big = number(tiff, 0, 1, true) == 'M';
    size_t table = number(tiff, 4, 4, big), value = 0;
    for (size_t i = 0, at = table + 2; i < number(tiff, table, 2, big); i++, at += ENTRY_BYTES)
        if (number(tiff, at, 2, big) == TAG_ORIENTATION)
            value = number(tiff, at + 8, 2, big);
    return by_value[value < COUNT_OF(by_value) ? value : 0];
}
