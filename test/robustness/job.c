#include "job.h"

enum { MOST_VALUES = 1024, SIDE = 10 };

const int job_step_count = 24;

uint64_t digest(uint64_t start, const void *bytes, size_t size)
{
    for (const uint8_t *byte = bytes; size--; byte++)
        start = (start ^ *byte) * 0x100000001b3U;
    return start;
}

static tidlc_status read_output(job *j)
{
    float values[MOST_VALUES];
    tidlc_port port = {sizeof port};
    tidlc_net_port(tidlc_session_net(j->session), TIDLC_OUTPUT, 0, &port);
    size_t count = port.bytes / tidlc_type_size(port.type);
    tidlc_status status = count <= MOST_VALUES
                              ? tidlc_session_get_output(j->session, 0, values, count)
                              : TIDLC_ERROR_BUFFER;
    if (!status)
        j->digest = digest(digest(1, j->net, j->net_size), values, count * sizeof *values);
    return status;
}

tidlc_status job_step(job *j, int step)
{
    static const char *const frames[] = {"frames.txt"};
    static const uint8_t pixels[SIDE * SIDE];
    static const tidlc_frame frame = {sizeof frame, TIDLC_FRAME_GREY, SIDE, SIDE, pixels};
    const int json = TIDLC_FORMAT_JSON;
    tidlc_importer *imp = j->importer;
    tidlc_session *s = j->session;
    const char *text;
    switch (step) {
    case 0: return tidlc_importer_create(&j->importer);
    case 1: return tidlc_importer_set_threads(imp, j->threads);
    case 2: return tidlc_importer_read_config(imp, "import.txt");
    case STEP_IMPORT: return tidlc_importer_calibrate(imp);
    case 4: return tidlc_importer_summary(imp, json, &text);
    case 5: return tidlc_importer_summary(imp, TIDLC_FORMAT_TEXT, &text);
    case 6: return tidlc_importer_serialize(imp, &j->net, &j->net_size);
    case 7: return tidlc_session_create(&j->session);
    case STEP_OPEN: return tidlc_session_open_memory(s, j->net, j->net_size, NULL, j->threads);
    case 9: return tidlc_session_load_inputs(s, frames, 1);
    case STEP_RUN: return tidlc_session_run(s);
    case STEP_OUTPUT: return read_output(j);
    case 12: return tidlc_importer_save(imp, 0);
    case 13: return tidlc_session_open(s, "out/net.bin", NULL, j->threads);
    case 14: return tidlc_session_set_frame(s, 0, 0, &frame);
    case 15: return tidlc_session_describe(s, json, &text);
    case 16: return tidlc_session_run_files(s, frames, 1, "results", json, &text);
    case 17: return tidlc_session_export(s, "onnx", "results/net.onnx", json, &text);
    case 18: return tidlc_session_export(s, "c", "results/c", json, &text);
    case 19: return tidlc_session_trace(s, "results/trace", 3, 1);
    case 20: return tidlc_session_describe(s, TIDLC_FORMAT_SVG, &text);
    case 21: return tidlc_importer_check(imp, json, &text);
    case 22: return tidlc_importer_compare(imp, "out/net.bin", frames, 1, NULL, json, &text);
    default: return tidlc_session_evaluate(s, *frames, 0, 0, j->net, j->net_size, json, &text);
    }
}

tidlc_status job_steps(job *j, int first, int last)
{
    tidlc_status status = TIDLC_OK;
    while (first <= last && !status)
        status = job_step(j, first++);
    return status;
}

void job_end(job *j)
{
    tidlc_session_destroy(j->session);
    tidlc_importer_destroy(j->importer);
    *j = (job){.threads = j->threads};
}

uint64_t job_digest(int threads)
{
    job j = {.threads = threads};
    uint64_t result = job_steps(&j, 0, STEP_OUTPUT) ? 0 : j.digest;
    job_end(&j);
    return result;
}
