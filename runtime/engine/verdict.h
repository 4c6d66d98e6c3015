/* A tuning result as the cache holds it, and as the stats show it. */
#pragma once

#include <stddef.h>

#include "search.h"

/* A tuning result is stored as its bytes. This goes into its key, and changes with
 * pj_tuning_result. */
#define PJ_RESULT_FORMAT "verdict 1"

/* False if the bytes are not those of a tuning result. */
bool pj_result_read(pj_tuning_result *result, const void *bytes, size_t size);

/* Whether to keep the one that another process has stored meanwhile. */
bool pj_result_outranks(const pj_tuning_result *stored, const pj_tuning_result *ours);

/* Of one launch; 0 unless it has been measured. */
double pj_seconds_of(const pj_tuning_result *result, int index);

/* Members of a JSON object: "settled", "winner", and "seconds", which has the time of a launch for
   each candidate that has been measured. */
void pj_result_print(FILE *file, const pj_tuning_result *result);

/* This machine's, as pj_cuda_model gives a GPU's. */
const char *pj_cpu_model(void);
