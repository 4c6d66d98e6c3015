#include "binaries.h"

#include <stdlib.h>

#include <proteus/runtime.h>

#include "../devices/nvtx.h"
#include "../engine/stopwatch.h"
#include "../engine/watch.h"
#include "budget.h"
#include "cache.h"
#include "events.h"
#include "messages.h"
#include "process.h"
#include "profiles.h"
#include "recording.h"
#include "worker.h"

typedef struct {
    bool pending;
    pj_binary binary;
    char *failure;
} entry;

/* The copy is aligned for the loaders, and leaves the IR and PTX behind. */
static pj_binary binary_in(const pj_job *job, pj_counters *counters, pj_arrival arrival) {
    pj_bytes compiled = arrival.compiled, code = pj_contents(pj_field(compiled, "binary"));
    uint8_t *copy = code.size ? malloc(code.size) : NULL;
    if (!copy) return (pj_binary){0};
    pj_build build = {
        .seconds = pj_real(pj_field(compiled, "seconds"), 0),
        .registers = pj_integer(pj_field(compiled, "registers"), 0),
        .has_no_loop = !pj_integer(pj_field(compiled, "has_loops"), true),
        .fingerprint = pj_fingerprint(code.data, code.size),
    };
    return (pj_binary){{memcpy(copy, code.data, code.size), code.size},
                       .may_wait = pj_integer(pj_field(compiled, "may_wait"), true),
                       .build = build,
                       .profile = pj_profile_job(job, counters, arrival)};
}

/* False if the cache is not safe to use. */
static bool from_disk(const pj_job *job, const pj_job_digest *digest, pj_counters *counters,
                      bool no_worker, pj_binary *binary, pj_error *error) {
    pj_stored found;
    double start = pj_clock();
    pj_range_push("load", counters->name);
    bool is_safe = pj_cache_find(job, digest, no_worker, &found, error);
    pj_range_pop();
    if (!is_safe) return false;
    pj_arrival arrival = {found.value, pj_bytes_of(found.key.hex), .was_stored = true,
                          .start = start};
    *binary = binary_in(job, counters, arrival);
    free(found.memory);
    return true;
}

static pj_binary from_worker(const pj_job *job, const pj_job_digest *digest, pj_counters *counters,
                             pj_error *error) {
    pj_bytes reply;
    pj_binary binary = {0};
    pj_writer request = {0};
    double start = pj_clock();
    pj_job_put_request(&request, job, digest);
    pj_range_push("compile", counters->name);
    bool answered = request.failed
                        ? pj_fail(error, "out of memory")
                        : pj_worker_ask(job, (pj_bytes){request.data, request.size}, &reply, error);
    pj_range_pop();
    free(request.data);
    if (!answered) {
        from_disk(job, digest, counters, true, &binary, error);
        return binary;
    }
    pj_arrival arrival = {pj_field(reply, "compiled"), pj_contents(pj_field(reply, "key")),
                          pj_field(reply, "why"), pj_integer(pj_field(reply, "from_disk"), false),
                          .start = start};
    pj_bytes warning = pj_contents(pj_field(reply, "warning"));
    pj_bytes failure = pj_contents(pj_field(reply, "error"));
    if (warning.data) pj_warn("%.*s", PJ_TEXT(warning));
    if (failure.data) pj_fail(error, "%.*s", PJ_TEXT(failure));
    else if (!(binary = binary_in(job, counters, arrival)).bytes.data)
        pj_fail(error, "the compile worker's reply holds no code");
    free((void *)reply.data);
    return binary;
}

static pj_binary obtain(const pj_job *job, const pj_job_digest *digest, pj_counters *counters,
                        const char *refusal, pj_error *error);

static pj_binary with_less_effort(pj_job job, pj_counters *counters, const char *refusal,
                                  pj_error *error) {
    pj_job_digest digest;
    if (!pj_budget_lower(&job) || !pj_job_digest_of(&job, &digest)) return (pj_binary){0};
    return obtain(&job, &digest, counters, refusal, error);
}

