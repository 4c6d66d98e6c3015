#include "cuda.h"

#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <string.h>

#include "capture.h"
#include "hip.h"

/* An older driver can still compile the PTX of a precompiled kernel. */
enum { OLDEST_FOR_CUDA_13 = 13000, OLDEST_FOR_CUBINS = 12040, OLDEST_FOR_PTX = 12010 };

/* The driver API's constants. */
enum {
    ERROR_NOT_INITIALIZED = 3,
    ERROR_INVALID_IMAGE = 200,
    ERROR_NOT_READY = 600,
    ERROR_OUT_OF_RESOURCES = 701,
    ERROR_COOPERATIVE_TOO_LARGE = 720,
    ERROR_CAPTURE_IMPLICIT = 906,
    DEVICE_MULTIPROCESSORS = 16,
    DEVICE_MAJOR = 75,
    DEVICE_MINOR = 76,
    DEVICE_SHARED_OPT_IN = 97,
    FUNCTION_MAX_THREADS = 0,
    FUNCTION_STATIC_SHARED = 1,
    FUNCTION_MAX_DYNAMIC_SHARED = 8,
    FUNCTION_CLUSTER_WIDTH = 11,
    POINTER_DEVICE = 9,
    EVENT_DISABLE_TIMING = 2,
    CAPTURE_ACTIVE = 1,
    CAPTURE_MODE_RELAXED = 2,
};
#define PARAMETER_BUFFER ((void *)1)
#define PARAMETER_SIZE ((void *)2)

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit, unsigned)                                                                            \
    X(cuDriverGetVersion, int *)                                                                   \
    X(cuGetErrorName, int, const char **)                                                          \
    X(cuGetErrorString, int, const char **)                                                        \
    X(cuDeviceGetCount, int *)                                                                     \
    X(cuDeviceGetAttribute, int *, int, int)                                                       \
    X(cuDeviceGetName, char *, int, int)                                                           \
    X(cuDevicePrimaryCtxRetain, void **, int)                                                      \
    X(cuCtxGetCurrent, void **)                                                                    \
    X(cuCtxGetId, void *, unsigned long long *)                                                    \
    X(cuCtxGetDevice, int *)                                                                       \
    X(cuCtxPushCurrent_v2, void *)                                                                 \
    X(cuCtxPopCurrent_v2, void **)                                                                 \
    X(cuPointerGetAttribute, void *, int, uintptr_t)                                               \
    X(cuThreadExchangeStreamCaptureMode, int *)                                                    \
    X(cuModuleLoadData, void **, const void *)                                                     \
    X(cuModuleGetFunction, void **, void *, const char *)                                          \
    X(cuFuncGetAttribute, int *, int, void *)                                                      \
    X(cuFuncSetAttribute, void *, int, int)                                                        \
    X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
      unsigned, void *, void **, void **)                                                          \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, void *, int, size_t)                     \
    X(cuStreamIsCapturing, void *, int *)                                                          \
    X(cuStreamWaitEvent, void *, void *, unsigned)                                                 \
    X(cuEventCreate, void **, unsigned)                                                            \
    X(cuEventRecord, void *, void *)                                                               \
    X(cuEventQuery, void *)                                                                        \
    X(cuEventElapsedTime_v2, float *, void *, void *)                                              \
    X(cuEventDestroy_v2, void *)

static struct {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
    DRIVER_FUNCTIONS(DECLARE)
} driver;

static int (*launch_extended)(const void *config, void *, void **, void **); /* HIP has none */

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for contexts and opt-ins */
static void *library;
static bool is_hip;
static int version;
static _Atomic bool usable;
static pj_error why_not;
static struct {
    void *handle;
    unsigned long long id;
} contexts[PJ_MOST_DEVICES];

bool pj_cuda_check(int result, const char *action, pj_error *error) {
    if (__builtin_expect(result == 0, 1)) return true;
    const char *name = NULL, *meaning = NULL;
    driver.cuGetErrorName(result, &name);
    driver.cuGetErrorString(result, &meaning);
    if (is_hip) action = pj_hip_name(action);
    if (!name || !meaning) /* as with the toolkit's stub of the driver, where every call fails */
        return pj_fail(error, "%s failed with error %d, which the driver does not explain", action,
                       result);
    return pj_fail(error, "%s failed with %s: %s", action, name, meaning);
}

