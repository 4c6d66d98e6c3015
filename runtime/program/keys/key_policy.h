/* How the calls of a site are keyed and served, given the settings and what keeps changing. */
#pragma once

#include "../../engine/candidate.h"
#include "../../engine/watch.h"
#include "key.h"
#include "../process/process.h"
#include "site_state.h"

/* After its folds, a kernel has these values: the block, and the three axes of the grid. */
enum { PJ_SHAPE_VALUES = 4 };

/* It never changes and is never freed. Its address ends every key that is made under it, so code
   is never found by a key that leaves out one of its constants. */
typedef struct pj_key_policy {
    const struct pj_key_policy *older;
    const struct pj_key_policy *without_tables; /* null unless it reads tables from a GPU */
    const struct pj_key_policy *for_graphs;     /* of an open kernel: it folds nothing */
    bool is_tuned; /* its keys lead to autotuners, and not to variants */
    bool is_watched;
    pj_candidate candidate; /* if it is not tuned */
    bool needs_grid;        /* that candidate does, so all of the grid is in the key */
    pj_effort effort;
    pj_switches off;
    bool is_open, folds_nothing;  /* see links.h */
    const struct pj_links *links; /* if it is open */
    bool omitted[];               /* for each value */
} pj_key_policy;

/* Code that is open cannot fall back on its generic form. With this many, it stops folding. */
enum { PJ_MOST_OPEN_VARIANTS = 16 };

/* Null if memory ran out. */
const pj_key_policy *pj_key_policy_renew(pj_site *site);

/* Whether a key that was not found may be added. If not, the call runs generic code. The caller
   holds the lock. */
pj_admission pj_key_policy_admit(pj_site *site, const pj_key_policy *policy, const pj_key *key);

/* Whether a candidate leaves this fold to run time. */
bool pj_candidate_omits(pj_candidate candidate, const pj_fold *fold);
