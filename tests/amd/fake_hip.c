/* A libamdhip64.so.6 with two GPUs that run nothing. It records each call as a line of JSON, and
   refuses what HIP refuses. It is built with HIP's own headers, which so check every signature,
   constant and layout that runtime/devices/hip.c spells out for itself. */
#define _GNU_SOURCE
#define __HIP_PLATFORM_AMD__
#include <elf.h>
#include <hip/hip_runtime_api.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* From version 6 on, the headers would give a later layout under this name. */
#ifdef hipGetDeviceProperties
#undef hipGetDeviceProperties
#undef hipDeviceProp_t
#include <hip/hip_deprecated.h>
#define hipDeviceProp_t hipDeviceProp_tR0000
#endif

enum { SHARED_BYTES = 64 << 10, FIRST_STREAM = 0xA00000 };

struct ihipModule_t {
    const char *image;
    size_t size;
    int device, number;
    void *imports[8];
};
struct ihipEvent_t {
    hipStream_t stream;
    size_t time;
};
typedef struct allocation {
    struct allocation *next;
    char *start;
    size_t size;
    int device;
} allocation;

/* The tests set these. */
int fake_version = 60342134, fake_devices = 2, fake_busy;
size_t fake_capturing;
int fake_microseconds[64]; /* that a launch takes, by the order in which kernels were loaded */
const char *fake_architectures[] = {"gfx942:sramecc+:xnack-", "gfx90a:sramecc+:xnack-"};

static _Atomic size_t gpu_time, modules;
static allocation *_Atomic allocations;
static char *text;
static size_t text_size;
static FILE *journal;
static __thread int device;
static __thread hipError_t last_error;
static __thread hipStreamCaptureMode capture_mode;

__attribute__((constructor)) static void open_journal(void) {
    const char *path = getenv("FAKE_HIP_JOURNAL");
    journal = path ? fopen(path, "w") : open_memstream(&text, &text_size);
}

static hipError_t record(const char *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    flockfile(journal);
    fprintf(journal, "{\"call\": \"%s\", \"device\": %d%s", name, device, *format ? ", " : "");
    vfprintf(journal, format, arguments);
    fputs("}\n", journal);
    fflush(journal);
    funlockfile(journal);
    va_end(arguments);
    return hipSuccess;
}

const char *fake_journal(void) { return text ? text : ""; }

static hipError_t fail(hipError_t error) { return last_error = error; }

#define UNSAFE_IN_CAPTURE                                                                          \
    if (fake_capturing && capture_mode != hipStreamCaptureModeRelaxed)                             \
    return record("capture broken", "\"by\": \"%s\"", __func__),                                   \
           fail(hipErrorStreamCaptureUnsupported)

/* CUDA's handle for the legacy stream is none of HIP 6.1's. */
#define NEEDS_STREAM                                                                               \
    if (stream && stream != hipStreamPerThread && (size_t)stream < FIRST_STREAM)                   \
    return fail(hipErrorContextIsDestroyed)

hipError_t hipInit(unsigned flags) { return flags ? fail(hipErrorInvalidValue) : hipSuccess; }
hipError_t hipRuntimeGetVersion(int *version) { return *version = fake_version, hipSuccess; }
hipError_t hipGetDevice(int *current) { return *current = device, hipSuccess; }
int hipGetStreamDeviceId(hipStream_t stream) { return (size_t)stream & 1; }

hipError_t hipGetLastError(void) {
    hipError_t error = last_error;
    return last_error = hipSuccess, error;
}

hipError_t hipGetDeviceCount(int *count) {
    return (*count = fake_devices) ? hipSuccess : fail(hipErrorNoDevice);
}

hipError_t hipSetDevice(int wanted) {
    if (wanted < 0 || wanted >= fake_devices) return fail(hipErrorInvalidDevice);
    return device = wanted, hipSuccess;
}

hipError_t hipDrvGetErrorName(hipError_t error, const char **name) {
    *name = error == hipErrorAssert        ? "hipErrorAssert"
            : error == hipErrorOutOfMemory ? "hipErrorOutOfMemory"
                                           : "hipErrorUnknown";
    return hipSuccess;
}

hipError_t hipDrvGetErrorString(hipError_t error, const char **meaning) {
    return *meaning = error ? "as arranged" : "no error", hipSuccess;
}

hipError_t hipDeviceGetName(char *name, int size, hipDevice_t gpu) {
    return snprintf(name, size, "Fake %d", gpu), hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int gpu) {
    _Static_assert(sizeof *properties == 792, "runtime/devices/hip.c has room for this much");
    memset(properties, '?', sizeof *properties);
    return strcpy(properties->gcnArchName, fake_architectures[gpu]), hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int gpu) {
    if (attribute == hipDeviceAttributeMultiprocessorCount) return *value = 10, hipSuccess;
    if (attribute != hipDeviceAttributeMaxSharedMemoryPerBlock || gpu >= fake_devices)
        return fail(hipErrorInvalidValue);
    return *value = SHARED_BYTES, hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
    hipStreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    return *mode = before, hipSuccess;
}

