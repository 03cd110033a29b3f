#include "cli.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t interrupted;
static bool on_terminal;
static char shown[64]; /* the progress line, or nothing */

static void note_interrupt(int signal_number)
{
    interrupted = signal_number;
}

void console_start(void)
{
    /* Cancelling removes half-written files. A second interrupt ends the program at once. */
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    signal(SIGXFSZ, SIG_IGN);
    on_terminal = isatty(STDERR_FILENO);
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
}

static void show(const char *line)
{
    if (on_terminal && strcmp(line, shown)) {
        fprintf(stderr, "\r%s\033[K", line);
        fflush(stderr);
        snprintf(shown, sizeof shown, "%s", line);
    }
}

/* Names come from files, and may not steer the terminal. */
static void put_lines(FILE *out, const char *prefix, const char *text)
{
    for (const char *c = text; *c; c++) {
        if (c == text || (c[-1] == '\n' && *c != ' '))
            fputs(prefix, out);
        fputc((unsigned char)*c < ' ' && !strchr("\n\t", *c) ? '?' : *c, out);
    }
    if (*text && text[strlen(text) - 1] != '\n')
        fputc('\n', out);
}

void console_log(void *user, int level, const char *text)
{
    (void)user;
    if (level > TIDLC_LOG_NOTE)
        return;
    show("");
    put_lines(stderr, level == TIDLC_LOG_WARNING ? "warning: " : "note: ", text);
}

int console_progress(void *user, const char *stage, double fraction)
{
    (void)user;
    char line[sizeof shown];
    snprintf(line, sizeof line, "%.40s %d%%", stage, (int)(100 * fraction));
    show(line);
    return interrupted;
}

int console_finish(tidlc_status status, const char *message, const char *result)
{
    show("");
    if (status != TIDLC_OK) {
        put_lines(stderr, "error: ", *message ? message : tidlc_status_text(status));
        if (interrupted)
            raise(interrupted);
        return status == TIDLC_ERROR_CALL ? EXIT_USAGE : EXIT_REFUSED;
    }
    put_lines(stdout, "", result ? result : "");
    if (!fflush(stdout) && !ferror(stdout))
        return 0;
    fprintf(stderr, "error: cannot write to standard output: %s\n", strerror(errno));
    return EXIT_REFUSED;
}
