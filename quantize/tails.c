/* A few frames say little about one channel's rare peaks, but a tensor has many channels. Each peak
 * is scored against its channel's other frames, as an unseen frame's would be, and the highest
 * scores of all channels give the tail. */
#include "quantize/tails.h"

#include <math.h>

#define PRIOR_DEVIATION 0.15 /* relative to the mean; worth one frame */
#define FEWEST_FRAMES 5
#define FEWEST_SCORES 100
#define MOST_HIGHEST 64
#define TYPICAL_ODDS 1000 /* for comparing doubts */

/* Relative to the usual deviation. A channel that was quiet so far may yet be like the others. */
static const double doubts[] = {0, 0.1, 0.25, 0.5, 1};

void peaks_add(peaks *p, float magnitude)
{
    if (p->frames < KEPT_PEAKS)
        p->kept[p->frames] = magnitude;
    p->frames++;
    p->sum += magnitude;
    p->squares += (double)magnitude * magnitude;
    p->most = MAX(p->most, magnitude);
}

static double deviation(double sum, double squares, int frames, double doubt)
{
    double mean = sum / frames, prior = PRIOR_DEVIATION * mean;
    return sqrt((MAX(squares - sum * mean, 0) + prior * prior) / frames + doubt * doubt);
}

/* Gumbel's law, widened as far as so few frames leave its spread unknown. */
static tail usual_tail(int frames)
{
    return (tail){-0.45, 1, 0.78 * (1 + 0.5 / frames)};
}

static tail measured_tail(const peaks *const *channels, int count, double doubt)
{
    int frames = channels[0]->frames, kept = MIN(frames, KEPT_PEAKS), scores = count * kept;
    int top = MIN((int)(sqrt(scores)), MOST_HIGHEST);
    double highest[MOST_HIGHEST + 1] = {0};
    for (int c = 0; c < count; c++) {
        const peaks *p = channels[c];
        for (int f = 0; f < kept; f++) {
            double x = p->kept[f], sum = p->sum - x;
            double spread = deviation(sum, p->squares - x * x, frames - 1, doubt);
            double score = (x - sum / (frames - 1)) / MAX(spread, 1e-3 * x);
            if (!(score > highest[top]))
                continue;
            int at = top;
            for (; at && highest[at - 1] < score; at--)
                highest[at] = highest[at - 1];
            highest[at] = score;
        }
    }
    double squares = 0;
    for (int i = 0; i < top; i++)
        squares += (highest[i] - highest[top]) * (highest[i] - highest[top]);
    return (tail){highest[top], (double)top / scores, MAX(sqrt(squares / top / 2), 0.1), doubt};
}

static double limit_at(const tail *t, const peaks *p, double odds)
{
    double spread = deviation(p->sum, p->squares, p->frames, t->doubt);
    double reach = t->start + t->excess * log(MAX(odds * t->chance * t->excess, 1e-9));
    return p->sum / p->frames + spread * MAX(reach, 1);
}

tail tail_of(pool *scratch, const peaks *const *channels, int count)
{
    const peaks **awake = POOL_NEW(scratch, const peaks *, count);
    int frames = channels[0]->frames, found = 0;
    double usual = 0, least = INFINITY;
    for (int c = 0; c < count; c++)
        if (channels[c]->most > 0) {
            awake[found++] = channels[c];
            usual += deviation(channels[c]->sum, channels[c]->squares, frames, 0);
        }
    tail best = usual_tail(frames);
    bool measurable = frames >= FEWEST_FRAMES && (int64_t)found * frames >= FEWEST_SCORES;
    for (int i = 0; measurable && i < COUNT_OF(doubts); i++) {
        tail t = measured_tail(awake, found, doubts[i] * usual / found);
        double cost = 0;
        for (int c = 0; c < found; c++)
            cost += limit_at(&t, awake[c], TYPICAL_ODDS) / awake[c]->most;
        best = cost < least ? t : best;
        least = MIN(cost, least);
    }
    pool_release(awake);
    return best;
}

double tail_limit(const tail *t, const peaks *p, double weight, double width)
{
    return limit_at(t, p, weight * deviation(p->sum, p->squares, p->frames, t->doubt) / width);
}
