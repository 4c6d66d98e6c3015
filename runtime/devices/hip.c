#include "hip.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "driver.h"

enum { OLDEST = 60100000 }; /* 6.1 tells a kernel how much dynamic shared memory it has */
enum { DEEPEST_PUSH = 16, CUDA_MULTIPROCESSORS = 16, CUDA_SHARED_OPT_IN = 97 };

/* HIP's constants, where they are not CUDA's. tests/amd/fake_hip.c takes them from its headers. */
enum {
    ERROR_INVALID_VALUE = 1,
    ERROR_NOT_READY = 600,
    ERROR_ASSERT = 710,
    ERROR_NOT_SUPPORTED = 801,
    DEVICE_MULTIPROCESSORS = 63,
    DEVICE_SHARED_PER_BLOCK = 74,
    MEMORY_FOR_ALL_GPUS_AT_ONCE = 0x40000003, /* portable, mapped and coherent */
    COPY_BY_ADDRESS = 4,
};
#define PARAMETER_END ((void *)3)

/* The layout that the symbol hipGetDeviceProperties keeps; later ones have symbols of their own. */
typedef struct {
    _Alignas(8) char before[396];
    char architecture[256], after[140];
} device_properties;

typedef struct {
    _Alignas(8) char before[24];
    int max_dynamic_shared, max_threads;
    char after[96];
} function_attributes;

#define HIP_FUNCTIONS(X)                                                                           \
    X(hipDeviceGetAttribute, int *, int, int)                                                      \
    X(hipDeviceSynchronize, void)                                                                  \
    X(hipFuncGetAttributes, function_attributes *, const void *)                                   \
    X(hipGetSymbolAddress, void **, const void *)                                                  \
    X(hipGetStreamDeviceId, void *)                                                                \
    X(hipGetDevice, int *)                                                                         \
    X(hipGetDeviceCount, int *)                                                                    \
    X(hipGetDeviceProperties, device_properties *, int)                                            \
    X(hipGetLastError, void)                                                                       \
    X(hipDrvGetErrorString, int, const char **)                                                    \
    X(hipEventQuery, void *)                                                                       \
    X(hipEventRecord, void *, void *)                                                              \
    X(hipHostMalloc, void **, size_t, unsigned)                                                    \
    X(hipMemcpyAsync, void *, const void *, size_t, int, void *)                                   \
    X(hipMemsetD32Async, void *, int, size_t, void *)                                              \
    X(hipModuleLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,   \
      unsigned, void *, void **, void **)                                                          \
    X(hipModuleLoadData, void **, const void *)                                                    \
    X(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, int *, void *, int, size_t)              \
    X(hipOccupancyMaxActiveBlocksPerMultiprocessor, int *, void *, int, size_t)                    \
    X(hipMemGetAddressRange, void **, size_t *, void *)                                            \
    X(hipPointerGetAttribute, void *, int, void *)                                                 \
    X(hipRuntimeGetVersion, int *)                                                                 \
    X(hipSetDevice, int)                                                                           \
    X(hipStreamIsCapturing, void *, int *)                                                         \
    X(hipStreamQuery, void *)                                                                      \
    X(hipStreamSynchronize, void *)                                                                \
    X(hipStreamWaitEvent, void *, void *, unsigned)

static struct {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
    HIP_FUNCTIONS(DECLARE)
} hip;

static void *library;

/* HIP has no separate driver, so a failure of ours would be found by the program's next check.
   It does not record that work is not ready, so the last error is then the program's own. */
static int unnoticed(int result) {
    if (result && result != ERROR_NOT_READY) hip.hipGetLastError();
    return result;
}

/* Only the latest releases know the legacy default stream by CUDA's handle. */
static void *own(void *stream) { return stream == PJ_LEGACY_STREAM ? NULL : stream; }

/* HIP has a current device in place of contexts. Here a context is the device's number plus one. */
static __thread int earlier_devices[DEEPEST_PUSH], depth;

static int retain_context(intptr_t *context, int device) { return *context = device + 1, 0; }

static int current_context(intptr_t *context) {
    int device, result = hip.hipGetDevice(&device);
    return result ?: retain_context(context, device);
}

