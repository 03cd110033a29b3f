#include "export/manual.h"

#include "base/option_info.h"
#include "export/json.h"

#include <string.h>

#define COLUMNS 100

static bool is_active(const option_info *info)
{
    return info->kind < KIND_UNUSED;
}

static const char *heading(option_key key)
{
    const option_info *info = &option_table[key];
    if (is_active(info) || info->kind == info[-1].kind)
        return info->group;
    return info->kind == KIND_UNUSED ? "Accepted with a note" : "Refused";
}

static const char *values(pool *p, option_key key)
{
    static const char *const arities[] = {"", ", for each input", ", for each output",
                                          ", for each channel", ""};
    const option_info *info = &option_table[key];
    return info->kind == KIND_PATH ? "a path"
           : info->kind == KIND_NAMES
               ? "names"
               : pool_printf(p, "%s%s", option_allowed_values(p, key), arities[info->arity]);
}

static const char *meaning(pool *p, const option_info *info)
{
    return info->kind == KIND_REFUSED && info->unset
               ? pool_printf(p, "unless it is %s: %s", info->unset, info->meaning)
               : info->meaning;
}

/* The names of the keys from `*key` on that share its row, which it moves past. */
static const char *take_names(pool *p, option_key *key, option_key end)
{
    const option_info *first = &option_table[*key];
    text t = {.pool = p};
    do {
        const option_info *info = &option_table[(*key)++];
        text_printf(&t, "%s%s", t.length ? ", " : "", info->name);
        if (info->alias)
            text_printf(&t, " or %s", info->alias);
    } while (*key < end && !is_active(first) &&
             !strcmp(option_table[*key].meaning, first->meaning));
    return t.chars;
}

static void add_wrapped(text *t, int indent, const char *words)
{
    while (*words) {
        int length = (int)strlen(words);
        if (length > COLUMNS - indent)
            for (length = COLUMNS - indent; length > 1 && words[length] != ' ';)
                length--;
        text_printf(t, "%*s%.*s\n", indent, "", length, words);
        words += length + (words[length] == ' ');
    }
}

char *manual_text(pool *p, option_key first, option_key end)
{
    text t = {.pool = p};
    for (option_key next = first, key; (key = next) < end;) {
        const option_info *info = &option_table[key];
        if (heading(key) && end - first > 1)
            text_printf(&t, "%s%s\n", t.length ? "\n" : "", heading(key));
        add_wrapped(&t, 2, take_names(p, &next, end));
        add_wrapped(&t, 6, meaning(p, info));
        if (is_active(info))
            add_wrapped(&t, 6,
                        pool_printf(p, "Takes %s. Default: %s", values(p, key), info->unset));
    }
    return t.chars;
}

char *manual_json(pool *p, option_key first, option_key end)
{
    json root = json_new(p), array = json_array(root, "options");
    for (option_key key = first; key < end; key++) {
        const option_info *info = &option_table[key];
        json j = json_object(array, NULL);
        json_text(j, "key", info->name);
        json_text(j, "alias", info->alias);
        json_text(j, "status",
                  is_active(info)             ? "active"
                  : info->kind == KIND_UNUSED ? "unused"
                                              : "refused");
        json_text(j, "values", is_active(info) ? values(p, key) : NULL);
        json words = json_array(j, "words");
        for (int value = 0; info->words && value <= info->high; value++)
            if (option_word(p, key, value))
                json_text(words, NULL, option_word(p, key, value));
        json_text(j, "heading", heading(key));
        json_text(j, "default", info->unset);
        json_text(j, "meaning", info->meaning);
    }
    return json_print(root);
}

static void add_cell(text *t, const char *cell)
{
    text_printf(t, "| ");
    for (; *cell; cell++)
        text_printf(t, "%s%c", strchr("<*", *cell) ? "\\" : "", *cell);
    text_printf(t, " ");
}

char *manual_markdown(pool *p, option_key first, option_key end)
{
    text t = {.pool = p};
    if (end - first > 1)
        text_printf(&t, "# Options\n\nEach key works in a config, as `--key value` and in "
                        "`tidlc_importer_set_option`. A word in brackets\nstands for its number. "
                        "`tidlc options --markdown` writes this page.\n");
    for (option_key next = first, key; (key = next) < end;) {
        const option_info *info = &option_table[key];
        if (heading(key))
            text_printf(&t, "%s## %s\n\n", t.length ? "\n" : "", heading(key));
        if (heading(key) || key == first)
            text_printf(&t, is_active(info)
                                ? "| Key | Meaning | Takes | Default |\n|---|---|---|---|\n"
                                : "| Keys | Why |\n|---|---|\n");
        add_cell(&t, take_names(p, &next, end));
        add_cell(&t, meaning(p, info));
        if (is_active(info)) {
            add_cell(&t, values(p, key));
            add_cell(&t, info->unset);
        }
        text_printf(&t, "|\n");
    }
    return t.chars;
}
