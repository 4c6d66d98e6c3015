/* What the linker's --wrap puts in place of CUDA's and HIP's functions. The build makes the list
   of them from the lines here that start with WRAP.

   A specialization has its kernel's signature, so it is launched by the same function with the same
   arguments, and errors, streams and graphs behave as they did. */
#include "../../devices/cuda.h"
#include "graphs.h"
#include "launch.h"
#include "serving.h"
#include "../process/process.h"

/* Weak, so that a program links with a runtime that lacks a function which it does not use. */
#define WRAP(name, ...)                                                                            \
    __attribute__((weak, visibility("default"))) int __real_##name(__VA_ARGS__);                   \
    int __wrap_##name(__VA_ARGS__)

#define LAUNCH_PARAMETERS                                                                          \
    const void *function, pj_dim3 grid, pj_dim3 block, void **arguments, size_t shared, void *stream

typedef int launcher(LAUNCH_PARAMETERS);
typedef int extended_launcher(const pj_launch_config *, const void *, void **);

/* One of the two kinds of launch function, with all its arguments but the kernel. */
typedef struct {
    launcher *plain;
    extended_launcher *extended;
    const pj_launch_config *config;
    void **arguments;
} call;

static inline pj_load_gate *enter_gate(void) {
    pj_load_gate *gate = pj_this ? &pj_this->gate : NULL;
    if (gate) pj_gate_enter(gate);
    return gate;
}

static inline int leave_gate(pj_load_gate *gate, int result) {
    if (gate) pj_gate_leave(gate);
    return result;
}

static inline int issue(call launch, const void *function) {
    const pj_launch_config *c = launch.config;
    pj_load_gate *gate = enter_gate();
    if (launch.extended) return leave_gate(gate, launch.extended(c, function, launch.arguments));
    return leave_gate(gate, launch.plain(function, c->grid, c->block, launch.arguments,
                                         c->shared_bytes, c->stream));
}

static int issue_overlapping(void *function, pj_launch_config config, void *stream,
                             void **arguments) {
    config.stream = stream;
    config.attributes = &(pj_launch_attribute){PJ_LAUNCH_OVERLAPS, {1}};
    config.attribute_count = 1;
    pj_load_gate *gate = enter_gate();
    return leave_gate(gate, pj_launch_directly(function, &config, arguments));
}

/* If a specialization is refused, the generic kernel decides what the program sees. */
static inline __attribute__((always_inline)) int run(pj_kernel *kernel, const void *function,
                                                     call generic, call special,
                                                     pj_launch_kind kind, void *default_stream) {
    pj_launch_config config = *generic.config, own = config;
    special.config = &own;
    if (!config.stream) config.stream = default_stream;
    pj_choice choice = pj_launch_choose(kernel, &config, kind, generic.arguments, &own);
    int refusal = 0, result = 0;
    if (choice.overlaps)
        refusal = issue_overlapping(choice.function, own, config.stream, generic.arguments);
    else if (choice.handle) refusal = issue(special, choice.handle);
    if (refusal && !choice.overlaps && !pj_cuda_is_hip()) cudaGetLastError();
    if (refusal || !choice.handle) result = issue(generic, function);
    if (choice.sample) pj_cuda_sample_stop(choice.sample, config.stream, !result);
    if (choice.is_counted_later) return result;
    pj_launch_finish(kernel, refusal ? NULL : choice.counters, refusal ? PJ_FALLBACK : choice.event,
                     result ? 0 : refusal);
    return result;
}

static inline __attribute__((always_inline)) int launch(launcher *generic, launcher *special,
                                                        pj_launch_kind kind, void *default_stream,
                                                        LAUNCH_PARAMETERS) {
    pj_kernel *kernel = pj_kernel_at(function);
    pj_launch_config config = {grid, block, shared, stream, NULL, 0};
    if (!kernel) return issue((call){generic, NULL, &config, arguments}, function);
    return run(kernel, function, (call){generic, NULL, &config, arguments},
               (call){special, NULL, &config, arguments}, kind, default_stream);
}

#define LAUNCH(generic, special, kind, default_stream)                                             \
    launch(__real_##generic, __real_##special, kind, default_stream, function, grid, block,        \
           arguments, shared, stream)

WRAP(cudaLaunchKernel, LAUNCH_PARAMETERS) {
    return LAUNCH(cudaLaunchKernel, cudaLaunchKernel, PJ_PLAIN_LAUNCH, PJ_LEGACY_STREAM);
}

