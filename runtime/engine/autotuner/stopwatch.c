#include "stopwatch.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

typedef struct pj_timed_turn {
    pj_cuda_sample sample;
    struct pj_timed_turn *next;
    pj_turn turn;
    uint64_t launch;
    void *stream;
    pthread_t thread; /* no other can tell that its first launch has returned */
    pj_comparison comparison;
} pj_timed_turn;

pj_cuda_sample *pj_stopwatch_add(pj_stopwatch *watch, pj_search *search, pj_turn turn,
                                 void *stream) {
    pj_timed_turn *added = calloc(1, sizeof *added);
    if (!added || (turn.is_burst && watch->burst))
        return free(added), pj_search_report(search, turn, -1), NULL;
    *added = (pj_timed_turn){{.is_held = turn.is_burst}, NULL,   turn,
                             search->result.launches,    stream, .thread = pthread_self()};
    *(watch->oldest ? &watch->newest->next : &watch->oldest) = added;
    watch->newest = added;
    if (turn.is_burst) watch->burst = added;
    return &added->sample;
}

pj_comparison *pj_stopwatch_comparison(pj_cuda_sample *sample) {
    return &((pj_timed_turn *)sample)->comparison;
}

void pj_stopwatch_end_burst(pj_stopwatch *watch, pj_search *search, void *stream) {
    pj_timed_turn *burst = watch->burst;
    if (!burst) return;
    bool is_own = burst->thread == pthread_self();
    if (stream && !is_own && search->result.launches < burst->launch + 8 * PJ_BURST) return;
    bool is_whole =
        is_own && stream == burst->stream && !search->rest && search->rest_given == PJ_BURST - 1;
    burst->sample.is_held = false;
    if (!burst->sample.is_over) pj_cuda_sample_stop(&burst->sample, stream, is_whole);
    watch->burst = NULL;
}

uint64_t pj_stopwatch_oldest(const pj_stopwatch *watch) {
    return watch->oldest && watch->oldest->sample.is_over ? watch->oldest->launch : 0;
}

static void report_oldest(pj_stopwatch *watch, pj_search *search, double seconds) {
    pj_timed_turn *oldest = watch->oldest;
    watch->oldest = oldest->next;
    if (watch->burst == oldest) watch->burst = NULL;
    if (seconds >= 0 && !pj_comparison_agrees(&oldest->comparison)) seconds = INFINITY;
    if (seconds >= 0) pj_comparison_end(&oldest->comparison); /* or the GPU may yet answer */
    pj_search_report(search, oldest->turn, seconds);
    if (oldest->sample.is_over) free(oldest); /* or else a thread is still launching with it */
}

void pj_stopwatch_collect(pj_stopwatch *watch, pj_search *search) {
    for (double seconds; watch->oldest && pj_cuda_sample_read(&watch->oldest->sample, &seconds);)
        report_oldest(watch, search, seconds);
}

void pj_stopwatch_abandon(pj_stopwatch *watch, pj_search *search) {
    pj_stopwatch_end_burst(watch, search, NULL);
    while (watch->oldest) {
        pj_cuda_sample_drop(&watch->oldest->sample);
        report_oldest(watch, search, -1);
    }
}
