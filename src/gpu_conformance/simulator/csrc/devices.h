/* What both libraries know: the node's hardware, and which of its GPUs this container has. */
#pragma once

#include <stdbool.h>

#define EXPORT __attribute__((visibility("default")))
#define MAX_GPUS 16

struct gpu {
    unsigned minor;      /* the N of /dev/nvidiaN */
    unsigned pci_device; /* on domain 0, bus 0 */
    unsigned char uuid_bytes[16];
    char uuid[41];
};

struct machine {
    char name[64];
    char driver_version[16];
    int cuda_version; /* 1000 * major + 10 * minor */
    int capability_major, capability_minor;
    unsigned long long memory_bytes;
    unsigned count;
    struct gpu gpus[MAX_GPUS];
};

/* False if the hardware data is missing or incomplete, which counts as a driver not loaded. */
bool discover(struct machine *machine);

bool has_pci_bus_id(const struct gpu *gpu, const char *bus_id);
