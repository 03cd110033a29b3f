// Imports a config and prints the best class of an image.   host CONFIG IMAGE
#include <algorithm>
#include <iostream>
#include <tidlc/tidlc.h>
#include <vector>

// Names that the library has inside, which a static link must not bring along.
extern "C" {
int pool_new, file_open, pb_decode;
}

int main(int argc, char **argv)
{
    tidlc_importer *importer = nullptr;
    tidlc_session *session = nullptr;
    const void *net;
    size_t size;
    std::vector<float> scores(6);
    bool failed =
        argc != 3 || tidlc_importer_create(&importer) ||
        tidlc_importer_read_config(importer, argv[1]) || tidlc_importer_calibrate(importer) ||
        tidlc_importer_serialize(importer, &net, &size) || tidlc_session_create(&session) ||
        tidlc_session_open_memory(session, net, size, nullptr, 1) ||
        tidlc_session_load_inputs(session, argv + 2, 1) || tidlc_session_run(session) ||
        tidlc_session_get_output(session, 0, scores.data(), scores.size());
    if (failed)
        std::cerr << tidlc_importer_message(importer) << tidlc_session_message(session) << '\n';
    else
        std::cout << "class " << std::max_element(scores.begin(), scores.end()) - scores.begin()
                  << '\n';
    tidlc_session_destroy(session);
    tidlc_importer_destroy(importer);
    return failed;
}
