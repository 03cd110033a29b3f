#include "heap.h"

#include <errno.h>
#include <malloc.h>

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
#define BELOW(type, name, ...)                                                                     \
    type __interceptor_##name(__VA_ARGS__) __attribute__((weak));                                  \
    type __libc_##name(__VA_ARGS__);
BELOW(void *, malloc, size_t)
BELOW(void *, calloc, size_t, size_t)
BELOW(void *, realloc, void *, size_t)
BELOW(void, free, void *)
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
#define CALL(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)
#define EXPORTED __attribute__((visibility("default")))

heap_state heap;

static bool refuses(double size)
{
    if (!heap.watching)
        return false;
    heap.calls++;
    if ((heap.calls < heap.fail_from || heap.calls > heap.fail_to) &&
        (!heap.most_bytes || (double)heap.bytes + size <= (double)heap.most_bytes))
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block, long sign)
{
    if (heap.watching && block)
        heap.bytes += sign * (long)malloc_usable_size(block);
    return block;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED void *malloc(size_t size)
{
    return refuses((double)size) ? NULL : counted(CALL(malloc)(size), 1);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    return refuses((double)count * (double)size) ? NULL : counted(CALL(calloc)(count, size), 1);
}

EXPORTED void *realloc(void *block, size_t size)
{
    return refuses((double)size) ? NULL : counted(CALL(realloc)(counted(block, -1), size), 1);
}

EXPORTED void free(void *block)
{
    CALL(free)(counted(block, -1));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
