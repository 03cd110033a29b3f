#include <tidlc/runtime.h>

const char *tidlc_status_text(tidlc_status status)
{
    static const char *const texts[] = {"success",
                                        "wrong call",
                                        "not enough memory",
                                        "a file cannot be read or written",
                                        "invalid or damaged input",
                                        "not supported",
                                        "the net was written by a newer release",
                                        "a buffer is unbound or does not fit its port",
                                        "cancelled",
                                        "internal error"};
    return status >= 0 && status <= TIDLC_ERROR_INTERNAL ? texts[status] : "unknown status";
}

size_t tidlc_type_size(int type)
{
    static const unsigned char sizes[] = {1, 1, 2, 2, 4, 4, 4, 8, 8, 1, 2, 2, 8};
    return type >= 0 && type <= TIDLC_F64 ? sizes[type] : 0;
}
