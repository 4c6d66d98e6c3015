/* What is the same however a program's calls of CUDA reach us: by the linker's --wrap (wrappers.c),
   or through a preloaded library (runtime/run). */
#pragma once

#include "../process/process.h"
#include "launch.h"
#include "serving.h"

#define PJ_LAUNCH_PARAMETERS                                                                       \
    const void *function, pj_dim3 grid, pj_dim3 block, void **arguments, size_t shared, void *stream

typedef int pj_launcher(PJ_LAUNCH_PARAMETERS);
typedef int pj_extended_launcher(const pj_launch_config *, const void *, void **);

/* One of the two kinds of launch function, with all its arguments but the kernel. */
typedef struct {
    pj_launcher *plain;
    pj_extended_launcher *extended;
    const pj_launch_config *config;
    void **arguments;
} pj_call;

static inline pj_load_gate *pj_enter_gate(void) {
    pj_load_gate *gate = pj_this ? &pj_this->gate : NULL;
    if (gate) pj_gate_enter(gate);
    return gate;
}

static inline int pj_leave_gate(pj_load_gate *gate, int result) {
    if (gate) pj_gate_leave(gate);
    return result;
}

static inline int pj_issue(pj_call launch, const void *function) {
    const pj_launch_config *c = launch.config;
    pj_load_gate *gate = pj_enter_gate();
    if (launch.extended) return pj_leave_gate(gate, launch.extended(c, function, launch.arguments));
    return pj_leave_gate(gate, launch.plain(function, c->grid, c->block, launch.arguments,
                                            c->shared_bytes, c->stream));
}

static inline int pj_issue_overlapping(void *function, pj_call launch, void *stream) {
    pj_launch_config config = *launch.config;
    config.stream = stream;
    config.attributes = &(pj_launch_attribute){PJ_LAUNCH_OVERLAPS, {1}};
    config.attribute_count = 1;
    pj_load_gate *gate = pj_enter_gate();
    return pj_leave_gate(gate, pj_launch_directly(function, &config, launch.arguments));
}

/* If a specialization is refused, the generic kernel decides what the program sees. `stream` is
   spelled out, and `clear_error` may be null. */
static inline __attribute__((always_inline)) int
pj_issue_choice(pj_kernel *kernel, const pj_choice *choice, const void *function, pj_call generic,
                pj_call special, void *stream, int (*clear_error)(void)) {
    int refusal = 0, result = 0;
    if (choice->overlaps) refusal = pj_issue_overlapping(choice->function, special, stream);
    else if (choice->handle) refusal = pj_issue(special, choice->handle);
    if (refusal && !choice->overlaps && clear_error && !pj_cuda_is_hip()) clear_error();
    if (refusal || !choice->handle) result = pj_issue(generic, function);
    if (choice->sample) pj_cuda_sample_stop(choice->sample, stream, !result);
    if (choice->is_counted_later) return result;
    pj_launch_finish(kernel, refusal ? NULL : choice->counters,
                     refusal ? PJ_FALLBACK : choice->event, result ? 0 : refusal);
    return result;
}

/* These take the result of a call, and return it. */

static inline int pj_note_capture(pj_load_gate *gate, int result) {
    if (gate && result == 0) gate->captures++;
    return pj_leave_gate(gate, result);
}

/* A capture that was invalidated ends too, with that error. */
static inline int pj_end_capture(int result) {
    if (pj_this && (result == 0 || result == PJ_ERROR_CAPTURE_INVALIDATED ||
                    result == PJ_ERROR_CAPTURE_UNJOINED))
        for (int n = pj_this->gate.captures; n > 0;)
            if (atomic_compare_exchange_weak(&pj_this->gate.captures, &n, n - 1)) break;
    return result;
}

static inline int pj_note_reset(int result) {
    if (pj_this) pj_this->device_resets++;
    return result;
}

/* Whether an allocation that ended so is worth another try. */
static inline bool pj_has_made_room(int result) {
    return result == PJ_ERROR_OUT_OF_MEMORY && pj_return_copies();
}
