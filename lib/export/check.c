#include "export/check.h"

#include "export/dump.h"
#include "export/ports.h"

#include <string.h>

#define USUAL_REMEDY                                                                               \
    "replace it in the model, or import what lies before it with outDataNamesList and what lies "  \
    "after it with inDataNamesList"

char *check_obstacles(pool *p, const ir_graph *g, bool as_json)
{
    json root = json_new(p), nodes = json_array(root, "unsupported");
    text t = {p};
    IR_FOR_EACH(g, n) {
        if (n->op != OP_UNSUPPORTED || !n->reason)
            continue;
        const char *name = n->name_count ? n->names[0] : "", *cut = strrchr(n->reason, ';');
        const char *reason = cut ? pool_text(p, n->reason, (size_t)(cut - n->reason)) : n->reason;
        const char *remedy = cut ? cut + 1 + strspn(cut + 1, " ") : USUAL_REMEDY;
        json j = json_object(nodes, NULL);
        json_text(j, "name", name);
        json_text(j, "type", n->source_type);
        json_text(j, "reason", reason);
        json_text(j, "remedy", remedy);
        text_printf(&t, "\"%s\" (%s): %s\n    %s\n", printable(p, name),
                    printable(p, n->source_type), printable(p, reason), printable(p, remedy));
    }
    return t.chars && as_json ? json_print(root) : t.chars;
}

char *check_passed(pool *p, const tidlc_net *net, size_t size, const char *remark, bool as_json)
{
    net_description d = net_describe(p, net);
    if (as_json) {
        json root = json_new(p);
        json_array(root, "unsupported");
        dump_totals_json(root, &d, size);
        ports_json(root, net);
        json_text(root, "notes", remark);
        return json_print(root);
    }
    text t = {p};
    text_printf(&t, "Nothing in the model stops an import.\n%s\n%s%s%s",
                dump_totals_text(p, &d, size), ports_text(p, net), remark ? remark : "",
                remark ? "\n" : "");
    return t.chars;
}
