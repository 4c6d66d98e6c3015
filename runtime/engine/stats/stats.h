/* The stats as the JSON document of docs/stats.schema.json, which every reader starts from. */
#pragma once

#include <stdio.h>

#include "profiles.h"
#include "../settings.h"

/* How the candidates of one set of constants stand. */
typedef struct {
    const pj_counters *kernel;
    const pj_search *search;
    const char *constants, *values;           /* as one line, and as the members of a JSON object */
    bool is_superseded;                       /* it will not run again, so only its times count */
    pj_profile *profiles[PJ_MOST_CANDIDATES]; /* by the index of the candidate; some are null */
} pj_choice_stats;

/* What a runtime adds to its counters. */
typedef struct {
    pj_stats *stats;
    const pj_settings *settings;
    const char *runtime, *program;  /* the latter may be null */
    const pj_choice_stats *choices; /* oldest first */
    size_t choice_count;
    const char *merges; /* a JSON array, or null if there are none */
} pj_stats_source;

typedef struct {
    uint64_t launches, compiles, memory_hits, disk_hits, fallbacks, by_reason[PJ_REASONS];
    double compile_seconds;
    double saved_seconds; /* before compiles; NaN if nothing is measured */
} pj_totals;

/* Of all kernels, if `name` is null. */
pj_totals pj_stats_totals(pj_stats *stats, const char *name);

static inline bool pj_has_counts(pj_totals totals) {
    return totals.launches || totals.compiles || totals.disk_hits;
}

/* For the caller to free. Null if memory ran out. */
char *pj_stats_json(const pj_stats_source *source);

void pj_stats_reset(pj_stats *stats);
