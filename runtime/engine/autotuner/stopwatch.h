/* Times launches: on a CPU by the clock, and on a GPU by events that are read once they have
   passed. Nothing here waits for the GPU. */
#pragma once

#include "../../devices/rehearsal.h"
#include "../../support/clock.h"
#include "search.h"

/* The timed launches of one key, in one context. All zeros is an empty one. The caller does the
   locking, but need not hold its lock while it launches. */
typedef struct {
    struct pj_timed_turn *oldest, *newest, *burst;
} pj_stopwatch;

/* A sample for a timed turn, which pj_cuda_launch or pj_cuda_sample_stop must then end. If memory
   ran out it is null, and the turn has been reported as lost. */
pj_cuda_sample *pj_stopwatch_add(pj_stopwatch *watch, pj_search *search, pj_turn turn,
                                 void *stream);

/* That of a PJ_COMPARISON, whose outcome is reported in place of the sample's time. */
pj_comparison *pj_stopwatch_comparison(pj_cuda_sample *sample);

/* Ends the sample of a burst, if one is open, before the key's next launch. A null stream loses it.
 */
void pj_stopwatch_end_burst(pj_stopwatch *watch, pj_search *search, void *stream);

/* The number of the oldest launch that is known to be queued and not to have ended, or 0. */
uint64_t pj_stopwatch_oldest(const pj_stopwatch *watch);

/* Reports the samples that have ended. At exit it is called once more, while CUDA still works. */
void pj_stopwatch_collect(pj_stopwatch *watch, pj_search *search);

/* Reports all samples as lost: after a fork, or at the key's end. */
void pj_stopwatch_abandon(pj_stopwatch *watch, pj_search *search);
