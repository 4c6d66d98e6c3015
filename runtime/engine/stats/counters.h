/* The counters of launches and compiles, by the name of a kernel. Every function of the stats may
   be called with or without their lock. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/queue.h>

#include "../../support/msgpack.h"
#include "../autotuner/ranking.h"

/* Each launch is one of the first two, or a fallback. */
typedef enum {
    PJ_MEMORY_HIT,
    PJ_OTHER_LAUNCH, /* a specialization's first, or one with specializing off */
    PJ_COMPILE,
    PJ_DISK_HIT,
    PJ_COMPILE_NANOSECONDS,
    PJ_CACHED_FALLBACK, /* a fallback whose generic code came from the memory cache */
    PJ_FALLBACKS,       /* one for each pj_reason */
    PJ_FALLBACK = PJ_FALLBACKS + PJ_WHY_UNSUITABLE,
    PJ_EVENTS = PJ_FALLBACKS + PJ_REASONS
} pj_event;

extern const char *const pj_reason_names[PJ_REASONS];

static inline pj_event pj_fallback_for(pj_reason reason) { return PJ_FALLBACKS + (int)reason; }

/* Cache lines that one thread alone writes, so that counting needs no locked instruction. */
typedef struct {
    _Alignas(64) _Atomic uintptr_t thread;
    _Atomic uint64_t counts[PJ_EVENTS];
} pj_shard;

/* Of all kernels of one name, or of one specialization. A launch is counted in only one of them. */
typedef struct pj_counters {
    char *name;
    struct pj_stats *stats;

    /* Only a kernel's counters use these. */
    TAILQ_ENTRY(pj_counters) link;
    TAILQ_HEAD(, pj_profile) profiles;
    size_t holders;
    double front_end_seconds; /* not yet charged to a specialization; NaN without a front end */
    struct pj_argument *arguments;
    char language[8]; /* in which advice on them is spelled; empty until they are observed */

    uint64_t at_reset[PJ_EVENTS];
    size_t shard_count; /* a power of two */
    pj_shard shared;    /* for the threads that find no shard */
    pj_shard shards[];
} pj_counters;

enum { PJ_MOST_PROFILES = 1024, PJ_MOST_EVENTS = 2048 };

/* All that one runtime has counted. It points to no code, so that libraries can share it. */
typedef struct pj_stats {
    pthread_mutex_t *lock; /* a recursive one; null if no two threads ever call at once */
    int pid;               /* a fork's child leaves the files to this process */
    double birth, started; /* by pj_clock, and since 1970 */
    size_t shard_count;

    TAILQ_HEAD(, pj_counters) kernels;
    void *kernels_by_name; /* a tree of tsearch */
    size_t unheld_kernels;

    TAILQ_HEAD(, pj_profile) listed; /* the latest profiles */
    size_t listed_count, dropped_profiles;

    /* Events are numbered from 0, and the latest are kept. */
    uint64_t event_count, events_at_reset, events_taken;
    struct pj_timeline_event *events[PJ_MOST_EVENTS];
} pj_stats;

/* `stats` is all zeros. */
void pj_stats_start(pj_stats *stats, pthread_mutex_t *lock);

static inline void pj_stats_lock(pj_stats *stats) {
    if (stats->lock) pthread_mutex_lock(stats->lock);
}

static inline void pj_stats_unlock(pj_stats *stats) {
    if (stats->lock) pthread_mutex_unlock(stats->lock);
}

/* The caller holds a kernel's counters until it releases them. Null if memory ran out. */
pj_counters *pj_kernel_counters(pj_stats *stats, pj_bytes name);
pj_counters *pj_counters_hold(pj_counters *kernel);
void pj_counters_release(pj_counters *kernel);

/* Null if no kernel has that name. The caller holds the lock. */
pj_counters *pj_counters_find(pj_stats *stats, const char *name);

/* For a specialization. Merging frees them, and the kernel keeps their counts. */
pj_counters *pj_counters_under(const pj_counters *kernel);
void pj_counters_merge(pj_counters *kernel, pj_counters *part);

/* The caller of these holds the lock. */
void pj_counters_reset(pj_counters *counters);
uint64_t pj_counted(const pj_counters *counters, pj_event event); /* since the last reset */
uint64_t pj_launches(const pj_counters *counters, bool since_reset);

void pj_count_slowly(pj_counters *counters, pj_event event, uint64_t amount);

static inline pj_shard *pj_shard_near(pj_counters *counters, uintptr_t thread, size_t step) {
    size_t first = thread * UINT64_C(0x9E3779B97F4A7C15) >> 48;
    return &counters->shards[(first + step) & (counters->shard_count - 1)];
}

/* No other thread may count this event in this shard meanwhile. */
static inline void pj_count_at(pj_shard *shard, pj_event event, uint64_t amount) {
    uint64_t before = atomic_load_explicit(&shard->counts[event], memory_order_relaxed);
    atomic_store_explicit(&shard->counts[event], before + amount, memory_order_relaxed);
}

static inline void pj_count(pj_counters *counters, pj_event event, uint64_t amount) {
    uintptr_t self = pthread_self();
    pj_shard *shard = pj_shard_near(counters, self, 0);
    if (__builtin_expect(shard->thread == self, 1)) pj_count_at(shard, event, amount);
    else pj_count_slowly(counters, event, amount);
}
