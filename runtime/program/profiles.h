/* What the stats say of each specialization. */
#pragma once

#include "../engine/candidate.h"
#include "job.h"
#include "stats.h"

/* It is never freed. */
typedef struct pj_profile {
    pj_counters *counters; /* of its launches */

    /* Under the lock. */
    struct pj_profile *newer; /* of the same function */
    enum { PJ_COMPILED, PJ_FROM_DISK, PJ_FROM_MEMORY } origin;
    char candidate[PJ_CANDIDATE_NAME_BYTES];
    double compile_seconds, load_seconds;
    double seconds, generic_seconds; /* of a launch; 0 unless both are measured */
    char *members;                   /* of a JSON object: those that never change */
    int cause_at;                    /* where those start that only a compile has */
} pj_profile;

/* How machine code came into this process. */
typedef struct {
    pj_bytes compiled; /* a packed Compiled */
    pj_bytes key;      /* of its entry in the disk cache */
    pj_bytes why;      /* a worker's explanation of a compile */
    bool was_stored;
    double start; /* of the search for it */
} pj_arrival;

/* Counts a compile or a disk hit, and notes the event. Null once there are too many to keep. */
pj_profile *pj_profile_add(const pj_job *job, pj_counters *kernel, const pj_arrival *arrival);

/* These take a null profile too. A job does not say which candidate it is for. */
void pj_profile_name(pj_profile *profile, pj_candidate candidate);

/* For code that began to load at `start`. Returns where its launches are counted. */
pj_counters *pj_profile_loaded(pj_profile *profile, pj_counters *kernel, double start);

/* The caller of these holds the lock. */
void pj_profiles_print(FILE *file, const pj_counters *kernel); /* a JSON array */
double pj_profiles_saved(const pj_counters *kernel); /* before compiles; NaN if not measured */
void pj_profiles_reset(pj_counters *kernel);
