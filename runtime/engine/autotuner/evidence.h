/* What timings say of a challenger against the best candidate.

   The two run in neighbouring launches, or a cycle apart, in random order. So drift cancels, and
   work that varies favours neither. A gap is 2(a - b) / (a + b): near the logarithm of the ratio,
   but bounded. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PJ_RECENT = 8, PJ_SURVEYED = 32 };

/* The latest values of a series, oldest first. */
typedef struct {
    uint32_t count;
    float at[PJ_RECENT];
} pj_recent;

void pj_recent_add(pj_recent *recent, double value);
double pj_recent_median(const pj_recent *recent); /* 0 if it is empty */

/* How much the best candidate's times vary. It has a long memory, since a few times in a row may
   agree by falling on the same phase of a cycle. */
typedef struct {
    uint32_t steps;
    float variance; /* of the gap between two neighbours */
} pj_noise;

void pj_noise_add(pj_noise *noise, double earlier, double later);

/* False where the work varies from launch to launch. */
bool pj_noise_is_steady(pj_noise noise);

/* The distance at which the times of these consecutive launches repeat, or 1. */
int pj_period_of(const float times[PJ_SURVEYED]);

typedef struct {
    uint32_t pairs, wins;
    pj_recent gaps;
    float longest[2][2]; /* the challenger's two longest launches, and the best candidate's */
} pj_evidence;

void pj_evidence_add(pj_evidence *evidence, double challenger, double best);

/* The challenger's time over the best candidate's. */
double pj_evidence_ratio(const pj_evidence *evidence);

typedef enum { PJ_UNDECIDED, PJ_WINS, PJ_LOSES } pj_outcome;

/* The harder samples are to come by, the fewer are asked for, and a small gain may be missed. */
typedef enum { PJ_PLENTIFUL, PJ_SCARCE, PJ_DEAR } pj_supply;

pj_outcome pj_evidence_judge(const pj_evidence *evidence, pj_noise noise, pj_supply supply);
