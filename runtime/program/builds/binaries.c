#include "binaries.h"

#include <inttypes.h>
#include <stdlib.h>

#include <proteus/runtime.h>

#include "../../devices/nvtx.h"
#include "../../engine/autotuner/stopwatch.h"
#include "../../engine/watch.h"
#include "cache.h"
#include "job_profile.h"
#include "../process/listener.h"
#include "../process/messages.h"
#include "../process/process.h"
#include "recording.h"
#include "../process/settings.h"
#include "worker.h"

typedef struct {
    bool pending;
    pj_binary binary;
    char *failure;
} entry;

static pj_geometry read_geometry(pj_bytes packed) {
    pj_geometry read = {.extra_shared_bytes = pj_integer(pj_field(packed, "extra_shared_bytes"), 0),
                        .overlaps = pj_integer(pj_field(packed, "overlaps"), 0)};
    pj_elements only_for = pj_array(pj_field(packed, "only_for"));
    pj_elements grid = pj_array(pj_field(packed, "grid")),
                block = pj_array(pj_field(packed, "block"));
    for (int axis = 0; axis < 3; axis++) {
        read.grid[axis] = pj_integer(pj_take(&grid), 0);
        read.only_for[axis] = pj_integer(pj_take(&only_for), 0);
        read.block[axis] = pj_integer(pj_take(&block), 0);
    }
    return read;
}

/* The copy is aligned for the loaders, and leaves the IR and PTX behind. */
static pj_binary binary_in(const pj_job *job, pj_counters *counters, pj_arrival arrival) {
    pj_bytes compiled = arrival.compiled, code = pj_contents(pj_field(compiled, "binary"));
    uint8_t *copy = code.size ? malloc(code.size) : NULL;
    const pj_behaviour *behaviour = copy ? pj_behaviour_in(compiled) : NULL;
    if (!behaviour) return free(copy), (pj_binary){0};
    pj_bytes found = pj_field(compiled, "behaviour");
    pj_build build = {
        .seconds = pj_real(pj_field(compiled, "seconds"), 0),
        .registers = pj_integer(pj_field(compiled, "registers"), 0),
        .has_no_loop = !pj_integer(pj_field(compiled, "has_loops"), true),
        .fingerprint = pj_fingerprint(code.data, code.size),
        .has_spills = pj_integer(pj_field(compiled, "spill_bytes"), 0) > 0,
        .instructions = pj_integer(pj_field(found, "instructions"), 0),
        .hints = pj_integer(pj_field(found, "hints"), 0),
        .safety = pj_safety_of(pj_integer(pj_field(found, "needs_check"), false),
                               !behaviour->obstacle.size),
    };
    return (pj_binary){{memcpy(copy, code.data, code.size), code.size},
                       .may_wait = pj_integer(pj_field(compiled, "may_wait"), true),
                       .geometry = read_geometry(pj_field(compiled, "geometry")),
                       .behaviour = behaviour,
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

/* The note that a build has passed the budget is its worker's reply, which says what to ask for
   instead. It holds only for the budget that it was made under. */
static pj_job_digest note_for(const pj_job_digest *digest) {
    char text[sizeof *digest + 64];
    pj_lock();
    const pj_settings *settings = pj_settings_in_force();
    int size = snprintf(text, sizeof text, "in place of %s %" PRIu64 " %" PRIu64, digest->hex,
                        settings->compile_milliseconds, settings->compile_memory_bytes);
    pj_unlock();
    pj_job_digest note;
    pj_digest_of(text, size, &note);
    return note;
}

typedef struct {
    pj_effort effort; /* PJ_ANY_EFFORT if there is nothing else to ask for */
    pj_error warning;
} retry;

static void read_failure(pj_bytes reply, retry *next, pj_error *error) {
    pj_fail(error, "%.*s", PJ_TEXT(pj_contents(pj_field(reply, "error"))));
    for (pj_effort each = PJ_MEDIUM; each <= PJ_LOW; each++)
        if (pj_bytes_are(pj_lower_effort_in(reply), pj_effort_name(each))) next->effort = each;
}

static pj_binary from_worker(const pj_job *job, const pj_job_digest *digest, pj_counters *counters,
                             retry *next, pj_error *error) {
    pj_bytes reply;
    pj_binary binary = {0};
    double start = pj_clock();
    pj_range_push("compile", counters->name);
    bool answered = pj_worker_ask(job, digest, &reply, error);
    pj_range_pop();
    if (!answered) {
        from_disk(job, digest, counters, true, &binary, error);
        return binary;
    }
    pj_arrival arrival = {pj_field(reply, "compiled"), pj_contents(pj_field(reply, "key")),
                          pj_field(reply, "why"), pj_integer(pj_field(reply, "from_disk"), false),
                          .start = start};
    pj_bytes warning = pj_contents(pj_field(reply, "warning"));
    if (warning.data) pj_warn("%.*s", PJ_TEXT(warning));
    if (job->most_seconds &&
        pj_contents(pj_field(pj_field(reply, "over_budget"), "warning")).data) {
        pj_fail(error, "its compile took too long");
        return free((void *)reply.data), (pj_binary){.is_late = true};
    }
    if (pj_contents(pj_field(reply, "error")).data) read_failure(reply, next, error);
    else if (!(binary = binary_in(job, counters, arrival)).bytes.data)
        pj_fail(error, "the compile worker's reply holds no code");
    if (pj_lower_effort_in(reply).data) {
        pj_job_digest note = note_for(digest);
        pj_cache_store_result(job, &note, reply);
        warning = pj_contents(pj_field(pj_field(reply, "over_budget"), "warning"));
        pj_fail(&next->warning, "%.*s", PJ_TEXT(warning));
    }
    free((void *)reply.data);
    return binary;
}

static pj_binary obtain(const pj_job *job, const pj_job_digest *digest, pj_counters *counters,
                        const char *refusal, const char *warning, pj_error *error) {
    /* A job of the background was recorded when it was not at hand, and its library was loaded. */
    if (!job->is_cancelled) pj_record(job);
    pj_binary binary = {0};
    retry next = {0};
    if (from_disk(job, digest, counters, refusal, &binary, error) && !binary.bytes.data) {
        pj_job_digest key = note_for(digest);
        pj_stored note = pj_cache_find_result(job, &key);
        if (note.memory) read_failure(note.value, &next, error);
        else if (refusal) pj_fail(error, "%s", refusal);
        else binary = from_worker(job, digest, counters, &next, error);
        free(note.memory);
    }
    if (binary.bytes.data && *warning) pj_warn("%s", warning);
    pj_job lower = *job;
    pj_job_digest key;
    lower.effort = next.effort;
    if (lower.effort <= job->effort || !pj_job_digest_of(&lower, &key)) return binary;
    return obtain(&lower, &key, counters, refusal, next.warning.text, error);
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
        pj_binary made = obtain(job, &digest, counters, refusal, "", error);
        pj_lock();
        bool has_failed = !made.bytes.data && !pj_job_is_cancelled(job);
        if (has_failed && !made.is_late)
            pj_timeline_add(PJ_FAILURE_EVENT, counters, NULL, start, "%s", error->text);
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
