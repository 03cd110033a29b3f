#include "export/diagnosis.h"

#include "analyze/verify.h"
#include "base/escape.h"
#include "export/json.h"

#include <math.h>
#include <string.h>

#define FAIR_DB 25.0

char *db_text(pool *p, double db)
{
    return pool_printf(p, "%s",
                       isnan(db)              ? "-"
                       : db < VERIFY_EXACT_DB ? pool_printf(p, "%.1f", db)
                                              : "exact");
}

char *so_far_text(pool *p, const layer_error *e)
{
    return db_text(p, e->unpaired ? NAN : e->so_far);
}

char *saturated_text(pool *p, const layer_error *e)
{
    return pool_printf(p, "%s",
                       e->saturated <= 0     ? ""
                       : e->saturated < 1e-5 ? "<0.001%"
                                             : pool_printf(p, "%.3f%%", 100 * e->saturated));
}

char *channel_text(pool *p, const layer_error *e)
{
    bool any = !isnan(e->so_far) && e->worst_channel_db < VERIFY_EXACT_DB;
    return pool_printf(
        p, "%s", any ? pool_printf(p, "%d: %.1f", e->worst_channel, e->worst_channel_db) : "");
}

/* "relu3" (Conv+Relu, from "conv3") */
static char *layer_text(pool *p, const layer_error *e)
{
    const char *source = strcmp(e->name, e->source) != 0
                             ? pool_printf(p, ", from \"%s\"", printable(p, e->source))
                             : "";
    return pool_printf(p, "\"%s\" (%s%s)", printable(p, e->name), printable(p, e->type), source);
}

static void add_departure(pool *p, verdict *v, const comparison *c)
{
    static const char *const from[] = {
        [AGAINST_FLOAT] = "The net departs from the model",
        [AGAINST_FRAMEWORK] = "The model, as tidlc reads it in float, departs from the traces",
        [AGAINST_BOARD] = "The traces depart from this net"};
    static const char *const hints[] = {
        [AGAINST_FLOAT] = "check that the net was imported from this model, with these keys",
        [AGAINST_FRAMEWORK] = "check that the traces come from this model and this input",
        [AGAINST_BOARD] = ("check that the board has this net and gets the same input; then "
                           "suspect its memory, its caches or the port of this kernel")};
    const layer_error *e = c->worst;
    bool own_hint = e->pattern.kind && c->kind != AGAINST_BOARD;
    const char *hint = own_hint                   ? e->pattern.hint
                       : strcmp(e->type, "Input") ? hints[c->kind]
                                                  : "check the resize, the crop and the layout";
    v->grade = VERDICT_WRONG;
    v->headline = pool_printf(p, "%s first at %s%s%s.", from[c->kind], layer_text(p, e),
                              e->pattern.kind ? ": " : "", printable(p, e->pattern.what));
    v->lines[v->line_count++] =
        pool_printf(p, "Its SQNR is %s dB%s%s; %s.", db_text(p, c->kind ? e->so_far : e->alone),
                    c->kind && e->cause ? ", and " : "", c->kind && e->cause ? e->cause : "", hint);
}

static void add_culprits(pool *p, verdict *v, const comparison *c)
{
    const layer_error *culprits[NAMED_CULPRITS];
    for (int i = 0, count = comparison_culprits(c, culprits, NAMED_CULPRITS); i < count; i++) {
        const layer_error *e = culprits[i];
        if (e->at_output < culprits[0]->at_output + 10)
            v->lines[v->line_count++] =
                pool_printf(p, "%s %s: its error alone leaves the output at %.1f dB%s%s.",
                            i ? "Then" : "The worst layer is", layer_text(p, e), e->at_output,
                            e->cause ? "; " : "", e->cause ? e->cause : "");
    }
    if (c->unmeasured && comparison_share(c, NULL) < 0.5)
        v->lines[v->line_count++] =
            pool_printf(p,
                        "The layers measured at the output explain only %.0f%% of the error; %d "
                        "less likely ones were not measured.",
                        100 * comparison_share(c, NULL), c->unmeasured);
}

static char *figure_text(pool *p, const diagnosis *d, int grade)
{
    static const char *const grades[] = {"Close to float", "Fair", "Poor"};
    const comparison *c = &d->net;
    const char *frames = d->synthetic
                             ? "synthetic input"
                             : pool_printf(p, "%d frame%s", c->frames, c->frames == 1 ? "" : "s");
    const char *where = c->before_end         ? "before the final softmax or selection"
                        : c->result_count > 1 ? "at the worst output"
                                              : "at the output";
    return !c->worst ? pool_printf(p, "The net computes the float model, on %s.", frames)
                     : pool_printf(p, "%s: SQNR %.1f dB %s, on %s.", grades[grade],
                                   comparison_db(c), where, frames);
}

