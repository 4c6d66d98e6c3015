/* A native program's requests to the compile workers. */
#pragma once

#include "job.h"

/* Gives a packed Reply (proteus_py/worker/protocol.py), which the caller frees. With no digest the
   worker leaves the cache alone. */
bool pj_worker_ask(const pj_job *job, const pj_job_digest *digest, pj_bytes *reply,
                   pj_error *error);
