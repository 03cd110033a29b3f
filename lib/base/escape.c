#include "base/escape.h"

#include <string.h>

int character_length(const char *chars)
{
    const unsigned char *c = (const unsigned char *)chars;
    int length = *c < 0x80 ? 1 : *c < 0xc2 ? 0 : *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : *c < 0xf5 ? 4 : 0;
    int low = *c == 0xe0 ? 0xa0 : *c == 0xf0 ? 0x90 : 0x80;
    int high = *c == 0xed ? 0x9f : *c == 0xf4 ? 0x8f : 0xbf;
    for (int i = 1; i < length; i++, low = 0x80, high = 0xbf)
        if (c[i] < low || c[i] > high)
            return 0;
    return length;
}

/* The two blocks of controls, and the two characters that XML forbids besides. */
static bool is_control(const unsigned char *c)
{
    return *c < ' ' || *c == 0x7f || (*c == 0xc2 && c[1] < 0xa0) ||
           (*c == 0xef && c[1] == 0xbf && c[2] >= 0xbe);
}

/* Each character of `special` becomes the text of that index. */
static char *replaced(pool *p, const char *name, const char *special, const char *const *with)
{
    text t = {p};
    text_append(&t, "", 0);
    for (const char *c = name ? name : ""; *c;) {
        int length = character_length(c);
        const char *found = strchr(special, *c);
        if (!length || is_control((const unsigned char *)c))
            text_append(&t, "?", 1);
        else if (found)
            text_printf(&t, "%s", with[found - special]);
        else
            text_append(&t, c, (size_t)length);
        c += MAX(length, 1);
    }
    return t.chars;
}

char *printable(pool *p, const char *name)
{
    return replaced(p, name, "", (const char *[]){""});
}

char *markup(pool *p, const char *name)
{
    return replaced(p, name, "&<>\"'",
                    (const char *[]){"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"});
}

char *dot_text(pool *p, const char *name)
{
    return replaced(p, name, "&\"\\", (const char *[]){"&amp;", "\\\"", "\\\\"});
}

char *shortened(pool *p, const char *name, int most)
{
    char *whole = printable(p, name), *rest = whole;
    int count = 0;
    for (const char *c = whole; *c; c += character_length(c))
        count++;
    for (int extra = count > most ? count - most + 1 : 0; extra; extra--)
        rest += character_length(rest);
    return rest == whole ? whole : pool_printf(p, "\xe2\x80\xa6%s", rest);
}
