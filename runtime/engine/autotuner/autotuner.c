#include "autotuner.h"

#include <string.h>

/* A thorough search goes on for some launches before it waits for its builds, so that those of
   several kernels overlap. */
enum { LAUNCHES_BEFORE_WAIT = 24 };

enum { LARGEST_BLOCK = 1024 };

void pj_autotuner_init(pj_autotuner *t, const pj_autotuner_options *options) {
    memset(t, 0, sizeof *t);
    t->options = *options;
    t->why_generic = PJ_WHY_BRIEF;
    pj_search_start(&t->search, &options->traits, NULL);
}

/* Building. */

static bool starts_quickly(const pj_autotuner *t) {
    return t->options.quick_effort && !t->options.traits.thorough;
}

/* A loop may queue all its launches on a GPU before a compile ends or a time can be read. So where
   a launch has to wait for some build, constants are taken to help until more is known. Of a huge
   kernel they are likely to leave less to build, on any target. */
static bool trusts_fold(const pj_autotuner *t) {
    return !t->options.has_generic && t->options.has_constants &&
           (t->options.is_on_gpu || starts_quickly(t));
}

/* Code for a folded block has to take that block, which the generic kernel may not. Other code has
   to take any block that the generic kernel does. */
static bool takes_block(const pj_autotuner *t, const pj_build *build, int unless_folded) {
    return !build->max_threads ||
           build->max_threads >= (t->options.traits.block_threads ?: unless_folded);
}

void pj_autotuner_deliver(pj_autotuner *t, int index, const pj_build *build) {
    pj_search *s = &t->search;
    pj_autotuner_lock(t);
    if (build && index == PJ_GENERIC_INDEX) t->generic_threads = build->max_threads;
    if (build && takes_block(t, build, t->generic_threads)) {
        pj_search_built(s, index, build);
        if (index == PJ_FOLDED_INDEX && trusts_fold(t)) pj_search_trust_fold(s);
        if (index == PJ_FOLDED_INDEX && t->has_quick_fold)
            pj_search_add_quick_build(s, t->options.quick_effort);
    } else if (s->readiness[index] != PJ_READY) {
        s->result.entries[index].is_out |= build && index != s->result.best;
        pj_search_failed(s, index);
    }
    t->why_generic = pj_search_why_generic(s);
    pj_autotuner_unlock(t);
}

void pj_autotuner_cancel(pj_autotuner *t, int index) {
    pj_autotuner_lock(t);
    if (t->search.readiness[index] == PJ_BUILDING) pj_search_cancel(&t->search, index);
    pj_autotuner_unlock(t);
}

bool pj_autotuner_is_building(const pj_autotuner *t) {
    return memchr(t->search.readiness, PJ_BUILDING, sizeof t->search.readiness);
}

static pj_readiness readiness_of(pj_autotuner *t, int index) {
    pj_autotuner_lock(t);
    pj_readiness readiness = t->search.readiness[index];
    pj_autotuner_unlock(t);
    return readiness;
}

static pj_step build(pj_autotuner *t, pj_host *host, int index, pj_need need) {
    pj_build made = {0};
    pj_step step = host->build(host, index, need, &made);
    if (step == PJ_STEP_DONE || step == PJ_STEP_FAILED)
        pj_autotuner_deliver(t, index, step == PJ_STEP_DONE ? &made : NULL);
    return step;
}

void pj_autotuner_look_up(pj_autotuner *t, pj_host *host, int index) {
    if (readiness_of(t, index) == PJ_ABSENT) build(t, host, index, PJ_IF_CACHED);
}

static void read_tables(pj_autotuner *t, pj_host *host) {
    pj_autotuner_lock(t);
    bool are_needed = host->read_tables && pj_search_needs_tables(&t->search);
    pj_autotuner_unlock(t);
    if (!are_needed) return;
    pj_autotuner_look_up(t, host, PJ_FOLDED_INDEX); /* which says where they lie */
    pj_step step = host->read_tables(host);
    pj_autotuner_lock(t);
    t->search.has_tables |= step == PJ_STEP_DONE;
    if (step == PJ_STEP_FAILED) pj_search_tables_changed(&t->search, true);
    pj_autotuner_unlock(t);
}

