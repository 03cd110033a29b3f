/* Imports a classifier and names what each image shows, through the C API.
 *
 *     classify CONFIG LABELS IMAGE...
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tidlc/tidlc.h>

static void print_log(void *user, int level, const char *text)
{
    if (level == TIDLC_LOG_WARNING)
        fprintf(user, "warning: %s\n", text);
}

/* Line `index` of the file, or nothing if it has fewer. */
static void read_label(const char *path, size_t index, char *label, int size)
{
    FILE *file = fopen(path, "r");
    for (size_t line = 0; line <= index; line++)
        if (!file || !fgets(label, size, file))
            *label = 0;
    label[strcspn(label, "\r\n")] = 0;
    if (file)
        fclose(file);
}

static tidlc_status classify(tidlc_session *session, const char *image, const char *labels)
{
    tidlc_port port = {.struct_size = sizeof port};
    tidlc_net_port(tidlc_session_net(session), TIDLC_OUTPUT, 0, &port);
    size_t count = port.bytes / tidlc_type_size(port.type), best = 0;
    float *scores = malloc(count * sizeof *scores);

    tidlc_status status = tidlc_session_load_inputs(session, &image, 1);
    if (!status)
        status = tidlc_session_run(session);
    if (!status)
        status = tidlc_session_get_output(session, 0, scores, count);
    if (!status) {
        char label[100];
        for (size_t i = 1; i < count; i++)
            best = scores[i] > scores[best] ? i : best;
        read_label(labels, best, label, sizeof label);
        printf("%-45s %zu %-10s %.3f\n", image, best, label, scores[best]);
    }
    free(scores);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fprintf(stderr, "usage: classify CONFIG LABELS IMAGE...\n");
        return 2;
    }
    tidlc_importer *importer = NULL;
    tidlc_session *session = NULL;
    const char *summary;
    const void *net;
    size_t size;
    int failed = tidlc_importer_create(&importer) ||
                 tidlc_importer_set_callbacks(importer, print_log, NULL, stderr) ||
                 tidlc_importer_read_config(importer, argv[1]) ||
                 tidlc_importer_calibrate(importer) ||
                 tidlc_importer_summary(importer, TIDLC_FORMAT_TEXT, &summary) ||
                 puts(summary) < 0 || tidlc_importer_serialize(importer, &net, &size);
    if (failed) {
        fprintf(stderr, "error: %s\n", tidlc_importer_message(importer));
    } else {
        failed = tidlc_session_create(&session) ||
                 tidlc_session_open_memory(session, net, size, NULL, 1);
        for (int i = 3; i < argc && !failed; i++)
            failed = classify(session, argv[i], argv[2]) != TIDLC_OK;
        if (failed)
            fprintf(stderr, "error: %s\n", tidlc_session_message(session));
    }
    tidlc_session_destroy(session);
    tidlc_importer_destroy(importer);
    return failed;
}
