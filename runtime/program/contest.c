#include "contest.h"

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
static const double TABLE_TOLL = 15e-6;

/* Tuning waits some launches after it orders, so that the compiles of several kernels overlap. */
enum { TUNING_SLACK = 24 };

/* After so many keys with no verdict, a storm is likely, and a key's is read when it comes again.
 */
enum { MOST_FRUITLESS_READS = 6 };

static pj_job job_for(const pj_site *site, const pj_regime *regime, const pj_key *key,
                      const pj_loader *loader) {
    return (pj_job){&site->code,
                    key,
                    loader->target,
                    loader->python,
                    .omitted = regime->omitted,
                    .effort = regime->effort};
}

static pj_job verdict_job(const pj_contest *contest) {
    return (pj_job){.target = contest->target, .python = contest->python};
}

static bool load_verdict(const pj_contest *contest, pj_verdict *verdict) {
    pj_job job = verdict_job(contest);
    pj_stored stored = pj_cache_find_verdict(&job, &contest->verdict_digest);
    bool found = pj_verdict_read(verdict, stored.value.data, stored.value.size);
    free(stored.memory);
    return found;
}

static void note_settled(const pj_contest *contest) {
    const pj_verdict *verdict = &contest->selection.verdict;
    char winner[PJ_CANDIDATE_NAME_BYTES], reason[PJ_SENTENCE_BYTES];
    pj_candidate_name(verdict->entrants[verdict->champion].candidate, winner);
    pj_standings_explain(&contest->selection, reason);
    pj_timeline_add(PJ_SETTLED_EVENT, contest->counters, NULL, 0, "%s%s%s: %s", winner,
                    *contest->constants ? " for " : "", contest->constants, reason);
}

static void store_verdict(pj_contest *contest, bool is_ending) {
    pj_verdict ours, stored;
    pj_lock();
    bool should = pj_selection_should_store(&contest->selection, is_ending);
    if (should) ours = contest->selection.verdict;
    if (should && ours.is_settled) note_settled(contest);
    pj_unlock();
    if (should) pj_timeline_announce();
    if (!should || (load_verdict(contest, &stored) && pj_verdict_outranks(&stored, &ours))) return;
    pj_job job = verdict_job(contest);
    pj_cache_store_verdict(&job, &contest->verdict_digest,
                           (pj_bytes){(const uint8_t *)&ours, sizeof ours});
}

static bool name_verdict(pj_job_digest *digest, const pj_job *job, const char *model) {
    char *text;
    if (!pj_job_digest_of(job, digest) ||
        asprintf(&text, PJ_VERDICT_FORMAT " %s %s", digest->hex, model) < 0)
        return false;
    pj_digest_of(text, strlen(text), digest);
    free(text);
    return true;
}

static pj_traits traits_of(const pj_site *site, const pj_regime *regime, const pj_key *key) {
    pj_traits traits = {.toll = regime->without_tables ? TABLE_TOLL : 0};
    const uint64_t *words = key->words;
    for (size_t i = 0; i < site->code.fold_count; i++) {
        const pj_fold *fold = &site->code.folds[i];
        pj_key_value(&words, fold);
        traits.has_integers |= !regime->omitted[i] && fold->kind == PJ_INTEGER_FOLD;
        traits.has_floats |= !regime->omitted[i] && fold->kind == PJ_FLOAT_FOLD;
    }
    pj_sizes sizes = {0};
    if (site->is_kernel) memcpy(&sizes, words, sizeof sizes);
    traits.block_threads = sizes.block[0] * sizes.block[1] * sizes.block[2];
    return traits;
}

static void discard(pj_contest *contest) {
    free(contest->target);
    free(contest->python);
    free(contest->constants);
    free(contest->values);
    free(contest);
}

static pj_contest *new_contest(pj_site *site, const pj_job *job, const pj_traits *traits,
                               const char *model) {
    pj_contest *contest = calloc(1, sizeof *contest);
    if (!contest) return NULL;
    contest->counters = site->counters;
    contest->watch = &site->watch;
    contest->target = strdup(job->target);
    contest->python = job->python ? strdup(job->python) : NULL;
    contest->constants = pj_describe_constants(job, false);
    contest->values = pj_describe_constants(job, true);
    contest->why_generic = PJ_WHY_BRIEF;
    if (!contest->target || !contest->constants || !contest->values ||
        !name_verdict(&contest->verdict_digest, job, model))
        return discard(contest), NULL;
    pj_verdict stored;
    contest->is_unread = site->keys_without_verdict >= MOST_FRUITLESS_READS && !traits->thorough;
    bool is_found = !contest->is_unread && load_verdict(contest, &stored);
    site->keys_without_verdict = is_found ? 0 : site->keys_without_verdict + 1;
    pj_selection_start(&contest->selection, traits, is_found ? &stored : NULL);
    return contest;
}

