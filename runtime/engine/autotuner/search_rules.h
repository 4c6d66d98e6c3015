/* What the two halves of a search share: search.c has its candidates, and turns.c its launches. */
#pragma once

#include <string.h>

#include "search_state.h"

static const double LONG_LAUNCH = 0.02;

static inline double smaller(double a, double b) { return a < b ? a : b; }
static inline double typical(const pj_search *s) { return pj_recent_median(&s->result.times); }
static inline bool is_dear(const pj_search *s) { return s->is_rare || typical(s) >= LONG_LAUNCH; }
static inline uint32_t baseline_size(const pj_search *s) { return is_dear(s) ? 2 : 6; }

static inline bool is_challenger(const pj_search *s, int index) {
    return index != s->result.best && !s->result.entries[index].is_out &&
           s->readiness[index] != PJ_FAILED;
}

static inline bool has_challenger(const pj_search *s) {
    for (int i = 0; i < s->result.count; i++)
        if (is_challenger(s, i)) return true;
    return false;
}

static inline bool is_quick_build(const pj_search *s, int index) {
    pj_candidate own = s->result.entries[index].candidate;
    return own.effort &&
           !memcmp(&own, &(pj_candidate){PJ_FOLDED, .effort = own.effort}, sizeof own);
}

/* Overlap does not show between two events, so it is timed over many launches. */
static inline bool needs_bursts(const pj_search *s, int index) {
    const pj_result_entry *all = s->result.entries;
    return all[index].candidate.overlaps != all[s->result.best].candidate.overlaps;
}

/* Counts the launches that did not ask, and prices all that were not timed. */
void pj_search_catch_up(pj_search *s);

/* Starts the next round when one has ended, or settles. A failed build leaves the result open. */
void pj_search_advance(pj_search *s);

void pj_search_make_best(pj_search *s, int index);

/* The best candidate is out, so the fastest that `is_allowed` takes its place. */
void pj_search_replace_best(pj_search *s, bool (*is_allowed)(pj_candidate));
