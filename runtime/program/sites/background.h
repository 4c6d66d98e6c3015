/* Compiles that no call waits for. Each copy of the library runs its own threads, since they have
   to end before its code is unloaded. A thread only waits for a worker, and ends with the queue. */
#pragma once

#include "../../engine/autotuner/autotuner.h"
#include "../builds/binaries.h"
#include "site.h"

/* Who waits for a compile. Its functions are called with the lock held. */
struct pj_tuned_key;
typedef struct {
    struct pj_tuned_key *key;
    pj_autotuner *tuner;
    bool (*is_superseded)(const struct pj_tuned_key *key);
    void (*deliver)(struct pj_tuned_key *key, int index, const pj_binary *binary);
} pj_client;

/* Takes a copy of the job, but not of its target and its Python. False if no thread can start. */
bool pj_background_order(pj_client client, int index, pj_site *site, const pj_job *job);

/* Waits as long as the autotuners allow, and then stops the compiles and the threads. */
void pj_background_stop(void);

/* In a fork's child, where the threads do not exist. */
void pj_background_abandon(void);
