#include "stats.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <proteus/runtime.h>

#include "choices.h"
#include "events.h"
#include "../support/json.h"
#include "process.h"
#include "profiles.h"
#include "stats_files.h"

enum { FEWEST_SEATS = 16, MOST_SEATS = 256, SEATS_TRIED = 8, NANOSECONDS = 1000000000 };

static const char *const REASONS[PJ_REASONS] = {"compiling", "brief",      "measuring",
                                                "lost",      "pinned",     "changing",
                                                "failed",    "unsuitable", "precompiled"};

typedef struct {
    uint64_t of[PJ_EVENTS], dropped_profiles;
    double saved_seconds;
} tally;

static pj_counters *with_seats(size_t seats) {
    size_t size = sizeof(pj_counters) + seats * sizeof(pj_seat);
    pj_counters *counters = aligned_alloc(_Alignof(pj_counters), size);
    if (!counters) return NULL;
    memset(counters, 0, size);
    counters->seat_count = seats;
    return counters;
}

pj_counters *pj_counters_under(const pj_counters *function) {
    pj_counters *counters = with_seats(function->seat_count);
    if (counters) counters->name = function->name;
    return counters;
}

static pj_counters *new_counters(pj_bytes name) {
    size_t seats = FEWEST_SEATS, cores = sysconf(_SC_NPROCESSORS_CONF);
    while (seats < 2 * cores && seats < MOST_SEATS) seats *= 2;
    pj_counters *counters = with_seats(seats);
    if (!counters) return NULL;
    counters->name = strndup((const char *)name.data, name.size);
    if (counters->name && pj_table_add(&pj_this->counters, name.data, name.size, counters)) {
        if (pj_this->newest_counters) pj_this->newest_counters->newer = counters;
        else pj_this->oldest_counters = counters;
        return pj_this->newest_counters = counters;
    }
    free(counters->name);
    free(counters);
    return NULL;
}

pj_counters *pj_counters_named(pj_bytes name) {
    pj_lock();
    pj_counters *counters = pj_table_find(&pj_this->counters, name.data, name.size);
    if (!counters) counters = new_counters(name);
    pj_unlock();
    return counters;
}

void pj_count_slowly(pj_counters *counters, pj_event event, uint64_t amount) {
    uintptr_t self = pthread_self();
    for (size_t step = 0; step < SEATS_TRIED; step++) {
        pj_seat *seat = pj_seat_near(counters, self, step);
        uintptr_t owner = seat->thread;
        if (owner == self ||
            (!owner && atomic_compare_exchange_strong(&seat->thread, &owner, self))) {
            pj_count_at(seat, event, amount);
            return;
        }
    }
    atomic_fetch_add_explicit(&counters->crowd.counts[event], amount, memory_order_relaxed);
}

static uint64_t since_start(const pj_counters *counters, pj_event event) {
    uint64_t sum = counters->crowd.counts[event];
    for (size_t i = 0; i < counters->seat_count; i++) sum += counters->seats[i].counts[event];
    return sum;
}

uint64_t pj_counted(const pj_counters *counters, pj_event event) {
    return since_start(counters, event) - counters->at_reset[event];
}

void pj_counters_reset(pj_counters *counters) {
    for (pj_event event = 0; event < PJ_EVENTS; event++)
        counters->at_reset[event] = since_start(counters, event);
}

/* Of all functions, if `name` is null. */
static tally tally_of(const char *name) {
    tally sum = {.saved_seconds = NAN};
    const pj_counters *each =
        name ? pj_table_find(&pj_this->counters, name, strlen(name)) : pj_this->oldest_counters;
    for (; each; each = name ? NULL : each->newer) {
        for (pj_event event = 0; event < PJ_EVENTS; event++)
            sum.of[event] += pj_counted(each, event);
        for (const pj_profile *profile = each->oldest_profile; profile; profile = profile->newer)
            for (pj_event event = PJ_MEMORY_HIT; event <= PJ_OTHER_LAUNCH; event++)
                sum.of[event] += pj_counted(profile->counters, event);
        sum.dropped_profiles += each->dropped_profiles;
        sum.saved_seconds = pj_add_known(sum.saved_seconds, pj_profiles_saved(each));
    }
    return sum;
}

