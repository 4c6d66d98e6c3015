/* The client of the compile workers: Python processes that start at the first miss, and end when
   their channel closes. proteus_py/worker/protocol.py describes what is said. */
#pragma once

#include <pthread.h>

#include "../support/error.h"
#include "../support/msgpack.h"

typedef struct {
    pthread_mutex_t *lock;
    pthread_cond_t *changed; /* on the monotonic clock */
    bool are_hidden;         /* see pj_spawn */
    struct pj_worker *first;
    int waiting_launches;
} pj_workers;

typedef struct {
    char *const *command; /* starts a worker, if none is idle that the same program runs */
    pj_bytes message;
    const char *subject; /* for messages: " on" and a name, or nothing */
    const char *advice;  /* for when the command itself may be at fault */
    uint64_t most_workers, timeout_milliseconds;
    const _Atomic bool *is_cancelled; /* null if a launch waits for the reply */
    /* Unless it is null, this is called without the lock once the message is sent, and now and then
       during every wait. It returns false to give up. */
    bool (*goes_on)(void *context, bool is_sent);
    void *context;
} pj_request;

/* Waits for a free worker and for its reply, which the caller frees. */
bool pj_workers_ask(pj_workers *workers, const pj_request *request, pj_bytes *reply,
                    pj_error *error);

/* What a reply says to ask for instead. Its data is null unless the budget was passed. */
static inline pj_bytes pj_lower_effort_in(pj_bytes reply) {
    return pj_contents(pj_field(pj_field(reply, "over_budget"), "lower_effort"));
}

/* If there is no worker yet, starts one, which can load while its first job is being written. */
void pj_workers_prepare(pj_workers *workers, char *const *command);

/* The caller holds the lock for the rest. */

int pj_workers_busy(const pj_workers *workers);

/* Ends the compiles of the requests with this flag, which is set. */
void pj_workers_interrupt(pj_workers *workers, const _Atomic bool *is_cancelled);

void pj_workers_dismiss_idle(pj_workers *workers);

/* In a fork's child. */
void pj_workers_leave_to_parent(pj_workers *workers);
