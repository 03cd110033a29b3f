/* A session's net in other forms. */
#include "api/session.h"
#include "export/c.h"
#include "export/json.h"

#include <string.h>

/* Each returns a line about what it wrote. */
static const char *write_c(pool *p, const open_net *n, const char *path)
{
    return export_c(p, n->bytes, (const void *const *)n->buffers[TIDLC_INPUT], path);
}

static const struct {
    const char *name;
    const char *(*write)(pool *p, const open_net *n, const char *path);
} forms[] = {{"c", write_c}};

tidlc_status tidlc_session_export(tidlc_session *session, const char *form, const char *path,
                                  int format, const char **answer)
{
    HANDLE_ENTER(session);
    handle *h = &session->h;
    bool as_json = handle_wants_json(h, format, answer);
    handle_require(h, form && path && *path, "the form or the path is missing");
    int i = 0;
    while (i < COUNT_OF(forms) && strcmp(form, forms[i].name))
        i++;
    if (i == COUNT_OF(forms))
        ctx_fail(&h->ctx, TIDLC_ERROR_INVALID, "\"%s\" is no format to export; give onnx or c",
                 form);
    const char *summary = forms[i].write(h->scratch, session_net(session), path);
    if (!as_json)
        return handle_answer(h, pool_printf(h->scratch, "Wrote %s: %s\n", path, summary), answer);
    json root = json_new(h->scratch);
    json_text(root, "format", form);
    json_text(root, "path", path);
    json_text(root, "summary", summary);
    return handle_answer(h, json_print(root), answer);
}