/* The number that follows a key of the code object's metadata, which is MessagePack. */
static int number_in(hipModule_t module, const char *key) {
    const uint8_t *at = memmem(module->image, module->size, key, strlen(key));
    at += strlen(key);
    return *at == 0xcd ? at[1] << 8 | at[2] : *at == 0xcc ? at[1] : *at;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    UNSAFE_IN_CAPTURE;
    const Elf64_Ehdr *header = image;
    if (header->e_machine != EM_AMDGPU || header->e_type != ET_DYN)
        return fail(hipErrorInvalidImage);
    size_t size = header->e_shoff + header->e_shnum * header->e_shentsize;
    if (!memmem(image, size, fake_architectures[device], 6)) return fail(hipErrorNoBinaryForGpu);
    char path[4096], *folder = getenv("FAKE_HIP_IMAGES");
    if (folder) {
        snprintf(path, sizeof path, "%s/%zu", folder, modules);
        FILE *copy = fopen(path, "w");
        fwrite(image, 1, size, copy), fclose(copy);
    }
    *module = malloc(sizeof **module);
    **module =
        (struct ihipModule_t){memcpy(malloc(size), image, size), size, device, modules++, {0}};
    return record("load", "");
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    char descriptor[256];
    if (!memmem(module->image, module->size, descriptor, sprintf(descriptor, "%s.kd", name)))
        return fail(hipErrorNotFound);
    return *function = (hipFunction_t)module, hipSuccess;
}

hipError_t hipModuleGetGlobal(hipDeviceptr_t *address, size_t *size, hipModule_t module,
                              const char *name) {
    if (!memmem(module->image, module->size, name, strlen(name))) return fail(hipErrorNotFound);
    return *address = module->imports, *size = sizeof module->imports, hipSuccess;
}

hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute which, hipFunction_t function) {
    int fixed = number_in((hipModule_t)function, ".group_segment_fixed_size");
    if (which == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) *value = fixed;
    else if (which == HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        *value = SHARED_BYTES - fixed;
    else if (which != HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return fail(hipErrorInvalidValue);
    else *value = number_in((hipModule_t)function, ".max_flat_workgroup_size");
    return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz,
                                 unsigned bx, unsigned by, unsigned bz, unsigned shared,
                                 hipStream_t stream, void **each, void **extra) {
    NEEDS_STREAM;
    hipModule_t module = (hipModule_t)function;
    if (module->device != device) return fail(hipErrorInvalidDevice);
    if (!each == !extra || shared > SHARED_BYTES ||
        (extra && (extra[0] != HIP_LAUNCH_PARAM_BUFFER_POINTER ||
                   extra[2] != HIP_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != HIP_LAUNCH_PARAM_END)))
        return fail(hipErrorInvalidValue);
    if (bx * by * bz > (unsigned)number_in(module, ".max_flat_workgroup_size"))
        return fail(hipErrorLaunchFailure);
    gpu_time += fake_microseconds[module->number % 64];
    size_t size = extra ? *(size_t *)extra[3] : sizeof(int); /* of a program's, only the first */
    const uint8_t *bytes = extra ? extra[1] : each[0];
    char hex[2 * size + 1];
    for (size_t i = 0; i < size; i++) sprintf(hex + 2 * i, "%02x", bytes[i]);
    return record("launch",
                  "\"function\": %d, \"grid\": [%u, %u, %u], \"block\": [%u, %u, %u], "
                  "\"shared\": %u, \"stream\": %zu, \"parameters\": \"%s\", \"imported\": %zu",
                  module->number, gx, gy, gz, bx, by, bz, shared, (size_t)stream, hex,
                  (size_t)module->imports[0]);
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *status) {
    NEEDS_STREAM;
    bool is_captured = fake_capturing && (size_t)stream == fake_capturing;
    return *status = is_captured ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone, 0;
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    *stream = (hipStream_t)0xF00000;
    return flags == hipStreamNonBlocking ? hipSuccess : fail(hipErrorInvalidValue);
}

hipError_t hipStreamDestroy(hipStream_t stream) {
    return stream ? hipSuccess : fail(hipErrorInvalidHandle);
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
    NEEDS_STREAM;
    UNSAFE_IN_CAPTURE;
    return record("synchronize", "\"stream\": %zu", (size_t)stream);
}

hipError_t hipDeviceSynchronize(void) { return record("synchronize", "\"stream\": null"); }

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
    *event = calloc(1, sizeof **event);
    if (flags == hipEventDefault) return record("timing event", "");
    return flags == hipEventDisableTiming ? hipSuccess : fail(hipErrorInvalidValue);
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    NEEDS_STREAM;
    return *event = (struct ihipEvent_t){stream, gpu_time}, hipSuccess;
}

hipError_t hipEventQuery(hipEvent_t event) {
    return event && fake_busy ? hipErrorNotReady : hipSuccess; /* which is never the last error */
}

hipError_t hipStreamQuery(hipStream_t stream) { return (void)stream, hipSuccess; }

hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel,
                                                        int threads, size_t shared) {
    return *blocks = 4,
           kernel && threads && shared <= SHARED_BYTES ? hipSuccess : fail(hipErrorInvalidValue);
}

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, hipFunction_t function,
                                                              int threads, size_t shared) {
    hipError_t result =
        hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared);
    return *blocks = 2, result;
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end) {
    return *milliseconds = (end->time - start->time) / 1e3, hipSuccess;
}

