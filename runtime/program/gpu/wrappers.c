/* What the linker's --wrap puts in place of CUDA's and HIP's functions. The build makes the list
   of them from the lines here that start with WRAP.

   A specialization has its kernel's signature, so it is launched by the same function with the same
   arguments, and errors, streams and graphs behave as they did. */
#include "../../devices/cuda.h"
#include "graphs.h"
#include "launch.h"
#include "issuing.h"
#include "../process/process.h"

/* Weak, so that a program links with a runtime that lacks a function which it does not use. */
#define WRAP(name, ...)                                                                            \
    __attribute__((weak, visibility("default"))) int __real_##name(__VA_ARGS__);                   \
    int __wrap_##name(__VA_ARGS__)

static inline int run(pj_kernel *kernel, const void *function, pj_call generic, pj_call special,
                      pj_launch_kind kind, void *default_stream) {
    pj_launch_config config = *generic.config, own = config;
    if (!config.stream) config.stream = default_stream;
    pj_choice choice = pj_launch_choose(kernel, &config, kind, generic.arguments, &own);
    special.config = &own;
    return pj_issue_choice(kernel, &choice, function, generic, special, config.stream,
                           cudaGetLastError);
}

static inline __attribute__((always_inline)) int launch(pj_launcher *generic, pj_launcher *special,
                                                        pj_launch_kind kind, void *default_stream,
                                                        PJ_LAUNCH_PARAMETERS) {
    pj_kernel *kernel = pj_kernel_at(function);
    pj_launch_config config = {grid, block, shared, stream, NULL, 0};
    if (!kernel) return pj_issue((pj_call){generic, NULL, &config, arguments}, function);
    return run(kernel, function, (pj_call){generic, NULL, &config, arguments},
               (pj_call){special, NULL, &config, arguments}, kind, default_stream);
}

#define LAUNCH(generic, special, kind, default_stream)                                             \
    launch(__real_##generic, __real_##special, kind, default_stream, function, grid, block,        \
           arguments, shared, stream)

WRAP(cudaLaunchKernel, PJ_LAUNCH_PARAMETERS) {
    return LAUNCH(cudaLaunchKernel, cudaLaunchKernel, PJ_PLAIN_LAUNCH, PJ_LEGACY_STREAM);
}

WRAP(cudaLaunchKernel_ptsz, PJ_LAUNCH_PARAMETERS) {
    return LAUNCH(cudaLaunchKernel_ptsz, cudaLaunchKernel_ptsz, PJ_PLAIN_LAUNCH,
                  PJ_PER_THREAD_STREAM);
}

/* nvcc's stubs call these two. Only the public function is documented to take a library's kernel.
 */
WRAP(__cudaLaunchKernel, PJ_LAUNCH_PARAMETERS) {
    return LAUNCH(__cudaLaunchKernel, cudaLaunchKernel, PJ_PLAIN_LAUNCH, PJ_LEGACY_STREAM);
}

WRAP(__cudaLaunchKernel_ptsz, PJ_LAUNCH_PARAMETERS) {
    return LAUNCH(__cudaLaunchKernel_ptsz, cudaLaunchKernel_ptsz, PJ_PLAIN_LAUNCH,
                  PJ_PER_THREAD_STREAM);
}

WRAP(cudaLaunchCooperativeKernel, PJ_LAUNCH_PARAMETERS) {
    return LAUNCH(cudaLaunchCooperativeKernel, cudaLaunchCooperativeKernel, PJ_COOPERATIVE_LAUNCH,
                  PJ_LEGACY_STREAM);
}

WRAP(cudaLaunchCooperativeKernel_ptsz, PJ_LAUNCH_PARAMETERS) {
    return LAUNCH(cudaLaunchCooperativeKernel_ptsz, cudaLaunchCooperativeKernel_ptsz,
                  PJ_COOPERATIVE_LAUNCH, PJ_PER_THREAD_STREAM);
}

