/* What the stats say of each specialization. A profile outlives its code while it is among the
   latest. */
#pragma once

#include <stdio.h>

#include "../candidate.h"
#include "counters.h"

enum { PJ_KEY_BYTES = 65 };

typedef struct pj_profile {
    pj_counters *counters; /* of its launches */

    /* Under the lock. */
    pj_counters *kernel;
    TAILQ_ENTRY(pj_profile) of_kernel, of_listed;
    bool is_listed, is_released;
    enum { PJ_COMPILED, PJ_FROM_DISK, PJ_FROM_MEMORY } origin;
    char key[PJ_KEY_BYTES], generic_key[PJ_KEY_BYTES], candidate[PJ_CANDIDATE_NAME_BYTES];
    double front_end_seconds, compile_seconds, load_seconds;
    double seconds, generic_seconds; /* of a launch; 0 unless both are measured */
    char *members;                   /* of a JSON object: those that never change */
    int cause_at;                    /* where those start that only a compile has */
} pj_profile;

/* How machine code came into this process. */
typedef struct {
    pj_bytes compiled; /* a packed Compiled */
    pj_bytes key;      /* of its entry in the disk cache */
    pj_bytes why;      /* the packed explanation of a compile */
    bool was_stored;
    double start;   /* of the search for it */
    double seconds; /* that a compile is counted as */
    const char *target, *candidate, *effort;
    const char *constants, *values; /* as one line, and as the members of a JSON object */
    int64_t block[3], grid[3];      /* 0 where they are not folded */
} pj_arrival;

/* Counts a compile or a disk hit, and notes the event. Null if memory ran out. */
pj_profile *pj_profile_add(pj_counters *kernel, const pj_arrival *arrival);

/* Its code will not run again. */
void pj_profile_release(pj_profile *profile);

/* These take a null profile too. A native job does not say which candidate it is for. */
void pj_profile_name(pj_profile *profile, pj_candidate candidate);

/* For code that began to load at `start`. Returns where its launches are counted. */
pj_counters *pj_profile_loaded(pj_profile *profile, pj_counters *kernel, double start);

/* The caller of these holds the lock. */
void pj_profiles_print(FILE *file, const pj_counters *kernel); /* a JSON array */
double pj_profiles_saved(const pj_counters *kernel); /* before compiles; NaN if not measured */
void pj_profiles_reset(pj_stats *stats);

/* A sum in which NaN stands for nothing known. */
static inline double pj_add_known(double sum, double term) {
    return __builtin_isnan(sum) ? term : __builtin_isnan(term) ? sum : sum + term;
}
