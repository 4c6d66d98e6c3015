#include "picking.h"

#include <math.h>

enum { MOST_REPLAYS = 2000, MOST_REPEATS = 4 };
static const double REPEATING_SECONDS = 1e-3;

/* A host that is held back may have had work of its own to do meanwhile. */
static const double MOST_SECONDS_HELD = 4; /* in a process */
static const double SHORTEST_PATIENCE = 0.2;

static _Atomic double seconds_held;

static bool is_probably_fleeting(pj_autotuner *t) {
    return t->options.has_generic && !t->options.traits.thorough &&
           !atomic_exchange(&t->was_launched, true) &&
           *t->options.keys_without_result >= PJ_MANY_KEYS;
}

/* If the code cannot be loaded, the turn is lost. */
static pj_step take_turn(pj_autotuner *t, pj_host *host, bool can_time, pj_pick *pick) {
    pj_search *s = &t->search;
    pj_autotuner_lock(t);
    *pick = (pj_pick){.turn = pj_search_next(s, can_time), .stream = host->stream};
    int index = pick->turn.index;
    t->why_generic = pj_search_why_generic(s);
    if (s->traits.thorough && pj_autotuner_is_building(t)) pj_search_wake(s);
    pj_autotuner_unlock(t);
    if (pick->turn.purpose != PJ_UNTIMED) pick->timer = t;

    pj_step step = index < 0 ? PJ_STEP_DONE : pj_autotuner_load(t, host, index, PJ_OPTIONAL);
    if (step != PJ_STEP_DONE) {
        pj_autotuner_lock(t);
        if (pick->timer) pj_search_withdraw(s, pick->turn);
        pick->timer = NULL;
        pj_search_wake(s);
        t->why_generic = step == PJ_STEP_FAILED ? PJ_WHY_FAILED : PJ_WHY_UNSUITABLE;
        pj_autotuner_unlock(t);
    }
    bool is_there = step == PJ_STEP_DONE && index >= 0;
    pick->code = is_there ? t->code[index] : pj_autotuner_loaded_code(t);
    return step;
}

/* The reference is the host's own generic kernel, or else code that is known to be right. */
static void compare(pj_autotuner *t, pj_host *host, pj_pick *pick) {
    void *reference = t->options.has_generic ? NULL : pj_autotuner_loaded_code(t);
    pj_stage *stage = host->stage(host, pick->code);
    pj_cuda_sample *sample = stage ? pj_pick_sample(pick) : NULL;
    pj_pick_report(pick, -1);
    if (!sample) return;
    pj_cuda_sample_start(sample, stage->stream);
    bool has_started = pj_compare(pj_stopwatch_comparison(sample), stage, reference, pick->code);
    pj_cuda_sample_stop(sample, stage->stream, has_started);
}

/* Pacing. */

static bool is_too_far_ahead(pj_autotuner *t) {
    pj_autotuner_lock(t);
    pj_autotuner_collect(t);
    uint64_t lead = pj_search_lead(&t->search), oldest = pj_stopwatch_oldest(&t->stopwatch);
    bool is_ahead = lead && oldest && t->search.result.launches >= oldest + lead;
    pj_autotuner_unlock(t);
    return is_ahead;
}

/* A program may queue all its launches before the first has ended, and then nothing that is built
   or learned could serve it. The GPU always has work meanwhile. That work may be waiting for a
   later launch, so one wait that runs out ends the pacing of this key. */
static void keep_pace(pj_autotuner *t, pj_host *host) {
    if (t->is_unpaced || seconds_held > MOST_SECONDS_HELD || !is_too_far_ahead(t)) return;
    double start = pj_clock(), each = pj_recent_median(&t->search.result.times);
    do {
        host->pause(host);
        t->is_unpaced = pj_clock() - start > SHORTEST_PATIENCE + 3 * each;
    } while (!t->is_unpaced && is_too_far_ahead(t));
    if (!t->options.traits.thorough) seconds_held = seconds_held + (pj_clock() - start);
}

/* Tuning in one launch. */

static void await_samples(pj_autotuner *t, pj_host *host) {
    for (;; host->pause(host)) {
        pj_autotuner_lock(t);
        pj_autotuner_collect(t);
        bool is_waiting = pj_stopwatch_oldest(&t->stopwatch);
        pj_autotuner_unlock(t);
        if (!is_waiting) return;
    }
}

static bool has_more_to_replay(pj_autotuner *t, bool *is_building) {
    pj_autotuner_lock(t);
    bool has_more = pj_search_can_replay(&t->search);
    *is_building = pj_autotuner_is_building(t);
    pj_autotuner_unlock(t);
    return has_more;
}

/* Whatever else uses the GPU can only lengthen a launch, so the least of a few times counts.
   Negative if it could not be timed. */
static double least_time(pj_autotuner *t, pj_host *host, pj_stage *stage, const pj_copies *copies,
                         void *code) {
    double least = INFINITY, usual = pj_recent_median(&t->search.result.times), seconds;
    for (int i = 0; i < MOST_REPEATS && i * usual < REPEATING_SECONDS; i++) {
        pj_cuda_sample sample = {0};
        pj_rehearse(stage, copies, code, &sample);
        while (!pj_cuda_sample_read(&sample, &seconds)) host->pause(host);
        if (seconds < 0) return -1;
        if (seconds < least) least = seconds;
        if (!usual && i) usual = least;
    }
    return least;
}