#define CALL(name, ...) pj_cuda_check(driver.name(__VA_ARGS__), #name, error)

#define FORK_ADVICE                                                                                \
    " cannot be used after a fork of a process that has used it; "                                 \
    "start processes with the 'spawn' or 'forkserver' method"

static void refuse_after_fork(void) {
    usable = pj_fail(&why_not, "%s" FORK_ADVICE, is_hip ? "HIP" : "CUDA");
}

void *pj_cuda_function(const char *name, pj_error *error) {
    void *function = is_hip ? pj_hip_function(name) : dlsym(library, name);
    if (!function && !is_hip &&
        strcmp(name, "cuEventElapsedTime_v2") == 0) /* it came with CUDA 12.8 */
        function = dlsym(library, "cuEventElapsedTime");
    if (!function) pj_fail(error, "the driver lacks %s", is_hip ? pj_hip_name(name) : name);
    return function;
}

int pj_cuda_version(void) { return version; }

bool pj_cuda_takes_cubins(pj_error *error) {
    return version >= OLDEST_FOR_CUBINS ||
           pj_fail(error, "the driver supports CUDA %d.%d; install driver 580 or later",
                   version / 1000, version % 1000 / 10);
}

bool pj_cuda_check_load(int result, const char *action, pj_error *error) {
    if (!result || is_hip || version >= OLDEST_FOR_CUDA_13 || result != ERROR_INVALID_IMAGE)
        return pj_cuda_check(result, action, error);
    return pj_fail(
        error,
        "the driver supports CUDA %d.%d, and refuses code of CUDA 13; install driver 580 "
        "or later, or CUDA 12's tools: pip install 'proteus-py[cu12]'",
        version / 1000, version % 1000 / 10);
}

/* A driver that lacks a function is most likely too old, which is the more useful thing to say. */
static bool blame_age(pj_error *error) {
    if (!is_hip && driver.cuDriverGetVersion && driver.cuDriverGetVersion(&version) == 0)
        pj_cuda_takes_cubins(error);
    return false;
}

