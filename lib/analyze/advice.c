/* From a comparison to lines for the config. */
#include "analyze/compare.h"

#include <math.h>
#include <string.h>

#define GOOD_DB 40.0 /* nothing is worth changing above this */
#define MOST_WIDENED 6
#define WIDENED_SHARE 0.7 /* of the error */
#define LEAST_SHARE 0.2   /* that is worth a line */

/* A name of the layer that a list in a config can hold; NULL if it has none. */
static const char *listable_name(const net_layer *l)
{
    for (int k = l->name_count - 1; k >= 0; k--) {
        bool plain = *l->names[k];
        for (const char *c = l->names[k]; *c; c++)
            plain &= (unsigned char)*c > ' ' && !strchr(",\"\x7f", *c);
        if (plain)
            return l->names[k];
    }
    return NULL;
}

/* The names that the key has already stay in its list. */
static void add_to_list(text *list, const options *o, option_key key, const char *name)
{
    for (int i = 0, count = list->length ? 0 : opt_count(o, key); i < count; i++)
        text_printf(list, "%s, ", opt_text(o, key, i));
    text_printf(list, "%s, ", name);
}

static void advise_widths(text *t, const comparison *c, const listing *list, const options *o)
{
    static const option_key keys[] = {OPT_outputFeature16bitNamesList, OPT_params16bitNamesList};
    static const char *const key_names[] = {"outputFeature16bitNamesList", "params16bitNamesList"};
    const layer_error *culprits[MOST_WIDENED];
    int count = comparison_culprits(c, culprits, MOST_WIDENED), widened = 0;
    double taken = 0;
    text lists[] = {{t->pool}, {t->pool}};
    for (int i = 0; i < count && taken < WIDENED_SHARE; i++) {
        const net_layer *l = &list->items[culprits[i]->id];
        bool weights = l->output_bits > 8;
        if (culprits[i]->clips || culprits[i]->pinned || !listable_name(l) ||
            (weights && (l->weight_bits != 8 || strcmp(l->type, "Conv") != 0)))
            continue;
        add_to_list(&lists[weights], o, keys[weights], listable_name(l));
        taken += comparison_share(c, culprits[i]);
        widened++;
    }
    if (taken < LEAST_SHARE && !opt_count(o, OPT_targetSqnr))
        text_printf(t,
                    "# No few layers stand out, so let the importer choose those for 16 "
                    "bits\ntargetSqnr = %.0f\n",
                    fmax(comparison_db(c) + 10, 20));
    if (taken < LEAST_SHARE)
        return;
    text_printf(t, "# 16 bits for the %s %.0f%% of the error\n",
                widened > 1 ? pool_printf(t->pool, "%d layers that cause", widened)
                            : "layer that causes",
                100 * taken);
    for (int k = 0; k < 2; k++)
        if (lists[k].length)
            text_printf(t, "%s = \"%.*s\"\n", key_names[k], (int)lists[k].length - 2,
                        lists[k].chars);
}

char *comparison_advice(pool *p, const comparison *c, const listing *list, const options *o)
{
    if (!c->worst || c->worst->departs || c->worst->pinned || comparison_db(c) > GOOD_DB)
        return NULL;
    text t = {p};
    if (c->worst->clips && comparison_share(c, c->worst) > LEAST_SHARE)
        text_printf(&t,
                    "# Calibrate on frames like these, or else widen the ranges\n"
                    "quantRangeExpansionFactor = %.3g\n",
                    fmin(c->worst->coverage.overshoot, 100) *
                        opt_real(o, OPT_quantRangeExpansionFactor, 0, 1));
    advise_widths(&t, c, list, o);
    if (opt_count(o, OPT_calibrationOption))
        text_printf(&t, "# Remove calibrationOption: the full search is the most accurate\n");
    if (opt_count(o, OPT_quantizationStyle))
        text_printf(&t, "# Unless TI's tools will read the net's export, remove quantizationStyle, "
                        "for a scale per channel\n");
    return t.chars;
}
