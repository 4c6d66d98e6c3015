/* What the stats say of the autotuners. */
#pragma once

#include "job.h"
#include "stats.h"

/* The job's folded values as one line, or as the members of a JSON object, for the caller to free.
 * Null if memory ran out. */
char *pj_describe_constants(const pj_job *job, bool as_json);

/* As a JSON object. */
void pj_print_constants(FILE *file, const pj_job *job);

/* The caller of these holds the lock. The first prints a JSON array. */
void pj_print_choices(FILE *file, const pj_counters *counters);
size_t pj_count_unsettled(void);
void pj_share_measurements(void); /* with the profiles; of several autotuners, the newest speaks */
