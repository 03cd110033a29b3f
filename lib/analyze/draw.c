#include "analyze/draw.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    uint8_t rgb[3];
} colour;

/* The label's bits go to red, green and blue in turn, from their top bits down. */
static colour class_colour(int label)
{
    colour c = {{0}};
    for (int bit = 0; bit < 24; bit++)
        c.rgb[bit % 3] |= (uint8_t)(((unsigned)label >> bit & 1) << (7 - bit / 3));
    return c;
}

static uint8_t *pixel_at(const image *im, int x, int y)
{
    return im->pixels + 3 * ((size_t)y * (size_t)im->width + (size_t)x);
}

static void fill(image *im, int left, int top, int width, int height, colour c)
{
    for (int y = MAX(top, 0); y < MIN(top + height, im->height); y++)
        for (int x = MAX(left, 0); x < MIN(left + width, im->width); x++)
            memcpy(pixel_at(im, x, y), c.rgb, sizeof c.rgb);
}

/* Letters of 3 by 5 dots, `dot` pixels each, on a plate. */
static void write_caption(image *im, int left, int top, int dot, const char *caption, colour plate)
{
    static const char letters[] = "0123456789%-";
    /* An octal digit for each row. */
    static const uint16_t shapes[] = {075557, 026227, 071747, 071717, 055711, 074717,
                                      074757, 071111, 075757, 075717, 051245, 000700};
    fill(im, left, top, (4 * (int)strlen(caption) + 1) * dot, 7 * dot, plate);
    for (; *caption; caption++, left += 4 * dot) {
        const char *letter = strchr(letters, *caption);
        for (int k = 0; letter && k < 15; k++)
            if (shapes[letter - letters] >> (14 - k) & 1)
                fill(im, left + (1 + k % 3) * dot, top + (1 + k / 3) * dot, dot, dot,
                     (colour){{255, 255, 255}});
    }
}

void draw_box(image *im, const box *b)
{
    int edge[4], line = 2 + MIN(im->width, im->height) / 600;
    for (int k = 0; k < 4; k++)
        edge[k] =
            (int)fminf(fmaxf(rintf(b->corners[k]), 0), (float)(k % 2 ? im->height : im->width));
    int width = edge[2] - edge[0], height = edge[3] - edge[1];
    colour c = class_colour((int)((unsigned)b->label + 1));
    char caption[32];
    (void)snprintf(caption, sizeof caption, "%d %.0f%%", b->label, 100 * b->score);
    write_caption(im, edge[0], MAX(edge[1] - 7 * line, 0), line, caption, c);
    fill(im, edge[0], edge[1], width, line, c);
    fill(im, edge[0], edge[3] - line, width, line, c);
    fill(im, edge[0], edge[1], line, height, c);
    fill(im, edge[2] - line, edge[1], line, height, c);
}

void draw_classes(image *im, const class_map *map, const placement *where)
{
    colour colours[MAP_CLASSES];
    for (int label = 0; label < MAP_CLASSES; label++)
        colours[label] = class_colour(label);
    for (int y = 0; y < im->height; y++) {
        for (int x = 0; x < im->width; x++) {
            int label = class_at(map, where, x, y);
            uint8_t *pixel = pixel_at(im, x, y);
            for (int k = 0; label > 0 && k < 3; k++)
                pixel[k] = (uint8_t)((pixel[k] + colours[label].rgb[k] + 1) / 2);
        }
    }
}
