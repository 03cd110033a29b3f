/* A core of one of TI's devices, as far as planning and estimates need it. */
#ifndef TIDLC_COMPILE_DEVICE_H
#define TIDLC_COMPILE_DEVICE_H

#include "base/options.h"

typedef struct device {
    const char *name;
    int kilobytes[TIDLC_LEVEL_COUNT]; /* none for DDR */
    int panel;                        /* it does panel x panel 8-bit products in a cycle */
    int clock_mhz;
    int ddr_mhz, ddr_ports; /* each port moves 4 bytes at a time */
    int keeps_weights;      /* on the chip, from run to run */
    int symmetric;          /* it has no zero points */
} device;

/* The device that perfSimConfig, msmcSize and ddrLayers ask for; NULL for none. */
const device *device_from_options(pool *p, const options *o);

#endif
