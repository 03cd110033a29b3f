#include "offload/settings.h"

#include "base/option_info.h"
#include "frontends/tflite/schema.h"

#include <stdlib.h>
#include <string.h>

static bool is_among(option_key key, const option_key *keys, int count)
{
    while (count && keys[count - 1] != key)
        count--;
    return count;
}

static const char *spelling(option_key key)
{
    const option_info *info = &option_table[key];
    return info->alias && strchr(info->alias, ':') ? info->alias : info->name;
}

void settings_set(options *o, pool *scratch, const char *key, const char *value)
{
    static const option_key hosts[] = {
        OPT_modelType,        OPT_inputNetFile,    OPT_inputParamsFile,  OPT_outputNetFile,
        OPT_outputParamsFile, OPT_inDataNamesList, OPT_outDataNamesList, OPT_inData,
        OPT_inFileFormat,     OPT_numFrames,       OPT_postProcType};
    option_key found = option_require(scratch, key);
    option_arity arity = option_table[found].arity;
    if (is_among(found, hosts, COUNT_OF(hosts)) || (arity != PER_NET && arity != PER_LIST))
        ctx_fail(pool_context(scratch), TIDLC_ERROR_INVALID,
                 "%s: the host decides the model, its inputs and its outputs; remove this option",
                 key);
    /* As Python writes them. */
    if (value && option_table[found].kind == KIND_INT && !strcmp(value, "True"))
        value = "1";
    else if (value && option_table[found].kind == KIND_INT && !strcmp(value, "False"))
        value = "0";
    options_set(o, key, value && *value ? value : NULL);
}

static const char *joined(pool *p, const options *o, option_key key)
{
    text t = {p};
    for (int i = 0; i < opt_count(o, key); i++)
        text_printf(&t, "%s%s", i ? " " : "", opt_text(o, key, i));
    return t.chars;
}

static void derive(options *o, option_key from, const char *key, const char *value)
{
    if (opt_count(o, option_find(key)))
        opt_fail(o, from, "it sets %s, which is given too; remove one of them", key);
    options_set(o, key, value);
}

static void derive_number(options *o, option_key from, const char *key, const int *values)
{
    if (opt_count(o, from))
        derive(o, from, key, pool_printf(options_pool(o), "%d", values[opt_int(o, from, 0, 0)]));
}

static void derive_calibration(options *o)
{
    static const struct {
        option_key key;
        int bit, unset;
    } steps[] = {{OPT_activation_clipping, 1, 1},
                 {OPT_weight_clipping, 2, 1},
                 {OPT_bias_calibration, 4, 1},
                 {OPT_channel_wise_quantization, 8, 0},
                 {OPT_bias_clipping, 64, 0}};
    enum { CUSTOM = 9 };
    int levels[CUSTOM + 1] = {64, 7, 132};
    for (int i = 0; i < COUNT_OF(steps); i++) {
        levels[CUSTOM] += steps[i].bit * opt_int(o, steps[i].key, 0, steps[i].unset);
        if (opt_count(o, steps[i].key) && opt_int(o, OPT_accuracy_level, 0, 0) != CUSTOM)
            ctx_log(pool_context(options_pool(o)), LOG_NOTE,
                    "%s: not used: it counts only with accuracy_level = 9", spelling(steps[i].key));
    }
    derive_number(o, OPT_accuracy_level, "calibrationOption", levels);
}

static bool denies(const options *o)
{
    return opt_count(o, OPT_deny_list) || opt_count(o, OPT_deny_names);
}

static bool allows(const options *o)
{
    return opt_count(o, OPT_allow_list) || opt_count(o, OPT_allow_names);
}

bool settings_choose_nodes(const options *given)
{
    return denies(given) || allows(given);
}

options *settings_for_import(pool *p, const options *given)
{
    options *o = options_copy(p, given);
    int bits = opt_int(o, OPT_tensor_bits, 0, 8);
    if (bits != 8 && bits != 16 && bits != 32)
        opt_fail(o, OPT_tensor_bits, "%d is not allowed; give 8, 16 or 32", bits);
    if (denies(o) && allows(o))
        opt_fail(o, OPT_allow_list, "it and deny_list exclude each other; remove one of them");
    if (opt_int(o, OPT_compile, 0, 0) && !opt_count(o, OPT_artifacts_folder))
        opt_fail(o, OPT_compile, "the nets need a place; set artifacts_folder");

    derive_calibration(o);
    derive_number(o, OPT_quantization_scale_type, "quantizationStyle",
                  (const int[]){2, 3, 0, 5, 6});
    if (opt_int(o, OPT_debug_level, 0, 0) && opt_int(o, OPT_compile, 0, 0)) {
        derive_number(o, OPT_debug_level, "debugTraceLevel", (const int[]){0, 1, 2, 1, 1, 2, 3});
        derive_number(o, OPT_debug_level, "writeTraceLevel", (const int[]){0, 0, 0, 1, 3, 3, 0});
    }
    for (option_key key = 0; key < OPT_COUNT; key++) {
        if (option_table[key].sets && opt_count(o, key))
            derive(o, key, option_table[key].sets, joined(p, o, key));
        if (option_table[key].offload)
            options_set(o, option_table[key].name, NULL);
    }
    /* TI's scripts give its default, which must not ask to calibrate a quantized model again. */
    if (opt_int(given, OPT_prequantized_model, 0, 1) == 0)
        options_set(o, "preQuantizedModel", NULL);
    options_check(o, p);
    return o;
}

