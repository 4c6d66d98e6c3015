#include "counters.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../support/clock.h"
#include "arguments.h"

enum { FEWEST_SHARDS = 16, MOST_SHARDS = 256, SHARDS_TRIED = 8, MOST_UNHELD_KERNELS = 1024 };

const char *const pj_reason_names[PJ_REASONS] = {
    "compiling", "brief",  "measuring",  "lost",        "pinned",
    "changing",  "failed", "unsuitable", "precompiled", "race"};

void pj_stats_start(pj_stats *stats, pthread_mutex_t *lock) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    stats->started = now.tv_sec + now.tv_nsec / 1e9;
    stats->birth = pj_clock();
    stats->pid = getpid();
    stats->lock = lock;
    TAILQ_INIT(&stats->kernels);
    TAILQ_INIT(&stats->listed);
}

static size_t shards_for(const pj_stats *stats) {
    if (!stats->lock) return 1;
    size_t shards = FEWEST_SHARDS, cores = sysconf(_SC_NPROCESSORS_CONF);
    while (shards < 2 * cores && shards < MOST_SHARDS) shards *= 2;
    return shards;
}

static pj_counters *new_counters(pj_stats *stats, char *name) {
    stats->shard_count = stats->shard_count ?: shards_for(stats);
    size_t size = sizeof(pj_counters) + stats->shard_count * sizeof(pj_shard);
    pj_counters *counters = aligned_alloc(_Alignof(pj_counters), size);
    if (!counters) return NULL;
    memset(counters, 0, size);
    counters->name = name;
    counters->stats = stats;
    counters->shard_count = stats->shard_count;
    counters->front_end_seconds = NAN;
    TAILQ_INIT(&counters->profiles);
    return counters;
}

pj_counters *pj_counters_under(const pj_counters *kernel) {
    return new_counters(kernel->stats, kernel->name);
}

/* Counters start with their name. */
static int by_name(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

pj_counters *pj_counters_find(pj_stats *stats, const char *name) {
    pj_counters **found = tfind(&name, &stats->kernels_by_name, by_name);
    return found ? *found : NULL;
}

/* It takes the name over. */
static pj_counters *add_kernel(pj_stats *stats, char *name) {
    pj_counters *kernel = new_counters(stats, name);
    if (!kernel || !tsearch(kernel, &stats->kernels_by_name, by_name))
        return free(kernel), free(name), NULL;
    TAILQ_INSERT_TAIL(&stats->kernels, kernel, link);
    stats->unheld_kernels++;
    return kernel;
}

pj_counters *pj_kernel_counters(pj_stats *stats, pj_bytes name) {
    char *text = strndup((const char *)name.data ?: "", name.size);
    if (!text) return NULL;
    pj_stats_lock(stats);
    pj_counters *kernel = pj_counters_find(stats, text);
    if (kernel) free(text);
    if (kernel || (kernel = add_kernel(stats, text))) pj_counters_hold(kernel);
    pj_stats_unlock(stats);
    return kernel;
}

pj_counters *pj_counters_hold(pj_counters *kernel) {
    pj_stats_lock(kernel->stats);
    kernel->stats->unheld_kernels -= !kernel->holders++;
    pj_stats_unlock(kernel->stats);
    return kernel;
}

/* A program may make names without end, so the oldest that nothing uses come to share one. */
static void forget_oldest_kernel(pj_stats *stats) {
    pj_counters *others = pj_kernel_counters(stats, pj_bytes_of("<others>"));
    if (!others) return;
    pj_counters *oldest = TAILQ_FIRST(&stats->kernels);
    while (oldest->holders) oldest = TAILQ_NEXT(oldest, link);
    tdelete(oldest, &stats->kernels_by_name, by_name);
    TAILQ_REMOVE(&stats->kernels, oldest, link);
    stats->unheld_kernels--;
    free(oldest->name);
    pj_arguments_free(oldest->arguments);
    pj_counters_merge(others, oldest);
}

void pj_counters_release(pj_counters *kernel) {
    pj_stats *stats = kernel->stats;
    pj_stats_lock(stats);
    if (!--kernel->holders && ++stats->unheld_kernels > MOST_UNHELD_KERNELS)
        forget_oldest_kernel(stats);
    pj_stats_unlock(stats);
}

void pj_counters_merge(pj_counters *kernel, pj_counters *part) {
    for (pj_event event = 0; event < PJ_EVENTS; event++)
        kernel->shared.counts[event] += pj_counted(part, event);
    free(part);
}

void pj_count_slowly(pj_counters *counters, pj_event event, uint64_t amount) {
    uintptr_t self = pthread_self();
    for (size_t step = 0; step < SHARDS_TRIED; step++) {
        pj_shard *shard = pj_shard_near(counters, self, step);
        uintptr_t owner = shard->thread;
        if (owner == self ||
            (!owner && atomic_compare_exchange_strong(&shard->thread, &owner, self))) {
            pj_count_at(shard, event, amount);
            return;
        }
    }
    atomic_fetch_add_explicit(&counters->shared.counts[event], amount, memory_order_relaxed);
}

static uint64_t since_start(const pj_counters *counters, pj_event event) {
    uint64_t sum = counters->shared.counts[event];
    for (size_t i = 0; i < counters->shard_count; i++) sum += counters->shards[i].counts[event];
    return sum;
}

uint64_t pj_counted(const pj_counters *counters, pj_event event) {
    return since_start(counters, event) - counters->at_reset[event];
}

uint64_t pj_launches(const pj_counters *counters, bool since_reset) {
    uint64_t sum = 0;
    for (pj_event event = 0; event < PJ_EVENTS; event++)
        if (event <= PJ_OTHER_LAUNCH || event >= PJ_FALLBACKS)
            sum += (since_reset ? pj_counted : since_start)(counters, event);
    return sum;
}

void pj_counters_reset(pj_counters *counters) {
    for (pj_event event = 0; event < PJ_EVENTS; event++)
        counters->at_reset[event] = since_start(counters, event);
}
