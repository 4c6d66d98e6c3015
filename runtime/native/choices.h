/* What the stats say of the contests. */
#pragma once

#include "job.h"
#include "stats.h"

/* The job's folded values as the inside of a JSON string, for the caller to free. Null if memory
 * ran out. */
char *pj_describe_constants(const pj_job *job);

/* The same as a JSON object. */
void pj_print_constants(FILE *file, const pj_job *job);

/* The caller of these holds the lock. The first prints a JSON array. */
void pj_print_choices(FILE *file, const pj_counters *counters);
size_t pj_count_unsettled(void);
