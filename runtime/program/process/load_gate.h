/* Keeps the program's threads from queuing kernels between the moment at which the GPU is seen idle
   and the end of a load. runtime/devices/idle.h says why. */
#pragma once

#include <errno.h>
#include <stdatomic.h>
#include <time.h>

#include "../../devices/idle.h"

typedef struct {
    _Atomic int passing; /* threads that are launching, or beginning a capture */
    _Atomic bool is_closed;
    _Atomic int captures; /* that the program has begun and not ended */
    pj_backoff backoff;
} pj_load_gate;

static inline void pj_gate_wait(const pj_load_gate *gate) {
    while (gate->is_closed) nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
}

static inline void pj_gate_leave(pj_load_gate *gate) { gate->passing--; }

static inline void pj_gate_enter(pj_load_gate *gate) {
    for (gate->passing++; __builtin_expect(gate->is_closed, 0); gate->passing++) {
        pj_gate_leave(gate);
        int before = errno;
        pj_gate_wait(gate);
        errno = before;
    }
}

static inline void pj_gate_close(pj_load_gate *gate) {
    while (atomic_exchange(&gate->is_closed, true)) pj_gate_wait(gate);
}

static inline void pj_gate_open(pj_load_gate *gate) { gate->is_closed = false; }
