/* What a search holds. search.h has what is done with it. */
#pragma once

#include <stdatomic.h>

#include "tuning_result.h"

typedef struct {
    double seconds;       /* that its compile took, whenever that was */
    int registers;        /* 0 on a CPU */
    bool has_no_loop;     /* false if that is not known */
    uint64_t fingerprint; /* of the machine code, so that twins are not raced; 0 if unknown */
    int max_threads;      /* in a block; 0 if each launch checks that */
    bool has_spills;
    int instructions, hints;
    pj_safety safety;
} pj_build;

typedef enum { PJ_ABSENT, PJ_BUILDING, PJ_READY, PJ_FAILED } pj_readiness;

typedef struct {
    _Atomic int32_t rest; /* launches that need not ask; negative for ever */
    _Atomic int32_t resting_on;
    pj_traits traits;
    bool is_rare, is_sparse, is_scarce; /* the run before had at most 4, 32 or 64 launches */
    bool is_unsaved;
    bool has_tables; /* their contents are at hand, so the candidates that fold them can be built */
    bool is_replaying; /* its launches are not the program's */
    uint8_t table_changes, lost_bursts;
    uint8_t readiness[PJ_MOST_CANDIDATES], is_warm[PJ_MOST_CANDIDATES];
    uint8_t trials[PJ_MOST_CANDIDATES]; /* under way */
    int timed;                          /* turns that have not been reported */
    int32_t rest_given;
    uint8_t survey_begun, survey_ended; /* launches */
    float survey[PJ_SURVEYED];
    uint64_t launches_priced, next_baseline, owed_at, last_timed, last_report, random;
    double seconds_before, regret;
    uint64_t next_check; /* for drift, once it has settled; 0 until one is planned */
    pj_recent checked;
    pj_tuning_result result;
} pj_search;

enum { PJ_BURST = 32 }; /* launches that are timed together */