/* `fold` tells what the launch writes. It has just been loaded, so the GPU was idle. */
static pj_step replay_on(pj_autotuner *t, pj_host *host, void *fold, const pj_copies *copies) {
    bool is_building;
    for (int round = 0; round < MOST_REPLAYS; round++) {
        if (!pj_autotuner_prepare(t, host)) return PJ_STEP_RAISED;
        if (!has_more_to_replay(t, &is_building)) break;
        pj_pick pick;
        pj_step step = take_turn(t, host, true, &pick);
        if (step == PJ_STEP_RAISED || step == PJ_STEP_LATER) return step;
        if (!pick.timer) {
            if (is_building && host->wait_for_builds(host) == PJ_STEP_RAISED) return PJ_STEP_RAISED;
        } else if (pick.turn.purpose == PJ_COMPARISON) {
            compare(t, host, &pick);
        } else if (!host->serves(host, pick.code)) {
            pj_pick_report(&pick, INFINITY);
        } else {
            double seconds = least_time(t, host, host->stage(host, fold), copies, pick.code);
            pj_pick_report(&pick, seconds);
            if (seconds < 0) return PJ_STEP_FAILED;
        }
        await_samples(t, host);
    }
    return PJ_STEP_DONE;
}

static pj_step replay(pj_autotuner *t, pj_host *host) {
    pj_search *s = &t->search;
    bool is_building;
    if (!has_more_to_replay(t, &is_building)) return PJ_STEP_DONE;
    if (is_building && host->wait_for_builds(host) == PJ_STEP_RAISED) return PJ_STEP_RAISED;
    if (s->readiness[PJ_FOLDED_INDEX] != PJ_READY) return PJ_STEP_FAILED;
    pj_step step = pj_autotuner_load(t, host, PJ_FOLDED_INDEX, PJ_OPTIONAL);
    if (step != PJ_STEP_DONE) return step;
    void *fold = t->code[PJ_FOLDED_INDEX];
    pj_stage *stage = host->stage(host, fold);
    pj_copies copies;
    if (!stage || !pj_copies_make(&copies, stage, 1)) return PJ_STEP_FAILED;
    pj_autotuner_lock(t);
    pj_search before = *s;
    s->is_replaying = true;
    s->is_rare = s->is_sparse = s->is_scarce = false;
    pj_autotuner_unlock(t);

    step = replay_on(t, host, fold, &copies);
    pj_copies_free(&copies, stage);
    pj_autotuner_lock(t);
    pj_search_end_replay(s, &before);
    pj_autotuner_unlock(t);
    return step;
}

/* Other threads meanwhile run the best code, untimed. */
static pj_step replay_once(pj_autotuner *t, pj_host *host) {
    if (t->has_replayed || atomic_exchange(&t->is_replaying, true)) return PJ_STEP_DONE;
    pj_step step = replay(t, host);
    t->has_replayed = step != PJ_STEP_LATER;
    t->is_replaying = false;
    return step;
}

bool pj_autotuner_pick(pj_autotuner *t, pj_host *host, bool can_time, pj_pick *pick) {
    *pick = (pj_pick){0};
    if (!t->is_started && is_probably_fleeting(t)) return true;
    pj_autotuner_lock(t);
    pj_stopwatch_end_burst(&t->stopwatch, &t->search, host->stream);
    pj_autotuner_unlock(t);
    if (!pj_autotuner_prepare(t, host)) return false;
    if (t->options.is_on_gpu && can_time) {
        if (t->options.traits.thorough && replay_once(t, host) == PJ_STEP_RAISED) return false;
        keep_pace(t, host);
    }
    pj_step step = take_turn(t, host, can_time && !t->is_replaying, pick);
    if (pick->turn.purpose == PJ_COMPARISON) {
        if (pick->timer) compare(t, host, pick);
        pick->code = pj_autotuner_loaded_code(t);
    }
    if (step == PJ_STEP_RAISED || !pj_autotuner_store_if_settled(t, host)) {
        pj_pick_report(pick, -1);
        return false;
    }
    return true;
}

static bool serves_any_launch(pj_candidate candidate) {
    return !pj_candidate_needs_grid(candidate) && !candidate.folds_tables;
}

/* It has lost its race, so only the cache is asked for it. */
void pj_autotuner_stand_in(pj_autotuner *t, pj_host *host, pj_pick *pick) {
    pj_pick_report(pick, INFINITY);
    pj_autotuner_lock(t);
    int index = pj_result_fastest(&t->search.result, serves_any_launch);
    pj_autotuner_unlock(t);
    if (!atomic_exchange(&t->has_sought_stand_in, true)) pj_autotuner_look_up(t, host, index);
    bool is_usable = pj_search_may_run(&t->search, index) &&
                     pj_autotuner_load(t, host, index, PJ_OPTIONAL) == PJ_STEP_DONE;
    pick->code = is_usable ? t->code[index] : NULL;
}
