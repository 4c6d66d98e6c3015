#include "stats.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <proteus/runtime.h>

#include "choices.h"
#include "messages.h"
#include "process.h"

enum { FEWEST_SEATS = 16, MOST_SEATS = 256, SEATS_TRIED = 8, NANOSECONDS = 1000000000 };

typedef struct {
    uint64_t of[PJ_EVENTS];
} tally;

static pj_counters *new_counters(pj_bytes name) {
    size_t seats = FEWEST_SEATS, cores = sysconf(_SC_NPROCESSORS_CONF);
    while (seats < 2 * cores && seats < MOST_SEATS) seats *= 2;
    size_t size = sizeof(pj_counters) + seats * sizeof(pj_seat);
    pj_counters *counters = aligned_alloc(_Alignof(pj_counters), size);
    if (!counters) return NULL;
    memset(counters, 0, size);
    counters->seat_count = seats;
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

/* Of all functions, if `name` is null. */
static tally tally_of(const char *name) {
    tally sum = {0};
    const pj_counters *each =
        name ? pj_table_find(&pj_this->counters, name, strlen(name)) : pj_this->oldest_counters;
    for (; each; each = name ? NULL : each->newer)
        for (pj_event event = 0; event < PJ_EVENTS; event++)
            sum.of[event] += since_start(each, event) - each->at_reset[event];
    return sum;
}

static uint64_t launches(tally counts) {
    return counts.of[PJ_MEMORY_HIT] + counts.of[PJ_FALLBACK] + counts.of[PJ_OTHER_LAUNCH];
}

/* The seconds are printed from integers, since the program's locale may have a decimal comma. */
static void print_counts(FILE *file, const char *indent, tally counts) {
    static const char *const names[] = {"launches", "compiles", "memory_hits", "disk_hits",
                                        "fallbacks"};
    uint64_t values[] = {launches(counts), counts.of[PJ_COMPILE], counts.of[PJ_MEMORY_HIT],
                         counts.of[PJ_DISK_HIT], counts.of[PJ_FALLBACK]};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        fprintf(file, "%s\"%s\": %" PRIu64 ",\n", indent, names[i], values[i]);
    uint64_t time = counts.of[PJ_COMPILE_NANOSECONDS];
    fprintf(file, "%s\"compile_seconds\": %" PRIu64 ".%09" PRIu64, indent, time / NANOSECONDS,
            time % NANOSECONDS);
}

void pj_print_escaped(FILE *file, pj_bytes text) {
    for (const uint8_t *at = text.data; at < text.data + text.size; at++)
        if (*at == '"' || *at == '\\' || *at < ' ') fprintf(file, "\\u%04x", *at);
        else fputc(*at, file);
}

static void print_json(FILE *file) {
    fputs("{\n  \"version\": 1,\n", file);
    print_counts(file, "  ", tally_of(NULL));
    fprintf(file, ",\n  \"unsettled\": %zu", pj_count_unsettled());
    fputs(",\n  \"kernels\": {", file);
    bool any = false;
    for (const pj_counters *each = pj_this->oldest_counters; each; each = each->newer) {
        tally counts = tally_of(each->name);
        if (memcmp(&counts, &(tally){0}, sizeof counts) == 0) continue;
        fputs(any ? ",\n    \"" : "\n    \"", file);
        pj_print_escaped(file, (pj_bytes){(const uint8_t *)each->name, strlen(each->name)});
        fputs("\": {\n", file);
        print_counts(file, "      ", counts);
        fputs(",\n      \"choices\": ", file);
        pj_print_choices(file, each);
        fputs("\n    }", file);
        any = true;
    }
    fputs(any ? "\n  }\n}\n" : "}\n}\n", file);
}

static void make_parents(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

void pj_stats_write_file(void) {
    char *path = pj_settings_in_force()->stats_file;
    if (!path || getpid() != pj_this->first) return;
    make_parents(path);
    /* /dev/stdout may be a file that holds the output so far. */
    FILE *file = fopen(path, strncmp(path, "/dev/std", 8) == 0 ? "ae" : "we");
    if (file) print_json(file);
    if (!file || fclose(file) != 0) pj_warn("cannot write the stats to %s: %m", path);
}

proteus_counts proteus_stats(const char *name) {
    pj_lock();
    tally counts = tally_of(name);
    pj_unlock();
    return (proteus_counts){
        .launches = launches(counts),
        .compiles = counts.of[PJ_COMPILE],
        .memory_hits = counts.of[PJ_MEMORY_HIT],
        .disk_hits = counts.of[PJ_DISK_HIT],
        .fallbacks = counts.of[PJ_FALLBACK],
        .compile_seconds = (double)counts.of[PJ_COMPILE_NANOSECONDS] / NANOSECONDS,
    };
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
    for (pj_counters *each = pj_this->oldest_counters; each; each = each->newer)
        for (pj_event event = 0; event < PJ_EVENTS; event++)
            each->at_reset[event] = since_start(each, event);
    pj_unlock();
}
