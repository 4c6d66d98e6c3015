#include "tuned_key.h"

#include <math.h>
#include <stdlib.h>

#include "../engine/verdict.h"
#include "../support/stack.h"
#include "background.h"
#include "cache.h"
#include "choices.h"
#include "events.h"
#include "messages.h"
#include "profiles.h"
#include "recording.h"

/* Reading a table from the GPU drains the stream, which no event shows. */
static const double TABLE_OVERHEAD = 15e-6;

/* Tuning waits some launches after it orders, so that the compiles of several kernels overlap. */
enum { TUNING_SLACK = 24 };

/* After so many keys with no tuning result, a storm is likely, and a key's is read when it comes
 * again.
 */
enum { MOST_FRUITLESS_READS = 6 };

static pj_job job_for(const pj_site *site, const pj_key_policy *policy, const pj_key *key,
                      const pj_loader *loader) {
    return (pj_job){&site->code,
                    key,
                    loader->target,
                    loader->python,
                    .omitted = policy->omitted,
                    .effort = policy->effort};
}

static pj_job result_job(const pj_tuned_key *tuned) {
    return (pj_job){.target = tuned->target, .python = tuned->python};
}

static bool load_result(const pj_tuned_key *tuned, pj_tuning_result *result) {
    pj_job job = result_job(tuned);
    pj_stored stored = pj_cache_find_verdict(&job, &tuned->result_digest);
    bool found = pj_result_read(result, stored.value.data, stored.value.size);
    free(stored.memory);
    return found;
}

static void note_settled(const pj_tuned_key *tuned) {
    const pj_tuning_result *result = &tuned->search.result;
    char winner[PJ_CANDIDATE_NAME_BYTES], reason[PJ_SENTENCE_BYTES];
    pj_candidate_name(result->entries[result->best].candidate, winner);
    pj_ranking_explain(&tuned->search, reason);
    pj_timeline_add(PJ_SETTLED_EVENT, tuned->counters, NULL, 0, "%s%s%s: %s", winner,
                    *tuned->constants ? " for " : "", tuned->constants, reason);
}

static void store_result(pj_tuned_key *tuned, bool is_ending) {
    pj_tuning_result ours, stored;
    pj_lock();
    bool should = pj_search_should_store(&tuned->search, is_ending);
    if (should) ours = tuned->search.result;
    if (should && ours.is_settled) note_settled(tuned);
    pj_unlock();
    if (should) pj_timeline_announce();
    if (!should || (load_result(tuned, &stored) && pj_result_outranks(&stored, &ours))) return;
    pj_job job = result_job(tuned);
    pj_cache_store_verdict(&job, &tuned->result_digest,
                           (pj_bytes){(const uint8_t *)&ours, sizeof ours});
}

static bool name_result(pj_job_digest *digest, const pj_job *job, const char *model) {
    char *text;
    if (!pj_job_digest_of(job, digest) ||
        asprintf(&text, PJ_VERDICT_FORMAT " %s %s", digest->hex, model) < 0)
        return false;
    pj_digest_of(text, strlen(text), digest);
    free(text);
    return true;
}

static pj_traits traits_of(const pj_site *site, const pj_key_policy *policy, const pj_key *key) {
    pj_traits traits = {.overhead = policy->without_tables ? TABLE_OVERHEAD : 0};
    const uint64_t *words = key->words;
    for (size_t i = 0; i < site->code.fold_count; i++) {
        const pj_fold *fold = &site->code.folds[i];
        pj_key_value(&words, fold);
        traits.has_integers |= !policy->omitted[i] && fold->kind == PJ_INTEGER_FOLD;
        traits.has_floats |= !policy->omitted[i] && fold->kind == PJ_FLOAT_FOLD;
    }
    pj_sizes sizes = {0};
    if (site->is_kernel) memcpy(&sizes, words, sizeof sizes);
    traits.block_threads = sizes.block[0] * sizes.block[1] * sizes.block[2];
    return traits;
}

static void discard(pj_tuned_key *tuned) {
    free(tuned->target);
    free(tuned->python);
    free(tuned->constants);
    free(tuned->values);
    free(tuned);
}

static pj_tuned_key *new_tuned(pj_site *site, const pj_job *job, const pj_traits *traits,
                               const char *model) {
    pj_tuned_key *tuned = calloc(1, sizeof *tuned);
    if (!tuned) return NULL;
    tuned->counters = site->counters;
    tuned->watch = &site->watch;
    tuned->target = strdup(job->target);
    tuned->python = job->python ? strdup(job->python) : NULL;
    tuned->constants = pj_describe_constants(job, false);
    tuned->values = pj_describe_constants(job, true);
    tuned->why_generic = PJ_WHY_BRIEF;
    if (!tuned->target || !tuned->constants || !tuned->values ||
        !name_result(&tuned->result_digest, job, model))
        return discard(tuned), NULL;
    pj_tuning_result stored;
    tuned->is_unread = site->keys_without_result >= MOST_FRUITLESS_READS && !traits->thorough;
    bool is_found = !tuned->is_unread && load_result(tuned, &stored);
    site->keys_without_result = is_found ? 0 : site->keys_without_result + 1;
    pj_search_start(&tuned->search, traits, is_found ? &stored : NULL);
    return tuned;
}

