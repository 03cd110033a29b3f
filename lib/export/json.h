/* cJSON, with its memory in a pool and its failures unwinding. */
#ifndef TIDLC_EXPORT_JSON_H
#define TIDLC_EXPORT_JSON_H

#include "base/pool.h"

typedef struct {
    pool *pool;
    struct cJSON *node;
} json;

json json_new(pool *p); /* an object */

/* `key` is NULL for an item of an array. */
json json_object(json parent, const char *key);
json json_array(json parent, const char *key);
void json_text(json parent, const char *key, const char *value); /* NULL is null */
void json_number(json parent, const char *key, double value);
void json_float(json parent, const char *key, float value); /* in the 9 digits that identify it */
void json_ints(json parent, const char *key, const int *values, int count);

char *json_print(json root);

#endif
