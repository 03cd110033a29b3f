#include "base/file.h"
#include "base/option_info.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const option_info option_table[OPT_COUNT] = {
#define OPTION(key, ...) {#key, __VA_ARGS__},
#include "base/option_table.h"
#undef OPTION
};

typedef struct {
    int count;
    const char **texts;
    double *numbers;
    option_origin origin;
} setting;

struct options {
    pool *pool;
    setting settings[OPT_COUNT];
};

options *options_new(pool *p)
{
    return POOL_COPY(p, options, &(options){.pool = p}, 1);
}

options *options_copy(pool *p, const options *o)
{
    options *copy = options_new(p);
    options_replace(copy, o);
    return copy;
}

void options_replace(options *o, const options *with)
{
    memcpy(o->settings, with->settings, sizeof o->settings);
}

pool *options_pool(const options *o)
{
    return o->pool;
}

option_key option_find(const char *name)
{
    option_key key = 0;
    while (key < OPT_COUNT && strcasecmp(name, option_table[key].name) &&
           !(option_table[key].alias && !strcasecmp(name, option_table[key].alias)))
        key++;
    return key;
}

const char *option_word(pool *p, option_key key, int value)
{
    const char *word = value < 0 ? NULL : option_table[key].words;
    for (; word && value; value--)
        word = strchr(word, ' ') ? strchr(word, ' ') + 1 : NULL;
    return word && *word != '-' ? pool_text(p, word, strcspn(word, " ")) : NULL;
}

static void begin_line(text *t, option_origin origin, const char *key)
{
    if (t->length)
        text_printf(t, "\n");
    if (origin.file)
        text_printf(t, "%s:%d: ", origin.file, origin.line);
    text_printf(t, "%s: ", key);
}

static void add_problem(text *t, const options *o, option_key key, const char *format, va_list args)
    PRINTF_LIKE(4, 0);
static void add_problem(text *t, const options *o, option_key key, const char *format, va_list args)
{
    char message[2048];
    vsnprintf(message, sizeof message, format, args);
    begin_line(t, o->settings[key].origin, option_table[key].name);
    text_printf(t, "%s", message);
}

void opt_problem(const options *o, option_key key, text *problems, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_problem(problems, o, key, format, args);
    va_end(args);
}

void opt_fail(const options *o, option_key key, const char *format, ...)
{
    text t = {.pool = o->pool};
    va_list args;
    va_start(args, format);
    add_problem(&t, o, key, format, args);
    va_end(args);
    ctx_fail(pool_context(o->pool), TIDLC_ERROR_INVALID, "%s", t.chars);
}

void problems_raise(const text *problems)
{
    if (problems->length)
        ctx_fail(pool_context(problems->pool), TIDLC_ERROR_INVALID, "%s", problems->chars);
}

