#include "stopwatch.h"

#include <stdlib.h>

typedef struct pj_timed_turn {
    struct pj_timed_turn *next;
    pj_turn turn;
    pj_cuda_sample sample;
} pj_timed_turn;

pj_cuda_sample *pj_stopwatch_add(pj_stopwatch *watch, pj_search *search, pj_turn turn) {
    pj_timed_turn *added = calloc(1, sizeof *added);
    if (!added) return pj_search_report(search, turn, -1), NULL;
    added->turn = turn;
    *(watch->oldest ? &watch->newest->next : &watch->oldest) = added;
    watch->newest = added;
    return &added->sample;
}

static void report_oldest(pj_stopwatch *watch, pj_search *search, double seconds) {
    pj_timed_turn *oldest = watch->oldest;
    watch->oldest = oldest->next;
    pj_search_report(search, oldest->turn, seconds);
    if (oldest->sample.is_over) free(oldest); /* or else a thread is still launching with it */
}

void pj_stopwatch_collect(pj_stopwatch *watch, pj_search *search) {
    for (double seconds; watch->oldest && pj_cuda_sample_read(&watch->oldest->sample, &seconds);)
        report_oldest(watch, search, seconds);
}

void pj_stopwatch_abandon(pj_stopwatch *watch, pj_search *search) {
    while (watch->oldest) {
        pj_cuda_sample_drop(&watch->oldest->sample);
        report_oldest(watch, search, -1);
    }
}
