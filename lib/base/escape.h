/* Names come from files. These copies of them stay text wherever they are written. */
#ifndef TIDLC_BASE_ESCAPE_H
#define TIDLC_BASE_ESCAPE_H

#include "base/pool.h"

/* Of the well-formed UTF-8 character here; 0 if there is none. */
int character_length(const char *chars);

/* With ? for control characters and for bytes that are not UTF-8. NULL is empty. */
char *printable(pool *p, const char *name);

/* The same, for the text or a quoted attribute of HTML and SVG. */
char *markup(pool *p, const char *name);

/* The same, for the inside of a quoted string of DOT. */
char *dot_text(pool *p, const char *name);

/* A printable copy of at most `most` characters, with an ellipsis for the start that it lost. */
char *shortened(pool *p, const char *name, int most);

#endif
