#include "fake_toolkit.h"

#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

enum { MULTIPROCESSORS = 10, SHARED_DEFAULT = 48 << 10, SHARED_MODE = 17 };
#define MAX_SHARED CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES

cudaStream_t fake_capturing, fake_synchronized, fake_read_on;
bool fake_capture_is_broken, fake_refuses_specializations, fake_has_no_gpu;
int fake_device_memory[4], fake_output[4];
size_t fake_free_bytes = 1 << 30;
_Atomic long fake_allocations, fake_overlaps, fake_reads;
void (*fake_effect)(fake_function *function, void **arguments);
const char *fake_model = "Fake";
long (*fake_duration)(const char *text);
_Atomic long fake_microseconds, fake_events;
bool fake_is_busy, fake_has_waiter, fake_loads_own_code;
int fake_polls_left;
size_t fake_stack_limit = 1024;

static int resets;
static size_t pooled; /* what the pool keeps until it is trimmed */
static _Thread_local int device;
static _Thread_local bool has_context;
static _Thread_local cudaError_t last_error;
static _Thread_local CUstreamCaptureMode capture_mode;
static _Thread_local fake_launch last;

fake_launch *fake_last(void) { return &last; }
char *fake_address_of(const void *shadow) { return (char *)shadow + 1000 * device + 10 * resets; }

