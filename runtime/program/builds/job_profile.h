/* What the stats say of a job. */
#pragma once

#include "../../engine/stats/profiles.h"
#include "job.h"

/* The job's folded values as one line, or as the members of a JSON object, for the caller to free.
 * Null if memory ran out. */
char *pj_describe_constants(const pj_job *job, bool as_json);

/* Adds to the arrival what the job says, and hands it to pj_profile_add. */
pj_profile *pj_profile_job(const pj_job *job, pj_counters *kernel, pj_arrival arrival);
