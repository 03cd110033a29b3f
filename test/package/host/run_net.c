/* C89, on the runtime alone: feeds a drawn camera frame to the net on standard input, and prints
 * the bytes of its first output. */
#include <stdio.h>
#include <stdlib.h>
#include <tidlc/frame.h>

enum { WIDTH = 100, HEIGHT = 60, MOST_NET_BYTES = 1 << 20 };

static void check(tidlc_status status)
{
    if (status != TIDLC_OK) {
        fprintf(stderr, "%s\n", tidlc_status_text(status));
        exit(1);
    }
}

static void bind(const tidlc_net *net, tidlc_instance *instance, int direction, tidlc_port *port,
                 tidlc_buffer *buffer)
{
    port->struct_size = sizeof *port;
    check(tidlc_net_port(net, direction, 0, port));
    buffer->struct_size = sizeof *buffer;
    buffer->data = malloc(port->bytes);
    buffer->bytes = port->bytes;
    buffer->type = port->type;
    buffer->layout = port->layout;
    buffer->pitch = 0;
    check(tidlc_instance_bind(instance, direction, 0, buffer));
}

int main(void)
{
    static int bytes[MOST_NET_BYTES / sizeof(int)];
    static unsigned char pixels[HEIGHT * 3 / 2 * WIDTH];
    tidlc_frame frame = {sizeof(tidlc_frame), TIDLC_FRAME_NV12, WIDTH, HEIGHT, pixels, 0, NULL};
    size_t count = fread(bytes, 1, sizeof bytes, stdin), size, i;
    tidlc_net *net;
    tidlc_weights *weights;
    tidlc_instance *instance;
    tidlc_port input, output;
    tidlc_buffer in, out;

    check(tidlc_net_size(bytes, count, &size));
    check(tidlc_net_init(malloc(size), size, bytes, count, &net));
    check(tidlc_weights_size(net, NULL, &size));
    check(tidlc_weights_init(malloc(size), size, net, NULL, &weights));
    check(tidlc_instance_size(weights, 1, &size));
    check(tidlc_instance_init(malloc(size), size, weights, 1, &instance));
    bind(net, instance, TIDLC_INPUT, &input, &in);
    bind(net, instance, TIDLC_OUTPUT, &output, &out);

    for (i = 0; i < sizeof pixels; i++)
        pixels[i] = (unsigned char)(i * i / 97);
    check(tidlc_frame_scratch_size(&input, &frame, &size));
    check(tidlc_frame_to_input(&input, &frame, &in, 0, malloc(size), size));
    check(tidlc_instance_run(instance));
    for (i = 0; i < out.bytes; i++)
        printf("%02x", ((unsigned char *)out.data)[i]);
    return puts("") < 0;
}