/* CUDA ends in a function that it gives to atexit, so one that is given later runs before it. */
static void collect_at_exit(void) { atexit(pj_contests_collect); }

pj_contest *pj_contest_add(pj_site *site, const pj_regime *regime, const pj_key *key,
                           const pj_loader *loader) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (site->is_unreadable) return NULL;
    if (pj_stack_is_low(PJ_SLOW_PATH_STACK_BYTES))
        return PJ_ON_LARGE_STACK(pj_contest_add, site, regime, key, loader);
    pj_caller caller = pj_enter();
    pj_traits traits = traits_of(site, regime, key);
    pj_lock();
    pj_entry entry = pj_regime_admit(site, regime, key);
    traits.eager = entry == PJ_ADMITTED_EAGERLY;
    traits.thorough = pj_settings_in_force()->mode == PJ_TUNE;
    pj_unlock();
    pj_job job = job_for(site, regime, key, loader);
    const char *model = loader->model ?: pj_cpu_model();
    pj_contest *made = entry ? new_contest(site, &job, &traits, model) : NULL;
    if (made) made->regime = regime;
    if (made) pj_record(&job); /* another run may want it, though this one is too short to ask */
    pj_lock();
    pj_contest *kept = pj_site_find(site, key);
    if (!kept && made &&
        pj_table_add(&site->variants, key->words, key->count * sizeof *key->words, made)) {
        *(pj_this->oldest_contest ? &pj_this->newest_contest->newer : &pj_this->oldest_contest) =
            made;
        pj_this->newest_contest = kept = made;
    }
    pj_unlock();
    if (made && made != kept) discard(made);
    if (site->is_kernel) pthread_once(&once, collect_at_exit);
    if (!entry) pj_timeline_announce();
    pj_leave(caller);
    return kept;
}

pj_event pj_why_generic_slowly(const pj_site *site, const pj_regime *regime, const pj_key *key) {
    if (regime->candidate.constants == PJ_GENERIC) return pj_fallback_for(PJ_WHY_PINNED);
    const pj_contest *found = pj_site_find(site, key);
    if (found && regime->is_contested) return pj_fallback_for(found->why_generic);
    return pj_fallback_for(found || site->is_unreadable ? PJ_WHY_FAILED : PJ_WHY_CHANGING);
}

bool pj_contest_is_superseded(const pj_contest *contest) {
    const pj_watch *watch = contest->watch;
    for (size_t i = 0; i < watch->count; i++)
        if (watch->values[i].is_restless && !contest->regime->omitted[i]) return true;
    return false;
}

void pj_contest_deliver(pj_contest *contest, int index, const pj_binary *binary) {
    contest->binaries[index] = *binary;
    pj_profile_name(binary->profile, contest->selection.verdict.entrants[index].candidate);
    if (binary->bytes.data) pj_selection_built(&contest->selection, index, &binary->build);
    else pj_selection_failed(&contest->selection, index);
    contest->why_generic = pj_selection_why_generic(&contest->selection);
}

/* Code that is in the caches is taken at once, or a kernel launched once a run would never run it.
 */
static void build(pj_contest *contest, int index, pj_site *site, pj_job job) {
    pj_candidate candidate = contest->selection.verdict.entrants[index].candidate;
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
        if (!is_forbidden && pj_background_order(contest, index, site, &job)) return;
        if (is_forbidden && index == PJ_FOLDED_INDEX &&
            !pj_binary_for(&job, site->counters, site->failure, &binary, &error))
            pj_site_give_up(site, &error);
    }
    pj_lock();
    pj_contest_deliver(contest, index, &binary);
    pj_unlock();
}

static bool is_building(const pj_selection *selection) {
    return memchr(selection->readiness, PJ_BUILDING, sizeof selection->readiness);
}

static void wait_if_tuning(const pj_selection *selection) {
    while (selection->traits.thorough && is_building(selection))
        pthread_cond_wait(&pj_this->changed, &pj_this->lock);
}

/* Nothing has been built or is being timed for the key, so its selection can start again. */
static void read_late(pj_contest *contest) {
    pj_verdict stored;
    pj_selection *selection = &contest->selection;
    bool is_found = load_verdict(contest, &stored);
    pj_lock();
    if (contest->is_unread && is_found) {
        pj_traits traits = selection->traits;
        pj_selection_start(selection, &traits, &stored);
    }
    contest->is_unread = false;
    pj_unlock();
}

