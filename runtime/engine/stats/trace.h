/* Events in Chrome's trace format. Times count from 1970, so that several processes line up. */
#pragma once

#include "timeline.h"

typedef struct {
    const char *runtime, *id, *host;
    long pid, rank; /* the latter is negative if there is none */
    double started;
    const pj_timeline_event *events;
    size_t event_count;
} pj_trace;

/* For the caller to free. Null if memory ran out. */
char *pj_trace_json(const pj_trace *trace);
