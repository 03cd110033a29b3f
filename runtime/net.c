/* Answers questions about a net. */
#include "runtime/objects.h"

#include <string.h>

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