void fake_define(fake_kernel *kernel) {
    kernel->handle = kernel;
    for (int gpu = 0; gpu < 2; gpu++) {
        int *attributes = kernel->on[gpu].attributes;
        kernel->on[gpu].kernel = kernel;
        attributes[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 512;
        attributes[CU_FUNC_ATTRIBUTE_PTX_VERSION] = gpu ? 80 : 90;
        attributes[CU_FUNC_ATTRIBUTE_BINARY_VERSION] = gpu ? 80 : 90;
        attributes[MAX_SHARED] = SHARED_DEFAULT;
    }
}

/* A stub starts with a pointer to text, and a handle with one to just before itself. */
static fake_kernel *kernel_at(const void *stub_or_handle) {
    fake_kernel *first = *(fake_kernel *const *)stub_or_handle;
    bool is_handle = (char *)first + offsetof(fake_kernel, handle) == stub_or_handle;
    return is_handle ? first : (fake_kernel *)stub_or_handle;
}

static bool is_generic(const fake_function *function) { return function->kernel->sizes[0]; }
static int blocks_per_multiprocessor(fake_function *f) { return is_generic(f) ? 4 : 2; }

static CUresult unsafe_in_capture(void) {
    if (!fake_capturing || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
    fake_capture_is_broken = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

/* The runtime. */

static cudaError_t fail(cudaError_t error) { return last_error = error; }

cudaError_t cudaPeekAtLastError(void) { return last_error; }

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    return last_error = cudaSuccess, error;
}

cudaError_t cudaSetDevice(int gpu) { return device = gpu, has_context = true, cudaSuccess; }
cudaError_t cudaDeviceReset(void) { return resets++, cudaSuccess; }

cudaError_t cudaGetFuncBySymbol(cudaFunction_t *function, const void *stub) {
    if (fake_has_no_gpu) return fail(cudaErrorNoDevice);
    has_context = true;
    *function = (cudaFunction_t)&kernel_at(stub)->on[device];
    return (cudaError_t)unsafe_in_capture();
}

cudaError_t cudaGetSymbolAddress(void **address, const void *shadow) {
    if (!*(const char *)shadow) return fail(cudaErrorInvalidSymbol);
    return *address = fake_address_of(shadow), (cudaError_t)unsafe_in_capture();
}

cudaError_t cudaGetKernel(cudaKernel_t *handle, const void *stub) {
    return *handle = (cudaKernel_t)&kernel_at(stub)->handle, cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t *handle, const void *stub) {
    return cudaGetKernel(handle, stub);
}

cudaError_t cudaFuncSetAttribute(const void *stub, enum cudaFuncAttribute which, int value) {
    return kernel_at(stub)->on[device].attributes[which] = value, cudaSuccess;
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t handle, enum cudaFuncAttribute which,
                                            int value, int gpu) {
    return kernel_at(handle)->on[gpu].attributes[which] = value, cudaSuccess;
}

cudaError_t cudaFuncSetCacheConfig(const void *stub, enum cudaFuncCache preference) {
    return kernel_at(stub)->on[device].cache_preference = preference, cudaSuccess;
}

static cudaError_t launch(const char *through, bool cooperative, const void *named, dim3 grid,
                          dim3 block, void **arguments, size_t shared, cudaStream_t stream) {
    if (fake_has_no_gpu) return fail(cudaErrorNoDevice);
    has_context = true;
    fake_function *function = &kernel_at(named)->on[device];
    unsigned threads = block.x * block.y * block.z;
    if (!grid.x || !threads || threads > 512) return fail(cudaErrorInvalidConfiguration);
    if (shared > (size_t)function->attributes[MAX_SHARED] && !function->attributes[SHARED_MODE])
        return fail(cudaErrorInvalidValue);
    if (cooperative && (int)grid.x > MULTIPROCESSORS * blocks_per_multiprocessor(function))
        return fail(cudaErrorCooperativeLaunchTooLarge);
    if (fake_refuses_specializations && !is_generic(function))
        return fail(cudaErrorLaunchOutOfResources);
    if (fake_duration) fake_microseconds += fake_duration(function->kernel->text);
    if (fake_effect) fake_effect(function, arguments);
    last = (fake_launch){
        through, function, {(void *)named, grid, block, shared, arguments, NULL}, stream};
    return cudaSuccess;
}

#define LAUNCHER(name, cooperative)                                                                \
    cudaError_t name(const void *named, dim3 grid, dim3 block, void **arguments, size_t shared,    \
                     cudaStream_t stream) {                                                        \
        return launch(#name, cooperative, named, grid, block, arguments, shared, stream);          \
    }
LAUNCHER(cudaLaunchKernel, false)
LAUNCHER(cudaLaunchKernel_ptsz, false)
LAUNCHER(__cudaLaunchKernel, false)
LAUNCHER(__cudaLaunchKernel_ptsz, false)
LAUNCHER(cudaLaunchCooperativeKernel, true)
LAUNCHER(cudaLaunchCooperativeKernel_ptsz, true)

#define EXTENDED_LAUNCHER(name)                                                                    \
    cudaError_t name(const cudaLaunchConfig_t *c, const void *named, void **arguments) {           \
        if (!c) return fail(cudaErrorInvalidValue);                                                \
        bool cooperative =                                                                         \
            c->numAttrs && c->attrs[c->numAttrs - 1].id == cudaLaunchAttributeCooperative;         \
        return launch(#name, cooperative, named, c->gridDim, c->blockDim, arguments,               \
                      c->dynamicSmemBytes, c->stream);                                             \
    }
EXTENDED_LAUNCHER(cudaLaunchKernelExC)
EXTENDED_LAUNCHER(cudaLaunchKernelExC_ptsz)

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    return fake_capturing = stream, cudaSuccess;
}

static void *copy_of(const void *graph) { return memcpy(malloc(sizeof last), graph, sizeof last); }

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    return fake_capturing = NULL, *graph = copy_of(&last), cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *made, cudaGraph_t graph, unsigned long long f) {
    return *made = copy_of(graph), cudaSuccess;
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t runnable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo *outcome) {
    return memcpy(runnable, graph, sizeof last), cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
    return last = *(fake_launch *)runnable, cudaSuccess;
}

/* The driver. */

CUresult cuInit(unsigned flags) { return fake_has_no_gpu ? CUDA_ERROR_NO_DEVICE : 0; }
CUresult cuDriverGetVersion(int *version) { return *version = 13000, 0; }
CUresult cuGetErrorName(CUresult error, const char **name) { return *name = "AN_ERROR", 0; }
CUresult cuGetErrorString(CUresult error, const char **text) { return *text = "as arranged", 0; }
CUresult cuDeviceGetCount(int *count) { return *count = 2, 0; }
CUresult cuDeviceGetName(char *name, int size, CUdevice gpu) { return strcpy(name, fake_model), 0; }
CUresult cuCtxGetDevice(CUdevice *gpu) { return *gpu = device, 0; }

CUresult cuCtxGetCurrent(CUcontext *context) {
    return *context = (CUcontext)(has_context ? 0xC0L + device : 0), 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice gpu) {
    return *context = (CUcontext)(0xC0L + gpu), 0;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    return (CUresult)cudaSetDevice((size_t)context - 0xC0);
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    if (context) return *id = (size_t)context - 0xC0 + 1, 0;
    return has_context ? *id = 1 + device, 0 : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice gpu) {
    switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = 9 - gpu, 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = 0, 0;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = MULTIPROCESSORS, 0;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode before = capture_mode;
    return capture_mode = *mode, *mode = before, 0;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction function) {
    return *value = ((fake_function *)function)->attributes[which], 0;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    *size = ((fake_function *)function)->kernel->sizes[index];
    return *offset = 8 * index, *size ? 0 : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared) {
    return *blocks = blocks_per_multiprocessor((fake_function *)function), 0;
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *a, void **b,
                           unsigned c, CUlibraryOption *d, void **e, unsigned f) {
    bool is_described = !fake_loads_own_code || strstr(code, " block=");
    if (is_described && strstr(code, "n=666")) return CUDA_ERROR_INVALID_IMAGE;
    static fake_kernel loaded[200];
    static _Atomic int count;
    fake_kernel *kernel = &loaded[count++];
    *kernel = is_described ? (fake_kernel){code} : (fake_kernel){"generic", {4, 8}};
    fake_define(kernel);
    return *library = (CUlibrary)kernel, unsafe_in_capture();
}

CUresult cuLibraryGetKernel(CUkernel *handle, CUlibrary library, const char *name) {
    *handle = (CUkernel) & ((fake_kernel *)library)->handle;
    return ((fake_kernel *)library)->sizes[0] || !strcmp(name, "pj_entry") ? 0
                                                                           : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLibraryUnload(CUlibrary library) { return 0; }

CUresult cuLibraryGetGlobal(CUdeviceptr *address, size_t *size, CUlibrary library,
                            const char *name) {
    fake_function *function = &((fake_kernel *)library)->on[device];
    if (strcmp(name, "counter") == 0) return *address = (CUdeviceptr)fake_output, *size = 4, 0;
    if (strcmp(name, "pj_stale") == 0)
        return *address = (CUdeviceptr)&function->stale, *size = sizeof(void *), 0;
    *address = (CUdeviceptr)function->imports;
    return *size = sizeof(void *), strcmp(name, "pj_imports") ? CUDA_ERROR_NOT_FOUND : 0;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel handle) {
    if (fake_has_waiter) abort();
    return *function = (CUfunction)&kernel_at(handle)->on[device], unsafe_in_capture();
}

CUresult cuKernelSetAttribute(CUfunction_attribute which, int value, CUkernel handle,
                              CUdevice gpu) {
    return kernel_at(handle)->on[gpu].attributes[which] = value, 0;
}

CUresult cuKernelSetCacheConfig(CUkernel handle, CUfunc_cache preference, CUdevice gpu) {
    return kernel_at(handle)->on[gpu].cache_preference = preference, 0;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *found) {
    const fake_launch *launched = (void *)node;
    struct cudaKernelNodeParams n = launched->node;
    *found = (CUDA_KERNEL_NODE_PARAMS){(CUfunction)launched->function,
                                       n.gridDim.x,
                                       n.gridDim.y,
                                       n.gridDim.z,
                                       n.blockDim.x,
                                       n.blockDim.y,
                                       n.blockDim.z,
                                       n.sharedMemBytes,
                                       n.kernelParams};
    return 0;
}

CUresult cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *given) {
    ((fake_launch *)node)->function = (fake_function *)given->func;
    struct cudaKernelNodeParams *own = &((fake_launch *)node)->node;
    own->gridDim = (dim3){given->gridDimX, given->gridDimY, given->gridDimZ};
    own->blockDim = (dim3){given->blockDimX, given->blockDimY, given->blockDimZ};
    return own->kernelParams = given->kernelParams, 0;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec runnable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *given) {
    return cuGraphKernelNodeSetParams((CUgraphNode)runnable, given);
}

CUresult cuGraphKernelNodeGetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                       CUkernelNodeAttrValue *value) {
    *value = (CUkernelNodeAttrValue){0};
    value->deviceUpdatableKernelNode.deviceUpdatable =
        id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE &&
        ((fake_launch *)node)->is_updatable;
    return 0;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    if (nodes) *nodes = (CUgraphNode)graph;
    return *count = 1, 0;
}

