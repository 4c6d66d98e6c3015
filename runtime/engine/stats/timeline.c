#include "timeline.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../support/clock.h"

enum { LONGEST_TEXT = 1000 };

const char *const pj_event_names[PJ_EVENT_KINDS] = {"front end", "compile",  "disk",
                                                    "failure",   "unfolded", "settled"};

pj_event_kind pj_event_named(const char *name) {
    pj_event_kind kind = 0;
    while (kind < PJ_EVENT_KINDS - 1 && strcmp(name, pj_event_names[kind]) != 0) kind++;
    return kind;
}

static pj_timeline_event *copy_of(pj_timeline_event event) {
    const char **texts[] = {&event.kind, &event.kernel, &event.key, &event.text};
    size_t count = sizeof texts / sizeof *texts, size = sizeof event;
    for (size_t i = 0; i < count; i++) size += *texts[i] ? strlen(*texts[i]) + 1 : 0;
    pj_timeline_event *copy = malloc(size);
    if (!copy) return NULL;
    char *next = (char *)(copy + 1);
    for (size_t i = 0; i < count; i++)
        if (*texts[i]) next += strlen(*texts[i] = strcpy(next, *texts[i])) + 1;
    return *copy = event, copy;
}

void pj_timeline_add(pj_event_kind kind, pj_counters *kernel, const char *key, double start,
                     const char *format, ...) {
    pj_stats *stats = kernel->stats;
    double end = pj_clock(), seconds = end - (start ?: end);
    char text[LONGEST_TEXT + 2];
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(text, sizeof text, format, arguments) > LONGEST_TEXT) {
        size_t cut = LONGEST_TEXT;
        while (cut && (text[cut] & 0xC0) == 0x80) cut--; /* no character of UTF-8 is split */
        text[cut] = '\0';
    }
    va_end(arguments);
    pj_timeline_event *event = copy_of(
        (pj_timeline_event){pj_event_names[kind], kernel->name, key && *key ? key : NULL, text,
                            (start ?: end) - stats->birth, seconds, syscall(SYS_gettid)});
    if (!event) return;
    pj_stats_lock(stats);
    double *unclaimed = &kernel->front_end_seconds;
    if (kind == PJ_FRONT_END_EVENT) *unclaimed = seconds + (isnan(*unclaimed) ? 0 : *unclaimed);
    pj_timeline_event **place = &stats->events[stats->event_count++ % PJ_MOST_EVENTS];
    free(*place);
    *place = event;
    pj_stats_unlock(stats);
}

static size_t kept_since(const pj_stats *stats, uint64_t number) {
    uint64_t count = stats->event_count - number;
    return count < PJ_MOST_EVENTS ? count : PJ_MOST_EVENTS;
}

pj_timeline_event *pj_timeline_take(pj_stats *stats) {
    pj_timeline_event *event = NULL;
    pj_stats_lock(stats);
    stats->events_taken = stats->event_count - kept_since(stats, stats->events_taken);
    if (stats->events_taken < stats->event_count)
        event = copy_of(*stats->events[stats->events_taken++ % PJ_MOST_EVENTS]);
    pj_stats_unlock(stats);
    return event;
}

size_t pj_timeline_length(const pj_stats *stats) {
    return kept_since(stats, stats->events_at_reset);
}

const pj_timeline_event *pj_timeline_at(const pj_stats *stats, size_t index) {
    return stats->events[(stats->event_count - pj_timeline_length(stats) + index) % PJ_MOST_EVENTS];
}
