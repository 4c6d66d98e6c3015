/* Remembers which builds have passed compile_timeout or compile_memory_bytes, as
   proteus_py/dispatch/budget.py does. A note holds only for the budget that it was made under. */
#pragma once

#include "job.h"

/* Whether this is the error of a worker that stopped at the budget. If so, it is noted. */
bool pj_budget_note(const pj_job *job, const pj_job_digest *digest, const pj_error *error);

bool pj_budget_was_passed(const pj_job *job, const pj_job_digest *digest);

/* Moves the job to the next lower effort. False if there is none. */
bool pj_budget_lower(pj_job *job);
