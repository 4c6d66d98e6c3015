/* A choice was made on the work of its day. If the winner's time moves far from what it was then,
   the work is another, and its close rivals get another trial. */
#pragma once

#include "tuning_result.h"

enum { PJ_DRIFT_SAMPLES = 5 };

/* The launches between two checks of a settled result, or 0 if it needs none. */
int32_t pj_drift_interval(const pj_tuning_result *result, const pj_traits *traits);

/* Opens the result again if the winner's latest times have drifted, and says whether it did. */
bool pj_reopen_if_drifted(pj_tuning_result *result, const pj_recent *latest);