hipError_t hipEventDestroy(hipEvent_t event) { return free(event), hipSuccess; }

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
    NEEDS_STREAM;
    if (flags) return fail(hipErrorInvalidValue);
    return record("wait", "\"stream\": %zu, \"on\": %zu", (size_t)stream, (size_t)event->stream);
}

hipError_t hipMalloc(void **pointer, size_t size) {
    UNSAFE_IN_CAPTURE;
    if (size >> 36) return fail(hipErrorOutOfMemory);
    *pointer = aligned_alloc(256, (size + 255) / 256 * 256);
    allocation *made = malloc(sizeof *made);
    *made = (allocation){allocations, *pointer, size, device};
    allocations = made;
    return record("allocate", "\"address\": %zu", (size_t)*pointer);
}

hipError_t hipHostMalloc(void **pointer, size_t size, unsigned flags) {
    UNSAFE_IN_CAPTURE;
    if (flags != (hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent))
        return fail(hipErrorInvalidValue);
    return *pointer = memset(malloc(size), 0xFF, size), hipSuccess;
}

hipError_t hipFree(void *pointer) { return record("free", "\"address\": %zu", (size_t)pointer); }

hipError_t hipPointerGetAttribute(void *value, hipPointer_attribute which, hipDeviceptr_t pointer) {
    for (allocation *a = allocations; a; a = a->next) {
        if ((size_t)((char *)pointer - a->start) >= a->size) continue;
        if (which == HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL) return *(int *)value = a->device, 0;
        if (which == HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR) return *(char **)value = a->start, 0;
    }
    return fail(hipErrorInvalidValue);
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t *start, size_t *size, hipDeviceptr_t pointer) {
    for (allocation *a = allocations; a; a = a->next)
        if ((size_t)((char *)pointer - a->start) < a->size)
            return *start = a->start, *size = a->size, hipSuccess;
    return fail(hipErrorNotFound);
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind,
                          hipStream_t stream) {
    NEEDS_STREAM;
    if (kind != hipMemcpyDefault) return fail(hipErrorInvalidMemcpyDirection);
    return memcpy(to, from, size), record("copy", "\"stream\": %zu", (size_t)stream);
}

hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t count, hipStream_t stream) {
    NEEDS_STREAM;
    while (count) ((int *)to)[--count] = value;
    return record("fill", "\"stream\": %zu", (size_t)stream);
}

/* The rest is for programs: what clang's host code calls, and questions about its own symbols. */

static __thread struct {
    dim3 grid, block;
    size_t shared;
    hipStream_t stream;
} pushed;

void **__hipRegisterFatBinary(void *binary) { return binary; }
void __hipUnregisterFatBinary(void) {}
void __hipRegisterFunction(void) {}
void __hipRegisterVar(void) {}

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared, hipStream_t stream) {
    return pushed = (__typeof__(pushed)){grid, block, shared, stream}, hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, hipStream_t *stream) {
    *grid = pushed.grid, *block = pushed.block, *shared = pushed.shared, *stream = pushed.stream;
    return hipSuccess;
}

hipError_t hipLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                           size_t shared, hipStream_t stream) {
    (void)kernel, (void)grid, (void)block, (void)arguments, (void)shared;
    return record("generic launch", "\"stream\": %zu", (size_t)stream);
}

hipError_t hipFuncGetAttributes(struct hipFuncAttributes *attributes, const void *kernel) {
    *attributes = (struct hipFuncAttributes){.maxThreadsPerBlock = 1024};
    return kernel ? hipSuccess : fail(hipErrorInvalidDeviceFunction);
}

hipError_t hipGetSymbolAddress(void **address, const void *variable) {
    return *address = (void *)variable, hipSuccess;
}
