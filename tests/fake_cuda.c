/* A libcuda.so.1 with two GPUs that run nothing. It records each call as a line of JSON, and
   refuses what the real driver refuses. tests/fake_cuda.py builds and reads it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_IMAGE = 200, INVALID_CONTEXT = 201 };
enum { INVALID_HANDLE = 400, NOT_FOUND = 500, NOT_READY = 600, OUT_OF_RESOURCES = 701 };
enum { CAPTURE_UNSUPPORTED = 900, CAPTURE_ISOLATION = 905, CAPTURE_IMPLICIT = 906, RELAXED = 2 };
enum { FIRST_CONTEXT = 0xC000, SHARED_DEFAULT = 48 << 10, SHARED_MOST = 227 << 10 };

typedef uintptr_t handle;
typedef struct {
    int device, parameter_bytes, dynamic_shared, number;
} function;
typedef struct allocation {
    struct allocation *next;
    char *start;
    size_t size;
    int device;
} allocation;

/* The tests set these. */
int fake_version = 13000, fake_busy, fake_max_threads = 1024, fake_launch_result;
int fake_architecture = 90, fake_capture_blocks;
handle fake_capturing;
int fake_resets, fake_events; /* the latter exist now */
int fake_occupancy[64];       /* blocks on each of 10 multiprocessors, in the same order; 0 is 8 */
int fake_microseconds[64];    /* that a launch takes, by the order in which kernels were loaded */

static _Atomic handle gpu_time, functions;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *allocations;
static char *text;
static size_t text_size;
static FILE *journal;
static __thread int contexts[16], depth, capture_mode;

static int device(void) { return depth ? contexts[depth - 1] : -1; }

static int record(const char *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&lock);
    if (!journal) journal = open_memstream(&text, &text_size);
    fprintf(journal, "{\"call\": \"%s\", \"device\": %d%s", name, device(), *format ? ", " : "");
    vfprintf(journal, format, arguments);
    fputs("}\n", journal);
    fflush(journal);
    pthread_mutex_unlock(&lock);
    va_end(arguments);
    return 0;
}

const char *fake_journal(void) { return text ? text : ""; }

#define NEEDS_CONTEXT                                                                              \
    if (!depth) return INVALID_CONTEXT
#define UNSAFE_IN_CAPTURE                                                                          \
    NEEDS_CONTEXT;                                                                                 \
    if (fake_capturing && capture_mode != RELAXED)                                                 \
    return record("capture broken", "\"by\": \"%s\"", __func__), CAPTURE_UNSUPPORTED

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : record("init", ""); }
int cuDriverGetVersion(int *version) { return *version = fake_version, 0; }
int cuDeviceGetCount(int *count) { return *count = 2, 0; }
int cuGetErrorString(int code, const char **meaning) { return *meaning = "as arranged", !code; }

