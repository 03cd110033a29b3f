#include "base/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

struct staged_file {
    struct staged_file *next;
    pool *pool;
    const char *path, *what;
    const char *temporary; /* NULL once it has its place */
    const char *aside;     /* where the earlier file waits during a commit */
    bool displaced;
    int descriptor;
};

static _Noreturn void fail(pool *p, const char *verb, const char *what, const char *path, int error)
{
    const char *remedy = error == ENOSPC || error == EDQUOT  ? "free some space"
                         : error == EACCES || error == EPERM ? "check the permissions"
                                                             : "check the path";
    ctx_fail(pool_context(p), TIDLC_ERROR_FILE, "%s: cannot %s the %s: %s; %s", path, verb, what,
             strerror(error), remedy);
}

static void close_file(void *object)
{
    close(((file *)object)->descriptor);
}

file *file_open(pool *p, const char *path, const char *what)
{
    file *f = POOL_NEW(p, file, 1);
    *f = (file){.pool = p, .path = pool_printf(p, "%s", path), .what = what};
    f->descriptor =
        open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not make it wait */
    if (f->descriptor < 0)
        fail(p, "read", what, path, errno);
    pool_defer(p, close_file, f);
    struct stat status;
    if (fstat(f->descriptor, &status))
        fail(p, "read", what, path, errno);
    if (S_ISDIR(status.st_mode))
        fail(p, "read", what, path, EISDIR);
    if (!S_ISREG(status.st_mode))
        ctx_fail(pool_context(p), TIDLC_ERROR_FILE,
                 "%s: the %s is a pipe or a device; save it as a file first", path, what);
    f->size = (uint64_t)status.st_size;
    return f;
}

void file_read_at(const file *f, uint64_t offset, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got =
            pread(f->descriptor, (char *)data + done, size - done, (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            fail(f->pool, "read", f->what, f->path, got ? errno : ENODATA);
        done += (size_t)MAX(got, 0);
    }
}

static span read_whole(pool *p, const char *path, const char *what, size_t limit)
{
    pool *scratch = pool_new(p);
    const file *f = file_open(scratch, path, what);
    if (f->size > limit)
        ctx_fail(pool_context(p), TIDLC_ERROR_UNSUPPORTED,
                 "%s: the %s is past the limit of %zu MB; check the path, or use a smaller one",
                 path, what, limit >> 20);
    size_t size = (size_t)f->size;
    uint8_t *data = pool_alloc_resident(p, size + 1);
    file_read_at(f, 0, data, size);
    pool_free(scratch);
    return (span){data, size};
}

span file_read(pool *p, const char *path, const char *what)
{
    return read_whole(p, path, what, FILE_MAX_BYTES);
}

char *file_read_text(pool *p, const char *path, const char *what)
{
    span bytes = read_whole(p, path, what, FILE_MAX_TEXT_BYTES);
    char *chars = (char *)(uintptr_t)bytes.data;
    if (strlen(chars) < bytes.size) {
        bool wide = !memcmp(chars, "\xff\xfe", 2) || !memcmp(chars, "\xfe\xff", 2) ||
                    (!chars[0] != !chars[1] && !chars[0] == !chars[2] && !chars[1] == !chars[3]);
        ctx_fail(pool_context(p), TIDLC_ERROR_INVALID,
                 wide ? "%s:1: the %s is saved as UTF-16; save it as UTF-8"
                      : "%s: the %s is not a text file; check the path",
                 path, what);
    }
    return strncmp(chars, "\xef\xbb\xbf", 3) ? chars : chars + 3;
}

char *text_next_line(char **rest)
{
    char *line = *rest;
    if (!*line)
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    *rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != 0);
    *end = 0;
    return line;
}

bool file_exists(const char *path)
{
    return !access(path, F_OK);
}

bool file_is_folder(const char *path)
{
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode);
}