/* Levenshtein's, in any letter case. `key` is one of the table's. */
static int edit_distance(const char *typed, const char *key)
{
    int row[64], length = (int)strlen(key);
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (int i = 0; typed[i] && i < COUNT_OF(row); i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int changed = diagonal + (strncasecmp(typed + i, key + j - 1, 1) != 0);
            diagonal = row[j];
            row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

static const char *unknown_key(pool *p, const char *typed)
{
    if (strchr(typed, '_') && !strpbrk(typed, "abcdefghijklmnopqrstuvwxyz"))
        return "no such key in an import config; if this is a device file, name it in "
               "perfSimConfig";
    const char *nearest = option_table[0].name;
    for (int i = 0; i < 2 * OPT_COUNT; i++) {
        const char *name = i % 2 ? option_table[i / 2].alias : option_table[i / 2].name;
        if (name && edit_distance(typed, name) < edit_distance(typed, nearest))
            nearest = name;
    }
    return pool_printf(p, "no such key; the nearest is %s, and `tidlc options` lists them all",
                       nearest);
}

option_key option_require(pool *p, const char *name)
{
    option_key key = option_find(name);
    if (key == OPT_COUNT)
        ctx_fail(pool_context(p), TIDLC_ERROR_INVALID, "%s: %s", name, unknown_key(p, name));
    return key;
}

/* "0,017", or "91,5 104,25": commas that do not only separate. */
static bool has_decimal_comma(const char *value, const option_info *info)
{
    if (info->kind != KIND_REAL || strchr(value, '.'))
        return false;
    bool tight = false, loose = info->arity == PER_NET;
    for (const char *c = value; *c; c++) {
        bool after = c > value && isdigit((unsigned char)c[-1]);
        if (*c == ',' && after && isdigit((unsigned char)c[1])) {
            tight = true;
            loose |= c[1] == '0' && isdigit((unsigned char)c[2]);
        }
        loose |= tight && isblank((unsigned char)*c) && isdigit((unsigned char)c[1]);
    }
    return tight && loose;
}

const char *option_allowed_values(pool *p, option_key key)
{
    const option_info *info = &option_table[key];
    text t = {.pool = p};
    if (info->high >= 1e30)
        return info->low > 0 ? "a number above 0" : "a number";
    if (!info->words)
        return info->high >= 1e9
                   ? pool_printf(p, "a whole number from %g", info->low)
                   : pool_printf(p, "a %snumber from %.10g to %.10g",
                                 info->kind == KIND_INT ? "whole " : "", info->low, info->high);
    for (int value = (int)info->low; value <= info->high; value++) {
        const char *word = value < 0 ? "off" : option_word(p, key, value);
        if (word)
            text_printf(&t, "%s%d (%s)", t.length ? ", " : "one of ", value, word);
    }
    return t.chars;
}

static bool parse_number(pool *p, option_key key, const char *token, double *number)
{
    const option_info *info = &option_table[key];
    for (int value = 0; info->words && value <= info->high; value++) {
        const char *word = option_word(p, key, value);
        if (word && !strcasecmp(word, token)) {
            *number = value;
            return true;
        }
    }
    char *end;
    *number = strtod(token, &end);
    return !*end && *number >= info->low && *number <= info->high &&
           (info->kind == KIND_REAL || *number == floor(*number)) &&
           (!info->words || *number < 0 || option_word(p, key, (int)*number));
}

/* Returns what is wrong, or NULL. */
static const char *parse_value(pool *p, option_key key, const char *value, setting *s)
{
    const option_info *info = &option_table[key];
    char *copy = pool_printf(p, "%s", value), *rest;
    if (info->kind == KIND_PATH) {
        if (*copy)
            *POOL_PUSH(p, s->texts, s->count) = copy;
        return NULL;
    }
    const char *separators = info->kind == KIND_NAMES ? " \t,\"'" : " \t,\"'[]()";
    for (char *token = strtok_r(copy, separators, &rest); token;
         token = strtok_r(NULL, separators, &rest))
        *POOL_PUSH(p, s->texts, s->count) = token;

    if (info->kind == KIND_REFUSED) {
        bool harmless = info->unset && s->count;
        for (int i = 0; harmless && i < s->count; i++)
            harmless = !strcmp(s->texts[i], info->unset);
        return harmless ? NULL : info->meaning;
    }
    if (info->kind != KIND_INT && info->kind != KIND_REAL)
        return NULL;
    if (has_decimal_comma(value, info))
        return pool_printf(p,
                           "\"%s\" seems to have a decimal comma; write a point, as in 0.5, "
                           "and blanks between the values",
                           value);
    if (!s->count || (info->arity == PER_NET && s->count > 1))
        return pool_printf(p, "%d values; give %s", s->count, option_allowed_values(p, key));
    s->numbers = POOL_NEW(p, double, s->count);
    for (int i = 0; i < s->count; i++)
        if (!parse_number(p, key, s->texts[i], &s->numbers[i]))
            return pool_printf(p, "\"%s\" is not allowed; give %s", s->texts[i],
                               option_allowed_values(p, key));
    return NULL;
}

static bool same_values(const setting *a, const setting *b)
{
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = a->numbers ? a->numbers[i] == b->numbers[i] : !strcmp(a->texts[i], b->texts[i]);
    return same;
}

void options_assign(options *o, const char *name, const char *value, option_origin origin,
                    text *problems)
{
    option_key key = option_find(name);
    setting s = {.origin = origin};
    const char *problem = key == OPT_COUNT ? unknown_key(problems->pool, name)
                          : value          ? parse_value(o->pool, key, value, &s)
                                           : NULL;
    if (problem) {
        begin_line(problems, origin, name);
        text_printf(problems, "%s", problem);
        return;
    }
    context *ctx = pool_context(o->pool);
    const setting *old = &o->settings[key];
    text where = {.pool = problems->pool};
    begin_line(&where, origin, name);
    if (value && option_table[key].kind == KIND_UNUSED)
        ctx_log(ctx, LOG_NOTE, "%snot used: %s", where.chars, option_table[key].meaning);
    else if (origin.file && old->origin.file == origin.file && !same_values(old, &s))
        ctx_log(ctx, LOG_WARNING, "%sline %d gave another value, and this one wins; remove one",
                where.chars, old->origin.line);
    o->settings[key] = s;
}

void options_set(options *o, const char *key, const char *value)
{
    text problems = {.pool = pool_new(o->pool)};
    options_assign(o, key, value, (option_origin){0}, &problems);
    problems_raise(&problems);
    pool_free(problems.pool);
}

int opt_count(const options *o, option_key key)
{
    return o->settings[key].count;
}

static int checked_index(const options *o, option_key key, int index)
{
    int count = opt_count(o, key);
    if (count > 1 && index >= count)
        opt_fail(o, key, "%d values are too few for this model; give one for each %s", count,
                 option_table[key].arity == PER_CHANNEL  ? "channel"
                 : option_table[key].arity == PER_OUTPUT ? "output"
                                                         : "input");
    return count > 1 ? index : 0;
}

double opt_real(const options *o, option_key key, int index, double unset)
{
    const double *numbers = o->settings[key].numbers;
    return numbers ? numbers[checked_index(o, key, index)] : unset;
}

int opt_int(const options *o, option_key key, int index, int unset)
{
    return (int)opt_real(o, key, index, unset);
}

const char *opt_text(const options *o, option_key key, int index)
{
    return opt_count(o, key) ? o->settings[key].texts[checked_index(o, key, index)] : NULL;
}

const char *opt_output_path(const options *o, option_key key)
{
    const char *written = opt_text(o, key, 0);
    option_origin origin = o->settings[key].origin;
    if (!written || !origin.file)
        return written;
    text where = {.pool = o->pool};
    text_printf(&where, "%s:%d: %s", origin.file, origin.line, option_table[key].name);
    return path_from_text(o->pool, written, where.chars);
}

const char *opt_path(const options *o, option_key key)
{
    const char *path = opt_output_path(o, key), *config = o->settings[key].origin.file;
    return path && config ? path_resolve(o->pool, path, config) : path;
}

bool opt_names_file(const options *o, option_key key, const char *path)
{
    const char *written = opt_text(o, key, 0), *config = o->settings[key].origin.file;
    if (written && config)
        written = path_with_slashes(o->pool, written);
    return written && (file_same(written, path) ||
                       (config && file_same(path_beside(o->pool, config, written), path)));
}
