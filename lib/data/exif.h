/* Which way up a camera says that its JPEG is. */
#ifndef TIDLC_DATA_EXIF_H
#define TIDLC_DATA_EXIF_H

#include "base/pool.h"

/* Where an upright pixel is stored: its axes are swapped first, and then each may be reversed. */
typedef struct {
    bool swap, reverse_x, reverse_y;
} orientation;

/* All false for a file that does not say. */
orientation exif_orientation(span jpeg);

#endif
