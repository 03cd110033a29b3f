#include "export/memory.h"

#include "compile/traffic.h"
#include "export/ports.h"
#include "runtime/objects.h"

typedef struct {
    size_t flash, prepared, instance;
} sizes;

static sizes measure(pool *p, const tidlc_net *net)
{
    const rt_header *h = net->header;
    sizes s = {h->section_end[RT_BYTES] - h->note_bytes};
    pool *scratch = pool_new(p);
    tidlc_weights *weights;
    tidlc_status status = tidlc_weights_size(net, NULL, &s.prepared);
    if (!status)
        status =
            tidlc_weights_init(pool_alloc(scratch, s.prepared, 1), s.prepared, net, NULL, &weights);
    if (!status)
        status = tidlc_instance_size(weights, 1, &s.instance);
    if (status)
        ctx_fail(pool_context(p), status, "sizing the net's memory: %s", tidlc_status_text(status));
    pool_free(scratch);
    return s;
}

char *memory_text(pool *p, const tidlc_net *net, const net_description *d)
{
    sizes s = measure(p, net);
    return pool_printf(
        p,
        "memory: flash %zu bytes; with the %s kernels, repacked weights %zu bytes and an "
        "instance %zu bytes (arena, scratch and state of one thread)\n%s",
        s.flash, tidlc_isa_name(0), s.prepared, s.instance,
        *d->device.name ? device_text(p, net, d) : "");
}

char *device_text(pool *p, const tidlc_net *net, const net_description *d)
{
    const rt_header *h = net->header;
    text t = {.pool = p};
    traffic total = net_traffic(net, d);
    text_printf(&t, "device %s: L2 %u bytes of %d KB, MSMC %u bytes of %d KB, DDR %u bytes\n",
                printable(p, d->device.name), rt_level_bytes(h, TIDLC_LEVEL_L2),
                d->device.kilobytes[TIDLC_LEVEL_L2], rt_level_bytes(h, TIDLC_LEVEL_MSMC),
                d->device.kilobytes[TIDLC_LEVEL_MSMC], h->arena_bytes);
    text_printf(&t,
                "DDR traffic of an inference: %.0f bytes copied, %.0f used in place; roofline "
                "estimate %.3f ms (not measured)\n",
                total.copied_bytes, total.in_place_bytes, total.microseconds / 1000);
    return t.chars;
}

static void traffic_json(json j, traffic t)
{
    json_number(j, "ddr_bytes", t.copied_bytes);
    json_number(j, "ddr_in_place_bytes", t.in_place_bytes);
    json_float(j, "estimated_us", (float)t.microseconds);
}

void memory_json(json root, const tidlc_net *net, const net_description *d)
{
    static const char *const levels[] = {"ddr", "msmc", "l2"};
    sizes s = measure(root.pool, net);
    json_number(root, "live_bytes", d->live_bytes);
    json_number(root, "flash_bytes", (double)s.flash);
    json_number(root, "repacked_bytes", (double)s.prepared);
    json_number(root, "instance_bytes", (double)s.instance);
    if (!*d->device.name)
        return;
    json chip = json_object(root, "device"), used = json_object(chip, "used_bytes");
    json_text(chip, "name", d->device.name);
    json_number(chip, "l2_kb", d->device.kilobytes[TIDLC_LEVEL_L2]);
    json_number(chip, "msmc_kb", d->device.kilobytes[TIDLC_LEVEL_MSMC]);
    for (int level = 0; level < TIDLC_LEVEL_COUNT; level++)
        json_number(used, levels[level], rt_level_bytes(net->header, level));
    traffic_json(chip, net_traffic(net, d));
}

char *placement_text(pool *p, const tidlc_net *net, const net_description *d)
{
    text t = {.pool = p};
    text_append(&t, "", 0);
    if (!*d->device.name)
        return t.chars;
    text_printf(&t, "\n%4s  %11s  %-9s  %-13s  %10s  %10s  %12s  %s\n", "id", "MACs", "output",
                "weights", "DDR copied", "in place", "estimated us", "name");
    for (int i = 0; i < d->layer_count; i++) {
        const net_layer *l = &d->layers[i];
        const char *weights = weight_placement(net, d, l);
        traffic moved = layer_traffic(net, d, l);
        text_printf(&t, "%4d  %11lld  %-9s  %-13s  %10.0f  %10.0f  %12.2f  %s\n",
                    tidlc_net_port_count(net, TIDLC_INPUT) + i, (long long)l->macs,
                    output_placement(net, d, l), weights ? weights : "-", moved.copied_bytes,
                    moved.in_place_bytes, moved.microseconds, printable(p, l->name));
    }
    return t.chars;
}

void placement_json(json entry, const tidlc_net *net, const net_description *d, const net_layer *l)
{
    json_text(entry, "placement", output_placement(net, d, l));
    json_text(entry, "weight_placement", weight_placement(net, d, l));
    if (*d->device.name)
        traffic_json(entry, layer_traffic(net, d, l));
}