static pj_binary obtain(const pj_job *job, const pj_job_digest *digest, pj_counters *counters,
                        const char *refusal, pj_error *error) {
    /* A job of the background was recorded when it was not at hand, and its library was loaded. */
    if (!job->is_cancelled) pj_record(job);
    pj_binary binary = {0};
    if (!from_disk(job, digest, counters, refusal, &binary, error)) return binary;
    if (!binary.bytes.data && pj_budget_was_passed(job, digest)) {
        pj_fail(error, "it has passed compile_timeout or compile_memory_bytes at every effort");
        return with_less_effort(*job, counters, refusal, error);
    }
    if (!binary.bytes.data && refusal) pj_fail(error, "%s", refusal);
    else if (!binary.bytes.data) binary = from_worker(job, digest, counters, error);
    if (!binary.bytes.data && !refusal && pj_budget_note(job, digest, error)) {
        if ((binary = with_less_effort(*job, counters, refusal, error)).bytes.data)
            pj_warn("%s passed compile_timeout or compile_memory_bytes, so it is built with less "
                    "effort, which may run slower; raise them to have the full build",
                    counters->name);
    }
    return binary;
}

static entry *entry_for(const pj_job_digest *digest) {
    entry *found = pj_table_find(&pj_this->binaries, digest, sizeof *digest);
    if (found) return found;
    found = calloc(1, sizeof *found);
    if (found && pj_table_add(&pj_this->binaries, digest, sizeof *digest, found)) return found;
    free(found);
    return NULL;
}

bool pj_binary_for(const pj_job *job, pj_counters *counters, const char *refusal, pj_binary *binary,
                   pj_error *error) {
    pj_job_digest digest;
    if (!pj_job_digest_of(job, &digest)) return pj_fail(error, "out of memory");
    pj_lock();
    entry *known = entry_for(&digest);
    while (known && known->pending && !pj_job_is_cancelled(job))
        pthread_cond_wait(&pj_this->changed, &pj_this->lock);
    bool is_new = known && !known->pending && !known->binary.bytes.data && !known->failure;
    if (is_new) {
        known->pending = true;
        pj_this->compiling++;
        pj_unlock();
        double start = pj_clock();
        pj_binary made = obtain(job, &digest, counters, refusal, error);
        pj_lock();
        bool has_failed = !made.bytes.data && !pj_job_is_cancelled(job);
        if (has_failed) pj_timeline_add(PJ_FAILURE_EVENT, counters, NULL, start, "%s", error->text);
        *known = (entry){.binary = made, .failure = has_failed ? strdup(error->text) : NULL};
        pj_this->compiling--;
        pthread_cond_broadcast(&pj_this->changed);
    }
    *binary = known ? known->binary : (pj_binary){0};
    binary->is_new = is_new;
    if (!binary->bytes.data)
        pj_fail(error, "%s", known && known->failure ? known->failure : "out of memory");
    pj_unlock();
    pj_timeline_announce();
    return binary->bytes.data;
}

bool pj_binary_at_hand(const pj_job *job, pj_counters *counters, pj_binary *binary) {
    pj_job_digest digest;
    if (!pj_job_digest_of(job, &digest)) return false;
    pj_lock();
    entry *known = entry_for(&digest);
    *binary = known ? known->binary : (pj_binary){0};
    pj_unlock();
    if (!known || binary->bytes.data) return known;
    pj_record(job);
    pj_error ignored; /* the compile that follows reports it */
    if (!from_disk(job, &digest, counters, false, binary, &ignored) || !binary->bytes.data)
        return false;
    pj_lock();
    if (!known->pending && !known->binary.bytes.data) known->binary = *binary;
    pj_unlock();
    pj_timeline_announce();
    return true;
}

static int abandon(void *known, void *unused) {
    (void)unused;
    ((entry *)known)->pending = false;
    return 0;
}

void pj_binaries_abandon_pending(void) {
    if (pj_this->compiling) pj_table_visit(&pj_this->binaries, abandon, NULL);
    pj_this->compiling = 0;
}

int proteus_wait(double seconds) {
    pj_caller caller = pj_enter();
    double deadline = pj_clock() + (seconds >= 0 && seconds < 1e9 ? seconds : 1e9);
    pj_lock();
    while ((pj_this->compiling || pj_this->orders) && pj_wait_until(deadline)) continue;
    bool idle = !pj_this->compiling && !pj_this->orders;
    pj_unlock();
    pj_leave(caller);
    return idle;
}
