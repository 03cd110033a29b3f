/* The inner loops run along the channels, without branches, so that they vectorize. */
#include "analyze/tally.h"

#include "analyze/verify.h"

#include <math.h>
#include <stdlib.h>

#define LANES 256 /* channels that are summed at a time */
#define ROWS 64   /* that are summed in float */
#define HUGE_VALUE 1e15F
#define BINNED 2048 /* values of a frame */

tally tally_new(pool *p, const ir_shape *s, bool planar)
{
    int axis = planar && s->rank == 4 ? 1 : s->rank - 1, channels = axis < 0 ? 1 : s->dim[axis];
    return (tally){channels, ir_elements_between(s, axis + 1, s->rank),
                   POOL_NEW(p, double, channels), POOL_NEW(p, double, channels)};
}

/* Up to ROWS rows of `width` values, `step` apart. Value k goes to channel first + k * spread. */
static void add_block(tally *t, const float *want, const float *got, size_t rows, size_t step,
                      size_t width, size_t first, size_t spread)
{
    float signal[LANES] = {0}, noise[LANES] = {0};
    for (size_t at = 0, row = 0; row < rows; row++, at += step) {
        for (size_t k = 0; k < width; k++) {
            float w = want[at + k], d = got[at + k] - w;
            signal[k] += w * w;
            noise[k] += d * d;
        }
    }
    for (size_t k = 0; k < width; k++) {
        double *own_signal = &t->signal[first + k * spread],
               *own_noise = &t->noise[first + k * spread];
        bool usual = signal[k] + noise[k] < HUGE_VALUE * HUGE_VALUE;
        *own_signal += usual ? signal[k] : 0;
        *own_noise += usual ? noise[k] : 0;
        for (size_t row = 0; !usual && row < rows; row++) {
            float w = want[row * step + k], g = got[row * step + k];
            *own_signal += fabsf(w) < HUGE_VALUE ? w * w : 0;
            *own_noise +=
                g == w || (isnan(g) && isnan(w)) ? 0 : powf(fminf(fabsf(g - w), HUGE_VALUE), 2);
        }
    }
}

void tally_add(tally *t, const float *want, const float *got, size_t count)
{
    size_t channels = (size_t)t->channels;
    for (size_t at = 0; t->run > 1 && at < count; at += t->run)
        for (size_t k = 0; k < t->run; k += LANES)
            add_block(t, want + at + k, got + at + k, 1, 0, MIN(LANES, t->run - k),
                      at / t->run % channels, 0);
    for (size_t at = 0; t->run == 1 && at < count; at += ROWS * channels)
        for (size_t c = 0; c < channels; c += LANES)
            add_block(t, want + at + c, got + at + c, MIN(ROWS, (count - at) / channels), channels,
                      MIN(LANES, channels - c), c, 1);
}

static double sum_of(const double *values, int count)
{
    double sum = 0;
    while (count--)
        sum += values[count];
    return sum;
}

double tally_noise(const tally *t)
{
    return sum_of(t->noise, t->channels);
}

double tally_ratio(const tally *t)
{
    return tally_noise(t) / (sum_of(t->signal, t->channels) + 1e-30);
}

double ratio_db(double ratio)
{
    return fmin(fmax(-10 * log10(ratio), -VERIFY_EXACT_DB), VERIFY_EXACT_DB);
}

double tally_db(const tally *t)
{
    return ratio_db(tally_ratio(t));
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Of those that are not 0. It sorts the values. */
static double median_of(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, ascending);
    int zeros = 0;
    while (zeros < count && values[zeros] <= 0)
        zeros++;
    return zeros < count ? values[(zeros + count - 1) / 2] : 1e-30;
}

int tally_worst_channel(pool *p, const tally *t, double *db)
{
    double faint = 0.01 * median_of(POOL_COPY(p, double, t->signal, t->channels), t->channels);
    double most = 0;
    int worst = 0;
    for (int c = 0; c < t->channels; c++) {
        double ratio = t->noise[c] / MAX(t->signal[c], faint);
        worst = ratio > most ? c : worst;
        most = MAX(most, ratio);
    }
    *db = ratio_db(most);
    return worst;
}

