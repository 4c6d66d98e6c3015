/* The autotuner of one key: a kernel with its constants and launch shape, on one device. It carries
   out what search.h decides. It has candidates built and loaded, times launches, and keeps the
   tuning result for the next run. Python and native programs each lend it a host for that work.

       void *code;
       if (!pj_autotuner_at_rest(tuner, &code)) pj_autotuner_pick(tuner, host, can_time, &pick);
       run the code, and if the pick is timed, report its time or give it a sample. */
#pragma once

#include <pthread.h>

#include "ranking.h"
#include "stopwatch.h"
#include "../watch.h"

/* A quick build of a huge kernel runs, untimed, while no candidate can. */
enum { PJ_QUICK_INDEX = PJ_MOST_CANDIDATES, PJ_CODE_SLOTS };

/* How badly code is needed. Only a host with no generic code of its own gets the last three. */
typedef enum {
    PJ_IF_CACHED,   /* a build is only looked up */
    PJ_OPTIONAL,    /* a build goes to the background, and a load waits for an idle GPU */
    PJ_QUICKLY,     /* the launch waits for a build with little effort */
    PJ_NOW,         /* the launch waits, but may turn to the generic kernel */
    PJ_LAST_RESORT, /* the launch waits, and a failure is the user's to see */
} pj_need;

typedef enum {
    PJ_STEP_DONE,
    PJ_STEP_LATER,  /* it is not cached, is being built, or cannot be loaded yet */
    PJ_STEP_FAILED, /* the host has said why, and other code runs */
    PJ_STEP_RAISED, /* the host has an exception for the user; the next launch tries again */
} pj_step;

/* After so many keys with no tuning result, a value is probably changing with every launch. Then a
   key's result is looked for only if the key comes again, and tuning tries fewer candidates. */
enum { PJ_MANY_KEYS = 6 };

/* It serves one call, and is never kept, since the library that lent it may be unloaded. Its
   functions are called without the lock. */
typedef struct pj_host pj_host;
struct pj_host {
    /* A build in the background ends with pj_autotuner_deliver or pj_autotuner_cancel. */
    pj_step (*build)(pj_host *host, int index, pj_need need, pj_build *build);
    pj_step (*wait_for_builds)(pj_host *host);
    pj_step (*load)(pj_host *host, int index, pj_need need, void **code);
    void (*discard)(pj_host *host, void *code); /* if another thread was faster */
    pj_step (*read_result)(pj_host *host, pj_tuning_result *result);
    pj_step (*write_result)(pj_host *host, const pj_tuning_result *result);
    pj_step (*note_settled)(pj_host *host, const char *winner, const char *reason);
    const pj_backoff *backoff; /* of the loads that have found the GPU busy */

    /* The rest is for a launch on a GPU, whose context is current. */
    void *stream;
    void (*pause)(pj_host *host); /* for a few microseconds */
    bool (*serves)(pj_host *host, void *code);
    pj_stage *(*stage)(pj_host *host, void *code); /* null if it cannot be run on copies */
    pj_step (*read_tables)(pj_host *host);         /* it is null where no candidate folds any */
};

typedef struct {
    pj_traits traits; /* but for `eager`, which the autotuner decides */
    pj_admission admission;
    bool has_constants, is_on_gpu;
    bool has_generic;       /* the host's own, which runs wherever the code is null */
    bool has_spare_workers; /* more compiles would not slow the one that a launch waits for */
    pj_effort quick_effort; /* of a huge kernel's quick build, for which alone a launch waits */
    pthread_mutex_t *lock;  /* recursive; null if the host lets only one thread run at a time */
    _Atomic unsigned *keys_without_result; /* the kernel's latest, in a row; only with a generic */
} pj_autotuner_options;

typedef struct {
    pj_search search;
    void *_Atomic code[PJ_CODE_SLOTS]; /* each is loaded when it is first to run */
    _Atomic pj_reason why_generic;
    _Atomic bool is_started, was_launched, has_postponed_load, has_tried_quick_build,
        has_quick_fold;
    _Atomic bool has_sought_stand_in, is_unpaced, is_replaying, has_replayed;
    pj_autotuner_options options;

    /* Under the lock. */
    pj_stopwatch stopwatch;
    int generic_threads; /* the largest block that the generic kernel takes, once it is built */
    uint64_t waits_at;   /* the launch at which a thorough search waits for its builds */
} pj_autotuner;

/* What one launch runs. */
typedef struct {
    void *code;
    pj_autotuner *timer; /* null unless the launch is timed */
    pj_turn turn;
    void *stream;
} pj_pick;

void pj_autotuner_init(pj_autotuner *tuner, const pj_autotuner_options *options);

/* False if this launch has to ask pj_autotuner_pick. The code is null for the host's own generic
   kernel, and while another thread loads it. */
static inline bool pj_autotuner_at_rest(pj_autotuner *tuner, void **code) {
    int index = pj_search_at_rest(&tuner->search);
    return index >= 0 && (*code = tuner->code[index], true);
}

/* The functions that take a host return false if it has raised. This one starts the builds that are
   due, and waits until some code can run. */
bool pj_autotuner_prepare(pj_autotuner *tuner, pj_host *host);

static inline void pj_autotuner_lock(pj_autotuner *tuner) {
    if (tuner->options.lock) pthread_mutex_lock(tuner->options.lock);
}

static inline void pj_autotuner_unlock(pj_autotuner *tuner) {
    if (tuner->options.lock) pthread_mutex_unlock(tuner->options.lock);
}

/* Takes a candidate from the caches, unless it is built or being built. */
void pj_autotuner_look_up(pj_autotuner *tuner, pj_host *host, int index);

/* Of a candidate that is built. All code passes through here before its first run. */
pj_step pj_autotuner_load(pj_autotuner *tuner, pj_host *host, int index, pj_need need);

/* A kernel has found that the tables which it folds have changed. */
void pj_autotuner_drop_tables(pj_autotuner *tuner);

bool pj_autotuner_store_if_settled(pj_autotuner *tuner, pj_host *host);

/* The best code that is loaded, and may run. */
void *pj_autotuner_loaded_code(const pj_autotuner *tuner);

/* Each ends the timing of a pick, if it has any. The seconds are as for pj_search_report, and the
   sample, for a launch on a GPU, as for pj_stopwatch_add. */
void pj_pick_report(pj_pick *pick, double seconds);
pj_cuda_sample *pj_pick_sample(pj_pick *pick);

/* Each ends a build in the background. `build` is null if it failed. A cancelled one is asked for
   again. */
void pj_autotuner_deliver(pj_autotuner *tuner, int index, const pj_build *build);
void pj_autotuner_cancel(pj_autotuner *tuner, int index);

bool pj_autotuner_is_building(const pj_autotuner *tuner); /* the caller holds the lock */

/* How long the end of a process that has lived so long may wait for this key's builds. */
double pj_autotuner_grace(const pj_autotuner *tuner, double lifetime);

/* Reads the samples that have ended, which must happen once more before CUDA ends. */
void pj_autotuner_collect(pj_autotuner *tuner);

/* Gives up the builds and samples under way: in a fork's child, or before it is freed. */
void pj_autotuner_abandon(pj_autotuner *tuner);

/* Stores what has been learned, at the end of the process or of the cache's use. */
bool pj_autotuner_conclude(pj_autotuner *tuner, pj_host *host);

/* Whether generic code will serve it for good. */
static inline bool pj_autotuner_is_lost(const pj_autotuner *tuner) {
    return tuner->search.rest < 0 && tuner->search.resting_on == PJ_GENERIC_INDEX;
}
