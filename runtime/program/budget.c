#include "budget.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cache.h"
#include "process.h"

static pj_job_digest note_for(const pj_job_digest *digest) {
    char text[sizeof *digest + 64];
    pj_lock();
    const pj_settings *settings = pj_settings_in_force();
    int size = snprintf(text, sizeof text, "over budget %s %" PRIu64 " %" PRIu64, digest->hex,
                        settings->compile_milliseconds, settings->compile_memory_bytes);
    pj_unlock();
    pj_job_digest note;
    pj_digest_of(text, size, &note);
    return note;
}

bool pj_budget_note(const pj_job *job, const pj_job_digest *digest, const pj_error *error) {
    static const uint8_t passed[] = "passed";
    if (!strstr(error->text, "than compile_timeout, ") &&
        !strstr(error->text, "than compile_memory_bytes, "))
        return false;
    pj_job_digest note = note_for(digest);
    pj_cache_store_verdict(job, &note, (pj_bytes){passed, sizeof passed - 1});
    return true;
}

bool pj_budget_was_passed(const pj_job *job, const pj_job_digest *digest) {
    pj_job_digest note = note_for(digest);
    pj_stored found = pj_cache_find_verdict(job, &note);
    bool is_noted = found.memory;
    free(found.memory);
    return is_noted;
}

bool pj_budget_lower(pj_job *job) {
    if (job->effort == PJ_LOW) return false;
    job->effort = job->effort == PJ_MEDIUM ? PJ_LOW : PJ_MEDIUM;
    return true;
}
