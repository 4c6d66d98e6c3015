#include "idle.h"

#include <sched.h>

#include "../support/clock.h"

static const double FIRST_LIMIT = 0.2, PATIENT_LIMIT = 5, SPINNING = 0.002; /* seconds */
enum { MOST_TIMEOUTS = 5, PAUSE_FACTOR = 25 };

/* The driver API's constants. */
enum { ERROR_NOT_READY = 600, EVENT_DISABLE_TIMING = 2, FUNCTION_LOCAL_BYTES = 3, LIMIT_STACK = 0 };

/* A driver may lack any of these. */
#define OPTIONAL_FUNCTIONS(X)                                                                      \
    X(cuCtxGetCurrent, void **)                                                                    \
    X(cuCtxGetLimit, size_t *, int)                                                                \
    X(cuCtxRecordEvent, void *, void *)                                                            \
    X(cuCtxSetLimit, int, size_t)                                                                  \
    X(cuEventCreate, void **, unsigned)                                                            \
    X(cuEventDestroy_v2, void *)                                                                   \
    X(cuEventQuery, void *)                                                                        \
    X(cuFuncGetAttribute, int *, int, void *)                                                      \
    X(cuStreamIsCapturing, void *, int *)                                                          \
    X(cuStreamQuery, void *)

static struct {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
    OPTIONAL_FUNCTIONS(DECLARE)
} driver;

void pj_idle_start(pj_driver_lookup *lookup) {
    pj_error ignored;
#define RESOLVE(name, ...) driver.name = lookup(#name, &ignored);
    OPTIONAL_FUNCTIONS(RESOLVE)
}

bool pj_backoff_is_due(const pj_backoff *backoff) { return pj_clock() >= backoff->next_look; }

static pj_progress poll_since(double start, pj_backoff *backoff, pj_progress (*poll)(void *),
                              void *data) {
    int timeouts = backoff->timeouts;
    bool may_wait = timeouts < MOST_TIMEOUTS && start >= backoff->next_wait;
    double first = backoff->is_patient ? PATIENT_LIMIT : FIRST_LIMIT;
    double limit = may_wait ? first * (1 << timeouts) : 0, spent;
    for (;;) {
        pj_progress progress = poll(data);
        if (progress != PJ_BUSY) return progress;
        if ((spent = pj_clock() - start) >= limit) break;
        if (spent < SPINNING) sched_yield();
        else nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    }
    *(may_wait ? &backoff->next_wait : &backoff->next_look) = start + PAUSE_FACTOR * spent;
    if (may_wait) backoff->timeouts = timeouts + 1;
    return PJ_BUSY;
}

pj_progress pj_poll(pj_backoff *backoff, pj_progress (*poll)(void *), void *data) {
    return poll_since(pj_clock(), backoff, poll, data);
}

static pj_progress progress_of(int result) {
    return !result ? PJ_DONE : result == ERROR_NOT_READY ? PJ_BUSY : PJ_UNKNOWN;
}

static pj_progress poll_stream(void *stream) { return progress_of(driver.cuStreamQuery(stream)); }

static pj_progress poll_event(void *event) { return progress_of(driver.cuEventQuery(event)); }

bool pj_stream_is_idle(void *stream) {
    return driver.cuStreamQuery && poll_stream(stream) == PJ_DONE;
}

pj_progress pj_await_stream(pj_backoff *backoff, void *stream) {
    return driver.cuStreamQuery ? pj_poll(backoff, poll_stream, stream) : PJ_UNKNOWN;
}

pj_progress pj_await_context(pj_backoff *backoff) {
    double start = pj_clock();
    void *context, *event;
    int status;
    /* Asking of the legacy stream fails while any blocking stream is being captured. */
    if (!driver.cuCtxRecordEvent || driver.cuStreamIsCapturing(PJ_LEGACY_STREAM, &status) ||
        driver.cuCtxGetCurrent(&context) || driver.cuEventCreate(&event, EVENT_DISABLE_TIMING))
        return PJ_UNKNOWN;
    pj_progress progress = driver.cuCtxRecordEvent(context, event)
                               ? PJ_UNKNOWN
                               : poll_since(start, backoff, poll_event, event);
    driver.cuEventDestroy_v2(event);
    return progress;
}

void pj_reserve_stack(void *function) {
    int needed;
    size_t present;
    if (!driver.cuFuncGetAttribute(&needed, FUNCTION_LOCAL_BYTES, function) &&
        !driver.cuCtxGetLimit(&present, LIMIT_STACK) && (size_t)needed > present)
        driver.cuCtxSetLimit(LIMIT_STACK, needed);
}