/* Sets a bit of `wanted` for each candidate that the search asks for. Cached code is taken at once,
   or a kernel that is launched once a run would never run it. */
static bool take_wanted(pj_autotuner *t, pj_host *host, unsigned *wanted) {
    for (;;) {
        pj_autotuner_lock(t);
        int index = pj_search_wanted(&t->search);
        uint64_t now = t->search.result.launches;
        if (index >= 0)
            t->waits_at = now + (now < LAUNCHES_BEFORE_WAIT ? now : LAUNCHES_BEFORE_WAIT);
        pj_autotuner_unlock(t);
        if (index < 0) return true;
        *wanted |= 1u << index;
        if (build(t, host, index, PJ_IF_CACHED) == PJ_STEP_RAISED) return false;
    }
}

static bool start_builds(pj_autotuner *t, pj_host *host, unsigned *wanted, int but) {
    for (int index = 0; *wanted >> index; index++) {
        if (!(*wanted >> index & 1) || index == but) continue;
        if (readiness_of(t, index) == PJ_BUILDING &&
            build(t, host, index, PJ_OPTIONAL) == PJ_STEP_RAISED)
            return false;
        *wanted &= ~(1u << index);
    }
    return true;
}

static bool wait_if_thorough(pj_autotuner *t, pj_host *host, bool has_just_built) {
    if (!t->options.traits.thorough || t->search.is_replaying) return true;
    pj_autotuner_lock(t);
    bool is_due = has_just_built ? t->search.is_rare : t->search.result.launches >= t->waits_at;
    bool waits = is_due && pj_autotuner_is_building(t);
    pj_autotuner_unlock(t);
    return !waits || host->wait_for_builds(host) != PJ_STEP_RAISED;
}

/* Loading. */

static bool is_loaded(const pj_autotuner *t, int index) {
    return index >= 0 && (t->code[index] || (index == PJ_GENERIC_INDEX && t->options.has_generic));
}

static bool is_safe(const pj_autotuner *t, int index) {
    return is_loaded(t, index) &&
           (index == PJ_QUICK_INDEX || t->search.result.entries[index].safety <= PJ_AGREES);
}

void *pj_autotuner_loaded_code(const pj_autotuner *t) {
    int index = t->search.result.best;
    for (int next = 0; next < PJ_CODE_SLOTS && !is_safe(t, index); next++) index = next;
    return t->code[index];
}

void pj_autotuner_drop_tables(pj_autotuner *t) {
    pj_autotuner_lock(t);
    if (t->search.has_tables) pj_search_tables_changed(&t->search, false);
    for (int i = 0; i < t->search.result.count; i++)
        if (t->search.result.entries[i].candidate.folds_tables) t->code[i] = NULL;
    pj_autotuner_unlock(t);
}

pj_step pj_autotuner_load(pj_autotuner *t, pj_host *host, int index, pj_need need) {
    if (is_loaded(t, index)) return PJ_STEP_DONE;
    if (need == PJ_OPTIONAL && t->has_postponed_load && !pj_backoff_is_due(host->backoff))
        return PJ_STEP_LATER;
    void *code, *earlier = NULL;
    pj_step step = host->load(host, index, need, &code);
    t->has_postponed_load = step == PJ_STEP_LATER;
    if (step == PJ_STEP_DONE && !atomic_compare_exchange_strong(&t->code[index], &earlier, code))
        host->discard(host, code);
    if (step == PJ_STEP_FAILED && index != PJ_QUICK_INDEX) {
        pj_autotuner_lock(t);
        pj_search_failed(&t->search, index);
        pj_autotuner_unlock(t);
    }
    return step;
}

/* Starting, for a host that has no generic code of its own. */

/* The best candidate if it is built, else any that is, or -1. */
static int built_candidate(pj_autotuner *t) {
    pj_autotuner_lock(t);
    int index = pj_search_first_ready(&t->search);
    pj_autotuner_unlock(t);
    return index;
}

