/* The candidates of one key under `auto`: ties the policy in ../search to the caches, the
   background compiles and a target's loader. An autotuner is never freed. */
#pragma once

#include "../engine/stopwatch.h"
#include "binaries.h"
#include "site.h"

typedef struct pj_tuned_key {
    pj_variant *_Atomic variants[PJ_MOST_CANDIDATES]; /* loaded when they are first run */
    pj_search search;
    _Atomic bool is_unread, was_launched; /* its tuning result has not been looked for yet */
    _Atomic pj_reason why_generic;

    /* Under the lock. */
    pj_binary binaries[PJ_MOST_CANDIDATES];
    pj_stopwatch stopwatch;
    uint64_t waits_at; /* the launch at which tuning waits for its compiles */
    struct pj_tuned_key *newer;

    /* These outlive the library that holds the function. */
    pj_counters *counters;
    const pj_watch *watch;
    const pj_key_policy *policy;
    char *target, *python, *constants, *values;
    pj_job_digest result_digest;
} pj_tuned_key;

/* One call or launch. */
typedef struct {
    pj_variant *variant;      /* null for generic code */
    pj_event event, fallback; /* the latter is counted if generic code runs */
    pj_tuned_key *tuned;      /* null unless it is timed */
    pj_turn turn;
} pj_pick;

/* For a key that was not found. Null means generic code. */
pj_tuned_key *pj_tuned_key_add(pj_site *site, const pj_key_policy *policy, const pj_key *key,
                               const pj_loader *loader);

/* False if the call has to ask pj_tuned_key_pick. */
static inline bool pj_tuned_key_at_rest(pj_tuned_key *tuned, pj_variant **variant) {
    int index = pj_search_at_rest(&tuned->search);
    return index >= 0 && (*variant = tuned->variants[index], true);
}

pj_event pj_why_generic_slowly(const pj_site *site, const pj_key_policy *policy, const pj_key *key);

/* The fallback to count for a key that has no code to run. `found` is what the site had for it
   before this call. */
static inline pj_event pj_why_generic(const pj_site *site, const pj_key_policy *policy,
                                      const pj_key *key, const void *found) {
    if (!found || !policy->is_tuned) return pj_why_generic_slowly(site, policy, key);
    return pj_fallback_for(((const pj_tuned_key *)found)->why_generic);
}

/* Whether generic code will serve it for good. */
static inline bool pj_tuned_key_is_lost(const pj_tuned_key *tuned) {
    return tuned->search.rest < 0 && tuned->search.resting_on == PJ_GENERIC_INDEX;
}

void pj_tuned_key_pick(pj_tuned_key *tuned, pj_site *site, const pj_key_policy *policy,
                       const pj_key *key, const pj_loader *loader, bool can_time, pj_pick *pick);

/* The variant cannot serve this launch after all. If it was on trial, it has lost. */
void pj_pick_forgo(pj_pick *pick);

/* The variant is not loaded yet, which says nothing against it. */
void pj_pick_postpone(pj_pick *pick);

/* A timed pick ends with its time, which is negative if it is lost; or on a GPU with a sample. */
void pj_tuned_key_report(pj_tuned_key *tuned, pj_turn turn, double seconds);
pj_cuda_sample *pj_tuned_key_sample(pj_tuned_key *tuned, pj_turn turn);

/* Whether it folds a value that has since turned out to keep changing, so that it will not run
 * again. The caller holds the lock. */
bool pj_tuned_key_is_superseded(const pj_tuned_key *tuned);

/* The end of a build. The binary has no bytes if it failed. The caller holds the lock. */
void pj_tuned_key_deliver(pj_tuned_key *tuned, int index, const pj_binary *binary);

/* Reads the samples that have ended, before CUDA destroys their events. */
void pj_tuned_keys_collect(void);

/* Before this copy of the library goes: gives its compiles their grace, and stores the tuning
 * results. */
void pj_tuned_keys_conclude(void);
