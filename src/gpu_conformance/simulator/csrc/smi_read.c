/* Load NVML by name, so that a missing search path fails as it does with NVIDIA's nvidia-smi. */
#include "smi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void *library;

static void *symbol(const char *name) {
    void *address = dlsym(library, name);
    if (!address) {
        puts("Failed to initialize NVML: Function Not Found");
        exit(NVML_FUNCTION_NOT_FOUND);
    }
    return address;
}

#define NVML(function) ((__typeof__(&function))symbol(#function))

static void must(int status) {
    if (status == NVML_SUCCESS)
        return;
    if (status == NVML_DRIVER_NOT_LOADED) {
        puts("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. "
             "Make sure that the latest NVIDIA driver is installed and running.\n");
        exit(status);
    }
    printf("Failed to initialize NVML: %s\n", NVML(nvmlErrorString)(status));
    exit(EXIT_OTHER);
}

static void read_card(unsigned index, struct card *card) {
    nvml_device device;
    struct nvml_memory memory;
    must(NVML(nvmlDeviceGetHandleByIndex_v2)(index, &device));
    must(NVML(nvmlDeviceGetName)(device, card->name, sizeof card->name));
    must(NVML(nvmlDeviceGetUUID)(device, card->uuid, sizeof card->uuid));
    must(NVML(nvmlDeviceGetMinorNumber)(device, &card->minor));
    must(NVML(nvmlDeviceGetPciInfo_v3)(device, &card->pci));
    must(NVML(nvmlDeviceGetMemoryInfo)(device, &memory));
    must(NVML(nvmlDeviceGetCudaComputeCapability)(device, &card->capability_major,
                                                  &card->capability_minor));
    card->index = index;
    card->total_mib = memory.total >> 20;
    card->used_mib = memory.used >> 20;
    card->free_mib = memory.free >> 20;
}

void read_snapshot(struct snapshot *snapshot) {
    library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library) {
        puts("NVIDIA-SMI couldn't find libnvidia-ml.so library in your system. Please make sure "
             "that the NVIDIA Display Driver is properly installed and present in your system.\n"
             "Please also try adding directory that contains libnvidia-ml.so to your system PATH.");
        exit(NVML_LIBRARY_NOT_FOUND);
    }
    int cuda;
    must(NVML(nvmlInit_v2)());
    must(NVML(nvmlSystemGetDriverVersion)(snapshot->driver_version,
                                          sizeof snapshot->driver_version));
    must(NVML(nvmlSystemGetCudaDriverVersion)(&cuda));
    snprintf(snapshot->cuda_version, sizeof snapshot->cuda_version, "%d.%d", cuda / 1000,
             cuda % 1000 / 10);
    must(NVML(nvmlDeviceGetCount_v2)(&snapshot->attached));
    snapshot->count = snapshot->attached < MAX_GPUS ? snapshot->attached : MAX_GPUS;
    for (unsigned i = 0; i < snapshot->count; i++)
        read_card(i, &snapshot->cards[i]);
    must(NVML(nvmlShutdown)());
}
