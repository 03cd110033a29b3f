/* Starts and runs the one net of an exported folder. */
#include "model.h"

#include "runtime/objects.h"

tidlc_status model_init(void *arena, size_t size, const char *isa, tidlc_instance **instance)
{
    tidlc_weights *weights;
    tidlc_status status = size < MODEL_ARENA_BYTES ? TIDLC_ERROR_MEMORY
                                                   : tidlc_weights_init(arena, MODEL_WEIGHTS_BYTES,
                                                                        model_net, isa, &weights);
    return status ? status
                  : tidlc_instance_init((rt_u8 *)arena + MODEL_WEIGHTS_BYTES,
                                        size - MODEL_WEIGHTS_BYTES, weights, 1, instance);
}

static tidlc_status bind_dense(tidlc_instance *instance, int direction, int index, void *data)
{
    const rt_port *port = rt_find_port(model_net, direction, index);
    tidlc_buffer buffer;
    buffer.struct_size = sizeof buffer;
    buffer.data = data;
    buffer.bytes = (size_t)rt_port_bytes(port) * model_net->header->batches;
    buffer.type = port->type;
    buffer.layout = port->layout;
    buffer.pitch = 0;
    return tidlc_instance_bind(instance, direction, index, &buffer);
}

tidlc_status model_run(tidlc_instance *instance, const void *const *inputs, void *const *outputs)
{
    tidlc_status status = inputs && outputs ? TIDLC_OK : TIDLC_ERROR_CALL;
    int i;
    for (i = 0; !status && i < MODEL_INPUT_COUNT; i++)
        status = bind_dense(instance, TIDLC_INPUT, i, (void *)(size_t)inputs[i]);
    for (i = 0; !status && i < MODEL_OUTPUT_COUNT; i++)
        status = bind_dense(instance, TIDLC_OUTPUT, i, outputs[i]);
    return status ? status : tidlc_instance_run(instance);
}