int cuGetErrorName(int code, const char **name) {
    static __thread char buffer[32];
    if (code > 999) return *name = NULL, INVALID_VALUE;
    sprintf(buffer, "CUDA_ERROR_%d", code);
    return *name = buffer, 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int gpu) {
    if (attribute == 75) return *value = gpu ? 8 : fake_architecture / 10, 0; /* sm_80 is second */
    if (attribute == 76) return *value = gpu ? 0 : fake_architecture % 10, 0;
    if (attribute == 16) return *value = 10, 0;
    return attribute == 97 ? *value = SHARED_MOST, 0 : INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(handle *context, int gpu) { return *context = FIRST_CONTEXT + gpu, 0; }
int cuCtxGetCurrent(handle *context) { return *context = depth ? FIRST_CONTEXT + device() : 0, 0; }
int cuCtxGetId(handle context, uint64_t *id) {
    return *id = (context ?: (handle)FIRST_CONTEXT + device()) + 2 * fake_resets, 0;
}
int cuDeviceGetName(char *name, int size, int gpu) {
    return snprintf(name, size, "Fake %d", gpu), 0;
}
int cuCtxGetDevice(int *gpu) { return *gpu = device(), depth ? 0 : INVALID_CONTEXT; }

int cuCtxPushCurrent_v2(handle context) {
    if (context - FIRST_CONTEXT > 1 || depth == 16) return INVALID_CONTEXT;
    return contexts[depth++] = context - FIRST_CONTEXT, 0;
}

int cuCtxPopCurrent_v2(handle *context) {
    NEEDS_CONTEXT;
    return *context = FIRST_CONTEXT + contexts[--depth], 0;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int before = capture_mode;
    capture_mode = *mode;
    return *mode = before, 0;
}

int cuModuleLoadData(const void **module, const void *image) {
    UNSAFE_IN_CAPTURE;
    if (fake_busy) record("wait for the device", "");
    const char *version = memcmp(image, ELFMAG, SELFMAG) ? strstr(image, "\n.version ") : NULL;
    if (version)
        return *module = image, record("load", "\"ptx\": \"%.3s\", \"target\": %d", version + 10,
                                       atoi(strstr(image, ".target sm_") + 11));
    bool is_of_cuda_13 = ((const char *)image)[EI_ABIVERSION] >= 8;
    if (memcmp(image, ELFMAG, SELFMAG) || (is_of_cuda_13 && fake_version < 13000))
        return INVALID_IMAGE;
    return *module = image, record("load", "");
}

int cuModuleUnload(void *module) { return record("unload", "\"module\": %zu", (handle)module); }

static int parameter_bytes_in(const char *ptx) {
    const char *at = strstr(ptx, ".entry"), *end = strchr(at, ')');
    int size = 0, count;
    while ((at = strstr(at + 1, ".param .")) && at < end)
        if (sscanf(at, ".param .align 1 .b8 %*[^[][%d", &count) == 1) size += count;
        else count = atoi(at + 9) / 8, size += -size & (count - 1), size += count;
    return size;
}

/* Takes the size of the parameters from the PTX, or from the kernel's attributes in the cubin. */
int cuModuleGetFunction(function **found, const char *image, const char *name) {
    if (memcmp(image, ELFMAG, SELFMAG) && strstr(image, name)) {
        *found = malloc(sizeof **found);
        **found = (function){device(), parameter_bytes_in(image), SHARED_DEFAULT, functions++};
        return 0;
    }
    const Elf64_Ehdr *header = (const void *)image;
    const Elf64_Shdr *sections = (const void *)(image + header->e_shoff);
    for (int i = 0; i < header->e_shnum; i++) {
        const char *title = image + sections[header->e_shstrndx].sh_offset + sections[i].sh_name;
        if (strncmp(title, ".nv.info.", 9) || strcmp(title + 9, name)) continue;
        const uint8_t *at = (const uint8_t *)image + sections[i].sh_offset;
        for (const uint8_t *end = at + sections[i].sh_size; at < end;) {
            int value = at[2] | at[3] << 8;
            if (at[1] == 0x19) {
                *found = malloc(sizeof **found);
                **found = (function){device(), value, SHARED_DEFAULT, functions++};
                return 0;
            }
            at += 4 + (at[0] == 4 ? value : 0);
        }
    }
    return NOT_FOUND;
}

int cuFuncGetAttribute(int *value, int attribute, function *kernel) {
    *value = attribute == 0 ? fake_max_threads : attribute == 8 ? kernel->dynamic_shared : 0;
    return attribute == 0 || attribute == 1 || attribute == 8 ? 0 : INVALID_VALUE;
}

int cuFuncSetAttribute(function *kernel, int attribute, int value) {
    if (attribute != 8 || value > SHARED_MOST) return INVALID_VALUE;
    return kernel->dynamic_shared = value, record("opt in", "\"bytes\": %d", value);
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, function *kernel, int threads,
                                                size_t shared) {
    NEEDS_CONTEXT;
    *blocks = fake_occupancy[kernel->number % 64] ?: 8;
    return threads && shared <= (size_t)kernel->dynamic_shared ? 0 : INVALID_VALUE;
}

int cuLaunchKernel(function *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                   unsigned by, unsigned bz, unsigned shared, handle stream, void **each,
                   void **extra) {
    NEEDS_CONTEXT;
    if (fake_launch_result) return fake_launch_result;
    if (kernel->device != device()) return INVALID_HANDLE;
    if (each || extra[0] != (void *)1 || extra[2] != (void *)2 || extra[4] || !gx || !gy || !gz ||
        shared > (unsigned)kernel->dynamic_shared)
        return INVALID_VALUE;
    size_t size = *(size_t *)extra[3];
    if (size != (size_t)kernel->parameter_bytes || bx * by * bz > (unsigned)fake_max_threads)
        return OUT_OF_RESOURCES;
    gpu_time += fake_microseconds[kernel->number % 64];
    char hex[2 * size + 1];
    for (size_t i = 0; i < size; i++) sprintf(hex + 2 * i, "%02x", ((uint8_t *)extra[1])[i]);
    return record("launch",
                  "\"function\": %zu, \"grid\": [%u, %u, %u], \"block\": [%u, %u, %u], "
                  "\"shared\": %u, \"stream\": %zu, \"parameters\": \"%s\"",
                  (handle)kernel, gx, gy, gz, bx, by, bz, shared, stream, hex);
}

typedef struct {
    unsigned grid[3], block[3], shared;
    handle stream;
    int *attributes;
    unsigned attribute_count;
} launch_config;

int cuLaunchKernelEx(const launch_config *c, function *kernel, void **each, void **extra) {
    if (c->attribute_count != 1 || c->attributes[0] != 2) return INVALID_VALUE;
    if (c->grid[0] > 1000) return 720;
    record("cooperate", "\"value\": %d", c->attributes[2]);
    return cuLaunchKernel(kernel, c->grid[0], c->grid[1], c->grid[2], c->block[0], c->block[1],
                          c->block[2], c->shared, c->stream, each, extra);
}

/* Each module gets fresh memory for any name in its image. */
int cuModuleGetGlobal_v2(void **address, size_t *size, const char *image, const char *name) {
    NEEDS_CONTEXT;
    const Elf64_Ehdr *header = (const void *)image;
    if (!memmem(image, header->e_shoff, name, strlen(name) + 1)) return NOT_FOUND;
    *address = calloc(*size = 1 << 16, 1);
    return record("variable", "\"name\": \"%s\", \"address\": %zu", name, (handle)*address);
}

int cuStreamIsCapturing(handle stream, int *status) {
    NEEDS_CONTEXT;
    if (fake_capturing && fake_capture_blocks && stream == 1) return CAPTURE_IMPLICIT;
    return *status = fake_capturing && stream == fake_capturing, 0;
}

int cuStreamCreate(handle *stream, unsigned flags) { return *stream = 0xF00000 + flags, 0; }
int cuStreamDestroy_v2(handle stream) { return stream < 0xF00000; }

int cuStreamSynchronize(handle stream) {
    UNSAFE_IN_CAPTURE;
    return record("synchronize", "\"stream\": %zu", stream);
}

int cuCtxSynchronize(void) {
    UNSAFE_IN_CAPTURE;
    return record("synchronize", "\"stream\": null");
}

/* An event is the stream that it was recorded on, and the time. */
int cuEventCreate(handle **event, unsigned flags) {
    NEEDS_CONTEXT;
    *event = calloc(2, sizeof **event);
    fake_events++;
    return flags == 2 ? 0 : flags ? INVALID_VALUE : record("timing event", "");
}

int cuEventRecord(handle *event, handle stream) {
    if (fake_capturing && fake_capture_blocks && stream == 1)
        return record("capture broken", "\"by\": \"%s\"", __func__), CAPTURE_IMPLICIT;
    return event[0] = stream, event[1] = gpu_time, 0;
}

int cuCtxRecordEvent(handle context, handle *event) {
    if (fake_capturing)
        return record("capture broken", "\"by\": \"%s\"", __func__), CAPTURE_UNSUPPORTED;
    return event[0] = context, 0;
}

int cuCtxGetLimit(size_t *value, int limit) { return *value = 1024, limit ? INVALID_VALUE : 0; }
int cuEventDestroy_v2(handle *event) { return fake_events--, free(event), 0; }

int cuEventQuery(handle *event) {
    if (fake_capturing && capture_mode != RELAXED)
        return record("capture broken", "\"by\": \"%s\"", __func__), CAPTURE_UNSUPPORTED;
    return *event && fake_busy ? NOT_READY : 0;
}

int cuEventElapsedTime_v2(float *milliseconds, handle *start, handle *end) {
    return *milliseconds = (end[1] - start[1]) / 1e3, cuEventQuery(end);
}

int cuStreamWaitEvent(handle stream, handle *event, unsigned flags) {
    if (fake_capturing && (stream == fake_capturing) != (*event == fake_capturing))
        return record("capture broken", "\"by\": \"a wait\""), CAPTURE_ISOLATION;
    return flags ? INVALID_VALUE : record("wait", "\"stream\": %zu, \"on\": %zu", stream, *event);
}

int cuMemAlloc_v2(char **pointer, size_t size) {
    UNSAFE_IN_CAPTURE;
    if (size >> 36 || !(*pointer = aligned_alloc(256, (size + 255) / 256 * 256)))
        return OUT_OF_MEMORY;
    allocation *made = malloc(sizeof *made);
    pthread_mutex_lock(&lock);
    *made = (allocation){allocations, *pointer, size, device()};
    allocations = made;
    pthread_mutex_unlock(&lock);
    return record("allocate", "\"address\": %zu", (handle)*pointer);
}

/* The memory stays, so that an address is never used twice. */
int cuMemFree_v2(char *pointer) {
    UNSAFE_IN_CAPTURE;
    return record("free", "\"address\": %zu", (handle)pointer);
}

int cuPointerGetAttribute(int *value, int attribute, char *pointer) {
    for (allocation *a = allocations; a && attribute == 9; a = a->next)
        if (a->start <= pointer && pointer < a->start + a->size) return *value = a->device, 0;
    return INVALID_VALUE;
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size, handle stream) {
    NEEDS_CONTEXT;
    return memcpy(to, from, size), record("copy", "\"stream\": %zu", stream);
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t size, handle stream) {
    return cuMemcpyHtoDAsync_v2(to, from, size, stream);
}

int cuMemsetD32Async(uint32_t *to, uint32_t value, size_t count, handle stream) {
    NEEDS_CONTEXT;
    while (count) to[--count] = value;
    return record("fill", "\"stream\": %zu", stream);
}

/* How cuda.bindings finds each function. */
int cuGetProcAddress_v2(const char *name, void **address, int version, uint64_t flags, int *found) {
    (void)version, (void)flags;
    char versioned[128];
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    snprintf(versioned, sizeof versioned, "%s_v2", name);
    if (!(*address = dlsym(self, versioned))) *address = dlsym(self, name);
    if (found) *found = !*address;
    return 0;
}
