#include "variations.h"

#include <string.h>

/* These have held for every NVIDIA GPU since Maxwell. */
enum { SCHEDULERS = 4, REGISTERS_PER_LANE = 512, REGISTER_STEP = 8, FULL_OCCUPANCY = 32 };

/* In threads for each multiprocessor, which holds 2048 at most. */
enum { FULL = 2048, CROWDED = 4 * FULL };
enum { WARP = 32, LIGHT_INSTRUCTIONS = 100, MOST_USAGE = 10 };
enum { MOST_INTERLEAVED = 8, MOST_INTERLEAVED_INSTRUCTIONS = 2400, MOST_TO_INTERLEAVE = 64 };

/* With fewer blocks than this, some multiprocessors have clearly more to do than others. */
static const double BALANCED_BLOCKS = 4;

static const double CLEARLY_SLOWER = 1.03;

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
        if (each->time > 0 && (each->time < 0.97 * best->time || best->safety > PJ_UNCHECKED))
            best = each;
    return best;
}

/* Whether that word alone has made the fold slower, or left its code as it was. */
static bool has_failed(const pj_tuning_result *result, pj_candidate word) {
    const pj_result_entry *fold = &result->entries[PJ_FOLDED_INDEX];
    for (const pj_result_entry *each = fold + 1; each < result->entries + result->count; each++)
        if (memcmp(&each->candidate, &word, sizeof word) == 0)
            return each->time > CLEARLY_SLOWER * fold->time ||
                   (each->fingerprint && each->fingerprint == fold->fingerprint);
    return false;
}

#define TRY(field, value)                                                                          \
    do {                                                                                           \
        pj_candidate varied = base->candidate, alone = {.constants = PJ_FOLDED};                   \
        varied.field = alone.field = value;                                                        \
        if (varied.folds_tables || !has_failed(result, alone))                                     \
            pj_enter_candidate(result, varied, most);                                              \
    } while (0)

/* A size of block that would fill the GPU better, or 0. */
static int better_warps(int threads, double threads_per_multiprocessor) {
    int warps = 8;
    while (warps > 1 && threads_per_multiprocessor < BALANCED_BLOCKS * warps * WARP) warps /= 2;
    bool is_unbalanced = threads_per_multiprocessor < BALANCED_BLOCKS * threads;
    bool is_awkward = threads % WARP || threads < 4 * WARP || threads > 16 * WARP;
    return (is_unbalanced || is_awkward) && warps * WARP != threads ? warps : 0;
}

/* Interleaving leaves fewer threads, each of which needs more registers. */
static bool may_interleave(const pj_result_entry *base, int count, double threads) {
    return base->hints & PJ_MAY_INTERLEAVE && count <= MOST_INTERLEAVED &&
           threads >= count * FULL / 4 && base->registers <= MOST_TO_INTERLEAVE &&
           count * base->instructions <= MOST_INTERLEAVED_INSTRUCTIONS;
}

static void vary_work(pj_tuning_result *result, const pj_result_entry *base, double threads,
                      int most) {
    pj_candidate now = base->candidate, together = now;
    int hints = base->hints, work = (now.loop ?: 1) * (now.interleave ?: 1);
    bool has_loop = !result->entries[PJ_FOLDED_INDEX].has_no_loop, is_crowded = threads >= CROWDED;
    bool is_light = !has_loop && base->instructions <= LIGHT_INSTRUCTIONS && is_crowded;
    bool has_rows = hints & PJ_USES_Y && !now.has_lanes_along_y && work == 1;
    bool may_pack = hints & PJ_IS_NARROW && hints & PJ_MAY_RESHAPE && !now.work_axis;

    together.interleave = now.interleave ? 2 * now.interleave : is_light ? 4 : 2;
    if (may_interleave(base, together.interleave, threads * (now.interleave ?: 1))) {
        pj_candidate packed = together, stacked = together;
        packed.has_vectors = stacked.work_axis = 1; /* one column's threads often load the same */
        if (has_rows) pj_enter_candidate(result, stacked, most);
        if (may_pack && !has_loop && work == 1) pj_enter_candidate(result, packed, most);
        pj_enter_candidate(result, together, most);
    }
    if (hints & PJ_HAS_RUNS || (may_pack && now.interleave)) TRY(has_vectors, true);
    if (hints & PJ_MAY_LOOP && is_crowded && now.loop <= 4) {
        pj_candidate looping = now;
        looping.loop = 4 * (now.loop ?: 1);
        if (has_rows) looping.work_axis = 1;
        pj_enter_candidate(result, looping, most);
    }
}

