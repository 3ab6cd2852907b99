/* libnvidia-ml.so.1: NVML's identity and memory queries, for GPUs that are always idle. */
#include "nvml.h"

#include "devices.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define NVIDIA_VENDOR_ID 0x10de
#define MEMORY_V2 (2u << 24 | sizeof(struct nvml_memory_v2))

static struct machine machine;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic unsigned users; /* each nvmlInit needs its own nvmlShutdown */

#define REQUIRE(valid_arguments)                                                                   \
    do {                                                                                           \
        if (!users)                                                                                \
            return NVML_UNINITIALIZED;                                                             \
        if (!(valid_arguments))                                                                    \
            return NVML_INVALID_ARGUMENT;                                                          \
    } while (0)

static bool known(nvml_device device) {
    for (unsigned i = 0; i < machine.count; i++)
        if (device == &machine.gpus[i])
            return true;
    return false;
}

static int copy_text(char *out, unsigned size, const char *text) {
    if (strlen(text) >= size)
        return NVML_INSUFFICIENT_SIZE;
    strcpy(out, text);
    return NVML_SUCCESS;
}

EXPORT int nvmlInit_v2(void) {
    pthread_mutex_lock(&lock);
    bool loaded = users || discover(&machine);
    if (loaded)
        users++;
    pthread_mutex_unlock(&lock);
    return loaded ? NVML_SUCCESS : NVML_DRIVER_NOT_LOADED;
}

EXPORT int nvmlInit(void) { return nvmlInit_v2(); }

EXPORT int nvmlInitWithFlags(unsigned flags) {
    (void)flags;
    return nvmlInit_v2();
}

EXPORT int nvmlShutdown(void) {
    pthread_mutex_lock(&lock);
    bool initialized = users;
    if (initialized)
        users--;
    pthread_mutex_unlock(&lock);
    return initialized ? NVML_SUCCESS : NVML_UNINITIALIZED;
}

EXPORT const char *nvmlErrorString(int code) {
    switch (code) {
    case NVML_SUCCESS: return "Success";
    case NVML_UNINITIALIZED: return "Uninitialized";
    case NVML_INVALID_ARGUMENT: return "Invalid Argument";
    case NVML_NOT_SUPPORTED: return "Not Supported";
    case NVML_NOT_FOUND: return "Not Found";
    case NVML_INSUFFICIENT_SIZE: return "Insufficient Size";
    case NVML_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case NVML_LIBRARY_NOT_FOUND: return "NVML Shared Library Not Found";
    case NVML_FUNCTION_NOT_FOUND: return "Function Not Found";
    case NVML_VERSION_MISMATCH: return "Argument version mismatch";
    default: return "Unknown Error";
    }
}

EXPORT int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    REQUIRE(version);
    return copy_text(version, size, machine.driver_version);
}

EXPORT int nvmlSystemGetNVMLVersion(char *version, unsigned size) {
    REQUIRE(version);
    char text[32];
    snprintf(text, sizeof text, "%d.%s", machine.cuda_version / 1000, machine.driver_version);
    return copy_text(version, size, text);
}

EXPORT int nvmlSystemGetCudaDriverVersion(int *version) {
    REQUIRE(version);
    *version = machine.cuda_version;
    return NVML_SUCCESS;
}

EXPORT int nvmlSystemGetCudaDriverVersion_v2(int *version) {
    return nvmlSystemGetCudaDriverVersion(version);
}

EXPORT int nvmlDeviceGetCount_v2(unsigned *count) {
    REQUIRE(count);
    *count = machine.count;
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml_device *device) {
    REQUIRE(device && index < machine.count);
    *device = &machine.gpus[index];
    return NVML_SUCCESS;
}

static int find(bool (*matches)(nvml_device, const char *), const char *key, nvml_device *device) {
    REQUIRE(key && device);
    for (unsigned i = 0; i < machine.count; i++)
        if (matches(&machine.gpus[i], key))
            return nvmlDeviceGetHandleByIndex_v2(i, device);
    return NVML_NOT_FOUND;
}

