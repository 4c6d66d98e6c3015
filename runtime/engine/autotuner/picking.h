/* What one launch runs. On a GPU, a launch may first be run on copies of its memory: to compare a
   candidate with the generic kernel, or while tuning to time them all. */
#pragma once

#include "autotuner.h"

/* Prepares, and picks. Without `can_time`, as during graph capture, the best candidate runs. False
   if the host has raised. */
bool pj_autotuner_pick(pj_autotuner *tuner, pj_host *host, bool can_time, pj_pick *pick);

/* Picks again, for a launch that the code of `pick` cannot serve. The host has generic code, and
   never raises. */
void pj_autotuner_stand_in(pj_autotuner *tuner, pj_host *host, pj_pick *pick);
