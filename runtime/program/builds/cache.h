/* Finds a job's entries in the disk cache, under the key that has the worker's toolchain in it.
   Call these without the lock, between pj_enter and pj_leave. */
#pragma once

#include "job.h"

typedef struct {
    pj_bytes value; /* its data is null after a miss */
    void *memory;   /* for the caller to free */
    pj_job_digest key;
} pj_stored;

/* Looks for the packed Compiled of a job. False means that the cache is not safe to use.
   `no_worker` says that none can run, so that the code of any toolchain is welcome. */
bool pj_cache_find(const pj_job *job, const pj_job_digest *digest, bool no_worker, pj_stored *found,
                   pj_error *error);

/* A tuning result is any bytes. Of `job` only the target and the Python count: they give the
   toolchain. A problem with the cache costs one warning. */
pj_stored pj_cache_find_result(const pj_job *job, const pj_job_digest *digest);
void pj_cache_store_result(const pj_job *job, const pj_job_digest *digest, pj_bytes result);

/* Adds to a request's map all that a worker has to know of the cache. */
enum { PJ_CACHE_FIELDS = 7 };
void pj_cache_put_fields(pj_writer *writer, const pj_job *job);