CUresult cuGraphClone(CUgraph *copy, CUgraph graph) { return *copy = copy_of(graph), 0; }
CUresult cuGraphDestroy(CUgraph graph) { return free(graph), 0; }

CUresult cuGraphExecUpdate(CUgraphExec runnable, CUgraph graph, CUgraphExecUpdateResultInfo *info) {
    return memcpy(runnable, graph, sizeof last), 0;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit) { return *value = fake_stack_limit, 0; }
CUresult cuCtxSetLimit(CUlimit limit, size_t value) { return fake_stack_limit = value, 0; }

CUresult cuStreamQuery(CUstream stream) {
    if (fake_polls_left && --fake_polls_left) return CUDA_ERROR_NOT_READY;
    return fake_has_waiter || fake_is_busy ? CUDA_ERROR_NOT_READY : 0;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    *stream = (CUstream)0xF00;
    return flags == CU_STREAM_NON_BLOCKING ? 0 : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamDestroy(CUstream stream) { return 0; }

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    return *context = (CUcontext)(0xC0 + (size_t)stream % 16), 0;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    return *status = stream == fake_capturing, 0;
}

CUresult cuStreamSynchronize(CUstream stream) {
    if (fake_has_waiter) abort();
    if (stream == fake_capturing) fake_capture_is_broken = true;
    if (stream != (CUstream)0xF00) fake_synchronized = stream;
    return unsafe_in_capture();
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute which, CUdeviceptr address) {
    CUdeviceptr start = (CUdeviceptr)fake_device_memory;
    if (address - start >= sizeof fake_device_memory) start = (CUdeviceptr)fake_output;
    if (address - start >= sizeof fake_device_memory) return CUDA_ERROR_INVALID_VALUE;
    if (which == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) return *(CUdeviceptr *)value = start, 0;
    if (which != CU_POINTER_ATTRIBUTE_RANGE_SIZE) return CUDA_ERROR_INVALID_VALUE;
    return *(size_t *)value = sizeof fake_device_memory, 0;
}

