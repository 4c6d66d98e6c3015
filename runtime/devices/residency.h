/* Whether a grid is on the GPU all at once. Blocks that wait for one another rely on that, and a
   program sizes such a grid for the generic kernel, which may need fewer registers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No multiprocessor holds more blocks, or more threads. */
enum { PJ_MOST_RESIDENT = 64, PJ_MOST_RESIDENT_THREADS = 2048 };

/* The last answer for one function. Zero is none. */
typedef _Atomic uint64_t pj_occupancy;

/* Returns the driver's result. */
typedef int pj_occupancy_query(int *blocks, void *function, int threads, size_t shared_bytes);

/* How many blocks fit on one multiprocessor, or `otherwise` if the driver cannot say. */
static inline int pj_blocks_that_fit(pj_occupancy *last, pj_occupancy_query *ask, void *function,
                                     unsigned threads, uint32_t shared_bytes, int otherwise) {
    uint64_t question = (uint64_t)shared_bytes << 32 | threads << 8, known = *last;
    if (known >> 8 != question >> 8) {
        int blocks;
        if (ask(&blocks, function, threads, shared_bytes) != 0 || blocks < 1) blocks = otherwise;
        *last = known = question | blocks;
    }
    return known & 0xFF;
}

typedef struct {
    uint64_t blocks;
    unsigned threads, multiprocessors;
    bool is_cooperative;
    bool leaves_room_unused; /* as clusters do, so that fewer blocks fit than the driver counts */
} pj_grid;

/* Whether a specialization may serve a grid whose blocks wait for one another. They must all run at
   once if the generic kernel's would. CUDA refuses a cooperative grid that does not, which is for
   the generic kernel to report. `blocks_that_fit` is asked of the generic kernel only where that
   decides, since it may have to be built first. */
static inline bool pj_stays_resident(pj_grid grid, int (*blocks_that_fit)(void *, bool of_generic),
                                     void *data) {
    uint64_t each = (grid.blocks - 1) / grid.multiprocessors + 1;
    if (each > PJ_MOST_RESIDENT || each * grid.threads > PJ_MOST_RESIDENT_THREADS)
        return !grid.is_cooperative;
    bool is_plain = !grid.is_cooperative && !grid.leaves_room_unused;
    if (is_plain && each == 1) return true;
    uint64_t special = blocks_that_fit(data, false);
    if (is_plain && each <= special) return true;
    uint64_t generic = blocks_that_fit(data, true);
    if (each > generic) return !grid.is_cooperative;
    return special >= generic || (each <= special && !grid.leaves_room_unused);
}
