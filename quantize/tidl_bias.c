/* TIDL's bias calibration: all biases move at once, in small steps, until the mean of each channel
 * is that of the float net. */
#include "exec/exec.h"
#include "quantize/observe.h"

#include <math.h>

#define DEFAULT_ITERATIONS 50

typedef struct {
    observer observer;
    double **means; /* by tensor, then channel */
} averager;

static bool is_calibrated(const quantizer *q, const ir_tensor *t)
{
    (void)q;
    return t->producer->op == OP_CONV && t->producer->fixed;
}

static size_t sums_size(const ir_tensor *t)
{
    return sizeof(double) * (size_t)ir_channels(t);
}

VECTOR_CLONES static void scan_means(void *user, int index, const void *values, void *digest)
{
    const observer *o = user;
    const ir_tensor *t = o->tensors.items[index];
    ir_quant grid = compile_storage(t, &(compile_options){.floating = o->floating});
    size_t channels = (size_t)ir_channels(t), count = ir_elements(&t->shape);
    double *sums = digest;
    for (size_t i = 0; i < count; i += channels)
        if (grid.type == TIDLC_U8)
            for (size_t c = 0; c < channels; c++)
                sums[c] += ((const uint8_t *)values)[i + c];
        else if (grid.type == TIDLC_S16)
            for (size_t c = 0; c < channels; c++)
                sums[c] += ((const int16_t *)values)[i + c];
        else if (grid.type == TIDLC_F32)
            for (size_t c = 0; c < channels; c++)
                sums[c] += ((const float *)values)[i + c];
    for (int c = 0; c < (int)channels; c++)
        sums[c] =
            (sums[c] * (double)channels / (double)count - zero_at(&grid, c)) * scale_at(&grid, c);
}

static void add_means(void *user, int frame, void *const *digests)
{
    (void)frame;
    const averager *a = user;
    for (int i = 0; i < a->observer.tensors.count; i++)
        for (int c = 0; c < ir_channels(a->observer.tensors.items[i]); c++)
            a->means[i][c] += ((const double *)digests[i])[c] / a->observer.frames;
}

static double **channel_means(const quantizer *q, pool *p, tensor_list tensors, bool floating)
{
    int frames = opt_int(q->options, OPT_numFramesBiasCalibration, 0, -1);
    frames = frames < 1 ? q->fitted : MIN(frames, q->fitted);
    averager a = {{tensors, floating, frames, NULL, sums_size, scan_means, add_means, &a},
                  POOL_NEW(p, double *, tensors.count)};
    for (int i = 0; i < tensors.count; i++)
        a.means[i] = POOL_NEW(p, double, ir_channels(tensors.items[i]));
    observe(q, &a.observer);
    return a.means;
}

void tidl_calibrate_bias(quantizer *q)
{
    int iterations = opt_int(q->options, OPT_biasCalibrationIterations, 0, -1);
    iterations = iterations < 0 ? DEFAULT_ITERATIONS : iterations;
    double factor = opt_real(q->options, OPT_biasCalibrationFactor, 0, 0.05);
    pool *p = pool_new(q->pool);
    tensor_list tensors = tensors_where(q, p, is_calibrated);
    double **want = channel_means(q, p, tensors, true);
    for (int step = 0; step < iterations; step++) {
        ctx_progress(q->ctx, "bias calibration", (double)step / iterations);
        pool *scratch = pool_new(p);
        double **got = channel_means(q, scratch, tensors, false);
        bool gentle = MIN(step, iterations - 1 - step) < iterations / 10;
        for (int i = 0; i < tensors.count; i++)
            for (int c = 0; c < ir_channels(tensors.items[i]); c++) {
                float move = (float)((gentle ? factor / 10 : factor) * (want[i][c] - got[i][c]));
                tensors.items[i]->producer->fixed->bias[c] += isfinite(move) ? move : 0;
            }
        pool_free(scratch);
    }
    pool_free(p);
}