/* Cached code need not be repaid, such as a fold that ended after the last run's last launch. */
static bool take_unwanted(pj_autotuner *t, pj_host *host) {
    for (int index = PJ_FOLDED_INDEX; index >= PJ_GENERIC_INDEX; index--) {
        pj_autotuner_lock(t);
        const pj_result_entry *entry = &t->search.result.entries[index];
        bool is_of_use = t->search.readiness[index] == PJ_ABSENT &&
                         (!(entry->was_built || entry->is_out) ||
                          (index == PJ_GENERIC_INDEX && built_candidate(t) < 0));
        pj_autotuner_unlock(t);
        if (is_of_use && build(t, host, index, PJ_IF_CACHED) == PJ_STEP_RAISED) return false;
    }
    return true;
}

/* Whatever keeps a quick build from running is left for the full build to meet. */
static pj_step start_quickly(pj_autotuner *t, pj_host *host, int index) {
    pj_build made = {0};
    pj_step step = host->build(host, index, PJ_QUICKLY, &made);
    if (step == PJ_STEP_DONE && takes_block(t, &made, LARGEST_BLOCK))
        step = pj_autotuner_load(t, host, PJ_QUICK_INDEX, PJ_QUICKLY);
    t->has_quick_fold = t->code[PJ_QUICK_INDEX] && index == PJ_FOLDED_INDEX;
    t->has_tried_quick_build = step != PJ_STEP_RAISED;
    return step;
}

/* The generic kernel is the last resort, even if it has failed before. */
static pj_step wait_for(pj_autotuner *t, pj_host *host, int index) {
    bool has_no_other = index == PJ_GENERIC_INDEX || readiness_of(t, PJ_GENERIC_INDEX) == PJ_FAILED;
    pj_need need = has_no_other ? PJ_LAST_RESORT : PJ_NOW;
    pj_readiness before = readiness_of(t, index);
    pj_step step = before == PJ_READY ? PJ_STEP_DONE : build(t, host, index, need);
    bool may_load = before == PJ_FAILED || readiness_of(t, index) == PJ_READY;
    return step == PJ_STEP_DONE && may_load ? pj_autotuner_load(t, host, index, need) : step;
}

static bool wait_for_code(pj_autotuner *t, pj_host *host, unsigned *wanted) {
    if (!take_unwanted(t, host)) return false;
    if (built_candidate(t) < 0 && t->options.has_spare_workers &&
        !start_builds(t, host, wanted, t->search.result.best))
        return false;
    for (pj_step step = PJ_STEP_DONE; !pj_autotuner_loaded_code(t);) {
        int built = built_candidate(t), index = built < 0 ? t->search.result.best : built;
        if (step == PJ_STEP_LATER || readiness_of(t, index) == PJ_FAILED)
            step = wait_for(t, host, PJ_GENERIC_INDEX);
        else if (built < 0 && starts_quickly(t) && !t->has_tried_quick_build)
            step = start_quickly(t, host, index);
        else step = wait_for(t, host, index);
        if (step == PJ_STEP_RAISED || !take_wanted(t, host, wanted)) return false;
    }
    return true;
}

/* Tuning results. */

static bool start(pj_autotuner *t, pj_host *host) {
    const pj_autotuner_options *o = &t->options;
    pj_tuning_result stored;
    pj_step read = host->read_result(host, &stored), fold = PJ_STEP_LATER;
    bool is_stored = read == PJ_STEP_DONE;
    if (read == PJ_STEP_RAISED) return false;
    if (o->has_generic) *o->keys_without_result = is_stored ? 0 : *o->keys_without_result + 1;
    else if (!is_stored) fold = host->build(host, PJ_FOLDED_INDEX, PJ_IF_CACHED, &(pj_build){0});
    if (fold == PJ_STEP_RAISED) return false;

    bool is_cached = fold == PJ_STEP_DONE;
    bool leads = is_cached || (trusts_fold(t) && o->admission == PJ_FIRST_KEY && !is_stored);
    pj_traits traits = o->traits;
    traits.is_one_of_many = o->keys_without_result && *o->keys_without_result > PJ_MANY_KEYS;
    /* The generic kernel must not take the worker that a huge fold's full build needs. */
    traits.eager = o->admission <= PJ_EAGER_KEY && o->has_constants && !is_cached &&
                   !(leads && starts_quickly(t));
    pj_autotuner_lock(t);
    if (!t->is_started) {
        pj_search_start(&t->search, &traits, is_stored ? &stored : NULL);
        if (o->has_generic) pj_search_built(&t->search, PJ_GENERIC_INDEX, &(pj_build){0});
        if (leads) pj_search_trust_fold(&t->search);
        t->is_started = true;
    }
    pj_autotuner_unlock(t);
    return true;
}

