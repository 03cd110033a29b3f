/* docs/operators.md lists each dialect's operator table. With TIDLC_UPDATE_DOCS set, this test
 * rewrites the lists. */
#include "base/file.h"
#include "frontends/driver.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define PAGE "docs/operators.md"
#define COLUMNS 100

static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void append_table(text *page, const tr_dialect *dialect)
{
    const char **types = NULL;
    int count = 0;
    for (const tr_operator *const *table = dialect->tables; *table; table++)
        for (const tr_operator *op = *table; op->type; op++)
            *POOL_PUSH(page->pool, types, count) = op->type;
    if (types)
        qsort(types, (size_t)count, sizeof *types, by_name);
    for (int i = 0, column = 0; i < count; i++) {
        int width = (int)strlen(types[i]) + 1;
        bool fits = i && column + 1 + width <= COLUMNS;
        text_printf(page, "%s%s%s", fits ? " " : "\n", types[i], i + 1 < count ? "," : ".\n");
        column = width + (fits ? column + 1 : 0);
    }
}

static void page_lists_the_tables(void **state)
{
    (void)state;
    context ctx = {0};
    pool *p = pool_root(&ctx);
    const char *given = file_read_text(p, PAGE, "page"), *rest = given;
    text page = {p};
    for (int d = DIALECT_CAFFE; d <= DIALECT_TFLITE; d++) {
        const tr_dialect *dialect = dialect_of(&ctx, d);
        const char *heading = pool_printf(p, "\n### %s operators\n", dialect->name);
        const char *start = strstr(rest, heading);
        assert_non_null(start);
        start += strlen(heading);
        text_append(&page, rest, (size_t)(start - rest));
        append_table(&page, dialect);
        rest = strstr(start, "\n#");
        assert_non_null(rest);
    }
    text_printf(&page, "%s", rest);
    if (getenv("TIDLC_UPDATE_DOCS")) // NOLINT(concurrency-mt-unsafe): one thread
        file_write(p, PAGE, (span){(const uint8_t *)page.chars, page.length}, "page");
    else if (strcmp(given, page.chars) != 0)
        fail_msg(PAGE " is out of date: run this test with TIDLC_UPDATE_DOCS=1");
    pool_free(p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(page_lists_the_tables)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
