#include "demo.h"

tidlc_importer *demo_importer(const char *const *options)
{
    tidlc_importer *importer;
    OK(tidlc_importer_create(&importer));
    OK(tidlc_importer_read_config(importer, DEMO "import.txt"));
    OK(tidlc_importer_set_option(importer, "calibrationOption", "0"));
    OK(tidlc_importer_set_option(importer, "numFrames", "2"));
    for (; options && *options; options += 2)
        OK(tidlc_importer_set_option(importer, options[0], options[1]));
    return importer;
}

tidlc_session *demo_session(tidlc_importer *importer)
{
    tidlc_session *session;
    const void *net;
    size_t size;
    OK(tidlc_importer_calibrate(importer));
    OK(tidlc_importer_serialize(importer, &net, &size));
    OK(tidlc_session_create(&session));
    OK(tidlc_session_open_memory(session, net, size, NULL, 1));
    return session;
}

tidlc_port demo_port(const tidlc_session *session, int direction)
{
    tidlc_port port = {.struct_size = sizeof port};
    OK(tidlc_net_port(tidlc_session_net(session), direction, 0, &port));
    return port;
}

void fill_randomly(uint8_t *bytes, size_t count, unsigned seed)
{
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)((seed = seed * 1664525 + 1013904223) >> 24);
}