/* HIP takes a module's kernel through another function than the program's own. */
static int launch_from_module(PJ_LAUNCH_PARAMETERS) {
    return pj_driver.launch(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared,
                            stream, arguments, NULL);
}

static int launch_from_module_per_thread(PJ_LAUNCH_PARAMETERS) {
    return launch_from_module(function, grid, block, arguments, shared,
                              stream ?: PJ_PER_THREAD_STREAM);
}

WRAP(hipLaunchKernel, PJ_LAUNCH_PARAMETERS) {
    return launch(__real_hipLaunchKernel, launch_from_module, PJ_PLAIN_LAUNCH, PJ_LEGACY_STREAM,
                  function, grid, block, arguments, shared, stream);
}

WRAP(hipLaunchKernel_spt, PJ_LAUNCH_PARAMETERS) {
    return launch(__real_hipLaunchKernel_spt, launch_from_module_per_thread, PJ_PLAIN_LAUNCH,
                  PJ_PER_THREAD_STREAM, function, grid, block, arguments, shared, stream);
}

static int launch_extended(pj_extended_launcher *real, void *default_stream,
                           const pj_launch_config *config, const void *function, void **arguments) {
    pj_kernel *kernel = config ? pj_kernel_at(function) : NULL;
    pj_call both = {NULL, real, config, arguments};
    if (!kernel) return pj_issue(both, function);
    return run(kernel, function, both, both, pj_launch_kind_of(config), default_stream);
}

WRAP(cudaLaunchKernelExC, const pj_launch_config *config, const void *function, void **arguments) {
    return launch_extended(__real_cudaLaunchKernelExC, PJ_LEGACY_STREAM, config, function,
                           arguments);
}

WRAP(cudaLaunchKernelExC_ptsz, const pj_launch_config *config, const void *function,
     void **arguments) {
    return launch_extended(__real_cudaLaunchKernelExC_ptsz, PJ_PER_THREAD_STREAM, config, function,
                           arguments);
}

static int note_handle(int result, const void **handle, const void *stub) {
    if (result == 0) pj_kernel_alias(*handle, stub);
    return result;
}

WRAP(__cudaGetKernel, const void **handle, const void *stub) {
    return note_handle(__real___cudaGetKernel(handle, stub), handle, stub);
}

WRAP(cudaGetKernel, const void **handle, const void *stub) {
    return note_handle(__real_cudaGetKernel(handle, stub), handle, stub);
}

static int note_change(int result, const void *function) {
    pj_kernel *kernel = result == 0 ? pj_kernel_at(function) : NULL;
    if (kernel) kernel->attribute_changes++;
    return result;
}

WRAP(cudaFuncSetAttribute, const void *function, int attribute, int value) {
    return note_change(__real_cudaFuncSetAttribute(function, attribute, value), function);
}

WRAP(cudaKernelSetAttributeForDevice, const void *handle, int attribute, int value, int device) {
    return note_change(__real_cudaKernelSetAttributeForDevice(handle, attribute, value, device),
                       handle);
}

/* This one cannot be read back. */
WRAP(cudaFuncSetCacheConfig, const void *function, int preference) {
    int result = __real_cudaFuncSetCacheConfig(function, preference);
    pj_kernel *kernel = result == 0 ? pj_kernel_at(function) : NULL;
    if (kernel) kernel->cache_preference = preference;
    return note_change(result, function);
}

static int reset(int (*real)(void)) {
    pj_tuned_keys_collect();
    return pj_note_reset(real());
}

WRAP(cudaDeviceReset, void) { return reset(__real_cudaDeviceReset); }

WRAP(hipDeviceReset, void) { return reset(__real_hipDeviceReset); }

