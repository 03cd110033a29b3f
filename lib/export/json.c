#include "export/json.h"

#include "base/escape.h"

#include <cJSON.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static void *present(pool *p, void *result)
{
    if (!result)
        ctx_fail(pool_context(p), TIDLC_ERROR_MEMORY, "out of memory");
    return result;
}

static void delete_tree(void *root)
{
    cJSON_Delete(root);
}

json json_new(pool *p)
{
    cJSON *root = present(p, cJSON_CreateObject());
    pool_defer(p, delete_tree, root);
    return (json){p, root};
}

/* Keys are literals, so adding one cannot fail. */
static json add(json parent, const char *key, cJSON *item)
{
    present(parent.pool, item);
    if (key)
        cJSON_AddItemToObjectCS(parent.node, key, item);
    else
        cJSON_AddItemToArray(parent.node, item);
    return (json){parent.pool, item};
}

json json_object(json parent, const char *key)
{
    return add(parent, key, cJSON_CreateObject());
}

json json_array(json parent, const char *key)
{
    return add(parent, key, cJSON_CreateArray());
}

/* Names come from files, and JSON must be UTF-8. */
void json_text(json parent, const char *key, const char *value)
{
    char *c =
        add(parent, key, value ? cJSON_CreateString(value) : cJSON_CreateNull()).node->valuestring;
    while (c && *c) {
        int length = character_length(c);
        if (!length)
            *c = '?';
        c += MAX(length, 1);
    }
}

void json_number(json parent, const char *key, double value)
{
    add(parent, key, cJSON_CreateNumber(value));
}

void json_float(json parent, const char *key, float value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.9g", value);
    add(parent, key, isfinite(value) ? cJSON_CreateRaw(digits) : cJSON_CreateNull());
}

void json_ints(json parent, const char *key, const int *values, int count)
{
    json array = json_array(parent, key);
    for (int i = 0; i < count; i++)
        json_number(array, NULL, values[i]);
}

char *json_print(json root)
{
    char *printed = present(root.pool, cJSON_Print(root.node));
    pool_defer(root.pool, cJSON_free, printed);
    return pool_printf(root.pool, "%s\n", printed);
}
