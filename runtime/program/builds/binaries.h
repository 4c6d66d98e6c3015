/* Machine code by the digest of its job: from memory, the disk cache or a worker, once for however
   many threads, GPUs and libraries ask. */
#pragma once

#include "../../devices/shape.h"
#include "../../engine/stats/counters.h"
#include "../../engine/autotuner/search.h"
#include "behaviour.h"
#include "job.h"

typedef struct pj_binary {
    pj_bytes bytes; /* they stay for the life of the process */
    bool is_new;    /* to this process */
    bool is_late;   /* it has no bytes, since its compile passed the job's own limit */
    bool may_wait;
    pj_geometry geometry;
    const pj_behaviour *behaviour;
    pj_build build;
    struct pj_profile *profile; /* or null */
} pj_binary;

/* Counts a compile or a disk hit. A `refusal` is the error to give instead of compiling. */
bool pj_binary_for(const pj_job *job, pj_counters *counters, const char *refusal, pj_binary *binary,
                   pj_error *error);

/* The same, but it neither compiles nor waits. */
bool pj_binary_at_hand(const pj_job *job, pj_counters *counters, pj_binary *binary);

/* In a fork's child, where the threads that were compiling do not exist. */
void pj_binaries_abandon_pending(void);