static int context_id(intptr_t context, unsigned long long *id) {
    int result = context ? 0 : current_context(&context);
    return *id = context, result;
}

static int push_context(intptr_t context) {
    if (depth == DEEPEST_PUSH) return ERROR_INVALID_VALUE;
    int result = hip.hipGetDevice(&earlier_devices[depth]) ?: hip.hipSetDevice(context - 1);
    depth += !result;
    return result;
}

static int pop_context(intptr_t *context) {
    if (!depth) return ERROR_INVALID_VALUE;
    return current_context(context) ?: hip.hipSetDevice(earlier_devices[--depth]);
}

/* A trap would make HIP end the process, so a Python kernel that fails and has no log writes here.
   The AMDGPU back end has its side. */
enum { MAILBOX_FULL = 2 };
static struct mailbox {
    _Atomic int state;
    char text[1020];
} *_Atomic mailbox;

static __thread char explanation[sizeof mailbox->text];

static int read_mailbox(void) {
    struct mailbox *box = mailbox;
    if (!box || box->state != MAILBOX_FULL) return 0;
    memcpy(explanation, box->text, sizeof explanation - 1);
    box->state = 0;
    return ERROR_ASSERT;
}

static int explain(int result, const char **meaning) {
    if (result != ERROR_ASSERT || !*explanation) return hip.hipDrvGetErrorString(result, meaning);
    return *meaning = explanation, 0;
}

static int load_module(void **module, const void *image) {
    if (!mailbox) {
        struct mailbox *made, *none = NULL;
        int result = hip.hipHostMalloc((void **)&made, sizeof *made, MEMORY_FOR_ALL_GPUS_AT_ONCE);
        if (result) return unnoticed(result);
        atomic_compare_exchange_strong(&mailbox, &none, memset(made, 0, sizeof *made));
    }
    return unnoticed(hip.hipModuleLoadData(module, image));
}

/* `extra` is for a Python kernel, whose parameters end with its log or with null. */
static int launch(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                  unsigned bz, unsigned shared, void *stream, void **each, void **extra) {
    void *in_one_piece[5];
    if (extra) {
        if (read_mailbox()) return ERROR_ASSERT;
        void **log = (void **)((char *)extra[1] + *(size_t *)extra[3]) - 1;
        if (!*log) *log = mailbox;
        extra = memcpy(in_one_piece, extra, sizeof in_one_piece);
        extra[4] = PARAMETER_END;
    }
    return unnoticed(hip.hipModuleLaunchKernel(function, gx, gy, gz, bx, by, bz, shared,
                                               own(stream), each, extra));
}

static int device_attribute(int *value, int attribute, int device) {
    if (attribute == CUDA_MULTIPROCESSORS)
        return hip.hipDeviceGetAttribute(value, DEVICE_MULTIPROCESSORS, device);
    if (attribute != CUDA_SHARED_OPT_IN) return ERROR_NOT_SUPPORTED;
    return hip.hipDeviceGetAttribute(value, DEVICE_SHARED_PER_BLOCK, device);
}

/* HIP's own attribute gives only the low 32 bits of an allocation's size. */
static int pointer_attribute(void *value, int attribute, void *pointer) {
    enum { RANGE_SIZE = 12 };
    void *start;
    if (attribute == RANGE_SIZE)
        return unnoticed(hip.hipMemGetAddressRange(&start, value, pointer));
    return unnoticed(hip.hipPointerGetAttribute(value, attribute, pointer));
}

static int is_capturing(void *stream, int *status) {
    return unnoticed(hip.hipStreamIsCapturing(own(stream), status));
}

static int wait_for_event(void *stream, void *event, unsigned flags) {
    return hip.hipStreamWaitEvent(own(stream), event, flags);
}

static int record_event(void *event, void *stream) {
    return unnoticed(hip.hipEventRecord(event, own(stream)));
}

static int query_event(void *event) { return unnoticed(hip.hipEventQuery(event)); }

static int query_stream(void *stream) { return unnoticed(hip.hipStreamQuery(own(stream))); }

static int occupancy(int *blocks, void *function, int threads, size_t shared_bytes) {
    return unnoticed(hip.hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function,
                                                                            threads, shared_bytes));
}

static int wait_for_stream(void *stream) {
    return hip.hipStreamSynchronize(own(stream)) ?: read_mailbox();
}

