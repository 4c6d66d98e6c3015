/* A Job (proteus_py/core/job.py): its key in the caches, and the request for it. */
#pragma once

#include "../engine/effort.h"
#include "key.h"
#include "links.h"

typedef struct {
    const pj_code *code;
    const pj_key *key;
    const char *target;               /* "cpu", or such as "sm_90" */
    const char *python;               /* the one that the program recorded */
    const bool *omitted;              /* for each fold */
    const char *tuning;               /* null or empty for the plain fold */
    const _Atomic bool *is_cancelled; /* null unless it runs in the background */
    pj_effort effort;
    const pj_links *links; /* or null */
} pj_job;

static inline bool pj_job_is_cancelled(const pj_job *job) {
    return job->is_cancelled && *job->is_cancelled;
}

typedef struct {
    char hex[2 * PJ_DIGEST_BYTES + 1];
} pj_job_digest;

void pj_digest_of(const void *data, size_t size, pj_job_digest *digest);

/* As a RecordedJob's first three fields (proteus_py/cache/recording.py). */
void pj_job_put_recorded(pj_writer *writer, const pj_job *job);

/* The disk cache adds the toolchain to it. False without memory. */
bool pj_job_digest_of(const pj_job *job, pj_job_digest *digest);

void pj_job_put_request(pj_writer *writer, const pj_job *job, const pj_job_digest *digest);
