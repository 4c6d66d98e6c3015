/* Finds the moments at which code can be loaded.

   A load waits for all work in its context, and meanwhile holds a lock that every launch needs, so
   another thread cannot do it either. If a running kernel waits for one that the program has yet to
   launch, that is a deadlock. So code that a launch can do without is loaded only into a context
   that has been seen idle, and every wait for that has a limit. */
#pragma once

#include "driver.h"

/* Called once, when the driver is opened. */
void pj_idle_start(pj_driver_lookup *lookup);

/* How long the next wait may last. A wait that runs out doubles the limit, since the queue may
   only be long, and is followed by a far longer time with no waits. All zeros is a new one. */
typedef struct {
    _Atomic bool is_patient; /* as while tuning, when the first limit is far longer */
    _Atomic int timeouts;
    _Atomic double next_wait, next_look; /* times of pj_clock */
} pj_backoff;

/* Polls until `poll` says anything but PJ_BUSY, or the limit is reached. */
typedef enum { PJ_DONE, PJ_BUSY, PJ_UNKNOWN } pj_progress;
pj_progress pj_poll(pj_backoff *backoff, pj_progress (*poll)(void *), void *data);

/* False so soon after a look that found the GPU busy that another would slow the program. */
bool pj_backoff_is_due(const pj_backoff *backoff);

bool pj_stream_is_idle(void *stream);

/* Waits, within the limit, for the work that is queued on a stream. */
pj_progress pj_await_stream(pj_backoff *backoff, void *stream);

/* The same for all streams of the current context. CUDA ends every capture that is under way with
   an error when it is asked this, so the caller must know of none. HIP's answer is PJ_UNKNOWN. */
pj_progress pj_await_context(pj_backoff *backoff);

/* The first launch of a function whose stack is larger than the context's waits as a load does.
   This makes room now. The caller has found the context idle. */
void pj_reserve_stack(void *function);