static int wait_for_device(void) { return hip.hipDeviceSynchronize() ?: read_mailbox(); }

static int copy(void *to, const void *from, size_t size, void *stream) {
    return hip.hipMemcpyAsync(to, from, size, COPY_BY_ADDRESS, own(stream));
}

static int fill(void *to, unsigned value, size_t count, void *stream) {
    return hip.hipMemsetD32Async(to, (int)value, count, own(stream));
}

/* HIP has no libraries: a module is loaded for one device, and its kernel is its function. */
static int load_library(void **module, const void *image) {
    return unnoticed(hip.hipModuleLoadData(module, image));
}

static int function_of_kernel(const void **function, const void *kernel) {
    return *function = kernel, 0;
}

static int context_of_stream(void *stream, intptr_t *context) {
    return retain_context(context, hip.hipGetStreamDeviceId(stream));
}

/* For what an AMD GPU has no choice in, such as how much shared memory a kernel may ask for. */
static int accept(void) { return 0; }

static int refuse(void) { return ERROR_NOT_SUPPORTED; }

/* One with no adapter is HIP's function itself. An adapter may leave out trailing parameters. */
static const struct entry_point {
    const char *cuda, *hip;
    void *adapter;
} entry_points[] = {
    {"cuCtxGetCurrent", "hipGetDevice", current_context},
    {"cuCtxGetDevice", "hipGetDevice", NULL},
    {"cuCtxGetId", "hipGetDevice", context_id},
    {"cuCtxPopCurrent", "hipSetDevice", pop_context},
    {"cuCtxPushCurrent", "hipSetDevice", push_context},
    {"cuCtxSynchronize", "hipDeviceSynchronize", wait_for_device},
    {"cuDeviceGetAttribute", "hipDeviceGetAttribute", device_attribute},
    {"cuDeviceGetCount", "hipGetDeviceCount", NULL},
    {"cuDeviceGetName", "hipDeviceGetName", NULL},
    {"cuDevicePrimaryCtxRetain", "hipSetDevice", retain_context},
    {"cuDriverGetVersion", "hipRuntimeGetVersion", NULL},
    {"cuEventCreate", "hipEventCreateWithFlags", NULL},
    {"cuEventDestroy", "hipEventDestroy", NULL},
    {"cuEventElapsedTime", "hipEventElapsedTime", NULL},
    {"cuEventQuery", "hipEventQuery", query_event},
    {"cuEventRecord", "hipEventRecord", record_event},
    {"cuFuncGetAttribute", "hipFuncGetAttribute", NULL},
    {"cuFuncGetParamInfo", "", refuse},
    {"cuFuncSetAttribute", "", accept},
    {"cuGetErrorName", "hipDrvGetErrorName", NULL},
    {"cuGetErrorString", "hipDrvGetErrorString", explain},
    {"cuGraphClone", "", refuse},
    {"cuGraphDestroy", "", refuse},
    {"cuGraphExecKernelNodeSetParams", "", refuse},
    {"cuGraphExecUpdate", "", refuse},
    {"cuGraphGetNodes", "", refuse},
    {"cuGraphKernelNodeGetAttribute", "", refuse},
    {"cuGraphKernelNodeGetParams", "", refuse},
    {"cuGraphKernelNodeSetParams", "", refuse},
    {"cuInit", "hipInit", NULL},
    {"cuKernelGetFunction", "", function_of_kernel},
    {"cuKernelSetAttribute", "", accept},
    {"cuKernelSetCacheConfig", "", accept},
    {"cuLaunchKernel", "hipModuleLaunchKernel", launch},
    {"cuLibraryGetGlobal", "hipModuleGetGlobal", NULL},
    {"cuLibraryGetKernel", "hipModuleGetFunction", NULL},
    {"cuLibraryLoadData", "hipModuleLoadData", load_library},
    {"cuMemAlloc", "hipMalloc", NULL},
    {"cuMemFree", "hipFree", NULL},
    {"cuMemcpyAsync", "hipMemcpyAsync", copy},
    {"cuMemcpyDtoHAsync", "hipMemcpyAsync", copy},
    {"cuMemcpyHtoDAsync", "hipMemcpyAsync", copy},
    {"cuMemsetD32Async", "hipMemsetD32Async", fill},
    {"cuModuleGetFunction", "hipModuleGetFunction", NULL},
    {"cuModuleLoadData", "hipModuleLoadData", load_module},
    {"cuOccupancyMaxActiveBlocksPerMultiprocessor",
     "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor", occupancy},
    {"cuPointerGetAttribute", "hipPointerGetAttribute", pointer_attribute},
    {"cuStreamCreate", "hipStreamCreateWithFlags", NULL},
    {"cuStreamDestroy", "hipStreamDestroy", NULL},
    {"cuStreamGetCtx", "hipGetStreamDeviceId", context_of_stream},
    {"cuStreamIsCapturing", "hipStreamIsCapturing", is_capturing},
    {"cuStreamQuery", "hipStreamQuery", query_stream},
    {"cuStreamSynchronize", "hipStreamSynchronize", wait_for_stream},
    {"cuStreamWaitEvent", "hipStreamWaitEvent", wait_for_event},
    {"cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode", NULL},
};