#define BEGIN_CAPTURE(name, ...)                                                                   \
    pj_load_gate *gate = pj_enter_gate();                                                          \
    return pj_note_capture(gate, __real_##name(__VA_ARGS__))

WRAP(cudaStreamBeginCapture, void *stream, int mode) {
    BEGIN_CAPTURE(cudaStreamBeginCapture, stream, mode);
}

WRAP(cudaStreamBeginCapture_ptsz, void *stream, int mode) {
    BEGIN_CAPTURE(cudaStreamBeginCapture_ptsz, stream, mode);
}

#define CAPTURE_PARAMETERS                                                                         \
    void *stream, void *graph, void *nodes, void *edges, size_t count, int mode

WRAP(cudaStreamBeginCaptureToGraph, CAPTURE_PARAMETERS) {
    BEGIN_CAPTURE(cudaStreamBeginCaptureToGraph, stream, graph, nodes, edges, count, mode);
}

WRAP(cudaStreamBeginCaptureToGraph_ptsz, CAPTURE_PARAMETERS) {
    BEGIN_CAPTURE(cudaStreamBeginCaptureToGraph_ptsz, stream, graph, nodes, edges, count, mode);
}

WRAP(cudaStreamEndCapture, void *stream, void **graph) {
    return pj_end_capture(__real_cudaStreamEndCapture(stream, graph));
}

WRAP(cudaStreamEndCapture_ptsz, void *stream, void **graph) {
    return pj_end_capture(__real_cudaStreamEndCapture_ptsz(stream, graph));
}

static int note_instance(int result, void **runnable, void *graph) {
    if (result == 0) pj_graph_instantiated(*runnable, graph);
    return result;
}

WRAP(cudaGraphInstantiate, void **runnable, void *graph, unsigned long long flags) {
    return note_instance(__real_cudaGraphInstantiate(runnable, graph, flags), runnable, graph);
}

WRAP(cudaGraphInstantiateWithFlags, void **runnable, void *graph, unsigned long long flags) {
    return note_instance(__real_cudaGraphInstantiateWithFlags(runnable, graph, flags), runnable,
                         graph);
}

WRAP(cudaGraphInstantiateWithParams, void **runnable, void *graph, void *options) {
    return note_instance(__real_cudaGraphInstantiateWithParams(runnable, graph, options), runnable,
                         graph);
}

WRAP(cudaGraphInstantiateWithParams_ptsz, void **runnable, void *graph, void *options) {
    return note_instance(__real_cudaGraphInstantiateWithParams_ptsz(runnable, graph, options),
                         runnable, graph);
}

WRAP(cudaGraphExecUpdate, void *runnable, void *graph, void *outcome) {
    int result = __real_cudaGraphExecUpdate(runnable, graph, outcome);
    if (result == 0) pj_graph_updated(runnable, graph);
    return result;
}

/* The failure of a first attempt is not the program's to see. */
#define ALLOCATE(name, ...)                                                                        \
    int pending = cudaPeekAtLastError(), result = __real_##name(__VA_ARGS__);                      \
    if (!pj_has_made_room(result)) return result;                                                  \
    if (!pending) cudaGetLastError();                                                              \
    return __real_##name(__VA_ARGS__)

WRAP(cudaMalloc, void **made, size_t size) { ALLOCATE(cudaMalloc, made, size); }

WRAP(cudaMallocPitch, void **made, size_t *pitch, size_t width, size_t height) {
    ALLOCATE(cudaMallocPitch, made, pitch, width, height);
}

WRAP(cudaMallocAsync, void **made, size_t size, void *stream) {
    ALLOCATE(cudaMallocAsync, made, size, stream);
}

WRAP(cudaMallocAsync_ptsz, void **made, size_t size, void *stream) {
    ALLOCATE(cudaMallocAsync_ptsz, made, size, stream);
}

/* A program may size its work by the answer. */
WRAP(cudaMemGetInfo, size_t *free, size_t *total) {
    pj_return_copies();
    return __real_cudaMemGetInfo(free, total);
}