static proteus_counts counts_in(tally sum) {
    proteus_counts counts = {
        .compiles = sum.of[PJ_COMPILE],
        .memory_hits = sum.of[PJ_MEMORY_HIT],
        .disk_hits = sum.of[PJ_DISK_HIT],
        .compile_seconds = (double)sum.of[PJ_COMPILE_NANOSECONDS] / NANOSECONDS,
    };
    for (pj_reason reason = 0; reason < PJ_REASONS; reason++)
        counts.fallbacks += sum.of[pj_fallback_for(reason)];
    counts.launches = counts.memory_hits + counts.fallbacks + sum.of[PJ_OTHER_LAUNCH];
    return counts;
}

static bool is_empty(tally sum) { return memcmp(sum.of, (tally){0}.of, sizeof sum.of) == 0; }

static void print_counts(FILE *file, const char *indent, tally sum) {
    static const char *const names[] = {"launches", "compiles", "memory_hits", "disk_hits",
                                        "fallbacks"};
    proteus_counts counts = counts_in(sum);
    uint64_t values[] = {counts.launches, counts.compiles, counts.memory_hits, counts.disk_hits,
                         counts.fallbacks};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        fprintf(file, "%s\"%s\": %" PRIu64 ",\n", indent, names[i], values[i]);
    fputs(indent, file);
    pj_print_real(file, "\"compile_seconds\": ", counts.compile_seconds);
    fprintf(file, ",\n%s", indent);
    pj_print_real(file, "\"saved_seconds\": ", sum.saved_seconds - counts.compile_seconds);
}

static void print_kernel(FILE *file, const pj_counters *counters, tally sum) {
    pj_print_text(file, "\n    ", pj_bytes_of(counters->name));
    fputs(": {\n", file);
    print_counts(file, "      ", sum);
    fputs(",\n      \"fallback_reasons\": {", file);
    const char *separator = "";
    for (pj_reason reason = 0; reason < PJ_REASONS; reason++) {
        uint64_t count = sum.of[pj_fallback_for(reason)];
        if (!count) continue;
        fprintf(file, "%s\"%s\": %" PRIu64, separator, REASONS[reason], count);
        separator = ", ";
    }
    fputs("},\n      \"choices\": ", file);
    pj_print_choices(file, counters);
    fputs(",\n      \"specializations\": ", file);
    pj_profiles_print(file, counters);
    fputs("\n    }", file);
}

static void print_json(FILE *file) {
    pj_share_measurements();
    tally total = tally_of(NULL);
    fputs("{\n  \"version\": 1,\n", file);
    print_counts(file, "  ", total);
    fprintf(file, ",\n  \"unsettled\": %zu,\n", pj_count_unsettled());
    pj_print_process(file);
    pj_print_size(file, ",\n  \"dropped\": {\"specializations\": ", total.dropped_profiles);
    pj_print_size(file, ", \"events\": ", pj_timeline_dropped());
    fputs("},\n  \"kernels\": {", file);
    bool any = false;
    for (const pj_counters *each = pj_this->oldest_counters; each; each = each->newer) {
        tally sum = tally_of(each->name);
        if (is_empty(sum)) continue;
        if (any) fputc(',', file);
        print_kernel(file, each, sum);
        any = true;
    }
    fputs(any ? "\n  },\n  \"events\": " : "},\n  \"events\": ", file);
    pj_timeline_print(file);
    fputs("\n}\n", file);
}

void pj_stats_write_file(void) {
    const pj_settings *settings = pj_settings_in_force();
    if ((settings->stats_file || settings->trace_file) && getpid() == pj_this->first)
        pj_write_files(print_json, !is_empty(tally_of(NULL)));
}

proteus_counts proteus_stats(const char *name) {
    pj_lock();
    tally sum = tally_of(name);
    pj_unlock();
    return counts_in(sum);
}

size_t proteus_stats_json(char *buffer, size_t size) {
    pj_caller caller = pj_enter();
    char *text = NULL;
    size_t length = 0;
    FILE *file = open_memstream(&text, &length);
    if (file) {
        pj_lock();
        print_json(file);
        pj_unlock();
        fclose(file);
    }
    if (buffer) snprintf(buffer, size, "%s", text ?: "");
    free(text);
    pj_leave(caller);
    return length;
}

void proteus_reset_stats(void) {
    pj_lock();
    for (pj_counters *each = pj_this->oldest_counters; each; each = each->newer) {
        pj_counters_reset(each);
        pj_profiles_reset(each);
    }
    pj_timeline_reset();
    pj_unlock();
}
