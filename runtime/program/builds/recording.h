/* Writes down a job for `proteus-py cache warm`, as proteus_py/cache/recording.py describes. */
#pragma once

#include "job.h"

/* It does nothing unless record_dir is set. The job's program must still be loaded. Call it without
   the lock, between pj_enter and pj_leave. */
void pj_record(const pj_job *job);
