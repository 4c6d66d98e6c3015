/* The compile workers: Python processes that start at the first miss, and end when their channel
   closes. proteus_py/compiler/protocol.py describes what is said. */
#pragma once

#include "job.h"

/* Waits for a free worker and for its reply, which the caller frees. */
bool pj_worker_ask(const pj_job *job, pj_bytes request, pj_bytes *reply, pj_error *error);

/* Lets go of the idle workers, or in a fork's child of all. The caller holds the lock. */
void pj_workers_dismiss(bool all);

/* Ends the compiles of the jobs with this flag, which is set. The caller holds the lock. */
void pj_workers_interrupt(const _Atomic bool *is_cancelled);
