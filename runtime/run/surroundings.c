/* The other calls that bear on a launch: those that gpu/wrappers.c takes from CUDA's runtime. */
#include "../program/gpu/graphs.h"
#include "../program/gpu/issuing.h"
#include "hooks.h"
#include "meeting.h"

/* Or else the program's own wrappers have seen the call. */
static bool is_in_charge(void) { return pj_this && !pj_this->kernels.rows; }

static int note_change(int result, const void *handle, int preference) {
    if (!result) pj_note_attribute(handle, preference);
    return result;
}

PJ_HOOK(cuFuncSetAttribute, void *function, int attribute, int value) {
    return note_change(PJ_REAL(cuFuncSetAttribute)(function, attribute, value), function, -1);
}

PJ_HOOK(cuKernelSetAttribute, int attribute, int value, void *kernel, int device) {
    return note_change(PJ_REAL(cuKernelSetAttribute)(attribute, value, kernel, device), kernel, -1);
}

PJ_HOOK(cuFuncSetCacheConfig, void *function, int preference) {
    return note_change(PJ_REAL(cuFuncSetCacheConfig)(function, preference), function, preference);
}

PJ_HOOK(cuKernelSetCacheConfig, void *kernel, int preference, int device) {
    return note_change(PJ_REAL(cuKernelSetCacheConfig)(kernel, preference, device), kernel,
                       preference);
}

PJ_HOOK(cuDevicePrimaryCtxReset_v2, int device) {
    if (!is_in_charge()) return PJ_REAL(cuDevicePrimaryCtxReset_v2)(device);
    pj_tuned_keys_collect();
    return pj_note_reset(PJ_REAL(cuDevicePrimaryCtxReset_v2)(device));
}

static int note_instance(int result, void **runnable, void *graph) {
    if (!result && is_in_charge()) pj_graph_instantiated(*runnable, graph);
    return result;
}

PJ_HOOK(cuGraphInstantiateWithFlags, void **runnable, void *graph, unsigned long long flags) {
    return note_instance(PJ_REAL(cuGraphInstantiateWithFlags)(runnable, graph, flags), runnable,
                         graph);
}

PJ_HOOK(cuGraphExecUpdate_v2, void *runnable, void *graph, void *outcome) {
    int result = PJ_REAL(cuGraphExecUpdate_v2)(runnable, graph, outcome);
    if (!result && is_in_charge()) pj_graph_updated(runnable, graph);
    return result;
}

#define BEGIN_CAPTURE(name, ...)                                                                   \
    pj_load_gate *gate = is_in_charge() ? pj_enter_gate() : NULL;                                  \
    return pj_note_capture(gate, PJ_REAL(name)(__VA_ARGS__))

#define ALLOCATE(name, ...)                                                                        \
    int result = PJ_REAL(name)(__VA_ARGS__);                                                       \
    return pj_has_made_room(result) ? PJ_REAL(name)(__VA_ARGS__) : result

/* Each of these has a twin for per-thread default streams. */
#define WITH_STREAMS(end)                                                                          \
    PJ_HOOK(cuStreamBeginCapture_v2##end, void *stream, int mode) {                                \
        BEGIN_CAPTURE(cuStreamBeginCapture_v2##end, stream, mode);                                 \
    }                                                                                              \
    PJ_HOOK(cuStreamBeginCaptureToGraph##end, void *stream, void *graph, void *nodes, void *edges, \
            size_t count, int mode) {                                                              \
        BEGIN_CAPTURE(cuStreamBeginCaptureToGraph##end, stream, graph, nodes, edges, count, mode); \
    }                                                                                              \
    PJ_HOOK(cuStreamEndCapture##end, void *stream, void **graph) {                                 \
        int result = PJ_REAL(cuStreamEndCapture##end)(stream, graph);                              \
        return is_in_charge() ? pj_end_capture(result) : result;                                   \
    }                                                                                              \
    PJ_HOOK(cuGraphInstantiateWithParams##end, void **runnable, void *graph, void *options) {      \
        return note_instance(PJ_REAL(cuGraphInstantiateWithParams##end)(runnable, graph, options), \
                             runnable, graph);                                                     \
    }                                                                                              \
    PJ_HOOK(cuMemAllocAsync##end, uintptr_t *made, size_t size, void *stream) {                    \
        ALLOCATE(cuMemAllocAsync##end, made, size, stream);                                        \
    }

WITH_STREAMS()
WITH_STREAMS(_ptsz)

PJ_HOOK(cuMemAlloc_v2, uintptr_t *made, size_t size) { ALLOCATE(cuMemAlloc_v2, made, size); }

PJ_HOOK(cuMemAllocPitch_v2, uintptr_t *made, size_t *pitch, size_t width, size_t height,
        unsigned element) {
    ALLOCATE(cuMemAllocPitch_v2, made, pitch, width, height, element);
}

PJ_HOOK(cuMemCreate, void *made, size_t size, const void *properties, unsigned long long flags) {
    ALLOCATE(cuMemCreate, made, size, properties, flags);
}

PJ_HOOK(cuMemGetInfo_v2, size_t *free, size_t *total) {
    pj_return_copies();
    return PJ_REAL(cuMemGetInfo_v2)(free, total);
}
