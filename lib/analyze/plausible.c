#include "analyze/plausible.h"

#include <math.h>

#define MAX_SPELLED 4 /* channels */

/* Trained models take pixels that span about 1 to 6, or all 255 steps. */
#define LEAST_SPAN 0.4
#define MOST_SCALED_SPAN 12.0
#define LEAST_RAW_SPAN 120.0
#define MOST_SPAN 300.0
#define MOST_CLIPPED 0.25 /* of the pixels' range, by a pre-quantized input */

static int channels_of(const ir_port *port)
{
    const ir_shape *s = &port->tensor->shape;
    return port->info.layout == TIDLC_LAYOUT_NCHW && s->rank > 1 ? s->dim[1]
                                                                 : ir_channels(port->tensor);
}

/* Whether the model begins by centring pixels or scaling them down, as its first channel shows. */
static bool normalizes_pixels(const ir_tensor *t)
{
    double gain = 1, offset = 0;
    while (t->use_count == 1) {
        const ir_node *n = t->uses->node;
        bool moves = n->op == OP_TRANSPOSE || n->op == OP_RESHAPE || n->op == OP_GATHER;
        if (!moves && (n->op != OP_BINARY || n->binary > BINARY_DIV))
            break;
        if (!moves) {
            const ir_tensor *other = n->in[1 - t->uses->index];
            if (!ir_is_constant(other) || (t->uses->index && n->binary == BINARY_DIV))
                break;
            double value = ir_value(other, 0);
            if (n->binary == BINARY_MUL || n->binary == BINARY_DIV) {
                value = n->binary == BINARY_MUL ? value : 1 / value;
                gain *= value;
                offset *= value;
            } else {
                offset += n->binary == BINARY_ADD ? value : -value;
            }
        }
        t = n->out[0];
    }
    return fabs(gain) * 255 < MOST_SCALED_SPAN || fabs(offset) > 50 * fabs(gain);
}

static void note_range(const ir_tensor *t, input_facts *facts)
{
    while (!t->quant.pinned && t->use_count == 1) {
        const ir_node *n = t->uses->node;
        if (n->op != OP_TRANSPOSE && (n->op != OP_UNARY || ir_has_epilogue(n)))
            return;
        t = n->out[0];
    }
    if (!t->quant.pinned || t->quant.count != 1)
        return;
    ir_type_range(t->quant.type, &facts->low, &facts->high);
    facts->low = (facts->low - *t->quant.zero) * *t->quant.scale;
    facts->high = (facts->high - *t->quant.zero) * *t->quant.scale;
}

input_facts *note_inputs(pool *p, const ir_graph *g)
{
    input_facts *facts = POOL_NEW(p, input_facts, g->input_count);
    for (int i = 0; i < g->input_count; i++) {
        const ir_port *port = &g->inputs[i];
        int channels = channels_of(port);
        facts[i] = (input_facts){port->name, channels,
                                 port->info.layout != TIDLC_LAYOUT_PLAIN &&
                                     (channels == 1 || channels == 3),
                                 normalizes_pixels(port->tensor)};
        note_range(port->tensor, &facts[i]);
    }
    return facts;
}

static void review_channel(context *ctx, const char *name, double mean, double scale, bool *warned)
{
    double width = 255 * fabs(scale);
    const char *doubt = NULL;
    if (width < LEAST_SPAN)
        doubt = "inScale is one over the standard deviation of 0..255 pixels: not over the "
                "variance, and divided by 255 only once";
    else if (width > MOST_SPAN || (width > MOST_SCALED_SPAN && width < LEAST_RAW_SPAN))
        doubt = "inScale is one over the standard deviation of 0..255 pixels: for a deviation s "
                "of 0..1 pixels, give 1 / (255 * s)";
    else if (mean > 0 && mean < 1)
        doubt = "inMean is a mean of 0..255 pixels: multiply one of 0..1 pixels by 255";
    if (doubt && !*warned)
        ctx_log(ctx, LOG_WARNING,
                "input \"%s\": pixels become %.3g to %.3g, an implausible range for a trained "
                "model. %s",
                name, -mean * scale, (255 - mean) * scale, doubt);
    *warned |= doubt != NULL;
}

