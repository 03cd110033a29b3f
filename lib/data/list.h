/* Lists of files: a text file with a frame on each line, or a folder. */
#ifndef TIDLC_DATA_LIST_H
#define TIDLC_DATA_LIST_H

#include "base/pool.h"

typedef struct {
    const char **paths; /* one for each column; they exist */
    const char *label;  /* the rest of the line, or NULL */
    int line;
} list_row;

typedef struct {
    list_row *rows;
    int count; /* at least 1 */
} file_list;

/* As path_resolve. Failing that, a path may begin with the name of a folder that holds the list. */
const char *list_resolve(pool *p, const char *written, const char *list);

/* The first `limit` rows. Fails with all the lines that name a missing file. */
file_list list_read(pool *p, const char *path, int columns, int limit);

/* The folder's images and .npy files, by name, as one column. */
file_list list_folder(pool *p, const char *path, int limit);

/* The same for any files, of which there may be none. */
file_list list_folder_where(pool *p, const char *path, bool (*accepts)(const char *name));

#endif
