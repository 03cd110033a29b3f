/* What the options ask of the quantizer. */
#ifndef TIDLC_QUANTIZE_SETTINGS_H
#define TIDLC_QUANTIZE_SETTINGS_H

#include "base/options.h"

/* quantizationStyle. */
enum {
    STYLE_BEST = -1,
    STYLE_SUPPLIED = 0,
    STYLE_MOVING = 1,
    STYLE_P2_ACTIVATIONS = 2,
    STYLE_P2 = 3,
    STYLE_PREQUANTIZED = 5,
    STYLE_ASYMMETRIC = 6
};

/* The bits of calibrationOption. */
enum {
    CLIP_ACTIVATIONS = 1,
    CLIP_WEIGHTS = 2,
    CALIBRATE_BIAS = 4,
    DEPTHWISE_PER_CHANNEL = 8,
    WIDE_DEPTHWISE = 16,
    WIDE_FIRST = 32,
    FREE_BIAS = 64,
    KEEP_OUTLIERS = 128
};

typedef struct {
    int style;
    bool search; /* calibrationOption is unset */
    int steps;   /* its bits; 0 in a search */
    bool floating;
    int weight_bits;      /* of most convolutions */
    int wide_weight_bits; /* of those that have more than 8 */
    bool wide_features;
    bool full_weights; /* 16-bit products may be slow, for the last bits of accuracy */

    bool symmetric; /* activations, and then one weight scale serves a whole layer */
    bool p2_activations, p2_weights;
    bool per_channel; /* activations */
    bool pairs;       /* TI's QDQ form decides where to round, and where zero points may be */
    bool equalizes;
    bool stated;             /* the result must be one that ranges and biases can state */
    const char *params_path; /* quantParamsPrototxtFile, or NULL */

    bool mixed;            /* chooses layers for 16 bits */
    bool thrifty;          /* only those that repay their time */
    double latency_factor; /* infinite when there is no limit */
    double target_db;      /* 0 when there is none */
} settings;

/* Fails for keys that contradict each other. */
settings settings_read(const options *o);

/* Warns of keys that are set but have no effect with these settings. */
void settings_warn(context *ctx, const options *o, const settings *s);

#endif
