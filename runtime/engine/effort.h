/* How hard the compiler works, with the names of proteus_py/core/effort.py. */
#pragma once

/* From PJ_HIGH on, each is lower than the one before. A native program waits for no compile that it
   could start without, so PJ_ANY_EFFORT is the highest. */
typedef enum { PJ_ANY_EFFORT, PJ_HIGH, PJ_MEDIUM, PJ_LOW } pj_effort;

static const char *const PJ_EFFORTS[] = {"auto", "high", "medium", "low", 0};

static inline const char *pj_effort_name(pj_effort effort) { return PJ_EFFORTS[effort]; }
