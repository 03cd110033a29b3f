/* Rules that span several keys. */
#include "base/option_info.h"

/* Value `index`, even of a list that is too short: that is reported once the model is known. */
static double value_at(const options *o, option_key key, int index, double unset)
{
    return opt_count(o, key) > 1 && index >= opt_count(o, key) ? unset
                                                               : opt_real(o, key, index, unset);
}

static bool any_is(const options *o, option_key key, double value)
{
    for (int i = 0; i < opt_count(o, key); i++)
        if (opt_real(o, key, i, 0) == value)
            return true;
    return false;
}

static void input_conflicts(const options *o, int i, text *problems)
{
    bool normalizes = value_at(o, OPT_inDataNorm, i, 0) == 1;
    double factor = value_at(o, OPT_inQuantFactor, i, 1);
    int type = (int)value_at(o, OPT_inElementType, i, -1);
    if (normalizes && factor != 1)
        opt_problem(o, OPT_inQuantFactor, problems,
                    "%g would scale the input a second time, as inDataNorm is 1; remove "
                    "inQuantFactor, or set it to 1",
                    factor);

    /* A mean in the upper part of 0..255 shows that the input is pixels. */
    bool pixels = false;
    for (int c = 0; normalizes && opt_count(o, OPT_inDataNorm) == 1 && c < opt_count(o, OPT_inMean);
         c++)
        pixels |= opt_real(o, OPT_inMean, c, 0) >= 64;
    if (pixels && type == TIDLC_S8 && value_at(o, OPT_inZeroPoint, i, 0) != -128)
        opt_problem(
            o, OPT_inElementType, problems,
            "1 (s8) cannot hold pixels of 0..255; remove inElementType, or set it to 0 (u8)");
    if (value_at(o, OPT_inYuvFormat, i, -1) == 0 && type > TIDLC_U8)
        opt_problem(
            o, OPT_inElementType, problems,
            "NV12 (inYuvFormat = 0) is unsigned bytes; remove inElementType, or set it to 0");

    static const option_key sizes[][2] = {{OPT_resizeWidth, OPT_inWidth},
                                          {OPT_resizeHeight, OPT_inHeight}};
    for (int axis = 0; axis < 2; axis++) {
        double resized = value_at(o, sizes[axis][0], i, 0),
               size = value_at(o, sizes[axis][1], i, 0);
        if (resized && resized < size)
            opt_problem(o, sizes[axis][0], problems,
                        "%g is below %s, %g, so there is nothing to crop; raise it or remove it",
                        resized, option_table[sizes[axis][1]].name, size);
    }
}

void options_find_conflicts(const options *o, text *problems)
{
    int inputs = 1;
    for (option_key key = 0; key < OPT_COUNT; key++)
        if (option_table[key].arity == PER_INPUT)
            inputs = MAX(inputs, opt_count(o, key));
    for (int i = 0; i < inputs; i++)
        input_conflicts(o, i, problems);

    if (any_is(o, OPT_inDataNorm, 1) && any_is(o, OPT_inScale, 0))
        opt_problem(o, OPT_inScale, problems,
                    "0 would erase a channel; give one over the standard deviation, with a decimal "
                    "point");
    if (!opt_count(o, OPT_inDataNorm) && opt_count(o, OPT_inMean) + opt_count(o, OPT_inScale))
        opt_problem(o, opt_count(o, OPT_inMean) ? OPT_inMean : OPT_inScale, problems,
                    "has no effect without inDataNorm; set inDataNorm = 1 to apply it, or 0 to "
                    "leave it unused");

    int weights = opt_int(o, OPT_numParamBits, 0, 8),
        features = opt_int(o, OPT_numFeatureBits, 0, 8);
    if (weights > 16 && weights != 32)
        opt_problem(o, OPT_numParamBits, problems, "%d is not allowed; give 4 to 16, or 32",
                    weights);
    if (features != 8 && features != 16 && !(features == 32 && weights == 32))
        opt_problem(o, OPT_numFeatureBits, problems,
                    "%d is not allowed; give 8 or 16, or set numParamBits = 32 for a float net",
                    features);
    if (any_is(o, OPT_quantizationStyle, 4))
        opt_problem(o, OPT_quantizationStyle, problems,
                    "4 is the open runtimes' number for asymmetric quantization; here that is 6");
    if (any_is(o, OPT_numFrames, 0))
        opt_problem(o, OPT_numFrames, problems, "0 leaves no frame; give a count, or -1 for all");
}

void options_check(const options *o, pool *scratch)
{
    text problems = {.pool = scratch};
    options_find_conflicts(o, &problems);
    for (option_key key = 0; key < OPT_COUNT; key++)
        if (option_table[key].offload && option_table[key].kind < KIND_UNUSED && opt_count(o, key))
            opt_problem(o, key, &problems, "only the delegate and the provider take it; %s%s",
                        option_table[key].sets ? "an import takes " : "remove it",
                        option_table[key].sets ? option_table[key].sets : "");
    if (any_is(o, OPT_inDataNorm, 1) && !(opt_count(o, OPT_inMean) && opt_count(o, OPT_inScale)))
        opt_problem(o, OPT_inDataNorm, &problems, "1 needs both inMean and inScale; add %s",
                    opt_count(o, OPT_inMean)    ? "inScale (1 leaves the scale as it is)"
                    : opt_count(o, OPT_inScale) ? "inMean (0 subtracts nothing)"
                                                : "them, with a value for each channel");
    problems_raise(&problems);
}

void options_require_counts(const options *o, int direction, int ports)
{
    text problems = {.pool = options_pool(o)};
    for (option_key key = 0; key < OPT_COUNT; key++)
        if (option_table[key].arity == (direction == TIDLC_INPUT ? PER_INPUT : PER_OUTPUT) &&
            opt_count(o, key) > 1 && opt_count(o, key) != ports)
            opt_problem(o, key, &problems,
                        "has %d values, and the model has %d %s%s; give one value, or one for each",
                        opt_count(o, key), ports, direction == TIDLC_INPUT ? "input" : "output",
                        ports == 1 ? "" : "s");
    problems_raise(&problems);
}