static bool start_driver(pj_error *error) {
#define RESOLVE(name, ...)                                                                         \
    if (!(driver.name = pj_cuda_function(#name, error))) return blame_age(error);
    DRIVER_FUNCTIONS(RESOLVE)
    int started = driver.cuInit(0);
    if (started == ERROR_NOT_INITIALIZED && !is_hip) /* as after a fork, if CUDA had been used */
        return pj_fail(error, "the NVIDIA driver cannot be initialized. CUDA" FORK_ADVICE);
    if (!pj_cuda_check(started, "cuInit", error) || !CALL(cuDriverGetVersion, &version))
        return false;
    if (version < OLDEST_FOR_PTX) return pj_cuda_takes_cubins(error);
    pj_error ignored;
    launch_extended = pj_cuda_function("cuLaunchKernelEx", &ignored);
    pj_idle_start(pj_cuda_function);
    pj_capture_start(pj_cuda_function);
    pthread_atfork(NULL, NULL, refuse_after_fork);
    return true;
}

static bool open_hip(pj_error *error) {
    is_hip = pj_hip_open(error);
    return is_hip = is_hip && start_driver(error);
}

/* A program that has loaded HIP means to use it, even on a machine that has NVIDIA's driver too. */
static bool open_driver(pj_error *error) {
    pj_error ignored;
    if (pj_hip_is_loaded() && open_hip(error)) return true;
    if (!(library = dlopen("libcuda.so.1", RTLD_NOW)))
        pj_fail(error, "no NVIDIA driver was found (%s), nor AMD's libamdhip64", dlerror());
    else if (start_driver(error)) return true;
    return pj_hip_find() && open_hip(library ? &ignored : error);
}

static void open_once(void) { usable = open_driver(&why_not); }

bool pj_cuda_open(pj_error *error) {
    if (!usable) pthread_once(&once, open_once);
    if (!usable) *error = why_not;
    return usable;
}

bool pj_cuda_is_open(void) { return usable; }

bool pj_cuda_is_hip(void) { return is_hip; }

bool pj_cuda_device_count(int *count, pj_error *error) {
    return pj_cuda_open(error) && CALL(cuDeviceGetCount, count);
}

bool pj_cuda_current_device(int *device, pj_error *error) {
    void *context;
    *device = 0;
    return pj_cuda_open(error) && CALL(cuCtxGetCurrent, &context) &&
           (!context || CALL(cuCtxGetDevice, device));
}

bool pj_cuda_device_of(uintptr_t address, int *device, pj_error *error) {
    return pj_cuda_open(error) &&
           ((driver.cuPointerGetAttribute(device, POINTER_DEVICE, address) == 0 && *device >= 0) ||
            pj_fail(error, "its address, %#zx, is not memory of a GPU", (size_t)address));
}

static bool check_device(int device, pj_error *error) {
    int count;
    if (!pj_cuda_device_count(&count, error)) return false;
    return (device >= 0 && device < count && device < PJ_MOST_DEVICES) ||
           pj_fail(error, "there is no GPU %d: this process sees %d", device, count);
}

bool pj_cuda_architecture(int device, int *architecture, pj_error *error) {
    int major, minor;
    if (!check_device(device, error) || !CALL(cuDeviceGetAttribute, &major, DEVICE_MAJOR, device) ||
        !CALL(cuDeviceGetAttribute, &minor, DEVICE_MINOR, device))
        return false;
    *architecture = 10 * major + minor;
    return true;
}

bool pj_cuda_target(int device, char target[PJ_TARGET_BYTES], pj_error *error) {
    int number;
    if (!pj_cuda_open(error)) return false;
    if (is_hip)
        return check_device(device, error) &&
               pj_cuda_check(pj_hip_architecture(device, target, PJ_TARGET_BYTES),
                             "hipGetDeviceProperties", error);
    return pj_cuda_architecture(device, &number, error) &&
           snprintf(target, PJ_TARGET_BYTES, "sm_%d", number);
}

bool pj_cuda_model(int device, char model[PJ_MODEL_BYTES], pj_error *error) {
    return check_device(device, error) && CALL(cuDeviceGetName, model, PJ_MODEL_BYTES, device);
}

bool pj_cuda_multiprocessors(int device, int *count, pj_error *error) {
    return check_device(device, error) &&
           CALL(cuDeviceGetAttribute, count, DEVICE_MULTIPROCESSORS, device);
}

/* A reset destroys the context, and the same handle then comes back with a new number. */
static bool is_alive(void *context, unsigned long long id) {
    unsigned long long present;
    return driver.cuCtxGetId(context, &present) == 0 && present == id;
}

static bool refuse_after_reset(int device, pj_error *error) {
    return pj_fail(error,
                   "GPU %d has been reset, which destroyed the code and the arrays on it; "
                   "start a new process",
                   device);
}

bool pj_cuda_context(int device, void **context, pj_error *error) {
    if (!check_device(device, error)) return false;
    pthread_mutex_lock(&lock);
    bool retained =
        (*context = contexts[device].handle) || (CALL(cuDevicePrimaryCtxRetain, context, device) &&
                                                 CALL(cuCtxGetId, *context, &contexts[device].id));
    if (retained) contexts[device].handle = *context;
    pthread_mutex_unlock(&lock);
    return retained &&
           (is_alive(*context, contexts[device].id) || refuse_after_reset(device, error));
}

int pj_cuda_relax_capture(void) {
    int mode = CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void pj_cuda_restore_capture(int mode) { driver.cuThreadExchangeStreamCaptureMode(&mode); }

bool pj_cuda_load(pj_cuda_kernel *kernel, const void *cubin, const char *name, bool is_idle,
                  pj_error *error) {
    bool is_ptx = *(const char *)cubin != *ELFMAG;
    if (!pj_cuda_context(kernel->device, &kernel->context, error) ||
        !(is_ptx || pj_cuda_takes_cubins(error)) || !CALL(cuCtxPushCurrent_v2, kernel->context))
        return false;
    /* A kernel's first launch may come while a graph is being captured. */
    int mode = pj_cuda_relax_capture(), opt_in = 0, cluster_width = 0;
    void *popped;
    bool loaded =
        pj_cuda_check_load(driver.cuModuleLoadData(&kernel->module, cubin), "cuModuleLoadData",
                           error) &&
        CALL(cuModuleGetFunction, &kernel->function, kernel->module, name) &&
        CALL(cuFuncGetAttribute, &opt_in, FUNCTION_MAX_DYNAMIC_SHARED, kernel->function) &&
        pj_cuda_multiprocessors(kernel->device, &kernel->multiprocessors, error);
    if (loaded && is_idle) pj_reserve_stack(kernel->function);
    if (loaded && !is_hip)
        driver.cuFuncGetAttribute(&cluster_width, FUNCTION_CLUSTER_WIDTH, kernel->function);
    kernel->has_clusters = cluster_width;
    kernel->shared_opt_in = opt_in;
    pj_cuda_restore_capture(mode);
    driver.cuCtxPopCurrent_v2(&popped);
    return loaded;
}

static bool opt_in_to_shared(pj_cuda_kernel *kernel, int64_t bytes, pj_error *error) {
    int most, fixed;
    if (!CALL(cuDeviceGetAttribute, &most, DEVICE_SHARED_OPT_IN, kernel->device) ||
        !CALL(cuFuncGetAttribute, &fixed, FUNCTION_STATIC_SHARED, kernel->function))
        return false;
    if (fixed + bytes > most)
        return pj_fail(error, "a block needs %lld bytes of shared memory, and this GPU gives %d",
                       (long long)(fixed + bytes), most);
    pthread_mutex_lock(&lock);
    bool raised = bytes <= kernel->shared_opt_in ||
                  CALL(cuFuncSetAttribute, kernel->function, FUNCTION_MAX_DYNAMIC_SHARED, bytes);
    if (raised && bytes > kernel->shared_opt_in) kernel->shared_opt_in = bytes;
    pthread_mutex_unlock(&lock);
    return raised;
}

/* While a blocking stream is being captured, any use of the legacy stream ruins the capture. */
typedef enum { RUNNING, CAPTURED, UNUSABLE } stream_state;

static stream_state state_of(void *stream) {
    int status, result = driver.cuStreamIsCapturing(stream, &status);
    if (result) return result == ERROR_CAPTURE_IMPLICIT ? UNUSABLE : RUNNING;
    return status == CAPTURE_ACTIVE ? CAPTURED : RUNNING;
}

/* Makes `later` wait, on the GPU, for what is queued on `earlier`. A captured stream cannot be
   tied to one that runs: the graph is ordered by whoever launches it. */
static bool order(void *earlier, void *later, pj_error *error) {
    void *event;
    stream_state first = state_of(earlier), second = state_of(later);
    if ((first == CAPTURED) != (second == CAPTURED)) return true;
    if (first == UNUSABLE || second == UNUSABLE)
        return pj_fail(error, "it must be ordered with the legacy default stream, which cannot be "
                              "used while a blocking stream is being captured; capture a "
                              "non-blocking stream");
    if (!CALL(cuEventCreate, &event, EVENT_DISABLE_TIMING)) return false;
    bool ordered = CALL(cuEventRecord, event, earlier) && CALL(cuStreamWaitEvent, later, event, 0);
    driver.cuEventDestroy_v2(event);
    return ordered;
}

static void free_events(pj_cuda_sample *sample) {
    if (sample->start) driver.cuEventDestroy_v2(sample->start);
    if (sample->end) driver.cuEventDestroy_v2(sample->end);
    sample->start = sample->end = NULL;
}

void pj_cuda_sample_start(pj_cuda_sample *sample, void *stream) {
    int status, mode = pj_cuda_relax_capture();
    if (driver.cuStreamIsCapturing(stream, &status) || status ||
        driver.cuCtxGetCurrent(&sample->context) || driver.cuCtxGetId(NULL, &sample->context_id) ||
        driver.cuEventCreate(&sample->start, 0) || driver.cuEventCreate(&sample->end, 0) ||
        driver.cuEventRecord(sample->start, stream))
        free_events(sample);
    pj_cuda_restore_capture(mode);
}

void pj_cuda_sample_stop(pj_cuda_sample *sample, void *stream, bool launched) {
    if (sample->is_held && launched) return;
    if (sample->end && (!launched || driver.cuEventRecord(sample->end, stream)))
        free_events(sample);
    sample->is_over = true;
}

/* Events end with their context, and a forked child cannot reach them. */
static bool has_events(const pj_cuda_sample *sample) {
    return sample->end && usable && is_alive(sample->context, sample->context_id);
}

void pj_cuda_sample_drop(pj_cuda_sample *sample) {
    if (sample->is_over && has_events(sample)) free_events(sample);
}

bool pj_cuda_sample_read(pj_cuda_sample *sample, double *seconds) {
    *seconds = -1;
    if (!sample->is_over) return false;
    if (!has_events(sample)) return true;
    int mode = pj_cuda_relax_capture(), result = driver.cuEventQuery(sample->end);
    float milliseconds;
    if (!result && !driver.cuEventElapsedTime_v2(&milliseconds, sample->start, sample->end))
        *seconds = 1e-3 * milliseconds;
    if (result != ERROR_NOT_READY) free_events(sample);
    pj_cuda_restore_capture(mode);
    return result != ERROR_NOT_READY;
}

static pj_shape shape_for(const pj_cuda_kernel *kernel, const pj_shape *asked) {
    const pj_geometry *own = &kernel->geometry;
    pj_shape shape = {.shared_bytes = asked->shared_bytes + own->extra_shared_bytes};
    for (int axis = 0; axis < 3; axis++) {
        shape.grid[axis] = own->grid[axis] ?: asked->grid[axis];
        shape.block[axis] = own->block[axis] ?: asked->block[axis];
    }
    return shape;
}

int pj_cuda_launch_with(void *function, const pj_shape *shape, void *stream, void **arguments,
                        void **extra, pj_launch_attribute *attributes, unsigned count) {
    const int64_t *grid = shape->grid, *block = shape->block;
    pj_driver_config config = {{grid[0], grid[1], grid[2]},
                               {block[0], block[1], block[2]},
                               shape->shared_bytes,
                               stream,
                               attributes,
                               count};
    return launch_extended ? launch_extended(&config, function, arguments, extra) : -1;
}

static bool refuse_large_grid(const pj_cuda_kernel *kernel, const pj_shape *shape,
                              pj_error *error) {
    int each = 0, threads = shape->block[0] * shape->block[1] * shape->block[2];
    driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel->function, threads,
                                                       shape->shared_bytes);
    return pj_fail(error,
                   "it synchronizes its grid, so all blocks must run at once, and this GPU holds "
                   "%d of them",
                   each * kernel->multiprocessors);
}

static bool enqueue(pj_cuda_kernel *kernel, void *parameters, const pj_shape *shape, void *stream,
                    pj_error *error) {
    pj_shape own = shape_for(kernel, shape);
    const int64_t *grid = own.grid, *block = own.block, shared = own.shared_bytes;
    if (shared > kernel->shared_opt_in && !opt_in_to_shared(kernel, shared, error)) return false;
    if (is_hip && grid[0] * block[0] > UINT32_MAX)
        return pj_fail(error,
                       "an AMD GPU runs fewer than 2^32 threads along x; loop in the kernel");
    void *extra[] = {PARAMETER_BUFFER, parameters, PARAMETER_SIZE, &kernel->parameter_bytes, NULL};
    bool is_cooperative = kernel->geometry.is_cooperative;
    int result = stream != PJ_LEGACY_STREAM && state_of(stream) == CAPTURED
                     ? pj_capture_as_child(kernel->function, &own, is_cooperative, extra, stream)
                     : -1;
    if (result < 0 && (is_cooperative || kernel->geometry.overlaps)) {
        int id = is_cooperative ? PJ_ATTRIBUTE_COOPERATIVE : PJ_LAUNCH_OVERLAPS;
        result = pj_cuda_launch_with(kernel->function, &own, stream, NULL, extra,
                                     &(pj_launch_attribute){id, {1}}, 1);
    }
    if (result == ERROR_COOPERATIVE_TOO_LARGE) return refuse_large_grid(kernel, &own, error);
    if (result < 0 && !is_cooperative)
        result = driver.cuLaunchKernel(kernel->function, grid[0], grid[1], grid[2], block[0],
                                       block[1], block[2], shared, stream, NULL, extra);
    int most;
    if (result == ERROR_OUT_OF_RESOURCES &&
        driver.cuFuncGetAttribute(&most, FUNCTION_MAX_THREADS, kernel->function) == 0 &&
        block[0] * block[1] * block[2] > most)
        return pj_fail(error, "its registers allow blocks of %d threads at most", most);
    return pj_cuda_check(result, "cuLaunchKernel", error);
}

bool pj_cuda_enter(const pj_cuda_kernel *kernel, bool *pushed, pj_error *error) {
    void *current;
    if (!pj_cuda_open(error) || !CALL(cuCtxGetCurrent, &current)) return false;
    if (!is_alive(kernel->context, contexts[kernel->device].id))
        return refuse_after_reset(kernel->device, error);
    *pushed = current != kernel->context;
    return !*pushed || CALL(cuCtxPushCurrent_v2, kernel->context);
}

void pj_cuda_leave(bool pushed) {
    void *popped;
    if (pushed) driver.cuCtxPopCurrent_v2(&popped);
}

bool pj_cuda_launch(pj_cuda_kernel *kernel, void *parameters, const pj_shape *shape, void *stream,
                    void *const *others, int other_count, pj_cuda_sample *sample, pj_error *error) {
    bool pushed = false, fine = pj_cuda_enter(kernel, &pushed, error), entered = fine;
    for (int i = 0; fine && i < other_count; i++)
        fine = others[i] == stream || order(others[i], stream, error);
    if (sample && fine) pj_cuda_sample_start(sample, stream);
    fine = fine && enqueue(kernel, parameters, shape, stream, error);
    if (sample) pj_cuda_sample_stop(sample, stream, fine);
    for (int i = 0; fine && i < other_count; i++)
        fine = others[i] == stream || order(stream, others[i], error);
    pj_cuda_leave(entered && pushed);
    return fine;
}

pj_progress pj_cuda_await_idle(pj_backoff *backoff, int device, void *stream) {
    pj_error ignored;
    void *context;
    if (!pj_cuda_context(device, &context, &ignored) || driver.cuCtxPushCurrent_v2(context))
        return PJ_UNKNOWN;
    int mode = pj_cuda_relax_capture();
    pj_progress progress = state_of(stream) == RUNNING ? pj_await_context(backoff) : PJ_UNKNOWN;
    pj_cuda_restore_capture(mode);
    pj_cuda_leave(true);
    return progress;
}

static int ask_occupancy(int *blocks, void *kernel, int threads, size_t shared_bytes) {
    pj_cuda_kernel *asked = kernel;
    pj_error ignored;
    bool pushed;
    if (!pj_cuda_enter(asked, &pushed, &ignored)) return -1;
    if ((int64_t)shared_bytes > asked->shared_opt_in)
        opt_in_to_shared(asked, shared_bytes, &ignored);
    int result = driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, asked->function,
                                                                    threads, shared_bytes);
    pj_cuda_leave(pushed);
    return result;
}

int pj_cuda_blocks_that_fit(pj_cuda_kernel *kernel, const pj_shape *shape, int otherwise) {
    pj_shape own = shape_for(kernel, shape);
    return pj_blocks_that_fit(&kernel->occupancy, ask_occupancy, kernel,
                              own.block[0] * own.block[1] * own.block[2], own.shared_bytes,
                              otherwise);
}

bool pj_cuda_is_capturing(const pj_cuda_kernel *kernel, void *stream) {
    pj_error ignored;
    bool pushed;
    if (!pj_cuda_enter(kernel, &pushed, &ignored)) return false;
    bool active = state_of(stream) == CAPTURED;
    pj_cuda_leave(pushed);
    return active;
}
