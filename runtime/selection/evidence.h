/* What timings say of a challenger against the champion.

   The two run in neighbouring launches, in random order. So drift cancels, and work that varies
   favours neither. A gap is 2(a - b) / (a + b): near the logarithm of the ratio, but bounded. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PJ_RECENT = 8 };

/* The latest values of a series, oldest first. */
typedef struct {
    uint32_t count;
    float at[PJ_RECENT];
} pj_recent;

void pj_recent_add(pj_recent *recent, double value);
double pj_recent_median(const pj_recent *recent); /* 0 if it is empty */

/* The mean square of the gaps between neighbours among these times. */
double pj_noise_of(const pj_recent *times);

typedef struct {
    uint32_t pairs, wins;
    pj_recent gaps;
    float total[2], longest[2]; /* the challenger's seconds, then the champion's */
} pj_evidence;

void pj_evidence_add(pj_evidence *evidence, double challenger, double champion);

/* The challenger's time over the champion's. */
double pj_evidence_ratio(const pj_evidence *evidence);

typedef enum { PJ_UNDECIDED, PJ_WINS, PJ_LOSES } pj_outcome;

/* Where samples are `dear`, fewer are asked for and a small gain may be missed. */
pj_outcome pj_evidence_judge(const pj_evidence *evidence, double noise, bool dear);
