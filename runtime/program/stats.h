/* The counts behind proteus_stats and PROTEUS_STATS, by the name of a function. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

#include "../engine/ranking.h"
#include "../support/msgpack.h"

/* Each launch is one of the first two, or a fallback. */
typedef enum {
    PJ_MEMORY_HIT,
    PJ_OTHER_LAUNCH, /* a specialization's first, or one with specializing off */
    PJ_COMPILE,
    PJ_DISK_HIT,
    PJ_COMPILE_NANOSECONDS,
    PJ_FALLBACKS, /* one for each pj_reason */
    PJ_FALLBACK = PJ_FALLBACKS + PJ_WHY_UNSUITABLE,
    PJ_EVENTS = PJ_FALLBACKS + PJ_REASONS
} pj_event;

static inline pj_event pj_fallback_for(pj_reason reason) { return PJ_FALLBACKS + (int)reason; }

/* Cache lines that one thread alone writes, so that counting needs no locked instruction. */
typedef struct {
    _Alignas(64) _Atomic uintptr_t thread;
    _Atomic uint64_t counts[PJ_EVENTS];
} pj_seat;

/* Of a function, or of one of its specializations. A launch is counted in only one of them. */
typedef struct pj_counters {
    char *name;
    struct pj_counters *newer;
    struct pj_profile *oldest_profile;
    uint64_t dropped_profiles;
    uint64_t at_reset[PJ_EVENTS];
    size_t seat_count; /* a power of two */
    pj_seat crowd;     /* for the threads that find no seat */
    pj_seat seats[];
} pj_counters;

/* Null if memory ran out. */
pj_counters *pj_counters_named(pj_bytes name);
pj_counters *pj_counters_under(const pj_counters *function);

/* Since the last reset. The caller holds the lock. */
uint64_t pj_counted(const pj_counters *counters, pj_event event);
void pj_counters_reset(pj_counters *counters);

/* A sum in which NaN stands for nothing known. */
static inline double pj_add_known(double sum, double term) {
    return __builtin_isnan(sum) ? term : __builtin_isnan(term) ? sum : sum + term;
}

void pj_count_slowly(pj_counters *counters, pj_event event, uint64_t amount);

static inline pj_seat *pj_seat_near(pj_counters *counters, uintptr_t thread, size_t step) {
    size_t first = thread * UINT64_C(0x9E3779B97F4A7C15) >> 48;
    return &counters->seats[(first + step) & (counters->seat_count - 1)];
}

static inline void pj_count_at(pj_seat *seat, pj_event event, uint64_t amount) {
    uint64_t before = atomic_load_explicit(&seat->counts[event], memory_order_relaxed);
    atomic_store_explicit(&seat->counts[event], before + amount, memory_order_relaxed);
}

static inline void pj_count(pj_counters *counters, pj_event event, uint64_t amount) {
    uintptr_t self = pthread_self();
    pj_seat *seat = pj_seat_near(counters, self, 0);
    if (__builtin_expect(seat->thread == self, 1)) pj_count_at(seat, event, amount);
    else pj_count_slowly(counters, event, amount);
}

/* The caller holds the lock. */
void pj_stats_write_file(void);