double tally_outlier(pool *p, const tally *t, const net_layer *l, int *channel)
{
    double *powers = POOL_COPY(p, double, t->signal, t->channels), most = 0;
    for (int c = *channel = 0; c < t->channels; c++) {
        powers[c] /= t->run == 1 && l->factor_count ? pow(l->factors[c], 2) : 1;
        *channel = powers[c] > most ? c : *channel;
        most = MAX(most, powers[c]);
    }
    return sqrt(most / median_of(powers, t->channels));
}

coverage coverage_new(pool *p, const net_layer *l)
{
    int channels = layer_channels(l);
    coverage c = {channels,
                  POOL_NEW(p, float, channels),
                  POOL_NEW(p, float, channels),
                  POOL_NEW(p, float, channels),
                  l->scale_count > 0,
                  .overshoot = 1};
    double low = 0, high = 0;
    if (c.fixed)
        ir_type_range(l->output_type, &low, &high);
    for (int k = 0; c.fixed && k < channels; k++) {
        int index = l->scale_count > 1 ? k : 0;
        c.step[k] = l->output_scales[index] * (l->factor_count ? l->factors[k] : 1);
        c.low[k] = (float)(low - l->output_zeros[index]) * c.step[k];
        c.high[k] = (float)(high - l->output_zeros[index]) * c.step[k];
    }
    return c;
}

float coverage_clamp(const coverage *c, size_t index, float value)
{
    size_t k = index % (size_t)c->channels;
    return MIN(MAX(value, c->low[k]), c->high[k]);
}

static void take_range(coverage *c, const float *values, size_t count)
{
    float low = HUGE_VALUE, high = -HUGE_VALUE;
    for (size_t i = 0; i < count; i++) {
        low = fabsf(values[i]) < HUGE_VALUE ? MIN(low, values[i]) : low;
        high = fabsf(values[i]) < HUGE_VALUE ? MAX(high, values[i]) : high;
    }
    for (int k = 0; k < c->channels; k++) {
        c->low[k] = low;
        c->high[k] = high;
    }
}

/* Few values are saturated, so only the rows that have any are looked at closely. */
static void add_saturated(coverage *c, const float *row)
{
    int any = 0;
    for (int k = 0; k < c->channels; k++)
        any |= (row[k] > c->high[k] + c->step[k]) | (row[k] < c->low[k] - c->step[k]);
    for (int k = 0; any && k < c->channels; k++) {
        float edge = row[k] > c->high[k] ? c->high[k] : c->low[k];
        if ((row[k] <= c->high[k] + c->step[k] && row[k] >= c->low[k] - c->step[k]) ||
            !(fabsf(row[k]) < HUGE_VALUE))
            continue;
        c->saturated++;
        c->clipping_noise += (double)(row[k] - edge) * (row[k] - edge);
        c->overshoot = MAX(c->overshoot, edge != 0 ? row[k] / edge : 1);
    }
}

void coverage_add(coverage *c, const float *values, size_t count)
{
    size_t channels = (size_t)c->channels;
    if (!c->fixed && c->count == 0)
        take_range(c, values, count);
    for (size_t at = 0; c->fixed && at < count; at += channels)
        add_saturated(c, values + at);
    c->count += (double)count;

    /* A sample at steps of the golden ratio, which favours no channel and no place. */
    uint32_t phase = (uint32_t)fmod(c->count, UINT32_MAX);
    for (size_t i = 0; i < MIN(count, BINNED); i++) {
        size_t at = count <= BINNED ? i : (size_t)((uint64_t)(phase += 0x9e3779b9U) * count >> 32);
        uint32_t k = (uint32_t)at % (uint32_t)channels;
        float held = MIN(MAX(values[at], c->low[k]), c->high[k]);
        float value = fabsf(held - values[at]) <= c->step[k] ? held : values[at];
        float share = (value - c->low[k]) / (c->high[k] - c->low[k]);
        float bin =
            share * (HISTOGRAM_BINS - 2 * HISTOGRAM_MARGIN - 0.1F) + HISTOGRAM_MARGIN + 0.05F;
        c->bins[bin > 0 ? (int)MIN(bin, HISTOGRAM_BINS - 1) : 0]++;
    }
}