WRAP(cudaLaunchKernel_ptsz, LAUNCH_PARAMETERS) {
    return LAUNCH(cudaLaunchKernel_ptsz, cudaLaunchKernel_ptsz, PJ_PLAIN_LAUNCH,
                  PJ_PER_THREAD_STREAM);
}

/* nvcc's stubs call these two. Only the public function is documented to take a library's kernel.
 */
WRAP(__cudaLaunchKernel, LAUNCH_PARAMETERS) {
    return LAUNCH(__cudaLaunchKernel, cudaLaunchKernel, PJ_PLAIN_LAUNCH, PJ_LEGACY_STREAM);
}

WRAP(__cudaLaunchKernel_ptsz, LAUNCH_PARAMETERS) {
    return LAUNCH(__cudaLaunchKernel_ptsz, cudaLaunchKernel_ptsz, PJ_PLAIN_LAUNCH,
                  PJ_PER_THREAD_STREAM);
}

WRAP(cudaLaunchCooperativeKernel, LAUNCH_PARAMETERS) {
    return LAUNCH(cudaLaunchCooperativeKernel, cudaLaunchCooperativeKernel, PJ_COOPERATIVE_LAUNCH,
                  PJ_LEGACY_STREAM);
}

WRAP(cudaLaunchCooperativeKernel_ptsz, LAUNCH_PARAMETERS) {
    return LAUNCH(cudaLaunchCooperativeKernel_ptsz, cudaLaunchCooperativeKernel_ptsz,
                  PJ_COOPERATIVE_LAUNCH, PJ_PER_THREAD_STREAM);
}

/* HIP takes a module's kernel through another function than the program's own. */
static int launch_from_module(LAUNCH_PARAMETERS) {
    return pj_driver.launch(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared,
                            stream, arguments, NULL);
}

static int launch_from_module_per_thread(LAUNCH_PARAMETERS) {
    return launch_from_module(function, grid, block, arguments, shared,
                              stream ?: PJ_PER_THREAD_STREAM);
}

WRAP(hipLaunchKernel, LAUNCH_PARAMETERS) {
    return launch(__real_hipLaunchKernel, launch_from_module, PJ_PLAIN_LAUNCH, PJ_LEGACY_STREAM,
                  function, grid, block, arguments, shared, stream);
}

WRAP(hipLaunchKernel_spt, LAUNCH_PARAMETERS) {
    return launch(__real_hipLaunchKernel_spt, launch_from_module_per_thread, PJ_PLAIN_LAUNCH,
                  PJ_PER_THREAD_STREAM, function, grid, block, arguments, shared, stream);
}

static int launch_extended(extended_launcher *real, void *default_stream,
                           const pj_launch_config *config, const void *function, void **arguments) {
    pj_kernel *kernel = config ? pj_kernel_at(function) : NULL;
    call both = {NULL, real, config, arguments};
    if (!kernel) return issue(both, function);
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
    int result = real();
    if (pj_this) pj_this->device_resets++;
    return result;
}

WRAP(cudaDeviceReset, void) { return reset(__real_cudaDeviceReset); }

WRAP(hipDeviceReset, void) { return reset(__real_hipDeviceReset); }

static int note_capture(pj_load_gate *gate, int result) {
    if (gate && result == 0) gate->captures++;
    return leave_gate(gate, result);
}

#define BEGIN_CAPTURE(name, ...)                                                                   \
    pj_load_gate *gate = enter_gate();                                                             \
    return note_capture(gate, __real_##name(__VA_ARGS__))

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

/* A capture that was invalidated ends too, with that error. */
static int end_capture(int result) {
    if (pj_this && (result == 0 || result == PJ_ERROR_CAPTURE_INVALIDATED ||
                    result == PJ_ERROR_CAPTURE_UNJOINED))
        for (int n = pj_this->gate.captures; n > 0;)
            if (atomic_compare_exchange_weak(&pj_this->gate.captures, &n, n - 1)) break;
    return result;
}

WRAP(cudaStreamEndCapture, void *stream, void **graph) {
    return end_capture(__real_cudaStreamEndCapture(stream, graph));
}

WRAP(cudaStreamEndCapture_ptsz, void *stream, void **graph) {
    return end_capture(__real_cudaStreamEndCapture_ptsz(stream, graph));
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