static bool is_named(const src_node *n, const char *name)
{
    return !strcmp(n->name, name) ||
           (n->output_count && n->outputs[0] && !strcmp(n->outputs[0], name));
}

static _Noreturn void fail_unknown(const options *o, option_key key, const char *name)
{
    opt_fail(o, key,
             "the graph has no node or output \"%s\"; the host may have merged it into another "
             "node, unless its graph optimizations are off",
             name);
}

static const char *type_meant(pool *p, const host_graph *g, const char *word)
{
    char *end;
    long code = strtol(word, &end, 10);
    return g->model.dialect == DIALECT_TFLITE && !*end ? tflite_operator_name(p, code) : word;
}

static bool has_type(const src_node *n, const char *type)
{
    bool custom = n->domain || n->type[strcspn(n->type, "abcdefghijklmnopqrstuvwxyz")];
    return !strcmp(n->type, type) || (custom && !strcmp(type, "CUSTOM"));
}

static void mark_listed(pool *p, const host_graph *g, const options *o, option_key key,
                        bool *listed)
{
    bool by_name = key == OPT_deny_names || key == OPT_allow_names;
    for (int i = 0; i < opt_count(o, key); i++) {
        const char *word = opt_text(o, key, i), *type = type_meant(p, g, word);
        bool found = false;
        for (int n = 0; n < g->model.node_count; n++)
            if (by_name ? is_named(&g->model.nodes[n], word) : has_type(&g->model.nodes[n], type))
                found = listed[n] = true;
        if (!found && by_name)
            fail_unknown(o, key, word);
        if (!found)
            ctx_log(pool_context(p), LOG_WARNING, "%s: the graph has no operator %s", spelling(key),
                    type);
    }
}

const char **settings_denials(pool *p, const host_graph *g, const survey *s, const options *given)
{
    static const option_key keys[] = {OPT_deny_list, OPT_deny_names, OPT_allow_list,
                                      OPT_allow_names};
    bool *listed = POOL_NEW(p, bool, g->model.node_count);
    for (int i = 0; i < COUNT_OF(keys); i++)
        mark_listed(p, g, given, keys[i], listed);
    const char **denials = POOL_NEW(p, const char *, g->model.node_count);
    for (int n = 0; n < g->model.node_count; n++) {
        if (denies(given) && listed[n])
            denials[n] = "it is on the deny list";
        if (allows(given) && !listed[n] && s->nodes[n].yield == YIELDS_DATA)
            denials[n] = "it is not on the allow list";
    }
    return denials;
}

static void keep_own_names(options *o, option_key key, const host_graph *g, const partition *parts,
                           int subgraph)
{
    text own = {options_pool(o)};
    for (int i = 0; i < opt_count(o, key); i++) {
        const char *name = opt_text(o, key, i);
        int n = 0;
        while (n < g->model.node_count && !is_named(&g->model.nodes[n], name))
            n++;
        if (n == g->model.node_count)
            fail_unknown(o, key, name);
        if (parts->homes[n] == subgraph)
            text_printf(&own, "%s ", name);
    }
    options_set(o, option_table[key].name, own.chars);
}

options *settings_for_subgraph(pool *p, const options *import, const host_graph *g, const survey *s,
                               const partition *parts, int subgraph)
{
    static const option_key detection[] = {OPT_metaArchType, OPT_confidenceThreshold,
                                           OPT_nmsThreshold, OPT_topK, OPT_keepTopK};
    options *o = options_copy(p, import);
    static const option_key single[] = {OPT_quantParamsPrototxtFile, OPT_reportFile,
                                        OPT_traceDumpBaseName};
    for (int i = 0; parts->count > 1 && i < COUNT_OF(single); i++)
        if (opt_count(o, single[i]))
            opt_fail(o, single[i],
                     "it is for one subgraph, and there are %d; remove it, or set "
                     "max_num_subgraphs = 1",
                     parts->count);
    keep_own_names(o, OPT_outputFeature16bitNamesList, g, parts, subgraph);
    keep_own_names(o, OPT_params16bitNamesList, g, parts, subgraph);

    /* If no subgraph detects, the keys stay, for the import to refuse them. */
    bool here = false, elsewhere = false;
    for (int n = 0; n < g->model.node_count; n++)
        if (s->nodes[n].detects && parts->homes[n] != ON_HOST)
            *(parts->homes[n] == subgraph ? &here : &elsewhere) = true;
    for (int i = 0; elsewhere && !here && i < COUNT_OF(detection); i++)
        options_set(o, option_table[detection[i]].name, NULL);

    /* A stretch of a quantized model may have no rounding of its own. */
    if (s->prequantized && opt_int(o, OPT_preQuantizedModel, 0, 0))
        options_set(o, "preQuantizedModel", NULL);
    if (s->prequantized && opt_int(o, OPT_quantizationStyle, 0, 0) == 5)
        options_set(o, "quantizationStyle", NULL);
    return o;
}

const char *settings_record(pool *p, const options *given, option_key key)
{
    static const option_key sessions[] = {OPT_compile, OPT_num_threads, OPT_debug_level,
                                          OPT_calibration_frames};
    const option_info *info = &option_table[key];
    if (!opt_count(given, key) || info->kind == KIND_PATH || info->kind >= KIND_UNUSED ||
        is_among(key, sessions, COUNT_OF(sessions)))
        return NULL;
    bool number = info->kind != KIND_NAMES;
    return pool_printf(p, "%s %s", spelling(key),
                       number ? pool_printf(p, "%.9g", opt_real(given, key, 0, 0))
                              : joined(p, given, key));
}
