#include "site.h"

#include <stdlib.h>

#include "../builds/binaries.h"
#include "../../engine/autotuner/stopwatch.h"
#include "../../support/stack.h"
#include "../process/failures.h"
#include "../builds/job_profile.h"
#include "../process/listener.h"
#include "../process/messages.h"
#include "../process/process.h"

/* Loaded code is never dropped, since a thread or a graph may be running it. */
enum { MOST_VARIANTS = 1024 };

static pj_bytes what_changed(const pj_site *site, const pj_key *key) {
    const uint64_t *before = site->newest_key, *now = key->words;
    for (size_t i = 0; before && i < site->code.fold_count; i++) {
        const pj_fold *fold = &site->code.folds[i];
        pj_bytes old = pj_key_value(&before, fold), new = pj_key_value(&now, fold);
        if (old.size != new.size || (new.size && memcmp(old.data, new.data, new.size) != 0))
            return fold->name;
    }
    static const uint8_t shape[] = "the launch's shape";
    return (pj_bytes){shape, sizeof shape - 1};
}

static bool has_room(pj_site *site, const pj_key_policy *policy, const pj_key *key) {
    pj_lock();
    if (site->variants.count >= MOST_VARIANTS && !site->is_full) {
        site->is_full = true;
        pj_bytes name = what_changed(site, key);
        pj_timeline_add(PJ_UNFOLDED_EVENT, site->counters, NULL, 0,
                        "`%.*s` keeps changing, so new values are no longer folded", PJ_TEXT(name));
        if (!site->failure)
            pj_warn("%s has %d specializations, and runs unspecialized for other values: %.*s "
                    "keeps changing, so it is better not folded",
                    site->counters->name, MOST_VARIANTS, PJ_TEXT(name));
    }
    bool fine = !site->is_full &&
                (!policy->is_watched || pj_key_policy_admit(site, policy, key) <= PJ_NEW_KEY);
    pj_unlock();
    return fine;
}

void pj_site_give_up(pj_site *site, const pj_error *error) {
    char *reason = strdup(error->text), *none = NULL;
    if (atomic_compare_exchange_strong(&site->failure, &none, reason)) reason = NULL;
    pj_report_failure(site->counters->name, site->failure ?: error->text);
    free(reason);
}

pj_variant *pj_site_load(pj_site *site, const pj_loader *loader, const pj_binary *binary,
                         pj_error *error) {
    double start = pj_clock();
    pj_variant *loaded = loader->load(site, binary, loader->data, error);
    if (loaded) loaded->may_wait = binary->may_wait, loaded->geometry = binary->geometry;
    if (loaded) loaded->behaviour = binary->behaviour;
    if (loaded) loaded->counters = pj_profile_loaded(binary->profile, site->counters, start);
    else pj_timeline_add(PJ_FAILURE_EVENT, site->counters, NULL, start, "%s", error->text);
    pj_timeline_announce();
    return loaded;
}

/* Returns the variant that the table has for the key afterwards. */
static pj_variant *publish(pj_site *site, const pj_key *key, pj_variant *variant) {
    size_t size = key->count * sizeof *key->words;
    pj_lock();
    pj_variant *kept = pj_site_find(site, key);
    if (!kept && pj_table_add(&site->variants, key->words, size, variant)) {
        kept = variant;
        free(site->newest_key);
        if ((site->newest_key = malloc(size + 1))) memcpy(site->newest_key, key->words, size);
    }
    pj_unlock();
    return kept;
}

/* For a pinned candidate, which keeps what they hold at its first launch. */
static pj_bytes tables_for(pj_site *site, pj_job job, const pj_loader *loader) {
    pj_table_reading *reading = calloc(1, sizeof *reading); /* the GPU may answer later */
    pj_binary fold;
    pj_error ignored;
    job.tuning = NULL;
    if (!reading || !pj_binary_for(&job, site->counters, site->failure, &fold, &ignored))
        return free(reading), (pj_bytes){0};
    loader->launch->read_tables(loader->launch, reading, fold.behaviour, PJ_AWAITED);
    return reading->contents;
}

static pj_variant *make(pj_site *site, const pj_key_policy *policy, const pj_key *key,
                        const pj_loader *loader, pj_event *event) {
    char tuning[PJ_CANDIDATE_NAME_BYTES];
    pj_candidate_tuning(policy->candidate, tuning);
    pj_job job = {&site->code,
                  key,
                  loader->target,
                  loader->python,
                  policy->omitted,
                  .tuning = tuning,
                  .effort = policy->effort,
                  .off = policy->off,
                  .links = policy->links};
    pj_binary binary = {0};
    pj_error error;
    pj_variant *loaded = NULL;
    if (policy->candidate.folds_tables && loader->launch)
        job.tables = tables_for(site, job, loader);
    if (pj_binary_for(&job, site->counters, site->failure, &binary, &error)) {
        pj_profile_name(binary.profile, policy->candidate);
        loaded = pj_site_load(site, loader, &binary, &error);
    }
    if (binary.is_new) *event = PJ_OTHER_LAUNCH;
    if (!loaded && policy->is_open) pj_links_fail(policy->links, site->counters->name, &error);
    if (!loaded) pj_site_give_up(site, &error);
    pj_variant *made = loaded ?: calloc(1, sizeof *made);
    pj_variant *kept = made ? publish(site, key, made) : NULL;
    if (kept != made) {
        if (loaded) loader->discard(loaded);
        else free(made);
    }
    return kept;
}

pj_variant *pj_site_add(pj_site *site, const pj_key_policy *policy, const pj_key *key,
                        const pj_loader *loader, pj_event *event) {
    if (site->is_full || site->is_unreadable || policy->candidate.constants == PJ_GENERIC)
        return NULL;
    if (pj_stack_is_low(PJ_SLOW_PATH_STACK_BYTES))
        return PJ_ON_LARGE_STACK(pj_site_add, site, policy, key, loader, event);
    pj_caller caller = pj_enter();
    bool may_add = policy->is_open || has_room(site, policy, key);
    pj_variant *variant = may_add ? make(site, policy, key, loader, event) : NULL;
    if (policy->is_open) site->settings_epoch = 0; /* the next call sees whether it has too many */
    pj_timeline_announce();
    pj_leave(caller);
    return variant;
}
