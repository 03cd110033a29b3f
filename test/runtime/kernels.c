/* Compares each instruction set's kernels with the reference, on seeded random layers.
 *
 *     kernels [--time] [LAYERS]
 *
 * LAYERS is the number for each kernel. --time draws larger ones, and prints how many times faster
 * than the reference each kernel ran. */
#include "layers.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static void *dirty_memory(size_t bytes)
{
    return memset(memalign(RT_ALIGN, bytes + 1), 0xa5, bytes);
}

/* The output's memory after a run, or NULL if the chooser declines. */
static rt_u8 *run(const sample *s, rt_choose_fn *choose, double *seconds)
{
    rt_plane planes[4];
    rt_choice choice = {0};
    rt_job job = s->job;
    size_t bytes = s->bytes[job.input_count];
    job.in = memcpy(planes, s->planes, sizeof planes);
    job.out = planes + job.input_count;
    if (choose)
        choose(&job, &choice);
    if (!choice.run)
        return NULL;
    void *prepared = dirty_memory(choice.prepared_bytes);
    if (choice.prepare)
        choice.prepare(&job, prepared);
    planes[job.input_count].base = memcpy(malloc(bytes), job.out->base, bytes);
    job.prepared = prepared;
    job.scratch = dirty_memory(choice.scratch_bytes);
    *seconds -= now();
    choice.run(&job);
    *seconds += now();
    free(job.scratch);
    free(prepared);
    return job.out->base;
}

/* RT_PACK's words for channels past the last are free, and so is its bias for floats. */
static bool is_free(const sample *s, size_t word)
{
    const rt_plane *in = s->planes;
    size_t steps = (size_t)RT_DIVIDE_UP(in->width * in->size, 4);
    size_t weights = steps * (size_t)RT_ROUND_UP(in->channels, RT_BLOCK);
    size_t channel =
        word < weights ? word / RT_BLOCK / steps * RT_BLOCK + word % RT_BLOCK : word - weights;
    return word < (size_t)s->job.out->channels &&
           (channel >= (size_t)in->channels || (word >= weights && in->size == 4));
}

/* The first byte that differs, gaps between pixels included; or -1. */
static long find_difference(const sample *s, const rt_u8 *expected, const rt_u8 *found)
{
    for (size_t i = 0; i < s->bytes[s->job.input_count]; i++) {
        if (expected[i] == found[i])
            continue;
        if (s->layer.kernel == RT_PACK) {
            if (is_free(s, i / 4))
                continue;
        } else if (s->job.out->type == TIDLC_F32) {
            float a = ((const float *)expected)[i / 4], b = ((const float *)found)[i / 4];
            if ((isnan(a) && isnan(b)) || fabsf(a - b) < s->tolerance)
                continue;
        }
        return (long)i;
    }
    return -1;
}

static int check_kernel(int kernel, int count, bool timed)
{
    const rt_isa *reference = rt_isas;
    double seconds[8] = {0}, reference_seconds[8] = {0};
    int failures = 0, compared[8] = {0};
    while (reference->is_present)
        reference++;
    for (int seed = 1; seed <= count && failures < 5; seed++) {
        sample s;
        double spent = 0;
        draw_layer(&s, kernel, (unsigned)seed, timed ? 40 : 9);
        if (!rt_check_layer(&s.job, &s.layer)) {
            printf("%s, seed %d: the layer is not valid\n", kernel_names[kernel], seed);
            abort();
        }
        rt_u8 *expected = run(&s, reference->choosers[kernel], &spent);
        for (int i = 0; rt_isas + i < reference; i++) {
            rt_u8 *found =
                rt_isas[i].is_present() ? run(&s, rt_isas[i].choosers[kernel], &seconds[i]) : NULL;
            long at = found ? find_difference(&s, expected, found) : -1;
            if (at >= 0)
                printf("%s on %s, seed %d: byte %ld is %d, not %d\n", kernel_names[kernel],
                       rt_isas[i].name, seed, at, found[at], expected[at]);
            failures += at >= 0;
            compared[i] += found != NULL;
            reference_seconds[i] += found ? spent : 0;
            free(found);
        }
        free(expected);
        free_layer(&s);
    }
    printf("%-16s", kernel_names[kernel]);
    for (int i = 0; rt_isas + i < reference; i++) {
        bool due = kernel <= RT_DEPTHWISE || rt_isas[i].choosers[kernel];
        if (due && !compared[i] && rt_isas[i].is_present()) {
            printf("  %s declined every layer", rt_isas[i].name);
            failures++;
        }
        if (compared[i])
            printf("  %s: %d layers", rt_isas[i].name, compared[i]);
        if (compared[i] && timed)
            printf(", %5.1fx", reference_seconds[i] / seconds[i]);
    }
    printf("\n");
    return failures;
}

int main(int argc, char **argv)
{
    bool timed = argc > 1 && !strcmp(argv[1], "--time");
    int count = argc > 1 + timed ? (int)strtol(argv[1 + timed], NULL, 10) : timed ? 50 : 300;
    int failures = 0;
    for (int kernel = 0; kernel < RT_KERNELS; kernel++)
        if (kernel_names[kernel])
            failures += check_kernel(kernel, kernel <= RT_DEPTHWISE ? 4 * count : count, timed);
    return failures != 0;
}
