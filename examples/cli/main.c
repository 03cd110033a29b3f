/* tidlc: the command line over libtidlc. This file reads the arguments. */
#include "cli.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_THREADS 1024

const command commands[] = {
    {"import", command_import, "CONFIG|MODEL [--KEY VALUE...] [--force] [--threads N] [--json]",
     "Imports a model. Each --KEY overrides the config; --help-KEY explains one."},
    {"check", command_check, "CONFIG|MODEL [--KEY VALUE...] [--threads N] [--json]",
     "Says what would stop an import, without data; or else the net's size and memory."},
    {"compare", command_compare,
     "CONFIG|MODEL NET [--input FILE] [--traces DIR] [--KEY VALUE...] [--threads N] [--json]",
     "Error against float, layer by layer, and what would lower it. --report FILE writes a page.\n"
     "    --traces finds the first layer that departs from a framework's .npy or a board's "
     "traces."},
    {"run", command_run,
     "NET --input FILE --output-dir DIR [--threads N] [--isa NAME] [--writeTraceLevel N] "
     "[--debugTraceLevel N] [--traceDumpBaseName PATH] [--json]",
     "Writes float32 output_K.npy. One --input for each input: an image, a list, a folder or a "
     ".npy."},
    {"bench", command_bench,
     "NET [--layers] [--input FILE] [--seconds S] [--threads N] [--isa NAME] [--json]",
     "Times inference with the input in place, on one thread unless told otherwise."},
    {"eval", command_eval,
     "NET --input LIST [--model CONFIG|MODEL] [--KEY VALUE...] [--threads N] [--json]",
     "Top-1 and top-5, or mean IoU, on a labelled list; with --model, beside those in float.\n"
     "    --postProcDataId picks the output, --labelOffset shifts labels, other keys are the "
     "model's."},
    {"dump", command_dump, "NET [--format text|json|svg|dot] [--json]",
     "Lists the inputs, outputs, memory and layers, or draws the graph."},
    {"export", command_export, "NET --format onnx|c --output PATH [--input FILE] [--json]",
     "Writes a QDQ ONNX file, or a folder of C89 with a self-test on --input or on noise."},
    {"options", command_options, "[KEY] [--json] [--markdown]",
     "Lists the keys, with their defaults and meanings."},
    {"manual", command_manual, "[man|bash]", "Prints the manual page, or the bash completion."},
    {NULL}};

static int print_help(FILE *out, const command *only)
{
    if (!only)
        fprintf(out, "Imports trained networks, quantizes them and runs them.\n\n");
    for (const command *c = commands; c->name; c++)
        if (!only || c == only)
            fprintf(out, "tidlc %s %s\n    %s\n", c->name, c->usage, c->meaning);
    if (!only)
        fprintf(out, "\nExit status: 0 success, 1 a refused input, 2 a wrong call.\n");
    return out == stdout ? 0 : EXIT_USAGE;
}

__attribute__((format(printf, 2, 3))) static int misuse(const command *c, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("error: ", stderr);
    vfprintf(stderr, format, args);
    fputs("\n\n", stderr);
    va_end(args);
    return print_help(stderr, c);
}

static bool is_option(const char *argument)
{
    return !strncmp(argument, "--", 2);
}

/* What follows the option in the usage: ']' for a switch, ' ' for one with a value, else 0. */
static char find_in_usage(const command *c, const char *option)
{
    for (const char *at = c->usage; (at = strstr(at, option)); at++)
        if (strchr("] ", at[strlen(option)]) && strcmp(option, "--KEY"))
            return at[strlen(option)];
    return 0;
}

/* Returns false for a bad value. */
static bool set_own_option(arguments *a, const char *name, const char *value)
{
    char *end = NULL;
    if (!strcmp(name, "json") || !strcmp(name, "markdown"))
        a->format = *name == 'j' ? TIDLC_FORMAT_JSON : TIDLC_FORMAT_MARKDOWN;
    else if (!strcmp(name, "force"))
        a->force = true;
    else if (!strcmp(name, "layers"))
        a->layers = true;
    else if (!strcmp(name, "isa"))
        a->isa = value;
    else if (!strcmp(name, "model"))
        a->model = value;
    else if (!strcmp(name, "format"))
        a->kind = value;
    else if (!strcmp(name, "output"))
        a->output = value;
    else if (!strcmp(name, "traces"))
        a->traces = value;
    else if (!strcmp(name, "traceDumpBaseName"))
        a->trace_base = value;
    else if (strstr(name, "TraceLevel")) {
        *(*name == 'w' ? &a->write_trace_level : &a->debug_trace_level) = *value - '0';
        return *value >= '0' && *value <= '3' && !value[1];
    } else if (!strcmp(name, "output-dir"))
        a->output_dir = value;
    else if (!strcmp(name, "input"))
        a->inputs[a->input_count++] = value;
    else if (!strcmp(name, "seconds"))
        return (a->seconds = strtod(value, &end)) >= 0 && a->seconds <= 3600 && *value && !*end;
    else if (!strcmp(name, "threads")) {
        long threads = strtol(value, &end, 10);
        a->threads = (int)threads;
        return threads >= 0 && threads <= MAX_THREADS && *value && !*end;
    }
    return true;
}