/* These gain the most where they apply, so they come first. Each is tried only where the launch has
   the fault that it mends. */
static void vary_threads(pj_tuning_result *result, const pj_result_entry *base,
                         const pj_traits *traits, int most) {
    pj_candidate now = base->candidate;
    int hints = base->hints, work = (now.loop ?: 1) * (now.interleave ?: 1);
    double threads =
        (double)traits->blocks * traits->block_threads / traits->multiprocessors / work;
    bool may_reshape = hints & PJ_MAY_RESHAPE && hints & PJ_USES_Y && !now.has_lanes_along_y;
    int warps =
        hints & PJ_MAY_RESIZE && !now.warps ? better_warps(traits->block_threads, threads) : 0;

    if (may_reshape && hints & PJ_IS_TRANSPOSED) TRY(has_lanes_along_y, true);
    if (warps) TRY(warps, warps);
    vary_work(result, base, threads, most);
    if (may_reshape && !(hints & PJ_IS_TRANSPOSED) && traits->block_width < WARP) TRY(width, WARP);
    /* Any other code that is built for one grid knows this too. */
    if (hints & PJ_HAS_ALIASES && !pj_candidate_needs_grid(now)) TRY(has_no_alias, true);
}

static void vary_code(pj_tuning_result *result, const pj_result_entry *base,
                      const pj_traits *traits, int most) {
    pj_candidate now = base->candidate;
    int threads = now.warps ? now.warps * WARP : traits->block_threads;
    bool may_cap = threads && !now.min_blocks, may_unroll = !now.unrolling;
    int cap = may_cap ? next_cap(base->registers, threads) : 0, lower = next_cap(cap, threads);

    if (threads && base->has_spills) TRY(spills_to_shared, true);
    if (cap) TRY(max_registers, cap);
    if (may_unroll && !base->has_no_loop) TRY(unrolling, PJ_UNROLL_MORE);
    /* Promising one block lets the assembler spend registers that it would otherwise save. */
    if (may_cap && !now.max_registers) TRY(min_blocks, 1);
    if (lower) TRY(max_registers, lower);
    if (now.constants == PJ_FOLDED && traits->has_integers) TRY(constants, PJ_FLOATS);
    if (may_unroll) TRY(unrolling, PJ_UNROLL_LESS);
    if (!base->has_no_loop) TRY(unswitches, true);
    if (now.constants == PJ_FOLDED && traits->has_floats) TRY(constants, PJ_INTEGERS);
    if (cap && !now.max_registers && base->instructions) TRY(register_usage, MOST_USAGE);
}

void pj_vary(pj_tuning_result *result, const pj_traits *traits, int most) {
    pj_result_entry *base = fastest_specialization(result);
    if (base->was_varied || !base->was_built || base->candidate.overlaps) return;
    /* Tables change the code so much that all else is best tried after them. */
    int count = result->count;
    if (base->hints & PJ_HAS_TABLES && base->safety != PJ_DIFFERS) TRY(folds_tables, true);
    if (result->count > count) return;
    base->was_varied = true;
    if (base->safety > PJ_UNCHECKED) return;
    if (traits->blocks && traits->block_threads) vary_threads(result, base, traits, most);
    vary_code(result, base, traits, most);
}

void pj_try_overlap(pj_tuning_result *result) {
    const pj_result_entry *base = &result->entries[result->best ?: PJ_FOLDED_INDEX];
    pj_candidate overlapping = base->candidate;
    overlapping.overlaps = true;
    if (base->hints & PJ_MAY_OVERLAP && base->safety <= PJ_UNCHECKED)
        pj_enter_candidate(result, overlapping, PJ_MOST_CANDIDATES);
}
