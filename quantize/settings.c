#include "quantize/settings.h"

#include <math.h>

#define DEFAULT_LATENCY_FACTOR 1.2

static void read_bits(settings *s, const options *o)
{
    int features = opt_int(o, OPT_numFeatureBits, 0, 0);
    int weights = opt_int(o, OPT_numParamBits, 0, features ? features : 8);
    features = features ? features : weights == 32 ? 32 : weights > 8 ? 16 : 8;
    if (weights > 16 && weights != 32)
        opt_fail(o, OPT_numParamBits, "use 4 to 16, or 32");
    s->floating = weights == 32;
    if (!s->floating && features != 8 && features != 16)
        opt_fail(o, OPT_numFeatureBits, "use 8 or 16, or numParamBits = 32 for a float net");
    s->wide_features = features == 16;
    s->weight_bits = weights;
    s->wide_weight_bits = weights > 8 ? weights : 16;
}

static void read_mix(settings *s, const options *o)
{
    double factor = opt_real(o, OPT_mixedPrecisionFactor, 0, 0);
    bool has_factor = opt_count(o, OPT_mixedPrecisionFactor);
    bool has_bits = opt_count(o, OPT_numParamBits) || opt_count(o, OPT_numFeatureBits);
    if (has_factor && factor < 1 && factor != -1)
        opt_fail(o, OPT_mixedPrecisionFactor,
                 "it is a ratio to the 8-bit latency: use 1 or more, or -1 for no 16-bit layers");
    s->target_db = opt_real(o, OPT_targetSqnr, 0, 0);
    if (s->target_db > 0 && factor == -1)
        opt_fail(o, OPT_targetSqnr, "mixedPrecisionFactor = -1 forbids the mix; remove one key");
    s->thrifty = !has_factor && s->target_db <= 0;
    s->mixed = !s->wide_features && (s->thrifty ? s->search && !has_bits : factor != -1);
    s->latency_factor = has_factor ? factor : s->thrifty ? DEFAULT_LATENCY_FACTOR : INFINITY;
}

settings settings_read(const options *o)
{
    settings s = {.style = opt_int(o, OPT_quantizationStyle, 0, STYLE_BEST),
                  .search = !opt_count(o, OPT_calibrationOption),
                  .steps = opt_int(o, OPT_calibrationOption, 0, 0),
                  .params_path = opt_path(o, OPT_quantParamsPrototxtFile)};
    if (s.style == 4)
        opt_fail(o, OPT_quantizationStyle,
                 "style 4 takes its scales from outside; use 6 with quantParamsPrototxtFile");
    double update = opt_real(o, OPT_quantRangeUpdateFactor, 0, -1);
    if (update < 0 && update != -1)
        opt_fail(o, OPT_quantRangeUpdateFactor, "use 0 to 1, or -1 for the running mean");
    s.symmetric = s.style >= STYLE_MOVING && s.style <= STYLE_P2;
    s.p2_weights = s.style == STYLE_P2;
    s.p2_activations = s.p2_weights || s.style == STYLE_P2_ACTIVATIONS;
    s.stated = s.params_path != NULL;
    s.per_channel = s.search && s.style == STYLE_BEST && !s.stated;
    s.equalizes = s.search && s.style != STYLE_BEST && !s.stated;
    read_bits(&s, o);
    read_mix(&s, o);
    s.pairs = !s.floating && (s.p2_activations || s.style == STYLE_ASYMMETRIC);
    return s;
}

void settings_warn(context *ctx, const options *o, const settings *s)
{
#define NEEDS(key, bit)                                                                            \
    {                                                                                              \
        OPT_##key, #key, bit                                                                       \
    }
    static const struct {
        option_key key;
        const char *name;
        int bit;
    } keys[] = {NEEDS(activationRangeMethod, CLIP_ACTIVATIONS),
                NEEDS(percentileActRangeShrink, CLIP_ACTIVATIONS),
                NEEDS(weightRangeMethod, CLIP_WEIGHTS),
                NEEDS(percentileWtRangeShrink, CLIP_WEIGHTS),
                NEEDS(biasCalibrationFactor, CALIBRATE_BIAS),
                NEEDS(biasCalibrationIterations, CALIBRATE_BIAS),
                NEEDS(numFramesBiasCalibration, CALIBRATE_BIAS)};
#undef NEEDS
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (opt_count(o, keys[i].key) && !(s->steps & keys[i].bit))
            ctx_log(ctx, LOG_WARNING, "%s has no effect unless calibrationOption includes %d",
                    keys[i].name, keys[i].bit);
    if (s->search && s->style != STYLE_MOVING && opt_count(o, OPT_quantRangeUpdateFactor))
        ctx_log(ctx, LOG_WARNING,
                "quantRangeUpdateFactor has no effect without calibrationOption or "
                "quantizationStyle = 1");
}