/* CUDA ends in a function that it gives to atexit, so one that is given later runs before it. */
static void collect_at_exit(void) { atexit(pj_tuned_keys_collect); }

pj_tuned_key *pj_tuned_key_add(pj_site *site, const pj_key_policy *policy, const pj_key *key,
                               const pj_loader *loader) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (site->is_unreadable) return NULL;
    if (pj_stack_is_low(PJ_SLOW_PATH_STACK_BYTES))
        return PJ_ON_LARGE_STACK(pj_tuned_key_add, site, policy, key, loader);
    pj_caller caller = pj_enter();
    pj_traits traits = traits_of(site, policy, key);
    pj_lock();
    pj_entry entry = pj_key_policy_admit(site, policy, key);
    traits.eager = entry == PJ_ADMITTED_EAGERLY;
    traits.thorough = pj_settings_in_force()->mode == PJ_TUNE;
    pj_unlock();
    pj_job job = job_for(site, policy, key, loader);
    const char *model = loader->model ?: pj_cpu_model();
    pj_tuned_key *made = entry ? new_tuned(site, &job, &traits, model) : NULL;
    if (made) made->policy = policy;
    if (made) pj_record(&job); /* another run may want it, though this one is too short to ask */
    pj_lock();
    pj_tuned_key *kept = pj_site_find(site, key);
    if (!kept && made &&
        pj_table_add(&site->variants, key->words, key->count * sizeof *key->words, made)) {
        *(pj_this->oldest_tuned ? &pj_this->newest_tuned->newer : &pj_this->oldest_tuned) = made;
        pj_this->newest_tuned = kept = made;
    }
    pj_unlock();
    if (made && made != kept) discard(made);
    if (site->is_kernel) pthread_once(&once, collect_at_exit);
    if (!entry) pj_timeline_announce();
    pj_leave(caller);
    return kept;
}

pj_event pj_why_generic_slowly(const pj_site *site, const pj_key_policy *policy,
                               const pj_key *key) {
    if (policy->candidate.constants == PJ_GENERIC) return pj_fallback_for(PJ_WHY_PINNED);
    const pj_tuned_key *found = pj_site_find(site, key);
    if (found && policy->is_tuned) return pj_fallback_for(found->why_generic);
    return pj_fallback_for(found || site->is_unreadable ? PJ_WHY_FAILED : PJ_WHY_CHANGING);
}

bool pj_tuned_key_is_superseded(const pj_tuned_key *tuned) {
    const pj_watch *watch = tuned->watch;
    for (size_t i = 0; i < watch->count; i++)
        if (watch->values[i].is_changing && !tuned->policy->omitted[i]) return true;
    return false;
}

void pj_tuned_key_deliver(pj_tuned_key *tuned, int index, const pj_binary *binary) {
    tuned->binaries[index] = *binary;
    pj_profile_name(binary->profile, tuned->search.result.entries[index].candidate);
    if (binary->bytes.data) pj_search_built(&tuned->search, index, &binary->build);
    else pj_search_failed(&tuned->search, index);
    tuned->why_generic = pj_search_why_generic(&tuned->search);
}

/* Code that is in the caches is taken at once, or a kernel launched once a run would never run it.
 */
static void build(pj_tuned_key *tuned, int index, pj_site *site, pj_job job) {
    pj_candidate candidate = tuned->search.result.entries[index].candidate;
    char tuning[PJ_CANDIDATE_NAME_BYTES];
    bool omitted[site->code.fold_count + 1];
    pj_candidate_tuning(candidate, tuning);
    for (size_t i = 0; i < site->code.fold_count; i++)
        omitted[i] = job.omitted[i] || pj_candidate_omits(candidate, &site->code.folds[i]);
    job.omitted = omitted;
    job.tuning = tuning;

    pj_lock();
    bool is_forbidden = pj_settings_in_force()->forbid_compile;
    pj_unlock();
    pj_binary binary = {0};
    pj_error error;
    if (!pj_binary_at_hand(&job, site->counters, &binary)) {
        if (!is_forbidden && pj_background_order(tuned, index, site, &job)) return;
        if (is_forbidden && index == PJ_FOLDED_INDEX &&
            !pj_binary_for(&job, site->counters, site->failure, &binary, &error))
            pj_site_give_up(site, &error);
    }
    pj_lock();
    pj_tuned_key_deliver(tuned, index, &binary);
    pj_unlock();
}

static bool is_building(const pj_search *search) {
    return memchr(search->readiness, PJ_BUILDING, sizeof search->readiness);
}

static void wait_if_tuning(const pj_search *search) {
    while (search->traits.thorough && is_building(search))
        pthread_cond_wait(&pj_this->changed, &pj_this->lock);
}

