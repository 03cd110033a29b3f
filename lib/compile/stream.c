#include "compile/stream.h"

#include <string.h>

void stream_require(const stream *s, bool holds)
{
    if (!holds)
        ctx_fail(pool_context(s->out.pool), TIDLC_ERROR_INVALID,
                 "the net's layer descriptions are damaged; import it again");
}

void pass_word(stream *s, void *word)
{
    uint32_t value = 0;
    if (!s->in.data) {
        memcpy(&value, word, 4);
        text_append(&s->out,
                    (uint8_t[]){(uint8_t)value, (uint8_t)(value >> 8), (uint8_t)(value >> 16),
                                (uint8_t)(value >> 24)},
                    4);
        return;
    }
    stream_require(s, s->in.size >= 4);
    for (int i = 0; i < 4; i++, s->in.size--)
        value |= (uint32_t)*s->in.data++ << 8 * i;
    memcpy(word, &value, 4);
}

void pass_name(stream *s, const char **name)
{
    if (!s->in.data) {
        text_append(&s->out, *name, strlen(*name) + 1);
        return;
    }
    size_t length = strnlen(*name = (const char *)s->in.data, s->in.size) + 1;
    stream_require(s, length <= s->in.size);
    s->in = (span){s->in.data + length, s->in.size - length};
}

void *pass_array(stream *s, const void *array, int *count, size_t size, size_t least_bytes)
{
    pass_word(s, count);
    stream_require(s, !s->in.data || (size_t)*count <= s->in.size / least_bytes);
    return s->in.data ? pool_alloc(s->out.pool, (size_t)*count, size) : (void *)(uintptr_t)array;
}

const void *pass_records(stream *s, const void *array, int *count, size_t size)
{
    uint32_t *words = pass_array(s, array, count, size, size);
    for (size_t i = 0; i < (size_t)*count * size / 4; i++)
        pass_word(s, &words[i]);
    return words;
}

const void *pass_words(stream *s, const void *array, int *count)
{
    return pass_records(s, array, count, 4);
}

void pass_bytes(stream *s, span *bytes)
{
    uint32_t size = (uint32_t)bytes->size;
    pass_word(s, &size);
    if (!s->in.data) {
        text_append(&s->out, bytes->data, size);
        return;
    }
    stream_require(s, size <= s->in.size);
    *bytes = (span){s->in.data, size};
    s->in = (span){s->in.data + size, s->in.size - size};
}
