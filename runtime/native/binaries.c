#include "binaries.h"

#include <stdlib.h>

#include <proteus/runtime.h>

#include "../selection/stopwatch.h"
#include "../selection/watch.h"
#include "budget.h"
#include "cache.h"
#include "messages.h"
#include "process.h"
#include "recording.h"
#include "worker.h"

typedef struct {
    bool pending;
    pj_binary binary;
    char *failure;
} entry;

/* The copy is aligned for the loaders, and leaves the IR and PTX behind. */
static pj_binary binary_in(pj_bytes compiled) {
    pj_bytes code = pj_contents(pj_field(compiled, "binary"));
    uint8_t *copy = code.size ? malloc(code.size) : NULL;
    if (!copy) return (pj_binary){0};
    pj_build build = {
        .seconds = pj_real(pj_field(compiled, "seconds"), 0),
        .registers = pj_integer(pj_field(compiled, "registers"), 0),
        .has_no_loop = !pj_integer(pj_field(compiled, "has_loops"), true),
        .fingerprint = pj_fingerprint(code.data, code.size),
    };
    return (pj_binary){{memcpy(copy, code.data, code.size), code.size}, .build = build};
}

/* False if the cache is not safe to use. */
static bool from_disk(const pj_job *job, const pj_job_digest *digest, bool no_worker,
                      pj_binary *binary, pj_error *error) {
    pj_stored found;
    if (!pj_cache_find(job, digest, no_worker, &found, error)) return false;
    *binary = binary_in(found.value);
    free(found.memory);
    return true;
}

static pj_binary from_worker(const pj_job *job, const pj_job_digest *digest, bool *was_stored,
                             pj_error *error) {
    pj_bytes reply;
    pj_binary binary = {0};
    pj_writer request = {0};
    pj_job_put_request(&request, job, digest);
    bool answered = request.failed
                        ? pj_fail(error, "out of memory")
                        : pj_worker_ask(job, (pj_bytes){request.data, request.size}, &reply, error);
    free(request.data);
    if (!answered) {
        *was_stored = from_disk(job, digest, true, &binary, error);
        return binary;
    }
    *was_stored = pj_integer(pj_field(reply, "from_disk"), false);
    pj_bytes warning = pj_contents(pj_field(reply, "warning"));
    pj_bytes failure = pj_contents(pj_field(reply, "error"));
    if (warning.data) pj_warn("%.*s", PJ_TEXT(warning));
    if (failure.data) pj_fail(error, "%.*s", PJ_TEXT(failure));
    else if (!(binary = binary_in(pj_field(reply, "compiled"))).bytes.data)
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
    if (!from_disk(job, digest, refusal, &binary, error)) return binary;
    if (!binary.bytes.data && pj_budget_was_passed(job, digest)) {
        pj_fail(error, "it has passed compile_timeout or compile_memory_bytes at every effort");
        return with_less_effort(*job, counters, refusal, error);
    }
    bool was_stored = true;
    double start = pj_clock();
    if (!binary.bytes.data && refusal) pj_fail(error, "%s", refusal);
    else if (!binary.bytes.data) binary = from_worker(job, digest, &was_stored, error);
    if (!binary.bytes.data && !refusal && pj_budget_note(job, digest, error)) {
        if ((binary = with_less_effort(*job, counters, refusal, error)).bytes.data)
            pj_warn("%s passed compile_timeout or compile_memory_bytes, so it is built with less "
                    "effort, which may run slower; raise them to have the full build",
                    counters->name);
        return binary;
    }
    if (!binary.bytes.data) return binary;
    pj_count(counters, was_stored ? PJ_DISK_HIT : PJ_COMPILE, 1);
    if (!was_stored) pj_count(counters, PJ_COMPILE_NANOSECONDS, 1e9 * (pj_clock() - start));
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
        pj_binary made = obtain(job, &digest, counters, refusal, error);
        pj_lock();
        bool has_failed = !made.bytes.data && !pj_job_is_cancelled(job);
        *known = (entry){.binary = made, .failure = has_failed ? strdup(error->text) : NULL};
        pj_this->compiling--;
        pthread_cond_broadcast(&pj_this->changed);
    }
    *binary = known ? known->binary : (pj_binary){0};
    binary->is_new = is_new;
    if (!binary->bytes.data)
        pj_fail(error, "%s", known && known->failure ? known->failure : "out of memory");
    pj_unlock();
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
    if (!from_disk(job, &digest, false, binary, &ignored) || !binary->bytes.data) return false;
    pj_count(counters, PJ_DISK_HIT, 1);
    pj_lock();
    if (!known->pending && !known->binary.bytes.data) known->binary = *binary;
    pj_unlock();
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