bool file_same(const char *a, const char *b)
{
    struct stat x, y;
    return !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

void file_make_folder(pool *p, const char *path)
{
    char *prefix = pool_printf(p, "%s/", path);
    for (char *slash = prefix; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(prefix, 0777);
        *slash = '/';
    }
}

static void discard(void *object)
{
    const struct staged_file *s = object;
    if (s->descriptor >= 0)
        close(s->descriptor);
    if (s->temporary)
        unlink(s->temporary);
}

struct staged_file *file_stage(file_batch *b, const char *path, span bytes, const char *what)
{
    pool *p = b->pool;
    struct stat status;
    if (!stat(path, &status) && !S_ISREG(status.st_mode))
        ctx_fail(pool_context(p), TIDLC_ERROR_FILE,
                 "%s: cannot write the %s over a folder or a device; name a file", path, what);
    char target[PATH_MAX];
    if (!lstat(path, &status) && S_ISLNK(status.st_mode) && realpath(path, target))
        path = target; /* the link stays, and its file is replaced */
    struct staged_file *s = POOL_NEW(p, struct staged_file, 1);
    *s = (struct staged_file){b->first, p, pool_printf(p, "%s", path), what, .descriptor = -1};
    for (int attempt = 0; s->descriptor < 0; attempt++) {
        s->temporary = path_beside(p, path, pool_printf(p, ".tidlc-%d-%d", (int)getpid(), attempt));
        s->aside = pool_printf(p, "%s-earlier", s->temporary);
        s->descriptor = open(s->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (s->descriptor < 0 && errno == ENOENT)
            ctx_fail(pool_context(p), TIDLC_ERROR_FILE,
                     "%s: cannot write the %s: its folder does not exist; make it, or choose "
                     "another path",
                     path, what);
        if (s->descriptor < 0 && errno != EEXIST)
            fail(p, "write", what, path, errno);
    }
    pool_defer(p, discard, s); /* after the name, which must outlive the call */
    file_append(s, bytes);
    return b->first = s;
}

void file_append(struct staged_file *s, span bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t put = write(s->descriptor, bytes.data + done, bytes.size - done);
        if (put < 0 && errno != EINTR)
            fail(s->pool, "write", s->what, s->path, errno);
        done += (size_t)MAX(put, 0);
    }
}

static _Noreturn void restore_and_fail(const file_batch *b, const struct staged_file *culprit)
{
    int error = errno;
    for (const struct staged_file *s = b->first; s; s = s->next)
        if (!s->temporary && (s->next || !s->displaced))
            unlink(s->path);
    for (int lead = 1; lead >= 0; lead--)
        for (const struct staged_file *s = b->first; s; s = s->next)
            if (s->displaced && (s->next == NULL) == lead && !rename(s->aside, s->path))
                unlink(s->aside); /* a rename between two links to one file keeps both */
    fail(b->pool, "write", culprit->what, culprit->path, error);
}

static void put_in_place(const file_batch *b, struct staged_file *s)
{
    if (rename(s->temporary, s->path))
        restore_and_fail(b, s);
    s->temporary = NULL;
}

/* The others step aside while the lead, which is last in the list, is replaced. */
void file_commit(file_batch *b)
{
    struct staged_file *lead = NULL;
    for (struct staged_file *s = b->first; s; lead = s, s = s->next) {
        int failed = close(s->descriptor);
        s->descriptor = -1;
        if (failed)
            fail(b->pool, "write", s->what, s->path, errno);
    }
    if (!lead)
        return;
    for (struct staged_file *s = b->first; s != lead; s = s->next)
        if (!(s->displaced = !rename(s->path, s->aside)) && errno != ENOENT)
            restore_and_fail(b, s);
    lead->displaced = !link(lead->path, lead->aside);
    put_in_place(b, lead);
    for (struct staged_file *s = b->first; s != lead; s = s->next)
        put_in_place(b, s);
    for (; b->first; b->first = b->first->next)
        if (b->first->displaced)
            unlink(b->first->aside);
}

void file_write(pool *p, const char *path, span bytes, const char *what)
{
    file_batch b = {.pool = pool_new(p)};
    file_stage(&b, path, bytes, what);
    file_commit(&b);
    pool_free(b.pool);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_has_suffix(const char *path, const char *suffix)
{
    size_t length = strlen(path), tail = strlen(suffix);
    return length >= tail && !strcasecmp(path + length - tail, suffix);
}

char *path_beside(pool *p, const char *path, const char *name)
{
    return pool_printf(p, "%.*s%s", name[0] == '/' ? 0 : (int)(path_name(path) - path), path, name);
}

char *path_with_slashes(pool *p, const char *written)
{
    char *path = pool_printf(p, "%s", written);
    for (char *c = path; (c = strchr(c, '\\'));)
        *c = '/';
    return path;
}

char *path_from_text(pool *p, const char *written, const char *origin)
{
    char *path = path_with_slashes(p, written);
    if (isalpha((unsigned char)path[0]) && !strncmp(path + 1, ":/", 2))
        ctx_fail(pool_context(p), TIDLC_ERROR_FILE,
                 "%s: \"%s\" is on a Windows drive; give its path on this system, such as "
                 "/mnt/%c%s under WSL",
                 origin, written, tolower((unsigned char)path[0]), path + 2);
    return path;
}

char *path_resolve(pool *p, const char *written, const char *origin)
{
    char *path = path_from_text(p, written, origin);
    char *beside = path_beside(p, origin, path);
    if (!file_exists(path))
        return file_exists(beside) ? beside : path;
    if (file_exists(beside) && !file_same(path, beside))
        ctx_fail(pool_context(p), TIDLC_ERROR_INVALID,
                 "%s: \"%s\" names two files, one in the working directory and %s; give the "
                 "whole path, or work in another folder",
                 origin, written, beside);
    return path;
}
