/* tidlc manual: the manual page and the bash completion, from the commands and the option table. */
#include "cli.h"

#include <cJSON.h>
#include <stdio.h>
#include <string.h>

static const char *field(const cJSON *key, const char *name)
{
    return cJSON_GetStringValue(cJSON_GetObjectItem(key, name));
}

static bool is_active(const cJSON *key)
{
    return !strcmp(field(key, "status"), "active");
}

/* A line of roff: a request, then text that stays text. */
static void roff(const char *request, const char *words)
{
    printf("%s\\&", request);
    for (const char *c = words; *c; c++) {
        if (*c == '-' || *c == '\\')
            fputs(*c == '-' ? "\\-" : "\\e", stdout);
        else if (*c != ' ' || c[1] != ' ')
            putchar(*c == '\n' ? ' ' : *c);
    }
    printf("\\fR\n");
}

static void print_page(const cJSON *keys)
{
    printf(".TH TIDLC 1 \"\" \"libtidlc %s\"\n.nh\n.ad l\n.SH NAME\n"
           "tidlc \\- import, quantize and run neural networks\n.SH COMMANDS\n",
           tidlc_version());
    for (const command *c = commands; c->name; c++) {
        printf(".TP\n\\fBtidlc %s\\fR ", c->name);
        roff("", c->usage);
        roff("", c->meaning);
    }
    printf(".SH EXIT STATUS\n0 is success, 1 a refused input and 2 a wrong call.\n.SH KEYS\n"
           "A config has one \\fIkey\\fR = \\fIvalue\\fR on each line, and # starts a comment.\n"
           "\\fBtidlc options\\fR also lists the keys that are unused or refused.\n");
    const cJSON *key;
    cJSON_ArrayForEach(key, keys) {
        if (!is_active(key))
            continue;
        if (field(key, "heading"))
            roff(".SS ", field(key, "heading"));
        roff(".TP\n\\fB", field(key, "key"));
        roff("", field(key, "meaning"));
        roff(".br\nTakes ", field(key, "values"));
        roff(".br\nDefault: ", field(key, "default"));
    }
}

static void print_completion(const cJSON *keys)
{
    const cJSON *key, *word;
    printf("_tidlc() {\n    local words keys='");
    cJSON_ArrayForEach(key, keys)
        if (is_active(key))
            printf(" --%s", field(key, "key"));
    printf("'\n    if ((COMP_CWORD == 1)); then\n        words='--help --version");
    for (const command *c = commands; c->name; c++)
        printf(" %s", c->name);
    printf("'\n    elif [[ $2 == -* ]]; then\n        case ${COMP_WORDS[1]} in\n");
    for (const command *c = commands; c->name; c++) {
        printf("        %s) words=\"--help", c->name);
        for (const char *at = c->usage; (at = strstr(at, "--")); at += 2) {
            if (strncmp(at, "--KEY", 5))
                printf(" %.*s", (int)strcspn(at, " ]"), at);
            else
                printf(" $keys");
        }
        printf("\" ;;\n");
    }
    printf("        esac\n    else\n        case $3 in\n        options) words=${keys//--/} ;;\n");
    cJSON_ArrayForEach(key, keys) {
        if (!cJSON_GetArraySize(cJSON_GetObjectItem(key, "words")))
            continue;
        printf("        --%s) words='", field(key, "key"));
        cJSON_ArrayForEach(word, cJSON_GetObjectItem(key, "words"))
            printf(" %s", word->valuestring);
        printf("' ;;\n");
    }
    printf(
        "        esac\n    fi\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n}\n"
        "complete -o default -F _tidlc tidlc\n");
}

int command_manual(const arguments *a)
{
    bool bash = a->subject && !strcmp(a->subject, "bash");
    if (a->subject && !bash && strcmp(a->subject, "man"))
        return console_finish(TIDLC_ERROR_CALL, "the manual comes as man or as bash", NULL);
    tidlc_importer *importer;
    const char *listing;
    tidlc_status status = tidlc_importer_create(&importer);
    if (!status)
        status = tidlc_importer_describe_options(importer, NULL, TIDLC_FORMAT_JSON, &listing);
    cJSON *root = status ? NULL : cJSON_Parse(listing);
    if (root)
        (bash ? print_completion : print_page)(cJSON_GetObjectItem(root, "options"));
    else if (!status)
        status = TIDLC_ERROR_MEMORY;
    cJSON_Delete(root);
    return finish_importer(importer, status, NULL);
}