static bool has_uuid(nvml_device device, const char *uuid) { return !strcmp(device->uuid, uuid); }

EXPORT int nvmlDeviceGetHandleByUUID(const char *uuid, nvml_device *device) {
    return find(has_uuid, uuid, device);
}

EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, nvml_device *device) {
    return find(has_pci_bus_id, bus_id, device);
}

EXPORT int nvmlDeviceGetName(nvml_device device, char *name, unsigned size) {
    REQUIRE(known(device) && name);
    return copy_text(name, size, machine.name);
}

EXPORT int nvmlDeviceGetUUID(nvml_device device, char *uuid, unsigned size) {
    REQUIRE(known(device) && uuid);
    return copy_text(uuid, size, device->uuid);
}

EXPORT int nvmlDeviceGetIndex(nvml_device device, unsigned *index) {
    REQUIRE(known(device) && index);
    *index = (unsigned)(device - machine.gpus);
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetMinorNumber(nvml_device device, unsigned *minor) {
    REQUIRE(known(device) && minor);
    *minor = device->minor;
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetPciInfo_v3(nvml_device device, struct nvml_pci *pci) {
    REQUIRE(known(device) && pci);
    *pci = (struct nvml_pci){.device = device->pci_device, .device_id = NVIDIA_VENDOR_ID};
    snprintf(pci->short_bus_id, sizeof pci->short_bus_id, "0000:00:%02X.0", pci->device);
    snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:00:%02X.0", pci->device);
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetMemoryInfo(nvml_device device, struct nvml_memory *memory) {
    REQUIRE(known(device) && memory);
    *memory = (struct nvml_memory){.total = machine.memory_bytes, .free = machine.memory_bytes};
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetMemoryInfo_v2(nvml_device device, struct nvml_memory_v2 *memory) {
    REQUIRE(known(device) && memory);
    if (memory->version != MEMORY_V2)
        return NVML_VERSION_MISMATCH;
    memory->total = memory->free = machine.memory_bytes;
    memory->reserved = memory->used = 0;
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetCudaComputeCapability(nvml_device device, int *major, int *minor) {
    REQUIRE(known(device) && major && minor);
    *major = machine.capability_major;
    *minor = machine.capability_minor;
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetUtilizationRates(nvml_device device, struct nvml_utilization *rates) {
    REQUIRE(known(device) && rates);
    *rates = (struct nvml_utilization){0};
    return NVML_SUCCESS;
}

EXPORT int nvmlDeviceGetComputeRunningProcesses_v3(nvml_device device, unsigned *count) {
    REQUIRE(known(device) && count);
    *count = 0;
    return NVML_SUCCESS;
}

/* Sensors and features that real GPUs may lack too, so callers expect this answer. */
#define UNSUPPORTED(function)                                                                      \
    EXPORT int function(nvml_device device) {                                                      \
        REQUIRE(known(device));                                                                    \
        return NVML_NOT_SUPPORTED;                                                                 \
    }

UNSUPPORTED(nvmlDeviceGetClockInfo)
UNSUPPORTED(nvmlDeviceGetCurrPcieLinkGeneration)
UNSUPPORTED(nvmlDeviceGetCurrPcieLinkWidth)
UNSUPPORTED(nvmlDeviceGetEccMode)
UNSUPPORTED(nvmlDeviceGetFanSpeed)
UNSUPPORTED(nvmlDeviceGetGpuFabricInfoV)
UNSUPPORTED(nvmlDeviceGetMigMode)
UNSUPPORTED(nvmlDeviceGetNvLinkCapability)
UNSUPPORTED(nvmlDeviceGetNvLinkState)
UNSUPPORTED(nvmlDeviceGetPowerUsage)
UNSUPPORTED(nvmlDeviceGetSerial)
UNSUPPORTED(nvmlDeviceGetTemperature)
