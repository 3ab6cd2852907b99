#define _GNU_SOURCE
#include "devices.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIRST_PCI_DEVICE 4

static FILE *open_hardware_data(void) {
    Dl_info self;
    char folder[PATH_MAX], path[PATH_MAX + 32];
    if (!dladdr((void *)open_hardware_data, &self) || !realpath(self.dli_fname, folder))
        return NULL;
    *strrchr(folder, '/') = '\0';
    snprintf(path, sizeof path, "%s/simulated-gpu.conf", folder);
    return fopen(path, "re");
}

static bool read_hardware(struct machine *machine, unsigned *installed, char node[static 256]) {
    FILE *file = open_hardware_data();
    if (!file)
        return false;
    char line[320], model[49] = "";
    int cuda_major = 0, cuda_minor = 0;
    unsigned long long mib = 0;
    while (fgets(line, sizeof line, file)) {
        sscanf(line, "model=%48[^\n]", model);
        sscanf(line, "count=%u", installed);
        sscanf(line, "memory_mib=%llu", &mib);
        sscanf(line, "driver_version=%15s", machine->driver_version);
        sscanf(line, "cuda_version=%d.%d", &cuda_major, &cuda_minor);
        sscanf(line, "compute_capability=%d.%d", &machine->capability_major,
               &machine->capability_minor);
        sscanf(line, "node=%255s", node);
    }
    fclose(file);
    /* The mark is added here so that no hardware data can pass for a real GPU. */
    snprintf(machine->name, sizeof machine->name, "%s (simulated)", model);
    machine->cuda_version = 1000 * cuda_major + 10 * cuda_minor;
    machine->memory_bytes = mib << 20;
    return *model && *installed && *installed <= MAX_GPUS && mib && *machine->driver_version &&
           cuda_major && machine->capability_major && *node;
}

/* FNV-1a, then a mixing step so that seeds that differ only at the end look unrelated. */
static uint64_t hash(const char *text) {
    uint64_t value = 0xcbf29ce484222325;
    for (; *text; text++)
        value = (value ^ (unsigned char)*text) * 0x100000001b3;
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

static void derive_uuid(struct gpu *gpu, const char *node) {
    char seed[288], *text = gpu->uuid + sprintf(gpu->uuid, "GPU");
    for (unsigned i = 0; i < sizeof gpu->uuid_bytes; i++) {
        snprintf(seed, sizeof seed, "%s/%u/%u", node, gpu->minor, i);
        gpu->uuid_bytes[i] = (unsigned char)hash(seed);
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text += sprintf(text, starts_group ? "-%02x" : "%02x", gpu->uuid_bytes[i]);
    }
}

bool discover(struct machine *machine) {
    unsigned installed = 0;
    char node[256] = "", path[PATH_MAX];
    memset(machine, 0, sizeof *machine);
    if (!read_hardware(machine, &installed, node))
        return false;
    const char *dev = getenv("SIMULATED_GPU_DEV_DIR");
    for (unsigned minor = 0; minor < installed; minor++) {
        snprintf(path, sizeof path, "%s/nvidia%u", dev && *dev ? dev : "/dev", minor);
        if (access(path, F_OK) != 0)
            continue;
        struct gpu *gpu = &machine->gpus[machine->count++];
        gpu->minor = minor;
        gpu->pci_device = FIRST_PCI_DEVICE + minor;
        derive_uuid(gpu, node);
    }
    return true;
}

/* Callers write the domain with four digits, with eight or not at all, in either case. */
bool has_pci_bus_id(const struct gpu *gpu, const char *bus_id) {
    unsigned domain, bus, device, function = 0;
    if (sscanf(bus_id, "%x:%x:%x.%x", &domain, &bus, &device, &function) < 3) {
        domain = 0;
        if (sscanf(bus_id, "%x:%x.%x", &bus, &device, &function) < 3)
            return false;
    }
    return !domain && !bus && device == gpu->pci_device && !function;
}
