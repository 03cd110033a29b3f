/* The commands that are one call into the library. */
#include "cli.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* A folder or a binary file is no config, and the library knows best what to say of it. */
static bool is_model(const char *path)
{
    static const char *const suffixes[] = {".onnx", ".tflite", ".pb", ".pbtxt", ".prototxt",
                                           ".pt",   ".pth",    ".h5", ".keras", ".safetensors"};
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < sizeof suffixes / sizeof *suffixes; i++)
        if (!strcasecmp(dot, suffixes[i]))
            return true;
    struct stat status;
    if (stat(path, &status))
        return false;
    FILE *file = S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL;
    if (!file)
        return S_ISDIR(status.st_mode);
    int first = getc(file), c = first;
    for (int i = 0; i < 64 && (c < 1 || c >= '\t'); i++)
        c = getc(file);
    fclose(file);
    return first < 0xfe && c >= 1 && c < '\t'; /* UTF-16 has a mark, or zeros */
}

tidlc_status open_importer(const arguments *a, tidlc_importer **importer)
{
    tidlc_status status = tidlc_importer_create(importer);
    tidlc_importer *imp = *importer;
    tidlc_importer_set_callbacks(imp, console_log, console_progress, NULL);
    if (!status && a->threads >= 0)
        status = tidlc_importer_set_threads(imp, a->threads);
    if (!status && a->subject)
        status = is_model(a->subject) ? tidlc_importer_set_option(imp, "inputNetFile", a->subject)
                                      : tidlc_importer_read_config(imp, a->subject);
    for (int i = 0; !status && i < a->override_count; i++)
        status = tidlc_importer_set_option(imp, a->overrides[i].key, a->overrides[i].value);
    return status;
}

int finish_importer(tidlc_importer *importer, tidlc_status status, const char *result)
{
    int code = console_finish(status, importer ? tidlc_importer_message(importer) : "", result);
    tidlc_importer_destroy(importer);
    return code;
}

tidlc_status open_session(const arguments *a, int threads, tidlc_session **session)
{
    tidlc_status status = tidlc_session_create(session);
    tidlc_session_set_callbacks(*session, console_log, console_progress, NULL);
    return status ? status
                  : tidlc_session_open(*session, a->subject, a->isa,
                                       a->threads < 0 ? threads : a->threads);
}

int finish_session(tidlc_session *session, tidlc_status status, const char *result)
{
    int code = console_finish(status, session ? tidlc_session_message(session) : "", result);
    tidlc_session_destroy(session);
    return code;
}

int command_import(const arguments *a)
{
    tidlc_importer *importer;
    const char *summary = NULL;
    tidlc_status status = open_importer(a, &importer);
    if (!status)
        status = tidlc_importer_save(importer, a->force ? TIDLC_SAVE_FORCE : 0);
    if (!status)
        status = tidlc_importer_summary(importer, a->format, &summary);
    return finish_importer(importer, status, summary);
}

int command_check(const arguments *a)
{
    tidlc_importer *importer;
    const char *findings = NULL;
    tidlc_status status = open_importer(a, &importer);
    if (!status)
        status = tidlc_importer_check(importer, a->format, &findings);
    if (status && findings)
        console_finish(TIDLC_OK, "", findings);
    return finish_importer(importer, status, findings);
}

int command_compare(const arguments *a)
{
    tidlc_importer *importer;
    const char *findings = NULL;
    tidlc_status status = open_importer(a, &importer);
    if (!status)
        status = tidlc_importer_compare(importer, a->net, a->inputs, a->input_count, a->traces,
                                        a->format, &findings);
    return finish_importer(importer, status, findings);
}

int command_options(const arguments *a)
{
    tidlc_importer *importer;
    const char *manual = NULL;
    tidlc_status status = tidlc_importer_create(&importer);
    if (!status)
        status = tidlc_importer_describe_options(importer, a->subject, a->format, &manual);
    return finish_importer(importer, status, manual);
}

/* Of the first frame. */
static tidlc_status trace(const arguments *a, tidlc_session *session)
{
    char base[4096];
    (void)snprintf(base, sizeof base, "%s/tidl_trace", a->output_dir);
    tidlc_status status = tidlc_session_load_inputs(session, a->inputs, a->input_count);
    return status ? status
                  : tidlc_session_trace(session, a->trace_base ? a->trace_base : base,
                                        a->write_trace_level, a->debug_trace_level);
}

int command_run(const arguments *a)
{
    tidlc_session *session;
    const char *report = NULL;
    tidlc_status status = open_session(a, 0, &session);
    if (!status && (a->write_trace_level || a->debug_trace_level))
        status = trace(a, session);
    if (!status)
        status = tidlc_session_run_files(session, a->inputs, a->input_count, a->output_dir,
                                         a->format, &report);
    return finish_session(session, status, report);
}

int command_dump(const arguments *a)
{
    static const char *const kinds[] = {[TIDLC_FORMAT_TEXT] = "text",
                                        [TIDLC_FORMAT_JSON] = "json",
                                        [TIDLC_FORMAT_SVG] = "svg",
                                        [TIDLC_FORMAT_DOT] = "dot"};
    int format = a->kind ? TIDLC_FORMAT_DOT : a->format;
    while (a->kind && format >= 0 && (!kinds[format] || strcmp(a->kind, kinds[format]) != 0))
        format--;
    if (format < 0)
        return console_finish(TIDLC_ERROR_CALL, "--format must be text, json, svg or dot", NULL);
    tidlc_session *session;
    const char *listing = NULL;
    tidlc_status status = open_session(a, 1, &session);
    if (!status)
        status = tidlc_session_describe(session, format, &listing);
    return finish_session(session, status, listing);
}

int command_export(const arguments *a)
{
    tidlc_session *session;
    const char *report = NULL;
    tidlc_status status = open_session(a, 1, &session);
    if (!status)
        status = tidlc_session_load_inputs(session, a->inputs, a->input_count);
    if (!status)
        status = tidlc_session_export(session, a->kind, a->output, a->format, &report);
    return finish_session(session, status, report);
}
