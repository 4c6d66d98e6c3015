/* The state of the process. Each executable and shared library has its own copy of this library,
   and all copies work on one pj_process. It points to no code and is never freed, so any of them
   can be unloaded, and calls made after exit has begun still work. */
#pragma once

#include <pthread.h>

#include <proteus/runtime.h>

#include "../../engine/stats/counters.h"
#include "../../engine/settings.h"
#include "../../engine/workers.h"
#include "../../support/table.h"
#include "load_gate.h"

typedef struct {
    /* What cached calls read without the lock. */
    _Atomic bool specializing;
    _Atomic unsigned device_resets, settings_epoch;
    pj_table kernels;    /* a stub's address or a generic kernel's handle -> pj_kernel */
    pj_table placements; /* a generic kernel's function -> a pj_placement of it */
    pj_load_gate gate;
    pj_table workspaces; /* by context; under the lock */

    /* It is held only briefly, and never around a compile, a load or a call of the dynamic linker,
       whose own lock a constructor's thread holds while it calls us. */
    pthread_mutex_t lock;
    pthread_cond_t changed;

    pj_settings settings;
    bool disabled;
    char ticket[sizeof(proteus_ticket)]; /* to the hub of an MPI job; empty if there is none */
    int copies;
    pj_table host_sites, binaries, warnings, toolchains;
    const struct pj_links *_Atomic links; /* in force; also read without the lock */
    const struct pj_links *newest_links;
    pj_workers workers;
    struct pj_tuned_key *oldest_tuned, *newest_tuned;
    int compiling, orders; /* the latter are for the background, and may be waiting their turn */
    pj_stats stats;
    proteus_listener listener;
    void *listener_data;
    double birth;
} pj_process;

/* It is set once this copy has taken the lock for the first time. */
extern __attribute__((visibility("hidden"))) pj_process *pj_this;

/* Only runtime/run defines these. That library enters many processes that never use CUDA, and sums
   up at the end in place of warning about each kernel. */
extern __attribute__((weak, visibility("hidden"))) const bool pj_is_preloaded;
__attribute__((weak, visibility("hidden"))) void pj_sum_up(void);

void pj_lock(void);
void pj_unlock(void);

/* A function's counters, which are never freed. Null if memory ran out. */
pj_counters *pj_counters_named(pj_bytes name);

/* These concern every part of the library, so lifecycle.c and stats.c define them. */
void pj_on_fork_in_child(void);
void pj_on_unload(void);        /* of this copy, which exit does too */
void pj_stats_write_file(void); /* the caller holds the lock */

/* Waits for a change, with the lock held once. False if it is past this time of pj_clock. */
bool pj_wait_until(double deadline);

/* Keeps our work from changing the program's errno, raising its floating-point exceptions, or
   acting on a thread's cancellation. */
typedef struct {
    int error_number, cancel_state;
    uint64_t exceptions; /* their traps and flags */
} pj_caller;

pj_caller pj_enter(void);
void pj_leave(pj_caller caller);
