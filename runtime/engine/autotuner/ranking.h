/* What the stats say of a search: why generic code runs, and why the winner has won. */
#pragma once

#include <stdio.h>

#include "search.h"

/* Why a launch runs generic code. */
typedef enum {
    PJ_WHY_COMPILING,
    PJ_WHY_BRIEF,
    PJ_WHY_MEASURING,
    PJ_WHY_LOST,
    PJ_WHY_PINNED,
    PJ_WHY_CHANGING,
    PJ_WHY_FAILED,
    PJ_WHY_UNSUITABLE,
    PJ_WHY_PRECOMPILED,
    PJ_WHY_RACE,
    PJ_REASONS
} pj_reason;

static inline pj_reason pj_search_why_generic(const pj_search *s) {
    int hope = s->result.best == PJ_GENERIC_INDEX ? PJ_FOLDED_INDEX : s->result.best;
    if (s->readiness[hope] == PJ_FAILED) return PJ_WHY_FAILED;
    if (s->result.entries[hope].safety > PJ_UNCHECKED) return PJ_WHY_RACE;
    if (s->result.entries[hope].is_out) return PJ_WHY_LOST;
    if (s->readiness[hope] == PJ_READY) return PJ_WHY_MEASURING;
    return s->readiness[hope] == PJ_BUILDING ? PJ_WHY_COMPILING : PJ_WHY_BRIEF;
}

/* One sentence, with nothing that JSON would escape. */
enum { PJ_SENTENCE_BYTES = 640 };
void pj_ranking_explain(const pj_search *s, char sentence[PJ_SENTENCE_BYTES]);

/* Members of a JSON object: those of pj_result_print, "outcomes" and "reason". */
void pj_ranking_print(FILE *file, const pj_search *s);
