/* A key under `auto`, and the host that its autotuner gets: the caches, the background compiles and
   a target's loader. It is never freed. */
#pragma once

#include "../../engine/autotuner/picking.h"
#include "../builds/binaries.h"
#include "site.h"

typedef struct pj_tuned_key {
    pj_autotuner tuner; /* its code is pj_variants */

    /* Under the lock. */
    pj_binary binaries[PJ_MOST_CANDIDATES];
    struct pj_tuned_key *newer;

    /* These outlive the library that holds the function. */
    pj_counters *counters;
    const pj_watch *watch;
    const pj_key_policy *policy;
    bool is_guessed;
    char *target, *python, *constants, *values;
    pj_job_digest result_digest;
    uint32_t grid[3]; /* of its first launch */
    pj_table_reading tables;
} pj_tuned_key;

/* For a key that was not found. Null means generic code. */
pj_tuned_key *pj_tuned_key_add(pj_site *site, const pj_key_policy *policy, const pj_key *key,
                               const pj_loader *loader);

pj_event pj_why_generic_slowly(const pj_site *site, const pj_key_policy *policy, const pj_key *key);

/* The fallback to count for a key that has no code to run. `found` is what the site had for it
   before this call. */
static inline pj_event pj_why_generic(const pj_site *site, const pj_key_policy *policy,
                                      const pj_key *key, const void *found) {
    if (!found || !policy->is_tuned) return pj_why_generic_slowly(site, policy, key);
    return pj_fallback_for(((const pj_tuned_key *)found)->tuner.why_generic);
}

/* For a call that does not find the autotuner at rest. If the call loads its code, `event` becomes
   PJ_OTHER_LAUNCH. */
void pj_tuned_key_pick(pj_tuned_key *tuned, pj_site *site, const pj_key *key,
                       const pj_loader *loader, bool can_time, pj_pick *pick, pj_event *event);

/* As pj_autotuner_stand_in. */
void pj_tuned_key_stand_in(pj_tuned_key *tuned, pj_site *site, const pj_key *key,
                           const pj_loader *loader, pj_pick *pick, pj_event *event);

/* As pj_pick_report, with no effect that the program could see. */
void pj_report_quietly(pj_pick *pick, double seconds);

/* Whether it folds a value that keeps changing, and will not run again. The lock is held. */
bool pj_tuned_key_is_superseded(const pj_tuned_key *tuned);

/* Reads the samples that have ended, before CUDA destroys their events. */
void pj_tuned_keys_collect(void);

/* Before this copy of the library goes: gives its compiles their grace, and stores results. */
void pj_tuned_keys_conclude(void);
