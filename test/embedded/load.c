/* load NET < INPUT > OUTPUT: runs a net file of one input and one output on the whole runtime. */
#include <stdio.h>
#include <stdlib.h>
#include <tidlc/runtime.h>

#define MOST_BYTES (1 << 22)

static void *bind_port(const tidlc_net *net, tidlc_instance *instance, int direction, size_t *bytes)
{
    tidlc_port port = {sizeof port};
    tidlc_net_port(net, direction, 0, &port);
    tidlc_buffer buffer = {sizeof buffer, malloc(port.bytes), port.bytes, port.type, port.layout};
    *bytes = port.bytes;
    return tidlc_instance_bind(instance, direction, 0, &buffer) ? NULL : buffer.data;
}

int main(int argc, char **argv)
{
    void *bytes = malloc(MOST_BYTES);
    size_t count = fread(bytes, 1, MOST_BYTES, fopen(argv[argc - 1], "rb")), size, in, out;
    tidlc_net *net;
    tidlc_weights *weights;
    tidlc_instance *instance;
    if (tidlc_net_size(bytes, count, &size) ||
        tidlc_net_init(malloc(size), size, bytes, count, &net) ||
        tidlc_weights_size(net, NULL, &size) ||
        tidlc_weights_init(malloc(size), size, net, NULL, &weights) ||
        tidlc_instance_size(weights, 1, &size) ||
        tidlc_instance_init(malloc(size), size, weights, 1, &instance))
        return 1;
    void *input = bind_port(net, instance, TIDLC_INPUT, &in);
    void *output = bind_port(net, instance, TIDLC_OUTPUT, &out);
    return fread(input, 1, in, stdin) != in || tidlc_instance_run(instance) ||
           fwrite(output, 1, out, stdout) != out;
}
