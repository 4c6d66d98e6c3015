#include "stopwatch.h"

#include <stdlib.h>

typedef struct pj_timed_turn {
    struct pj_timed_turn *next;
    pj_turn turn;
    pj_cuda_lap lap;
} pj_timed_turn;

pj_cuda_lap *pj_stopwatch_add(pj_stopwatch *watch, pj_selection *selection, pj_turn turn) {
    pj_timed_turn *added = calloc(1, sizeof *added);
    if (!added) return pj_selection_report(selection, turn, -1), NULL;
    added->turn = turn;
    *(watch->oldest ? &watch->newest->next : &watch->oldest) = added;
    watch->newest = added;
    return &added->lap;
}

static void report_oldest(pj_stopwatch *watch, pj_selection *selection, double seconds) {
    pj_timed_turn *oldest = watch->oldest;
    watch->oldest = oldest->next;
    pj_selection_report(selection, oldest->turn, seconds);
    if (oldest->lap.is_over) free(oldest); /* or else a thread is still launching with it */
}

void pj_stopwatch_collect(pj_stopwatch *watch, pj_selection *selection) {
    for (double seconds; watch->oldest && pj_cuda_lap_read(&watch->oldest->lap, &seconds);)
        report_oldest(watch, selection, seconds);
}

void pj_stopwatch_abandon(pj_stopwatch *watch, pj_selection *selection) {
    while (watch->oldest) {
        pj_cuda_lap_drop(&watch->oldest->lap);
        report_oldest(watch, selection, -1);
    }
}