/* Nothing has been built or is being timed for the key, so its search can start again. */
static void read_late(pj_tuned_key *tuned) {
    pj_tuning_result stored;
    pj_search *search = &tuned->search;
    bool is_found = load_result(tuned, &stored);
    pj_lock();
    if (tuned->is_unread && is_found) {
        pj_traits traits = search->traits;
        pj_search_start(search, &traits, &stored);
    }
    tuned->is_unread = false;
    pj_unlock();
}

static pj_turn next_turn(pj_tuned_key *tuned, pj_site *site, const pj_job *job, bool can_time) {
    pj_search *search = &tuned->search;
    pj_lock();
    uint64_t launches = search->result.launches;
    if (launches >= tuned->waits_at) wait_if_tuning(search);
    pj_stopwatch_collect(&tuned->stopwatch, search);
    for (int index; (index = pj_search_wanted(search)) >= 0;) {
        if (index == PJ_GENERIC_INDEX) {
            pj_search_built(search, index, &(pj_build){0});
            continue;
        }
        tuned->waits_at = launches + (launches < TUNING_SLACK ? launches : TUNING_SLACK);
        pj_unlock();
        build(tuned, index, site, *job);
        pj_lock();
    }
    if (search->is_rare) wait_if_tuning(search);
    pj_turn turn = pj_search_next(search, can_time);
    tuned->why_generic = pj_search_why_generic(search);
    if (search->traits.thorough && is_building(search)) pj_search_wake(search);
    pj_unlock();
    return turn;
}

static pj_variant *load(pj_tuned_key *tuned, int index, pj_site *site, const pj_loader *loader) {
    pj_error error;
    pj_variant *loaded = pj_site_load(site, loader, &tuned->binaries[index], &error);
    pj_variant *earlier = NULL;
    if (!loaded) {
        pj_report_failure(site->counters->name, error.text);
        pj_lock();
        pj_search_failed(&tuned->search, index);
        tuned->why_generic = PJ_WHY_FAILED;
        pj_unlock();
    } else if (!atomic_compare_exchange_strong(&tuned->variants[index], &earlier, loaded)) {
        loader->discard(loaded);
    }
    return earlier ?: loaded;
}

static void run_generic(pj_pick *pick, double seconds) {
    if (pick->tuned) pj_tuned_key_report(pick->tuned, pick->turn, seconds);
    pick->tuned = NULL;
    pick->variant = NULL;
}

void pj_pick_forgo(pj_pick *pick) { run_generic(pick, INFINITY); }

void pj_pick_postpone(pj_pick *pick) { run_generic(pick, -1); }

void pj_tuned_key_pick(pj_tuned_key *tuned, pj_site *site, const pj_key_policy *policy,
                       const pj_key *key, const pj_loader *loader, bool can_time, pj_pick *pick) {
    if (pj_stack_is_low(PJ_SLOW_PATH_STACK_BYTES))
        return (void)PJ_ON_LARGE_STACK(pj_tuned_key_pick, tuned, site, policy, key, loader,
                                       (void *)can_time, pick);
    pj_caller caller = pj_enter();
    pj_job job = job_for(site, policy, key, loader);
    if (tuned->is_unread) {
        if (!atomic_exchange(&tuned->was_launched, true)) return pj_leave(caller);
        read_late(tuned);
    }
    pj_turn turn = pick->turn = next_turn(tuned, site, &job, can_time);
    pick->tuned = turn.purpose == PJ_UNTIMED ? NULL : tuned;
    if (turn.index > PJ_GENERIC_INDEX && !(pick->variant = tuned->variants[turn.index])) {
        pick->event = PJ_OTHER_LAUNCH;
        if (!(pick->variant = load(tuned, turn.index, site, loader))) pj_pick_forgo(pick);
    }
    if (tuned->search.rest < 0) store_result(tuned, false);
    pj_leave(caller);
}

void pj_tuned_key_report(pj_tuned_key *tuned, pj_turn turn, double seconds) {
    pj_caller caller = pj_enter();
    pj_lock();
    pj_search_report(&tuned->search, turn, seconds);
    pj_unlock();
    pj_leave(caller);
}

pj_cuda_sample *pj_tuned_key_sample(pj_tuned_key *tuned, pj_turn turn) {
    pj_lock();
    pj_cuda_sample *sample = pj_stopwatch_add(&tuned->stopwatch, &tuned->search, turn);
    pj_unlock();
    return sample;
}

/* Only a copy that has launched a kernel has opened the driver. */
void pj_tuned_keys_collect(void) {
    if (!pj_cuda_is_open()) return;
    pj_caller caller = pj_enter();
    pj_lock();
    for (pj_tuned_key *each = pj_this->oldest_tuned; each; each = each->newer)
        pj_stopwatch_collect(&each->stopwatch, &each->search);
    pj_unlock();
    pj_leave(caller);
}

void pj_tuned_keys_conclude(void) {
    pj_timeline_fall_silent();
    pj_background_stop();
    pj_lock();
    pj_tuned_key *last = pj_this->copies == 1 ? pj_this->newest_tuned : NULL;
    pj_unlock();
    for (pj_tuned_key *each = pj_this->oldest_tuned; last; each = each->newer) {
        store_result(each, true);
        if (each == last) break;
    }
}
