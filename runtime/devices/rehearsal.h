/* Runs a launch on copies of the memory that it writes, so that the program sees nothing of it. All
   the work is queued on the launch's stream, in the current context, and nothing here waits. */
#pragma once

#include "workspace.h"

enum { PJ_MOST_REGIONS = 32 };

typedef struct {
    uintptr_t low, high;
    int float_bytes; /* of the floats that atomic operations add up there, or 0 */
} pj_region;

/* A launch in hand. */
typedef struct pj_stage pj_stage;
struct pj_stage {
    pj_workspace *workspace;
    void *stream;
    /* Launches that code, with its pointers to each region moved by that region's shift. False if
       the code cannot serve the launch. */
    bool (*launch)(pj_stage *stage, void *code, const intptr_t *shifts);
    int count;
    pj_region regions[PJ_MOST_REGIONS]; /* in order. Two that touch stay together */
};

typedef struct {
    uintptr_t memory;
    size_t size; /* of one set of copies */
    intptr_t shifts[PJ_MOST_REGIONS];
} pj_copies;

/* False if the GPU has too little memory to spare. */
bool pj_copies_make(pj_copies *copies, const pj_stage *stage, int sets);
void pj_copies_free(const pj_copies *copies, const pj_stage *stage);

/* Runs the code on fresh copies. `sample` may be null. */
bool pj_rehearse(pj_stage *stage, const pj_copies *copies, void *code, pj_cuda_sample *sample);

/* All zeros is one that has not started. */
typedef struct {
    pj_workspace *workspace;
    const double *answers;
    int count;
    uint8_t float_bytes[PJ_MOST_REGIONS];
} pj_comparison;

/* Runs both, and compares what they write. False if that cannot be done now. */
bool pj_compare(pj_comparison *comparison, pj_stage *stage, void *reference, void *code);

/* Once the stream has come to its end. */
bool pj_comparison_agrees(const pj_comparison *comparison);
void pj_comparison_end(pj_comparison *comparison);
