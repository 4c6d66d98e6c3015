#include "binaries.h"

#include <stdlib.h>
#include <time.h>

#include <proteus/runtime.h>

#include "cache.h"
#include "messages.h"
#include "process.h"
#include "recording.h"
#include "worker.h"

enum { NANOSECONDS = 1000000000 };

typedef struct {
    bool pending;
    pj_bytes bytes;
    char *failure;
} entry;

/* The copy is aligned for the loaders, and leaves the IR and PTX behind. */
static pj_bytes binary_in(pj_bytes compiled) {
    pj_bytes binary = pj_contents(pj_field(compiled, "binary"));
    uint8_t *copy = binary.size ? malloc(binary.size) : NULL;
    return copy ? (pj_bytes){memcpy(copy, binary.data, binary.size), binary.size} : (pj_bytes){0};
}

/* False if the cache is not safe to use. */
static bool from_disk(const pj_job *job, const pj_job_digest *digest, bool no_worker,
                      pj_bytes *binary, pj_error *error) {
    pj_stored found;
    if (!pj_cache_find(job, digest, no_worker, &found, error)) return false;
    *binary = binary_in(found.value);
    free(found.memory);
    return true;
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * NANOSECONDS + time.tv_nsec;
}

static pj_bytes from_worker(const pj_job *job, const pj_job_digest *digest, bool *was_stored,
                            pj_error *error) {
    pj_bytes reply, binary = {0};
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
    else if (!(binary = binary_in(pj_field(reply, "compiled"))).data)
        pj_fail(error, "the compile worker's reply holds no code");
    free((void *)reply.data);
    return binary;
}

static pj_bytes obtain(const pj_job *job, const pj_job_digest *digest, pj_counters *counters,
                       const char *refusal, pj_error *error) {
    pj_record(job);
    pj_bytes binary = {0};
    if (!from_disk(job, digest, refusal, &binary, error)) return binary;
    bool was_stored = true;
    uint64_t start = now();
    if (!binary.data && refusal) pj_fail(error, "%s", refusal);
    else if (!binary.data) binary = from_worker(job, digest, &was_stored, error);
    if (binary.data) pj_count(counters, was_stored ? PJ_DISK_HIT : PJ_COMPILE, 1);
    if (binary.data && !was_stored) pj_count(counters, PJ_COMPILE_NANOSECONDS, now() - start);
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
    while (known && known->pending) pthread_cond_wait(&pj_this->changed, &pj_this->lock);
    *binary = (pj_binary){.is_new = known && !known->bytes.data && !known->failure};
    if (binary->is_new) {
        known->pending = true;
        pj_this->compiling++;
        pj_unlock();
        pj_bytes bytes = obtain(job, &digest, counters, refusal, error);
        pj_lock();
        *known = (entry){.bytes = bytes, .failure = bytes.data ? NULL : strdup(error->text)};
        pj_this->compiling--;
        pthread_cond_broadcast(&pj_this->changed);
    }
    if (known && known->bytes.data) binary->bytes = known->bytes;
    else pj_fail(error, "%s", known && known->failure ? known->failure : "out of memory");
    pj_unlock();
    return binary->bytes.data;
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
    bool limited = seconds >= 0 && seconds < 1e9;
    uint64_t end = limited ? now() + (uint64_t)(seconds * NANOSECONDS) : 0;
    struct timespec deadline = {end / NANOSECONDS, end % NANOSECONDS};
    pj_lock();
    for (int late = 0; pj_this->compiling && !late;)
        late = limited ? pthread_cond_timedwait(&pj_this->changed, &pj_this->lock, &deadline)
                       : pthread_cond_wait(&pj_this->changed, &pj_this->lock);
    bool idle = !pj_this->compiling;
    pj_unlock();
    pj_leave(caller);
    return idle;
}