verdict diagnosis_verdict(pool *p, const diagnosis *d)
{
    const comparison *c = &d->net, *traces = d->traces;
    double db = comparison_db(c);
    verdict v = {db < POOR_DB ? VERDICT_POOR : db < FAIR_DB ? VERDICT_FAIR : VERDICT_GOOD};
    bool matched = traces && !traces->worst, departs = c->worst && c->worst->departs;
    const char *match = !matched ? NULL
                                 : pool_printf(p, "All %d traces match %s.", traces->count,
                                               traces->kind == AGAINST_BOARD
                                                   ? "the net"
                                                   : "the model as tidlc reads it in float");
    if (departs || (traces && !matched)) {
        add_departure(p, &v, traces && !matched ? traces : c);
        if (matched)
            v.lines[v.line_count++] = match;
    } else {
        v.headline = match;
        *(matched ? &v.lines[v.line_count++] : &v.headline) = figure_text(p, d, v.grade);
        add_culprits(p, &v, c);
    }
    if (traces && traces->remark)
        v.lines[v.line_count++] = traces->remark;
    return v;
}

static void add_table(text *t, const comparison *c)
{
    pool *p = t->pool;
    bool full = c->kind == AGAINST_FLOAT;
    text_printf(t, "%4s  %-20s %7s", "id", "type", full ? "so far" : "SQNR");
    if (full)
        text_printf(t, " %7s %7s %9s", "alone", "output", "saturated");
    text_printf(t, " %13s  name\n", "worst channel");
    for (const layer_error *e = c->layers; e < c->layers + c->count; e++) {
        text_printf(t, "%4s%c %-20s %7s", e->id < 0 ? "" : pool_printf(p, "%d", e->id),
                    e == c->worst ? '*' : ' ', printable(p, e->type), so_far_text(p, e));
        if (full)
            text_printf(t, " %7s %7s %9s", db_text(p, e->alone), db_text(p, e->at_output),
                        saturated_text(p, e));
        text_printf(t, " %13s  %s\n", channel_text(p, e), printable(p, e->name));
    }
    if (full)
        text_printf(t, "SQNR in dB against float: so far; of the layer alone, given the net's own "
                       "inputs;\nand at the output, if no other layer erred.\n");
}

char *diagnosis_text(pool *p, const diagnosis *d)
{
    text t = {p};
    add_table(&t, d->traces ? d->traces : &d->net);
    verdict v = diagnosis_verdict(p, d);
    text_printf(&t, "\n%s\n", v.headline);
    for (int i = 0; i < v.line_count; i++)
        text_printf(&t, "%s\n", v.lines[i]);
    if (d->advice && v.grade != VERDICT_WRONG)
        text_printf(&t, "\nTo lower the error, in the config:\n%s", d->advice);
    return t.chars;
}

static void add_db(json j, const char *key, double db)
{
    json_number(j, key, round(db * 100) / 100); /* a NaN becomes null */
}

static void layer_json(json j, const comparison *c, const layer_error *e)
{
    json_text(j, "name", e->name);
    json_text(j, "type", e->type);
    json_text(j, "source", e->source);
    if (e->id >= 0)
        json_number(j, "id", e->id);
    add_db(j, "sqnr_db", e->so_far);
    if (c->kind == AGAINST_FLOAT) {
        add_db(j, "alone_sqnr_db", e->alone);
        add_db(j, "output_sqnr_db", e->at_output);
        json_number(j, "saturated", e->saturated);
    }
    json_number(j, "worst_channel", e->worst_channel);
    add_db(j, "worst_channel_sqnr_db", e->worst_channel_db);
    json_text(j, "cause", e->cause);
}

char *diagnosis_json(pool *p, const diagnosis *d)
{
    static const char *const against[] = {"float", "framework", "board"};
    const comparison *c = d->traces ? d->traces : &d->net;
    const layer_error *worst = c->worst ? c->worst : d->net.worst;
    bool departs = worst && worst->departs;
    verdict v = diagnosis_verdict(p, d);
    json root = json_new(p);
    json_text(root, "verdict", v.headline);
    json_text(root, "against", against[c->kind]);
    json_number(root, "frames", c->frames);
    add_db(root, "sqnr_db", comparison_db(&d->net));
    json_text(root, "worst", worst && (departs || !d->traces) ? worst->name : NULL);
    json_text(root, "first_departure", departs ? worst->name : NULL);
    json_text(root, "pattern", departs ? worst->pattern.kind : NULL);
    json_text(root, "advice", departs ? NULL : d->advice);
    json inputs = json_array(root, "inputs"), layers = json_array(root, "layers");
    for (const layer_error *e = c->layers; e < c->layers + c->count; e++)
        if (!isnan(e->so_far))
            layer_json(json_object(strcmp(e->type, "Input") ? layers : inputs, NULL), c, e);
    return json_print(root);
}
