/* What the compiled code of a block calls: its memory and, where threads may part and meet
   elsewhere, their scheduler. See proteus_py/compiler/backends/cpu/gangs/blocks.py. */
#pragma once

#include <setjmp.h>

#include "cpu_kernel.h"
#include "shape.h"

typedef struct pj_block pj_block;

/* One thread's view of a launch. Compiled code reads the first member. */
struct pj_cpu_context {
    pj_shape shape;
    pj_log *log;
    pj_block *block; /* null until the code asks for memory */
    jmp_buf escape;  /* where a failure goes */
};

typedef enum { PJ_BARRIER, PJ_BALLOT, PJ_MATCH, PJ_SHUFFLE } pj_meeting;

enum { PJ_TABLES = 2, PJ_PIECES };

/* Piece 0 is shared memory, piece 1 has the threads' values, and PJ_TABLES the pending atomic
   updates. Each is aligned to a cache line, starts as zeros, and lasts until more is asked for. */
void *pj_block_memory(pj_cpu_context *context, uint32_t piece, uint64_t bytes);

/* Keeps the context's memory for this thread's next launch. */
void pj_block_release(pj_cpu_context *context);

/* The block has that many threads along each axis. */
void pj_block_start(pj_cpu_context *context, int64_t x, int64_t y, int64_t z);

/* Takes the state with which the last thread returned. Gives the next thread's number, with its
   state in the high half, or -1 once all have ended. */
int64_t pj_block_next_turn(pj_cpu_context *context, int32_t state);

/* The running thread is about to return, and is to go on once the others have met it. */
void pj_block_arrive(pj_cpu_context *context, pj_meeting meeting, uint32_t mask, uint64_t value,
                     uint32_t source);

/* What the running thread got from its meeting. */
uint32_t pj_block_outcome(const pj_cpu_context *context);