/* Joins `first` and the arguments up to the next option. NULL when memory runs out. */
static char *join_values(const char *first, char ***rest)
{
    size_t length = strlen(first) + 1;
    for (char **more = *rest; *more && !is_option(*more); more++)
        length += strlen(*more) + 1;
    char *joined = malloc(length), *end = joined ? stpcpy(joined, first) : NULL;
    for (; joined && **rest && !is_option(**rest); ++*rest)
        end = stpcpy(stpcpy(end, " "), **rest);
    return joined;
}

static int parse_and_run(const command *c, char **rest, arguments *a)
{
    bool takes_keys = strstr(c->usage, "--KEY"), takes_net = strstr(c->usage, " NET ");
    for (char *word; (word = *rest++);) {
        if (!strcmp(word, "--help") || !strcmp(word, "-h"))
            return print_help(stdout, c);
        if (takes_keys && !strncmp(word, "--help-", 7))
            return command_options(&(arguments){.subject = word + 7});
        if (!is_option(word)) {
            if (a->subject && (a->net || !takes_net))
                return misuse(c, "one argument too many: %s", word);
            *(a->subject ? &a->net : &a->subject) = word;
            continue;
        }
        char *value = strchr(word, '=');
        if (value)
            *value++ = 0;
        char kind = find_in_usage(c, word);
        if ((!kind && !takes_keys) || (kind == ']' && value))
            return misuse(c, "%s has no option %s%s", c->name, word, value ? "=" : "");
        if (kind != ']' && !value && (!*rest || is_option(*rest)))
            return misuse(c, "%s needs a value", word);
        if (kind != ']' && !value)
            value = *rest++;
        if (kind && !set_own_option(a, word + 2, value))
            return misuse(c, "%s cannot be \"%s\"", word, value);
        if (!kind) {
            a->overrides[a->override_count] = (override){word + 2, join_values(value, &rest)};
            if (!a->overrides[a->override_count++].value)
                return console_finish(TIDLC_ERROR_MEMORY, "", NULL);
        }
    }
    if (!a->subject && *c->usage != '[' && !a->override_count)
        return misuse(c, "%.*s is missing", (int)strcspn(c->usage, " "), c->usage);
    if (!a->net && takes_net)
        return misuse(c, "NET is missing");
    if (!a->input_count && strstr(c->usage, " --input "))
        return misuse(c, "--input is missing");
    if (!a->output_dir && strstr(c->usage, " --output-dir "))
        return misuse(c, "--output-dir is missing");
    if (!a->kind && strstr(c->usage, " --format "))
        return misuse(c, "--format is missing");
    if (!a->output && strstr(c->usage, " --output "))
        return misuse(c, "--output is missing");
    return c->run(a);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return print_help(stderr, NULL);
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
        return print_help(stdout, NULL);
    if (!strcmp(argv[1], "--version"))
        return printf("tidlc %s\n", tidlc_version()) < 0;
    const command *c = commands;
    while (c->name && strcmp(c->name, argv[1]))
        c++;
    if (!c->name)
        return misuse(NULL, "there is no command \"%s\"", argv[1]);

    console_start();
    arguments a = {.threads = -1,
                   .seconds = 1,
                   .inputs = calloc((size_t)argc, sizeof *a.inputs),
                   .overrides = calloc((size_t)argc, sizeof *a.overrides)};
    int code = a.inputs && a.overrides ? parse_and_run(c, argv + 2, &a)
                                       : console_finish(TIDLC_ERROR_MEMORY, "", NULL);
    for (int i = 0; i < a.override_count; i++)
        free(a.overrides[i].value);
    free(a.overrides);
    free(a.inputs);
    return code;
}
