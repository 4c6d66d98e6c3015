/* What the runtime reads of a Behaviour (proteus_py/core/behaviour.py). It is never freed. */
#pragma once

#include "../../support/msgpack.h"

enum { PJ_VARIABLE = -1 }; /* in place of an argument; the offset is then the number of an import */

typedef struct {
    int argument;
    size_t offset;
} pj_pointer;

typedef struct {
    pj_pointer pointer;
    int64_t low, high;
    bool is_written, is_backward;
    int alignment, float_bytes;
} pj_footprint;

typedef struct {
    pj_pointer pointer;
    int64_t start, size, unit;
    bool is_open;
    pj_elements holes;
    pj_bytes packed;
} pj_memory_table;

enum { PJ_MOST_TABLES = 8 };

typedef struct {
    bool needs_apart, is_guarded;
    pj_bytes obstacle; /* empty if it can be run on copies */
    pj_bytes comparer;
    size_t table_count; /* that are worth folding, or of code that is guarded that are folded */
    pj_memory_table tables[PJ_MOST_TABLES];
    size_t footprint_count;
    pj_footprint footprints[];
} pj_behaviour;

/* Of a packed Compiled. Null if memory ran out. */
const pj_behaviour *pj_behaviour_in(pj_bytes compiled);
