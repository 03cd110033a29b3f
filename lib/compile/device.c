/* The built-in devices, device files, and the keys about memory. */
#include "compile/device.h"

#include "base/file.h"
#include "compile/compile.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t"
#define QUOTES "\"'"
#define MOST_KILOBYTES (1 << 19)

/* The first with a number stands for a device file that gives that DEVICE_NAME. */
static const struct {
    const char *aliases[2];
    int number;
    device device;
} devices[] = {
    {{"AM68PA", "J721E"},
     0,
     {"TDA4VM", {0, 7968, 448}, 64, 1000, 4266, 1, true, .symmetric = true}},
    {{NULL}, 4, {"AM62A", {0, 1024, 224}, 32, 1000, 3200, 1, true}},
    {{"J722S"}, 4, {"AM67A", {0, 2048, 224}, 32, 1000, 3200, 1, true}},
    {{"J721S2"}, 1, {"AM68A", {0, 3872, 448}, 64, 1000, 4266, 2, true}},
    {{"J784S4"}, 1, {"AM69A", {0, 3072, 448}, 64, 1000, 4266, 4, true}},
};

static const device *find_built_in(const char *name)
{
    for (int i = 0; i < COUNT_OF(devices); i++)
        for (int k = -1; k < 2 && (k < 0 || devices[i].aliases[k]); k++)
            if (!strcasecmp(name, k < 0 ? devices[i].device.name : devices[i].aliases[k]))
                return &devices[i].device;
    return NULL;
}

enum { L2, MSMC, NUMBER, DDR_MHZ, PANEL, KEEPS_WEIGHTS, KEY_COUNT };

static const struct {
    const char *name;
    int low, high;
} keys[KEY_COUNT] = {{"L2MEMSIZE_KB", 1, MOST_KILOBYTES},
                     {"MSMCSIZE_KB", 0, MOST_KILOBYTES},
                     {"DEVICE_NAME", 0, 1000},
                     {"DDRFREQ_MHZ", 1, 100000},
                     {"MATPANELSIZE", 1, 1024},
                     {"ENABLE_PERSIT_WT_ALLOC", 0, 1}};

static void read_line(context *ctx, const char *path, int number, const char *line, int *values)
{
    size_t length = strcspn(line, BLANKS "=");
    int key = 0;
    while (key < KEY_COUNT &&
           (strlen(keys[key].name) != length || strncasecmp(line, keys[key].name, length)))
        key++;
    if (key == KEY_COUNT) {
        ctx_log(ctx, LOG_WARNING, "%s:%d: skipped \"%.60s\", which sets no key of a device file",
                path, number, line);
        return;
    }
    const char *equals = line + length + strspn(line + length, BLANKS);
    const char *digits = *equals == '=' ? equals + 1 + strspn(equals + 1, BLANKS QUOTES) : "";
    char *end;
    long value = strtol(digits, &end, 10);
    if (value < keys[key].low || value > keys[key].high || end == digits ||
        end[strspn(end, QUOTES)])
        ctx_fail(ctx, TIDLC_ERROR_INVALID, "%s:%d: write `%s = ` and a whole number from %d to %d",
                 path, number, keys[key].name, keys[key].low, keys[key].high);
    values[key] = (int)value;
}

static device read_device(pool *p, const char *path)
{
    int values[KEY_COUNT] = {-1, -1}, number = 1;
    char *rest = file_read_text(p, path, "device file");
    for (char *line; (line = text_next_line(&rest)); number++)
        if (*(line = config_clean_line(line)))
            read_line(pool_context(p), path, number, line, values);
    for (int key = L2; key <= MSMC; key++)
        if (values[key] < 0)
            ctx_fail(pool_context(p), TIDLC_ERROR_INVALID,
                     "%s: %s is missing; add it, or give perfSimConfig a device's name", path,
                     keys[key].name);
    device d = devices->device;
    for (int i = COUNT_OF(devices) - 1; i >= 0; i--)
        d = devices[i].number == values[NUMBER] ? devices[i].device : d;
    return (device){path_name(path),
                    {0, values[MSMC], values[L2]},
                    values[PANEL] ? values[PANEL] : d.panel,
                    d.clock_mhz,
                    values[DDR_MHZ] ? values[DDR_MHZ] : d.ddr_mhz,
                    d.ddr_ports,
                    values[KEEPS_WEIGHTS],
                    d.symmetric};
}

const device *device_from_options(pool *p, const options *o)
{
    const char *name = opt_text(o, OPT_perfSimConfig, 0);
    int msmc = opt_int(o, OPT_msmcSize, 0, -1);
    if (!opt_int(o, OPT_executeNetworkCompiler, 0, 1) ||
        (!name && msmc < 0 && opt_int(o, OPT_ddrLayers, 0, -1) < 0))
        return NULL;
    const device *known = name ? find_built_in(name) : &devices->device;
    if (!known && !file_exists(opt_path(o, OPT_perfSimConfig)))
        opt_fail(o, OPT_perfSimConfig,
                 "%s is neither a file nor a device; name a device file, or one of TDA4VM, AM62A, "
                 "AM67A, AM68A and AM69A, or remove the key to plan for the host",
                 name);
    device *d = POOL_NEW(p, device, 1);
    *d = known ? *known : read_device(p, opt_path(o, OPT_perfSimConfig));
    if (msmc >= 0)
        d->kilobytes[TIDLC_LEVEL_MSMC] = msmc;
    return d;
}

compile_options compile_options_from(pool *p, const options *o)
{
    int *ids = POOL_NEW(p, int, opt_count(o, OPT_ddrLayers));
    compile_options result = {.exact = opt_int(o, OPT_numParamBits, 0, 8) != 32,
                              .budget = (size_t)opt_int(o, OPT_maxArenaKB, 0, 0) << 10,
                              .device = device_from_options(p, o),
                              .ddr_layers = ids};
    if (result.budget && result.device)
        opt_fail(o, OPT_maxArenaKB,
                 "a budget is for one memory, and perfSimConfig, msmcSize or ddrLayers asks for a "
                 "device's three; remove one side, or set executeNetworkCompiler = 0");
    for (int i = 0; result.device && i < opt_count(o, OPT_ddrLayers); i++) {
        if ((ids[i] = opt_int(o, OPT_ddrLayers, i, -1)) < 0)
            break;
        result.ddr_layer_count++;
    }
    return result;
}
