#include "events.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../engine/stopwatch.h"
#include "job.h"
#include "../support/json.h"
#include "process.h"

enum { MOST_EVENTS = 2048, LONGEST_TEXT = 1000 };

static const char *const KINDS[] = {"compile", "disk", "failure", "unfolded", "settled"};

typedef struct {
    pj_event_kind kind;
    const char *kernel;
    double start, seconds;
    uint64_t thread;
    pj_job_digest key;
    char text[LONGEST_TEXT + 1]; /* no more of it is allocated than it uses */
} event;

/* Events are numbered from 0, and the latest are kept. */
typedef struct pj_timeline {
    double start;
    uint64_t count, at_reset, announced;
    proteus_listener listener;
    void *data;
    event *kept[MOST_EVENTS];
} pj_timeline;

static _Atomic bool is_silent;

static pj_timeline *timeline(void) {
    static pj_timeline none; /* if memory has run out */
    if (!pj_this->timeline && (pj_this->timeline = calloc(1, sizeof(pj_timeline)))) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        pj_this->timeline->start = now.tv_sec + now.tv_nsec / 1e9 - (pj_clock() - pj_this->birth);
    }
    return pj_this->timeline ?: &none;
}

static uint64_t oldest_since(const pj_timeline *all, uint64_t number) {
    return all->count - number > MOST_EVENTS ? all->count - MOST_EVENTS : number;
}

static size_t size_of(const event *each) { return offsetof(event, text) + strlen(each->text) + 1; }

void pj_timeline_add(pj_event_kind kind, const pj_counters *kernel, const char *key, double start,
                     const char *format, ...) {
    double end = pj_clock();
    event made = {.kind = kind,
                  .kernel = kernel->name,
                  .start = (start ?: end) - pj_this->birth,
                  .seconds = end - (start ?: end),
                  .thread = syscall(SYS_gettid)};
    snprintf(made.key.hex, sizeof made.key.hex, "%s", key ?: "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    void *copy = malloc(size_of(&made));
    if (!copy) return;
    pj_lock();
    pj_timeline *all = timeline();
    event **place = &all->kept[all->count++ % MOST_EVENTS];
    free(*place);
    *place = memcpy(copy, &made, size_of(&made));
    pj_unlock();
}

static const char *key_of(const event *each) { return *each->key.hex ? each->key.hex : NULL; }

void pj_timeline_announce(void) {
    while (!is_silent) {
        event next;
        pj_lock();
        pj_timeline *all = timeline();
        proteus_listener listener = all->announced < all->count ? all->listener : NULL;
        void *data = all->data;
        if (listener) {
            all->announced = oldest_since(all, all->announced);
            const event *kept = all->kept[all->announced++ % MOST_EVENTS];
            memcpy(&next, kept, size_of(kept));
        }
        pj_unlock();
        if (!listener) return;
        listener(&(proteus_event){KINDS[next.kind], next.kernel, key_of(&next), next.start,
                                  next.seconds, next.thread, next.text},
                 data);
    }
}

void pj_timeline_fall_silent(void) { is_silent = true; }

void proteus_listen(proteus_listener listener, void *data) {
    pj_caller caller = pj_enter();
    pj_lock();
    pj_timeline *all = timeline();
    all->listener = listener;
    all->data = data;
    all->announced = all->count;
    pj_unlock();
    pj_leave(caller);
}

double pj_timeline_start(void) { return timeline()->start; }

uint64_t pj_timeline_dropped(void) {
    return oldest_since(timeline(), timeline()->at_reset) - timeline()->at_reset;
}

void pj_timeline_reset(void) { timeline()->at_reset = timeline()->count; }

void pj_timeline_print(FILE *file) {
    const pj_timeline *all = timeline();
    uint64_t first = oldest_since(all, all->at_reset);
    for (uint64_t number = first; number < all->count; number++) {
        const event *each = all->kept[number % MOST_EVENTS];
        fprintf(file, "%c\n    {\"kind\": \"%s\"", number == first ? '[' : ',', KINDS[each->kind]);
        pj_print_text(file, ", \"kernel\": ", pj_bytes_of(each->kernel));
        pj_print_text(file, ", \"key\": ", pj_bytes_of(key_of(each)));
        pj_print_real(file, ", \"start\": ", each->start);
        pj_print_real(file, ", \"seconds\": ", each->seconds);
        pj_print_size(file, ", \"thread\": ", each->thread);
        pj_print_text(file, ", \"text\": ", pj_bytes_of(each->text));
        fputc('}', file);
    }
    fputs(first < all->count ? "\n  ]" : "[]", file);
}

void pj_timeline_print_trace(FILE *file) {
    const pj_timeline *all = timeline();
    for (uint64_t number = oldest_since(all, all->at_reset); number < all->count; number++) {
        const event *each = all->kept[number % MOST_EVENTS];
        fprintf(file, ",\n    {\"name\": \"%s: ", KINDS[each->kind]);
        pj_print_escaped(file, pj_bytes_of(each->kernel));
        fprintf(file, "\", \"cat\": \"%s\", \"ph\": \"%c\"", KINDS[each->kind],
                each->seconds ? 'X' : 'i');
        if (each->seconds) pj_print_size(file, ", \"dur\": ", each->seconds * 1e6 + 0.5);
        pj_print_size(file, ", \"ts\": ", (all->start + each->start) * 1e6 + 0.5);
        pj_print_size(file, ", \"pid\": ", getpid());
        pj_print_size(file, ", \"tid\": ", each->thread);
        pj_print_text(file, ", \"args\": {\"key\": ", pj_bytes_of(key_of(each)));
        pj_print_text(file, ", \"text\": ", pj_bytes_of(each->text));
        fputs("}}", file);
    }
}
