/* Finds the fastest candidate for one key, from the program's own launches. It only decides: it
   reads no clock and does no I/O, so tests can simulate it, and autotuner.h does what it says. The
   caller does the locking, except for pj_search_at_rest and pj_search_wake. */
#pragma once

#include "search_state.h"

/* `stored` is null if no run has left a tuning result. No candidate is ready at first, not even the
   generic one. */
void pj_search_start(pj_search *s, const pj_traits *traits, const pj_tuning_result *stored);

/* The candidate to run untimed, or -1 if this launch has to ask. Racing threads may lose a count.
 */
static inline int pj_search_at_rest(pj_search *s) {
    int32_t rest = atomic_load_explicit(&s->rest, memory_order_acquire);
    if (!rest) return -1;
    if (rest > 0) atomic_store_explicit(&s->rest, rest - 1, memory_order_relaxed);
    return atomic_load_explicit(&s->resting_on, memory_order_acquire);
}

/* Makes the next launch ask, as when a compile has ended. */
void pj_search_wake(pj_search *s);

/* A candidate to build now, or -1. Each is named once, and has to be answered, sooner or later. */
int pj_search_wanted(pj_search *s);
void pj_search_built(pj_search *s, int index, const pj_build *build);
void pj_search_failed(pj_search *s, int index);
void pj_search_cancel(pj_search *s, int index); /* it will be named again */

/* Makes the full fold the best candidate, if nothing has been measured of it, and the generic
   kernel its challenger. A program may queue all its launches before any time can be read. */
void pj_search_trust_fold(pj_search *s);

/* Lets a build of the fold that took less effort challenge the full one, which may be slower. */
void pj_search_add_quick_build(pj_search *s, pj_effort effort);

/* Whether a candidate is waiting for `has_tables`. */
bool pj_search_needs_tables(const pj_search *s);

/* The code that folds tables has to be built again. If they are `gone`, or have changed too often,
   those candidates are given up. */
void pj_search_tables_changed(pj_search *s, bool are_gone);

/* How many launches the host may queue beyond the last one that has ended, and still learn their
   times soon enough to act on them. 0 if it need learn nothing more. */
uint64_t pj_search_lead(const pj_search *s);

/* A replay cannot time how launches overlap, so that is left to the program's own. */
bool pj_search_can_replay(const pj_search *s);

/* Puts back what it knew of the program's own launches. */
void pj_search_end_replay(pj_search *s, const pj_search *before);

static inline bool pj_search_may_run(const pj_search *s, int index) {
    return s->readiness[index] == PJ_READY && s->result.entries[index].safety <= PJ_AGREES;
}

/* The best candidate if it is ready, else any that is, or -1. */
int pj_search_first_ready(const pj_search *s);

/* Without `can_time`, as during graph capture, it is the best candidate's turn. */
pj_turn pj_search_next(pj_search *s, bool can_time);

/* Turns are best reported in their order. Negative seconds say that the time was lost, and infinite
   ones that the candidate could not serve the launch, or in a comparison that it differs. */
void pj_search_report(pj_search *s, pj_turn turn, double seconds);

/* In place of a report, for a turn whose code could not be loaded. */
void pj_search_withdraw(pj_search *s, pj_turn turn);

/* How long the end of a process that has lived so long may wait for this key's compiles. */
double pj_search_grace(const pj_search *s, double lifetime);

/* Brings the tuning result up to date, and says whether it is worth storing now. Before the process
   `is_ending`, that is only so once, when it has settled. */
bool pj_search_should_store(pj_search *s, bool is_ending);
