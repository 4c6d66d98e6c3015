/* The timeline of what the JIT does, as proteus_py/dispatch/events.py keeps it. */
#pragma once

#include <stdio.h>

#include "stats.h"

typedef enum {
    PJ_COMPILE_EVENT,
    PJ_DISK_EVENT,
    PJ_FAILURE_EVENT,
    PJ_UNFOLDED_EVENT,
    PJ_SETTLED_EVENT
} pj_event_kind;

/* Notes an event that has just ended. `start` is a time of pj_clock, or 0 if it took none. `key`
   may be null. The caller may hold the lock. */
__attribute__((format(printf, 5, 6))) void pj_timeline_add(pj_event_kind kind,
                                                           const pj_counters *kernel,
                                                           const char *key, double start,
                                                           const char *format, ...);

/* Tells the program's listener of the new events. The caller must not hold the lock. */
void pj_timeline_announce(void);

/* This copy of the library is about to go, and the listener may have gone already. */
void pj_timeline_fall_silent(void);

/* The caller of these holds the lock. */
double pj_timeline_start(void); /* since 1970 */
uint64_t pj_timeline_dropped(void);
void pj_timeline_print(FILE *file);       /* a JSON array */
void pj_timeline_print_trace(FILE *file); /* the members of one, each after a comma */
void pj_timeline_reset(void);