/* The net is measured against a float model that clips as well, so its SQNR shows nothing. */
static void review_clipping(context *ctx, const input_facts *port, double mean, double scale,
                            bool *warned)
{
    double black = -mean * scale, white = (255 - mean) * scale;
    double kept = MIN(MAX(black, white), port->high) - MAX(MIN(black, white), port->low);
    if (*warned || port->low == port->high || kept >= (1 - MOST_CLIPPED) * 255 * fabs(scale))
        return;
    ctx_log(ctx, LOG_WARNING,
            "input \"%s\": pixels become %.3g to %.3g, but the model is quantized for %.3g to %.3g "
            "and clips the rest; correct inMean and inScale, or inQuantFactor",
            port->name, black, white, port->low, port->high);
    *warned = true;
}

static void spell(text *t, const options *o, option_key key, int first, int channels)
{
    bool same = true;
    for (int c = 1; c < channels; c++)
        same &= opt_real(o, key, first + c, 0) == opt_real(o, key, first, 0);
    for (int c = 0; c < (same ? 1 : MIN(channels, MAX_SPELLED)); c++)
        text_printf(t, "%s%g", same ? "" : c ? " " : "[", opt_real(o, key, first + c, 0));
    text_printf(t, "%s", same ? "" : channels > MAX_SPELLED ? " ...]" : "]");
}

const char **review_normalization(pool *p, const input_facts *inputs, int count, const options *o)
{
    const char **formulas = POOL_NEW(p, const char *, count);
    int all = 0, first = 0;
    for (int i = 0; i < count; i++)
        all += inputs[i].channels;
    for (int i = 0; i < count; i++) {
        const input_facts *port = &inputs[i];
        int channels = port->channels;
        bool normalized = opt_int(o, OPT_inDataNorm, i, 0), warned = false;
        bool pixels = port->image && opt_int(o, OPT_inElementType, i, TIDLC_U8) == TIDLC_U8;
        double scale = 1 / opt_real(o, OPT_inQuantFactor, i, 1);
        if (normalized) {
            text t = {.pool = p};
            text_printf(&t, "(x - ");
            spell(&t, o, OPT_inMean, first, channels);
            text_printf(&t, ") * ");
            spell(&t, o, OPT_inScale, first, channels);
            formulas[i] = t.chars;
            for (int c = 0; pixels && c < channels; c++) {
                double mean = opt_real(o, OPT_inMean, first + c, 0);
                scale = opt_real(o, OPT_inScale, first + c, 1);
                review_channel(pool_context(p), port->name, mean, scale, &warned);
                review_clipping(pool_context(p), port, mean, scale, &warned);
            }
        } else if (pixels && scale != 1) {
            review_clipping(pool_context(p), port, 0, scale, &warned);
        }
        if (pixels && !normalized && 255 * scale > MOST_SPAN)
            ctx_log(pool_context(p), LOG_WARNING,
                    "input \"%s\": pixels become 0 to %.0f, an implausible range for a trained "
                    "model. inQuantFactor divides them: give 255 for 0..1",
                    port->name, 255 * scale);
        bool changed = fabs(scale) * 255 < LEAST_RAW_SPAN ||
                       (normalized && opt_real(o, OPT_inMean, first, 0) > 50);
        if (pixels && changed && port->normalizes_itself)
            ctx_log(pool_context(p), LOG_WARNING,
                    "input \"%s\": the model begins by normalizing 0..255 pixels itself, so %s "
                    "does it twice; feed it raw pixels with inDataNorm = 0 and no inQuantFactor",
                    port->name, normalized ? "inDataNorm" : "inQuantFactor");
        /* The lists cover all the inputs, or only those that are normalized. */
        if (normalized || MAX(opt_count(o, OPT_inMean), opt_count(o, OPT_inScale)) == all)
            first += channels;
    }
    return formulas;
}
