#include "variations.h"

#include <string.h>

/* These have held for every NVIDIA GPU since Maxwell. */
enum { SCHEDULERS = 4, REGISTERS_PER_LANE = 512, REGISTER_STEP = 8, FULL_OCCUPANCY = 32 };

static int resident_blocks(int registers, int threads) {
    int allotted = (registers + REGISTER_STEP - 1) / REGISTER_STEP * REGISTER_STEP;
    return REGISTERS_PER_LANE / allotted * SCHEDULERS / ((threads + 31) / 32);
}

/* The most registers with which more blocks fit on a multiprocessor, or 0. */
static int next_cap(int registers, int threads) {
    if (!registers) return 0;
    int cap = (registers - 1) / REGISTER_STEP * REGISTER_STEP;
    for (; cap >= FULL_OCCUPANCY; cap -= REGISTER_STEP)
        if (resident_blocks(cap, threads) > resident_blocks(registers, threads)) return cap;
    return 0;
}

void pj_enter_candidate(pj_tuning_result *result, pj_candidate candidate, int most) {
    for (int i = 0; i < result->count; i++)
        if (memcmp(&result->entries[i].candidate, &candidate, sizeof candidate) == 0) return;
    if (result->count < most)
        result->entries[result->count++] = (pj_result_entry){.candidate = candidate};
}

/* One that lost to the generic kernel may still be a register cap away from winning. */
static pj_result_entry *fastest_specialization(pj_tuning_result *result) {
    if (result->best != PJ_GENERIC_INDEX) return &result->entries[result->best];
    pj_result_entry *best = &result->entries[PJ_FOLDED_INDEX];
    for (pj_result_entry *each = best + 1; each < result->entries + result->count; each++)
        if (each->time > 0 && each->time < 0.97 * best->time) best = each;
    return best;
}

#define TRY(field, value)                                                                          \
    do {                                                                                           \
        pj_candidate varied = base->candidate;                                                     \
        varied.field = value;                                                                      \
        pj_enter_candidate(result, varied, most);                                                  \
    } while (0)

void pj_vary(pj_tuning_result *result, const pj_traits *traits, int most) {
    pj_result_entry *base = fastest_specialization(result);
    if (base->was_varied || !base->was_built) return;
    base->was_varied = true;
    pj_candidate now = base->candidate;
    int threads = traits->block_threads;
    bool may_cap = threads && !now.min_blocks, may_unroll = !now.unrolling;
    int cap = may_cap ? next_cap(base->registers, threads) : 0, lower = next_cap(cap, threads);

    if (cap) TRY(max_registers, cap);
    if (may_unroll && !base->has_no_loop) TRY(unrolling, PJ_UNROLL_MORE);
    /* Promising one block lets the assembler spend registers that it would otherwise save. */
    if (may_cap && !now.max_registers) TRY(min_blocks, 1);
    if (lower) TRY(max_registers, lower);
    if (now.constants == PJ_FOLDED && traits->has_integers) TRY(constants, PJ_FLOATS);
    if (may_unroll) TRY(unrolling, PJ_UNROLL_LESS);
    if (!base->has_no_loop) TRY(unswitches, true);
    if (now.constants == PJ_FOLDED && traits->has_floats) TRY(constants, PJ_INTEGERS);
}
