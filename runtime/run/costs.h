/* Estimates the time that a GPU spends in one kernel, by timing ever fewer of its launches. */
#pragma once

#include <stdatomic.h>

#include "../devices/cuda.h"

typedef struct {
    _Atomic uint64_t launches, next; /* the latter is the one to time */
    _Atomic bool is_taken;           /* a thread is working on the rest */
    bool is_timing;
    pj_cuda_sample sample;
    uint64_t timed, priced; /* the launch of the sample, and the last that is in `seconds` */
    double seconds, latest;
} pj_cost;

/* Counts a launch. If this is true, the caller has the cost to itself until pj_cost_release. Racing
   threads may lose a count. */
static inline bool pj_cost_is_due(pj_cost *cost) {
    uint64_t launches = atomic_load_explicit(&cost->launches, memory_order_relaxed) + 1;
    atomic_store_explicit(&cost->launches, launches, memory_order_relaxed);
    return launches >= cost->next && !atomic_exchange(&cost->is_taken, true);
}

/* False while the GPU has not reached the end of the last launch that was timed. */
bool pj_cost_collect(pj_cost *cost);

/* Around the launch. The next to be timed is at most `interval` launches later. */
void pj_cost_start(pj_cost *cost, void *stream);
void pj_cost_release(pj_cost *cost, void *stream, bool launched, uint64_t interval);

double pj_cost_total(const pj_cost *cost);
