/* tidlc bench. A profile times each chain within whole inferences, so the caches are as in use. */
#include "cli.h"

#include <cJSON.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define LEAST_RUNS 5
#define MOST_RUNS 20000
#define MOST_PROFILED_RUNS 200

static double now_ms(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec * 1e3 + (double)t.tv_nsec / 1e6;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts them. */
static double median(double *times, int count)
{
    qsort(times, (size_t)count, sizeof *times, ascending);
    return (times[count / 2] + times[(count - 1) / 2]) / 2;
}

/* Returns the number of runs. With `chains`, chain c's times start at times[c * most]. */
static int measure(tidlc_instance *instance, int chains, double seconds, double *times, int most)
{
    int runs = 0;
    for (double end = now_ms() + 1e3 * seconds;
         runs < most && (runs < LEAST_RUNS || now_ms() < end); runs++) {
        for (int c = 0; c < chains || c == 0; c++) {
            double start = now_ms();
            if (chains)
                tidlc_instance_run_chain(instance, c);
            else
                tidlc_instance_run(instance);
            times[(size_t)c * most + runs] = now_ms() - start;
        }
        if (console_progress(NULL, "timing", 0))
            return 0;
    }
    return runs;
}

static double number(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItem(object, key));
}

/* Adds a row for each chain, which is named after its last layer. */
static void add_profile(cJSON *rows, const cJSON *dump, double *times, int chains, int runs)
{
    const cJSON *layers = cJSON_GetObjectItem(dump, "layers"), *layer, *chain;
    cJSON **by_chain = calloc((size_t)chains + 1, sizeof *by_chain);
    for (int c = 0; by_chain && c < chains; c++) {
        cJSON *row = by_chain[c] = cJSON_CreateObject();
        cJSON_AddStringToObject(row, "name", "");
        cJSON_AddArrayToObject(row, "types");
        cJSON_AddNumberToObject(row, "macs", 0);
        cJSON_AddNumberToObject(row, "median_ms",
                                median(times + (size_t)c * MOST_PROFILED_RUNS, runs));
        cJSON_AddItemToArray(rows, row);
    }
    cJSON_ArrayForEach(layer, layers) {
        const cJSON *own = cJSON_GetObjectItem(layer, "chains");
        cJSON_ArrayForEach(chain, own) {
            cJSON *row = by_chain ? by_chain[chain->valueint] : NULL;
            double macs = number(row, "macs") + number(layer, "macs") / cJSON_GetArraySize(own);
            cJSON_ReplaceItemInObject(row, "name",
                                      cJSON_Duplicate(cJSON_GetObjectItem(layer, "name"), false));
            cJSON_ReplaceItemInObject(row, "macs", cJSON_CreateNumber(macs));
            cJSON_AddItemToArray(cJSON_GetObjectItem(row, "types"),
                                 cJSON_Duplicate(cJSON_GetObjectItem(layer, "type"), false));
        }
    }
    free(by_chain);
}

static char *as_text(const cJSON *result)
{
    char *chars = NULL;
    size_t size;
    FILE *out = open_memstream(&chars, &size);
    if (!out)
        return NULL;
    const cJSON *rows = cJSON_GetObjectItem(result, "layers"), *row, *type;
    if (rows)
        fprintf(out, "%9s %6s %8s  %s\n", "ms", "share", "GMAC/s", "chain");
    cJSON_ArrayForEach(row, rows) {
        double ms = number(row, "median_ms");
        fprintf(out, "%9.4f %5.1f%% %8.1f ", ms, 100 * ms / number(result, "median_ms"),
                number(row, "macs") / ms / 1e6);
        cJSON_ArrayForEach(type, cJSON_GetObjectItem(row, "types"))
            fprintf(out, " %s", type->valuestring);
        fprintf(out, ": %s\n", cJSON_GetStringValue(cJSON_GetObjectItem(row, "name")));
    }
    fprintf(out, "median %.4f ms, least %.4f ms, over %.0f runs; %s, %.0f thread(s)\n",
            number(result, "median_ms"), number(result, "min_ms"), number(result, "runs"),
            cJSON_GetStringValue(cJSON_GetObjectItem(result, "isa")), number(result, "threads"));
    fclose(out);
    return chars;
}

static tidlc_status bench(const arguments *a, tidlc_session *session, double *times, cJSON *result)
{
    tidlc_instance *instance = tidlc_session_instance(session);
    int runs = measure(instance, 0, a->seconds / 10, times, MOST_RUNS); /* to warm up */
    if (!runs || !(runs = measure(instance, 0, a->seconds, times, MOST_RUNS)))
        return TIDLC_ERROR_CANCELLED;
    cJSON_AddNumberToObject(result, "median_ms", median(times, runs));
    cJSON_AddNumberToObject(result, "min_ms", times[0]);
    cJSON_AddNumberToObject(result, "runs", runs);
    cJSON_AddNumberToObject(result, "threads",
                            a->threads < 0 ? 1
                            : a->threads   ? a->threads
                                           : sysconf(_SC_NPROCESSORS_ONLN));
    cJSON_AddStringToObject(result, "isa", a->isa ? a->isa : tidlc_isa_name(0));
    if (!a->layers)
        return TIDLC_OK;

    const char *listing;
    int chains = tidlc_net_chain_count(tidlc_session_net(session));
    if (!(runs = measure(instance, chains, a->seconds, times, MOST_PROFILED_RUNS)))
        return TIDLC_ERROR_CANCELLED;
    tidlc_status status = tidlc_session_describe(session, TIDLC_FORMAT_JSON, &listing);
    cJSON *dump = status ? NULL : cJSON_Parse(listing);
    add_profile(cJSON_AddArrayToObject(result, "layers"), dump, times, chains, runs);
    cJSON_Delete(dump);
    return status;
}

int command_bench(const arguments *a)
{
    tidlc_session *session;
    tidlc_status status = open_session(a, 1, &session);
    if (!status)
        status = tidlc_session_load_inputs(session, a->inputs, a->input_count);
    if (!status)
        status = tidlc_session_run(session);
    if (status)
        return finish_session(session, status, NULL);

    size_t chains = (size_t)tidlc_net_chain_count(tidlc_session_net(session));
    double *times = calloc(MOST_RUNS + chains * MOST_PROFILED_RUNS, sizeof *times);
    cJSON *result = cJSON_CreateObject();
    status = times && result ? bench(a, session, times, result) : TIDLC_ERROR_MEMORY;
    char *text = status                           ? NULL
                 : a->format == TIDLC_FORMAT_JSON ? cJSON_Print(result)
                                                  : as_text(result);
    int code = finish_session(session, status || text ? status : TIDLC_ERROR_MEMORY, text);
    free(text);
    cJSON_Delete(result);
    free(times);
    return code;
}