/* A suffix such as _v2 does not count. */
static const struct entry_point *entry_for(const char *name) {
    size_t length = strcspn(name, "_");
    for (size_t i = 0; i < sizeof entry_points / sizeof *entry_points; i++)
        if (!strncmp(entry_points[i].cuda, name, length) && !entry_points[i].cuda[length])
            return &entry_points[i];
    return NULL;
}

void *pj_hip_function(const char *cuda_name) {
    const struct entry_point *found = entry_for(cuda_name);
    return found ? found->adapter ?: dlsym(library, found->hip) : NULL;
}

const char *pj_hip_name(const char *cuda_name) {
    const struct entry_point *found = entry_for(cuda_name);
    return found ? found->hip : cuda_name;
}

static bool open_any(const char *const *names, int flags) {
    while (!library && *names) library = dlopen(*names++, RTLD_NOW | flags);
    return library;
}

/* A wheel's own copy may have a name with no version. */
bool pj_hip_is_loaded(void) {
    return open_any((const char *[]){"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                     "libamdhip64.so", NULL},
                    RTLD_NOLOAD);
}

bool pj_hip_find(void) {
    return open_any((const char *[]){"libamdhip64.so.7", "libamdhip64.so.6",
                                     "/opt/rocm/lib/libamdhip64.so.7",
                                     "/opt/rocm/lib/libamdhip64.so.6", NULL},
                    0);
}

bool pj_hip_open(pj_error *error) {
    int version = 0, count = 0;
    hip.hipRuntimeGetVersion = dlsym(library, "hipRuntimeGetVersion");
    if (hip.hipRuntimeGetVersion && !hip.hipRuntimeGetVersion(&version) && version < OLDEST)
        return pj_fail(error, "this is HIP %d.%d; AMD GPUs need ROCm 6.1 or later",
                       version / 10000000, version / 100000 % 100);
#define RESOLVE(name, ...)                                                                         \
    if (!(hip.name = dlsym(library, #name)))                                                       \
        return pj_fail(error, "HIP lacks " #name "; AMD GPUs need ROCm 6.1 or later");
    HIP_FUNCTIONS(RESOLVE)
    return (!unnoticed(hip.hipGetDeviceCount(&count)) && count) ||
           pj_fail(error, "HIP finds no AMD GPU; check that this user may open /dev/kfd");
}

int pj_hip_architecture(int device, char *name, size_t size) {
    device_properties properties;
    int result = hip.hipGetDeviceProperties(&properties, device);
    const char *found = result ? "" : properties.architecture;
    snprintf(name, size, "%.*s", (int)strcspn(found, ":"), found);
    return result;
}

int pj_hip_most_threads(const void *kernel, int *threads) {
    function_attributes attributes = {0};
    int result = unnoticed(hip.hipFuncGetAttributes(&attributes, kernel));
    return *threads = attributes.max_threads, result;
}

int pj_hip_occupancy(int *blocks, void *kernel, int threads, size_t shared_bytes) {
    return unnoticed(
        hip.hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared_bytes));
}

bool pj_hip_address_of(const void *variable, void **address) {
    return !unnoticed(hip.hipGetSymbolAddress(address, variable));
}
