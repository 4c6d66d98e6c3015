/* One way to build a kernel, and its name in the stats and in the `candidate` setting.

   A new kind is a field here, a word in candidate.c, a rule in variations.c that says when to try
   it, and a field of the same name as its word in the compiler's Tuning. */
#pragma once

#include <stdint.h>

#include "../support/error.h"
#include "effort.h"

/* What is folded. All but the generic kernel fold the launch's shape; tables and structs count as
   both integers and floats. */
typedef enum { PJ_GENERIC, PJ_FOLDED, PJ_INTEGERS, PJ_FLOATS, PJ_SHAPE } pj_constants;

typedef enum { PJ_USUAL_LOOPS, PJ_UNROLL_LESS, PJ_UNROLL_MORE } pj_unrolling;

/* Zero leaves a choice to the compiler. */
typedef struct {
    uint8_t constants, unrolling, unswitches, min_blocks, max_registers;
    uint8_t effort; /* the lower of this and the setting applies */
    uint8_t register_usage, spills_to_shared, folds_tables, overlaps;
    /* Code with any of these is built for one grid. */
    uint8_t has_no_alias, has_vectors, warps, width, has_lanes_along_y, loop, interleave, work_axis;
} pj_candidate;

enum { PJ_CANDIDATE_NAME_BYTES = 208 };

bool pj_candidate_is_valid(pj_candidate candidate);

static inline bool pj_candidate_needs_grid(pj_candidate c) {
    return c.has_no_alias || c.has_vectors || c.warps || c.width || c.has_lanes_along_y || c.loop ||
           c.interleave;
}

/* False if it is not the name of one. */
bool pj_candidate_named(const char *name, pj_candidate *candidate);

/* Such as "generic", "folded" or "fold=floats+registers=128". */
void pj_candidate_name(pj_candidate candidate, char name[PJ_CANDIDATE_NAME_BYTES]);

/* The part of the name that is a job's `tuning`, as proteus_py/core/candidate.py reads it. */
void pj_candidate_tuning(pj_candidate candidate, char tuning[PJ_CANDIDATE_NAME_BYTES]);

/* `pins` is such as "generic,lookup:registers=128": a bare candidate is for every kernel that is
   not named. False if it is not of that form. A null `kernel` has no name. */
bool pj_candidate_pinned(const char *pins, const char *kernel, bool *is_pinned,
                         pj_candidate *candidate);
