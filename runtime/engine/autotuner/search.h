/* Finds the fastest candidate for one key, from the program's own launches. It only decides: it
   reads no clock and does no I/O, so tests can simulate it, and autotuner.h does what it says. The
   caller does the locking, except for pj_search_at_rest and pj_search_wake. */
#pragma once

#include <stdatomic.h>

#include "tuning_result.h"

typedef struct {
    double seconds;       /* that its compile took, whenever that was */
    int registers;        /* 0 on a CPU */
    bool has_no_loop;     /* false if that is not known */
    uint64_t fingerprint; /* of the machine code, so that twins are not raced; 0 if unknown */
    int max_threads;      /* in a block; 0 if each launch checks that */
} pj_build;

typedef enum { PJ_ABSENT, PJ_BUILDING, PJ_READY, PJ_FAILED } pj_readiness;

typedef struct {
    _Atomic int32_t rest; /* launches that need not ask; negative for ever */
    _Atomic int32_t resting_on;
    pj_traits traits;
    bool is_rare, is_sparse, is_scarce; /* the run before had at most 4, 32 or 64 launches */
    bool is_unsaved;
    uint8_t readiness[PJ_MOST_CANDIDATES], is_warm[PJ_MOST_CANDIDATES];
    uint8_t trials[PJ_MOST_CANDIDATES]; /* under way */
    int timed;                          /* turns that have not been reported */
    int32_t rest_given;
    uint8_t survey_begun, survey_ended; /* launches */
    float survey[PJ_SURVEYED];
    uint64_t launches_priced, next_baseline, owed_at, last_report, random;
    double seconds_before, regret;
    uint64_t next_check; /* for drift, once it has settled; 0 until one is planned */
    pj_recent checked;
    pj_tuning_result result;
} pj_search;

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

/* The best candidate if it is ready, else any that is, or -1. */
int pj_search_first_ready(const pj_search *s);

/* Without `can_time`, as during graph capture, it is the best candidate's turn. */
pj_turn pj_search_next(pj_search *s, bool can_time);

/* Turns are best reported in their order. Negative seconds say that the time was lost, and infinite
   ones that the candidate could not serve the launch. */
void pj_search_report(pj_search *s, pj_turn turn, double seconds);

/* How long the end of a process that has lived so long may wait for this key's compiles. */
double pj_search_grace(const pj_search *s, double lifetime);

/* Brings the tuning result up to date, and says whether it is worth storing now. Before the process
   `is_ending`, that is only so once, when it has settled. */
bool pj_search_should_store(pj_search *s, bool is_ending);
