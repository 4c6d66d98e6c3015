/* The stats of a native program. */
#pragma once

#include "../engine/counters.h"

/* A function's counters, which are never freed. Null if memory ran out. */
pj_counters *pj_counters_named(pj_bytes name);

/* The caller holds the lock. */
void pj_stats_write_file(void);
