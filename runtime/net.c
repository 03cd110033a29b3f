/* Opens a net and answers questions about it. */
#include "runtime/objects.h"

#include <string.h>

static rt_u32 read_word(const rt_u8 *p)
{
    return p[0] | (rt_u32)p[1] << 8 | (rt_u32)p[2] << 16 | (rt_u32)p[3] << 24;
}

/* One-to-one in both arguments, so no change of a single word goes unnoticed. */
static rt_u32 mix(rt_u32 state, rt_u32 word)
{
    state = (state ^ word) * 0x9e3779b1U;
    return state << 13 | state >> 19;
}

rt_u32 rt_checksum(const rt_u8 *bytes, size_t count)
{
    rt_u32 a = 1, b = 2, c = 3, d = 4;
    size_t i;
    for (i = 0; i < count; i += 16) {
        a = mix(a, read_word(bytes + i));
        b = mix(b, read_word(bytes + i + 4));
        c = mix(c, read_word(bytes + i + 8));
        d = mix(d, read_word(bytes + i + 12));
    }
    return mix(mix(mix(mix(0, a), b), c), d);
}

#define HEADER_WORD(bytes, field, index)                                                           \
    read_word((const rt_u8 *)(bytes) + offsetof(rt_header, field) + (size_t)4 * (index))

/* How much of the file this host must copy to swap its bytes. */
static rt_u32 swapped_bytes(const void *bytes)
{
    const rt_u16 one = 1;
    return *(const rt_u8 *)&one ? 0 : HEADER_WORD(bytes, section_end, RT_HALVES);
}

tidlc_status tidlc_net_size(const void *bytes, size_t count, size_t *size)
{
    rt_u32 start = sizeof(rt_header), end = 0;
    int i;
    if (!bytes || !size || (size_t)bytes % 4)
        return TIDLC_ERROR_CALL;
    if (count < sizeof(rt_header) || HEADER_WORD(bytes, magic, 0) != RT_MAGIC)
        return TIDLC_ERROR_INVALID;
    if (HEADER_WORD(bytes, version, 0) > RT_VERSION)
        return TIDLC_ERROR_VERSION;
    for (i = 0; i < RT_SECTIONS; i++, start = end) {
        end = HEADER_WORD(bytes, section_end, i);
        if (end < start || end % RT_ALIGN || end > count || end >= RT_TOO_LARGE)
            return TIDLC_ERROR_INVALID;
    }
    *size = RT_ALIGN + RT_ROUND_UP(sizeof(tidlc_net), RT_ALIGN) + swapped_bytes(bytes);
    return TIDLC_OK;
}

tidlc_status tidlc_net_init(void *memory, size_t size, const void *bytes, size_t count,
                            tidlc_net **result)
{
    const rt_u8 *file = (const rt_u8 *)bytes;
    size_t needed;
    tidlc_status status =
        memory && result ? tidlc_net_size(bytes, count, &needed) : TIDLC_ERROR_CALL;
    tidlc_net *net;
    rt_u8 *copy;
    rt_u32 i, start = 0, swapped, words;
    if (status)
        return status;
    if (size < needed)
        return TIDLC_ERROR_MEMORY;
    count = HEADER_WORD(file, section_end, RT_BYTES);
    if (HEADER_WORD(file, version, 0) != RT_VERSION || HEADER_WORD(file, flags, 0) ||
        HEADER_WORD(file, checksum, 0) !=
            rt_checksum(file + RT_CHECKED_FROM, count - RT_CHECKED_FROM))
        return TIDLC_ERROR_INVALID;

    net = (tidlc_net *)rt_align(memory);
    copy = rt_align(net + 1);
    swapped = swapped_bytes(file);
    words = HEADER_WORD(file, section_end, RT_WORDS);
    for (i = 0; i < swapped; i++)
        copy[i] = file[i ^ (i < words ? 3 : 1)];
    for (i = 0; i < RT_SECTIONS; i++) {
        net->section[i] = (start < swapped ? copy : file) + start;
        net->section_bytes[i] = HEADER_WORD(file, section_end, i) - start;
        start += net->section_bytes[i];
    }
    net->header = (const rt_header *)net->section[RT_WORDS];
    if (!rt_validate(net))
        return TIDLC_ERROR_INVALID;
    *result = net;
    return TIDLC_OK;
}

int tidlc_net_port_count(const tidlc_net *net, int direction)
{
    return net && (direction == TIDLC_INPUT || direction == TIDLC_OUTPUT)
               ? (int)net->header->port_count[direction]
               : 0;
}

const rt_port *rt_find_port(const tidlc_net *net, int direction, int index)
{
    if (index < 0 || index >= tidlc_net_port_count(net, direction))
        return NULL;
    return net->ports + index + (direction ? net->header->port_count[TIDLC_INPUT] : 0);
}

static rt_u32 bytes_from_axis(const rt_port *port, int axis)
{
    rt_u32 bytes = (rt_u32)tidlc_type_size(port->type);
    for (axis = RT_MAX(axis, 0); axis < port->rank; axis++)
        bytes = rt_times(bytes, (rt_u32)port->dims[axis]);
    return bytes;
}

rt_u32 rt_port_bytes(const rt_port *port)
{
    return bytes_from_axis(port, 0);
}

rt_u32 rt_port_row_bytes(const rt_port *port)
{
    int row_axes = port->layout == TIDLC_LAYOUT_NHWC ? 2 : 1;
    return bytes_from_axis(port, port->layout == TIDLC_LAYOUT_PLAIN ? 0 : port->rank - row_axes);
}

tidlc_status tidlc_net_port(const tidlc_net *net, int direction, int index, tidlc_port *result)
{
    const rt_port *p = rt_find_port(net, direction, index);
    tidlc_port port;
    int i;
    if (!p || !result || result->struct_size < sizeof result->struct_size)
        return TIDLC_ERROR_CALL;
    port.struct_size = RT_MIN(result->struct_size, sizeof port);
    port.name = (const char *)rt_items(net, p->name, 1);
    port.type = p->type;
    port.layout = p->layout;
    port.rank = p->rank;
    for (i = 0; i < TIDLC_MAX_RANK; i++)
        port.dims[i] = p->dims[i];
    if (net->header->batches > 1) {
        port.rank = RT_MAX(p->rank, 1);
        port.dims[0] = (p->rank ? p->dims[0] : 1) * (int)net->header->batches;
    }
    port.bytes = (size_t)rt_port_bytes(p) * net->header->batches;
    port.row_bytes = p->layout == TIDLC_LAYOUT_PLAIN ? port.bytes : rt_port_row_bytes(p);
    port.scale = p->scale;
    port.zero_point = p->zero_point;
    port.colour_order = p->colour_order;
    port.resize_type = p->resize_type;
    port.resize_width = p->resize_width;
    port.resize_height = p->resize_height;
    port.pad_value = p->pad_value;
    port.yuv_matrix = p->yuv_matrix;
    port.pixel_scale = p->pixel_scale;
    memcpy(result, &port, port.struct_size);
    return TIDLC_OK;
}

int tidlc_net_chain_count(const tidlc_net *net)
{
    return net ? (int)net->header->chain_count : 0;
}

tidlc_status tidlc_net_chain(const tidlc_net *net, int chain, int *first, int *count)
{
    if (chain < 0 || chain >= tidlc_net_chain_count(net) || !first || !count)
        return TIDLC_ERROR_CALL;
    *first = net->chains[chain].first;
    *count = net->chains[chain].count;
    return TIDLC_OK;
}
