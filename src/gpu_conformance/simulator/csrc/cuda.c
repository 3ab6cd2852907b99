/* libcuda.so.1: the driver API's device queries. Whatever would compute is refused. */
#include "devices.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    NOT_SUPPORTED = 801,
};

static const struct {
    int code;
    const char *name, *text;
} ERRORS[] = {
    {SUCCESS, "CUDA_SUCCESS", "no error"},
    {INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {NOT_INITIALIZED, "CUDA_ERROR_NOT_INITIALIZED", "initialization error"},
    {NO_DEVICE, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {INVALID_DEVICE, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {NOT_SUPPORTED, "CUDA_ERROR_NOT_SUPPORTED", "operation not supported"},
};

enum { PCI_DEVICE_ID = 34, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, ATTRIBUTE_COUNT = 160 };

/* Frameworks divide by these or drop a GPU that has too few. They describe no one model. */
static const int NOMINAL_ATTRIBUTES[ATTRIBUTE_COUNT] = {
    [1] = 1024,                                 /* threads per block */
    [2] = 1024,       [3] = 1024,  [4] = 64,    /* block dimensions */
    [5] = 2147483647, [6] = 65535, [7] = 65535, /* grid dimensions */
    [8] = 48 << 10,                             /* shared memory per block */
    [9] = 64 << 10,                             /* constant memory */
    [10] = 32,                                  /* warp size */
    [12] = 65536,                               /* registers per block */
    [13] = 1000000,                             /* clock, kHz */
    [16] = 32,                                  /* multiprocessors */
    [36] = 1000000,                             /* memory clock, kHz */
    [37] = 256,                                 /* memory bus width */
    [38] = 4 << 20,                             /* L2 cache */
    [39] = 1024,                                /* threads per multiprocessor */
    [41] = 1,                                   /* unified addressing */
    [81] = 64 << 10,                            /* shared memory per multiprocessor */
    [82] = 65536,                               /* registers per multiprocessor */
    [97] = 64 << 10,                            /* shared memory per block, on request */
    [106] = 16,                                 /* blocks per multiprocessor */
};

static struct machine machine;
static const struct gpu *visible[MAX_GPUS];
static int visible_count;
static _Atomic int init_result = NOT_INITIALIZED;

/* An entry of CUDA_VISIBLE_DEVICES is an index, or the start of exactly one GPU's UUID. */
static const struct gpu *named_by(const char *entry, size_t length) {
    if (strncmp(entry, "GPU-", 4) != 0) {
        char *end;
        unsigned long index = strtoul(entry, &end, 10);
        return end != entry && index < machine.count ? &machine.gpus[index] : NULL;
    }
    const struct gpu *found = NULL;
    for (unsigned i = 0; i < machine.count; i++) {
        if (strncmp(machine.gpus[i].uuid, entry, length) != 0)
            continue;
        if (found)
            return NULL;
        found = &machine.gpus[i];
    }
    return found;
}

static int select_visible(const char *list) {
    for (unsigned i = 0; !list && i < machine.count; i++)
        visible[visible_count++] = &machine.gpus[i];
    while (list && *list) {
        size_t length = strcspn(list, ",");
        const struct gpu *gpu = named_by(list, length);
        if (!gpu)
            break; /* an invalid entry hides itself and all that follow */
        for (int i = 0; i < visible_count; i++)
            if (visible[i] == gpu)
                return INVALID_DEVICE;
        visible[visible_count++] = gpu;
        list += length + (list[length] == ',');
    }
    return visible_count ? SUCCESS : NO_DEVICE;
}

static void initialize(void) {
    init_result = discover(&machine) ? select_visible(getenv("CUDA_VISIBLE_DEVICES")) : NO_DEVICE;
}

static int check(int device, bool valid_arguments) {
    if (init_result != SUCCESS)
        return NOT_INITIALIZED;
    if (!valid_arguments)
        return INVALID_VALUE;
    return device >= 0 && device < visible_count ? SUCCESS : INVALID_DEVICE;
}

#define REQUIRE(device, valid_arguments)                                                           \
    do {                                                                                           \
        int status = check(device, valid_arguments);                                               \
        if (status != SUCCESS)                                                                     \
            return status;                                                                         \
    } while (0)

EXPORT int cuInit(unsigned flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (flags)
        return INVALID_VALUE;
    pthread_once(&once, initialize);
    return init_result;
}

/* This one answers before cuInit, and without a device. */
EXPORT int cuDriverGetVersion(int *version) {
    struct machine found;
    if (!version)
        return INVALID_VALUE;
    *version = discover(&found) ? found.cuda_version : 0;
    return SUCCESS;
}

EXPORT int cuDeviceGetCount(int *count) {
    REQUIRE(0, count);
    *count = visible_count;
    return SUCCESS;
}

EXPORT int cuDeviceGet(int *device, int ordinal) {
    REQUIRE(ordinal, device);
    *device = ordinal;
    return SUCCESS;
}

EXPORT int cuDeviceGetName(char *name, int size, int device) {
    REQUIRE(device, name && size > 0);
    snprintf(name, size, "%s", machine.name);
    return SUCCESS;
}

EXPORT int cuDeviceGetUuid(unsigned char *uuid, int device) {
    REQUIRE(device, uuid);
    memcpy(uuid, visible[device]->uuid_bytes, sizeof visible[device]->uuid_bytes);
    return SUCCESS;
}

EXPORT int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
    return cuDeviceGetUuid(uuid, device);
}

EXPORT int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    REQUIRE(device, bytes);
    *bytes = machine.memory_bytes;
    return SUCCESS;
}

EXPORT int cuDeviceGetPCIBusId(char *bus_id, int size, int device) {
    REQUIRE(device, bus_id && size > 0);
    snprintf(bus_id, size, "0000:00:%02X.0", visible[device]->pci_device);
    return SUCCESS;
}

EXPORT int cuDeviceComputeCapability(int *major, int *minor, int device) {
    REQUIRE(device, major && minor);
    *major = machine.capability_major;
    *minor = machine.capability_minor;
    return SUCCESS;
}

EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device) {
    REQUIRE(device, value && attribute > 0 && attribute < ATTRIBUTE_COUNT);
    if (attribute == PCI_DEVICE_ID)
        *value = (int)visible[device]->pci_device;
    else if (attribute == CAPABILITY_MAJOR)
        *value = machine.capability_major;
    else if (attribute == CAPABILITY_MINOR)
        *value = machine.capability_minor;
    else
        *value = NOMINAL_ATTRIBUTES[attribute];
    return SUCCESS;
}