CUresult cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
    if (fake_has_waiter) abort();
    return *memory = malloc(size), unsafe_in_capture();
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *asked) {
    *pool = (CUmemoryPool)0xA11;
    return asked->location.id == device ? 0 : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetInfo(size_t *left, size_t *total) { return *left = *total = fake_free_bytes, 0; }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *made, size_t size, CUmemoryPool pool, CUstream s) {
    fake_allocations++;
    pooled = size;
    return *made = (CUdeviceptr)malloc(size), 0;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    fake_allocations--;
    return free((void *)address), 0;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream) {
    return memset((void *)to, byte, size), 0;
}

/* This comparer takes no buffer to hold floats. Any other module is a program's own library. */
static fake_function comparer;

CUresult cuModuleLoadData(CUmodule *module, const void *code) {
    if (fake_has_waiter) abort();
    if (strncmp(code, "comparer", 8) == 0) return unsafe_in_capture();
    return cuLibraryLoadData((CUlibrary *)module, code, NULL, NULL, 0, NULL, NULL, 0);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    bool is_comparer = strcmp(name, "pj_compare") == 0;
    return *function = (CUfunction)(is_comparer ? &comparer : &((fake_kernel *)module)->on[device]),
           0;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
    return cuLibraryGetGlobal(address, size, (CUlibrary)module, name);
}

CUresult cuCtxSynchronize(void) { return 0; }
CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t kept) { return pooled = 0, 0; }

CUresult cuMemAlloc(CUdeviceptr *made, size_t size) {
    return size + pooled > fake_free_bytes ? CUDA_ERROR_OUT_OF_MEMORY : 0;
}

cudaError_t cudaMalloc(void **made, size_t size) {
    return cuMemAlloc((CUdeviceptr *)made, size) ? fail(cudaErrorMemoryAllocation) : cudaSuccess;
}

