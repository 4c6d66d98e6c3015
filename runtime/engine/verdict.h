/* A verdict as the cache holds it, and as the stats show it. */
#pragma once

#include <stddef.h>

#include "selection.h"

/* A verdict is stored as its bytes. This goes into its key, and changes with pj_verdict. */
#define PJ_VERDICT_FORMAT "verdict 1"

/* False if the bytes are not those of a verdict. */
bool pj_verdict_read(pj_verdict *verdict, const void *bytes, size_t size);

/* Whether to keep the one that another process has stored meanwhile. */
bool pj_verdict_outranks(const pj_verdict *stored, const pj_verdict *ours);

/* Of one launch; 0 unless it has been measured. */
double pj_seconds_of(const pj_verdict *verdict, int index);

/* Members of a JSON object: "settled", "winner", and "seconds", which has the time of a launch for
   each candidate that has been measured. */
void pj_verdict_print(FILE *file, const pj_verdict *verdict);

/* This machine's, as pj_cuda_model gives a GPU's. */
const char *pj_cpu_model(void);