static int describe_error(int code, const char **out, bool as_name) {
    if (!out)
        return INVALID_VALUE;
    *out = NULL;
    for (size_t i = 0; i < sizeof ERRORS / sizeof *ERRORS; i++)
        if (ERRORS[i].code == code)
            *out = as_name ? ERRORS[i].name : ERRORS[i].text;
    return *out ? SUCCESS : INVALID_VALUE;
}

EXPORT int cuGetErrorName(int code, const char **name) {
    return describe_error(code, name, true);
}

EXPORT int cuGetErrorString(int code, const char **text) {
    return describe_error(code, text, false);
}

/* These read no argument, so on both architectures one signature serves every caller. */
#define REFUSE(function)                                                                           \
    EXPORT int function(void) { return init_result == SUCCESS ? NOT_SUPPORTED : NOT_INITIALIZED; }

REFUSE(cuCtxCreate_v2)
REFUSE(cuCtxCreate_v3)
REFUSE(cuCtxCreate_v4)
REFUSE(cuCtxSetCurrent)
REFUSE(cuCtxSynchronize)
REFUSE(cuDevicePrimaryCtxGetState)
REFUSE(cuDevicePrimaryCtxRetain)
REFUSE(cuDevicePrimaryCtxSetFlags_v2)
REFUSE(cuLaunchKernel)
REFUSE(cuMemAlloc_v2)
REFUSE(cuMemAllocHost_v2)
REFUSE(cuMemAllocManaged)
REFUSE(cuMemGetInfo_v2)
REFUSE(cuModuleLoad)
REFUSE(cuModuleLoadData)
REFUSE(cuStreamCreate)
