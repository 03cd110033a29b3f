/* What a host does with the library, as steps that the tests disturb. The current folder has
 * import.txt, which writes out/net.bin and its descriptors, and frames.txt, with labels. */
#ifndef TIDLC_TEST_ROBUSTNESS_JOB_H
#define TIDLC_TEST_ROBUSTNESS_JOB_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tidlc/tidlc.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define OK(call) assert_int_equal(call, TIDLC_OK)

typedef struct {
    tidlc_importer *importer;
    tidlc_session *session;
    int threads;
    const void *net;
    size_t net_size;
    uint64_t digest; /* of the net and its first output */
} job;

/* Those up to STEP_OUTPUT write no file. */
enum { STEP_IMPORT = 3, STEP_OPEN = 8, STEP_RUN = 10, STEP_OUTPUT = 11 };
extern const int job_step_count;

/* A step that has failed may be taken again. */
tidlc_status job_step(job *j, int step);
tidlc_status job_steps(job *j, int first, int last);
void job_end(job *j);

uint64_t digest(uint64_t start, const void *bytes, size_t size);

/* Of a whole job without files; 0 if it fails. */
uint64_t job_digest(int threads);

/* Runs the tests whose names match the first argument. */
#define RUN_TESTS(...)                                                                             \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        cmocka_set_test_filter(argc > 1 ? argv[1] : "*");                                          \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }

#endif
