/* Which candidates are worth trying next. */
#pragma once

#include "tuning_result.h"

/* Adds the neighbours of the fastest specialization, likeliest first, up to `most` entries. */
void pj_vary(pj_tuning_result *result, const pj_traits *traits, int most);

/* The last round of a short kernel: a programmatic dependent launch of its best code. */
void pj_try_overlap(pj_tuning_result *result);

/* Unless the result has it already, or has `most`. */
void pj_enter_candidate(pj_tuning_result *result, pj_candidate candidate, int most);
