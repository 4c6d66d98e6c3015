/* The timeline of what the JIT does. A launch that hits is no event. */
#pragma once

#include <stdio.h>

#include "counters.h"

typedef enum {
    PJ_FRONT_END_EVENT,
    PJ_COMPILE_EVENT,
    PJ_DISK_EVENT,
    PJ_FAILURE_EVENT,
    PJ_UNFOLDED_EVENT,
    PJ_SETTLED_EVENT,
    PJ_EVENT_KINDS
} pj_event_kind;

extern const char *const pj_event_names[PJ_EVENT_KINDS];
pj_event_kind pj_event_named(const char *name); /* which is one of those */

/* One allocation, which ends with its texts. The manual explains the members. */
typedef struct pj_timeline_event {
    const char *kind, *kernel, *key, *text; /* the key may be null */
    double start, seconds;
    uint64_t thread;
} pj_timeline_event;

/* Notes an event that has just ended. `start` is a time of pj_clock, or 0 if it took none. `key`
   may be null. */
__attribute__((format(printf, 5, 6))) void pj_timeline_add(pj_event_kind kind, pj_counters *kernel,
                                                           const char *key, double start,
                                                           const char *format, ...);

/* A copy of the oldest event that listeners have not heard of, for the caller to free; or null. */
pj_timeline_event *pj_timeline_take(pj_stats *stats);

/* The events that are kept since the last reset. The caller holds the lock while it uses them. */
size_t pj_timeline_length(const pj_stats *stats);
const pj_timeline_event *pj_timeline_at(const pj_stats *stats, size_t index);
