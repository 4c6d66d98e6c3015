/* A Job (proteus_py/core/job.py), and its key in the caches. */
#pragma once

#include "../../engine/effort.h"
#include "../keys/key.h"
#include "../keys/links.h"

typedef struct {
    const pj_code *code;
    const pj_key *key;
    const char *target;               /* "cpu", or such as "sm_90" */
    const char *python;               /* the one that the program recorded */
    const bool *omitted;              /* for each fold */
    const char *tuning;               /* null or empty for the plain fold */
    const _Atomic bool *is_cancelled; /* null unless it runs in the background */
    pj_effort effort;
    pj_switches off;
    const pj_links *links; /* or null */
    uint32_t grid[3];      /* in place of the key's, unless it is zeros */
    pj_bytes tables;       /* packed, or nothing */
    pj_bytes packed;       /* a job of another kind, in place of the code and the key */
    double most_seconds;   /* after which it is given up with no error; 0 for no such limit */
} pj_job;

static inline bool pj_job_is_cancelled(const pj_job *job) {
    return job->is_cancelled && *job->is_cancelled;
}

typedef struct {
    char hex[2 * PJ_DIGEST_BYTES + 1];
} pj_job_digest;

void pj_digest_of(const void *data, size_t size, pj_job_digest *digest);

/* Starts a value of a class that proteus_py/core/packing.py knows. */
void pj_put_class(pj_writer *writer, const char *name, size_t field_count);

void pj_job_put(pj_writer *writer, const pj_job *job);

/* What tells this kind of CPU from others. It is empty for a GPU's job. */
pj_bytes pj_job_processor(const pj_job *job);

/* The disk cache adds the toolchain to it. False without memory. */
bool pj_job_digest_of(const pj_job *job, pj_job_digest *digest);