/* A function and a kernel's handle both start with a pointer to their kernel. */
static CUresult launch_by_driver(const char *through, CUfunction function, dim3 grid, dim3 block,
                                 unsigned shared, CUstream stream, void **given, void **extra) {
    void *in_buffer[2];
    if (extra) in_buffer[0] = extra[1], in_buffer[1] = (char *)extra[1] + 8, given = in_buffer;
    return (CUresult)launch(through, false, *(fake_kernel **)function, grid, block, given, shared,
                            stream);
}

#define DRIVER_LAUNCHER(name)                                                                      \
    CUresult name(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,   \
                  unsigned bz, unsigned shared, CUstream stream, void **given, void **extra) {     \
        return launch_by_driver(#name, f, (dim3){gx, gy, gz}, (dim3){bx, by, bz}, shared, stream,  \
                                given, extra);                                                     \
    }
DRIVER_LAUNCHER(cuLaunchKernel)
DRIVER_LAUNCHER(cuLaunchKernel_ptsz)

CUresult cuLaunchCooperativeKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                   unsigned by, unsigned bz, unsigned shared, CUstream stream,
                                   void **given) {
    return launch_by_driver(__func__, f, (dim3){gx, gy, gz}, (dim3){bx, by, bz}, shared, stream,
                            given, NULL);
}

/* From version 99000 on, a name means some other function. */
CUresult cuGetProcAddress(const char *name, void **found, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
    if (version >= 99000) *found = abort;
    else if (!strcmp(name, "cuLaunchKernel"))
        *found = flags & 2 ? cuLaunchKernel_ptsz : cuLaunchKernel;
    else if (!strcmp(name, "cuLibraryLoadData")) *found = cuLibraryLoadData;
    else if (!strcmp(name, "cuLibraryGetKernel")) *found = cuLibraryGetKernel;
    else return CUDA_ERROR_NOT_FOUND;
    return 0;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction launched, void **given, void **x) {
    fake_function *function = (fake_function *)launched;
    if (function == &comparer) {
        if (memcmp(*(void **)given[0], *(void **)given[1], 8 * *(size_t *)given[2]))
            **(double **)given[4] = INFINITY;
        return 0;
    }
    fake_overlaps += c->numAttrs &&
                     c->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                     c->attrs->value.programmaticStreamSerializationAllowed;
    return launch_by_driver(
        "cuLaunchKernelEx", launched, (dim3){c->gridDimX, c->gridDimY, c->gridDimZ},
        (dim3){c->blockDimX, c->blockDimY, c->blockDimZ}, c->sharedMemBytes, c->hStream, given, x);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    if (from - (CUdeviceptr)fake_device_memory < sizeof fake_device_memory)
        fake_read_on = stream, fake_reads++;
    return memcpy((void *)to, (void *)from, size), 0;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    return memcpy((void *)to, from, size), 0;
}

/* An event is a time, or -1 if it follows all work of the context. */
CUresult cuEventCreate(CUevent *event, unsigned flags) {
    fake_events += !flags;
    return *event = calloc(1, sizeof(long)), 0;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    if (stream == fake_capturing) fake_capture_is_broken = true;
    return *(long *)event = fake_microseconds, 0;
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
    if (fake_capturing) fake_capture_is_broken = true;
    return *(long *)event = -1, 0;
}

CUresult cuEventQuery(CUevent event) {
    if (*(long *)event < 0) return fake_has_waiter ? CUDA_ERROR_NOT_READY : 0;
    return unsafe_in_capture() ?: fake_is_busy || fake_polls_left ? CUDA_ERROR_NOT_READY : 0;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return *milliseconds = (*(long *)end - *(long *)start) / 1e3, cuEventQuery(end);
}

CUresult cuEventDestroy(CUevent event) { return free(event), 0; }

/* Only launches from Python use these. */
#define UNUSED(name)                                                                               \
    void unused_##name(void) __asm__(#name);                                                       \
    void unused_##name(void) { abort(); }
UNUSED(cuCtxPushCurrent_v2)
UNUSED(cuCtxPopCurrent_v2)
UNUSED(cuFuncSetAttribute)
UNUSED(cuStreamWaitEvent)
