/* Compiles that no call waits for. Each copy of the library runs its own threads, since they have
   to end before its code is unloaded. A thread only waits for a worker, and ends with the queue. */
#pragma once

#include "tuned_key.h"

/* Takes a copy of the job, and later calls pj_tuned_key_deliver. False if no thread can start. */
bool pj_background_order(pj_tuned_key *tuned, int index, pj_site *site, const pj_job *job);

/* Waits as long as the autotuners allow, and then stops the compiles and the threads. */
void pj_background_stop(void);

/* In a fork's child, where the threads do not exist. */
void pj_background_abandon(void);
