/* What the settings `trace_output` and `dump_ir` ask for. */
#pragma once

#include "../../engine/stats/profiles.h"

/* Of code that has just been compiled, or read from the disk cache. */
void pj_trace_arrival(const char *name, const pj_arrival *arrival);

/* At the program's end. The caller holds the lock. */
void pj_trace_totals(void);