static pj_turn next_turn(pj_contest *contest, pj_site *site, const pj_job *job, bool can_time) {
    pj_selection *selection = &contest->selection;
    pj_lock();
    uint64_t launches = selection->verdict.launches;
    if (launches >= contest->waits_at) wait_if_tuning(selection);
    pj_stopwatch_collect(&contest->stopwatch, selection);
    for (int index; (index = pj_selection_wanted(selection)) >= 0;) {
        if (index == PJ_GENERIC_INDEX) {
            pj_selection_built(selection, index, &(pj_build){0});
            continue;
        }
        contest->waits_at = launches + (launches < TUNING_SLACK ? launches : TUNING_SLACK);
        pj_unlock();
        build(contest, index, site, *job);
        pj_lock();
    }
    if (selection->is_rare) wait_if_tuning(selection);
    pj_turn turn = pj_selection_next(selection, can_time);
    contest->why_generic = pj_selection_why_generic(selection);
    if (selection->traits.thorough && is_building(selection)) pj_selection_wake(selection);
    pj_unlock();
    return turn;
}

static pj_variant *load(pj_contest *contest, int index, pj_site *site, const pj_loader *loader) {
    pj_error error;
    pj_variant *loaded = pj_site_load(site, loader, &contest->binaries[index], &error);
    pj_variant *earlier = NULL;
    if (!loaded) {
        pj_report_failure(site->counters->name, error.text);
        pj_lock();
        pj_selection_failed(&contest->selection, index);
        contest->why_generic = PJ_WHY_FAILED;
        pj_unlock();
    } else if (!atomic_compare_exchange_strong(&contest->variants[index], &earlier, loaded)) {
        loader->discard(loaded);
    }
    return earlier ?: loaded;
}

static void run_generic(pj_pick *pick, double seconds) {
    if (pick->contest) pj_contest_report(pick->contest, pick->turn, seconds);
    pick->contest = NULL;
    pick->variant = NULL;
}

void pj_pick_forgo(pj_pick *pick) { run_generic(pick, INFINITY); }

void pj_pick_postpone(pj_pick *pick) { run_generic(pick, -1); }

void pj_contest_pick(pj_contest *contest, pj_site *site, const pj_regime *regime, const pj_key *key,
                     const pj_loader *loader, bool can_time, pj_pick *pick) {
    if (pj_stack_is_low(PJ_SLOW_PATH_STACK_BYTES))
        return (void)PJ_ON_LARGE_STACK(pj_contest_pick, contest, site, regime, key, loader,
                                       (void *)can_time, pick);
    pj_caller caller = pj_enter();
    pj_job job = job_for(site, regime, key, loader);
    if (contest->is_unread) {
        if (!atomic_exchange(&contest->was_launched, true)) return pj_leave(caller);
        read_late(contest);
    }
    pj_turn turn = pick->turn = next_turn(contest, site, &job, can_time);
    pick->contest = turn.purpose == PJ_UNTIMED ? NULL : contest;
    if (turn.index > PJ_GENERIC_INDEX && !(pick->variant = contest->variants[turn.index])) {
        pick->event = PJ_OTHER_LAUNCH;
        if (!(pick->variant = load(contest, turn.index, site, loader))) pj_pick_forgo(pick);
    }
    if (contest->selection.rest < 0) store_verdict(contest, false);
    pj_leave(caller);
}

void pj_contest_report(pj_contest *contest, pj_turn turn, double seconds) {
    pj_caller caller = pj_enter();
    pj_lock();
    pj_selection_report(&contest->selection, turn, seconds);
    pj_unlock();
    pj_leave(caller);
}

pj_cuda_lap *pj_contest_lap(pj_contest *contest, pj_turn turn) {
    pj_lock();
    pj_cuda_lap *lap = pj_stopwatch_add(&contest->stopwatch, &contest->selection, turn);
    pj_unlock();
    return lap;
}

/* Only a copy that has launched a kernel has opened the driver. */
void pj_contests_collect(void) {
    if (!pj_cuda_is_open()) return;
    pj_caller caller = pj_enter();
    pj_lock();
    for (pj_contest *each = pj_this->oldest_contest; each; each = each->newer)
        pj_stopwatch_collect(&each->stopwatch, &each->selection);
    pj_unlock();
    pj_leave(caller);
}

void pj_contests_conclude(void) {
    pj_timeline_fall_silent();
    pj_background_stop();
    pj_lock();
    pj_contest *last = pj_this->copies == 1 ? pj_this->newest_contest : NULL;
    pj_unlock();
    for (pj_contest *each = pj_this->oldest_contest; last; each = each->newer) {
        store_verdict(each, true);
        if (each == last) break;
    }
}