static bool store(pj_autotuner *t, pj_host *host, bool is_ending) {
    pj_tuning_result ours, stored;
    char winner[PJ_CANDIDATE_NAME_BYTES], reason[PJ_SENTENCE_BYTES];
    pj_autotuner_lock(t);
    bool should = pj_search_should_store(&t->search, is_ending);
    if (should) {
        ours = t->search.result;
        pj_candidate_name(ours.entries[ours.best].candidate, winner);
        pj_ranking_explain(&t->search, reason);
    }
    pj_autotuner_unlock(t);
    if (!should) return true;
    pj_step step = host->read_result(host, &stored);
    bool is_outranked = step == PJ_STEP_DONE && pj_result_outranks(&stored, &ours);
    if (step != PJ_STEP_RAISED && !is_outranked) step = host->write_result(host, &ours);
    if (step != PJ_STEP_RAISED && ours.is_settled) step = host->note_settled(host, winner, reason);
    return step != PJ_STEP_RAISED;
}

bool pj_autotuner_conclude(pj_autotuner *t, pj_host *host) { return store(t, host, true); }

bool pj_autotuner_store_if_settled(pj_autotuner *t, pj_host *host) {
    return !t->search.result.is_settled || store(t, host, false);
}

/* Launches. */

bool pj_autotuner_prepare(pj_autotuner *t, pj_host *host) {
    if ((!t->is_started && !start(t, host)) || !wait_if_thorough(t, host, false)) return false;
    pj_autotuner_collect(t);
    read_tables(t, host);
    unsigned wanted = 0;
    bool is_fine = take_wanted(t, host, &wanted) &&
                   (t->options.has_generic || pj_autotuner_loaded_code(t) ||
                    wait_for_code(t, host, &wanted)) &&
                   start_builds(t, host, &wanted, -1);
    for (int index = 0; wanted >> index; index++)
        if (wanted >> index & 1) pj_autotuner_cancel(t, index);
    return is_fine && wait_if_thorough(t, host, true);
}

void pj_pick_report(pj_pick *pick, double seconds) {
    pj_autotuner *t = pick->timer;
    if (!t) return;
    pick->timer = NULL;
    pj_autotuner_lock(t);
    pj_search_report(&t->search, pick->turn, seconds);
    pj_autotuner_unlock(t);
}

pj_cuda_sample *pj_pick_sample(pj_pick *pick) {
    pj_autotuner *t = pick->timer;
    if (!t) return NULL;
    pick->timer = NULL;
    pj_autotuner_lock(t);
    pj_cuda_sample *sample = pj_stopwatch_add(&t->stopwatch, &t->search, pick->turn, pick->stream);
    pj_autotuner_unlock(t);
    return sample;
}

void pj_autotuner_collect(pj_autotuner *t) {
    pj_autotuner_lock(t);
    pj_stopwatch_collect(&t->stopwatch, &t->search);
    pj_autotuner_unlock(t);
}

void pj_autotuner_abandon(pj_autotuner *t) {
    pj_autotuner_lock(t);
    for (int index = 0; index < PJ_MOST_CANDIDATES; index++) pj_autotuner_cancel(t, index);
    pj_stopwatch_abandon(&t->stopwatch, &t->search);
    pj_autotuner_unlock(t);
}

double pj_autotuner_grace(const pj_autotuner *t, double lifetime) {
    bool waits_for_all = t->options.traits.thorough && pj_autotuner_is_building(t);
    return waits_for_all ? 1e9 : pj_search_grace(&t->search, lifetime);
}
