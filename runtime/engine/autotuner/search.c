#include "search.h"

#include <string.h>

#include "search_rules.h"
#include "variations.h"

/* Compiles. A kernel is expected to run for as long again as it has, and a worker's time is
   cheaper than the program's, since it is spent on another core. */
static const double FIRST_FOLD_SECONDS = 0.02, SECONDS_PER_COMPILE_SECOND = 0.5;
static const double SHORTEST_COMPILE = 0.05;
static const double LAUNCH_BOUND = 1e-5; /* below this, variations cannot be told apart */
static const double LONGEST_TO_OVERLAP = 4e-5;

/* The shortest is enough to learn that no worker can start. */
static const double GRACE_SHARE = 0.02, SHORTEST_GRACE = 0.04, LONGEST_GRACE = 2;
static const double SECOND_GRACE_SHARE = 0.1, WORTH_WAITING_SECONDS = 0.25;

enum { RARE_LAUNCHES = 4, SPARSE_LAUNCHES = 32, SCARCE_LAUNCHES = 64 };
enum { FEW_CANDIDATES = 5, SOME_CANDIDATES = 9, MOST_ATTEMPTS = 4 };
enum { MOST_TABLE_CHANGES = 3, FEWEST_FOR_BURSTS = 16 * PJ_BURST };

static void begin_result(pj_search *s) {
    s->result = (pj_tuning_result){.count = 2, .is_thorough = s->traits.thorough};
    s->result.entries[PJ_GENERIC_INDEX].time = 1;
    s->result.entries[PJ_FOLDED_INDEX].candidate.constants = PJ_FOLDED;
}

void pj_search_start(pj_search *s, const pj_traits *traits, const pj_tuning_result *stored) {
    memset(s, 0, sizeof *s);
    s->traits = *traits;
    pj_tuning_result *v = &s->result;
    if (stored && (stored->is_thorough || !traits->thorough)) *v = *stored;
    else begin_result(s);
    s->is_rare = v->runs && v->launches <= RARE_LAUNCHES;
    s->is_sparse = v->runs && v->launches <= SPARSE_LAUNCHES;
    s->is_scarce = v->runs && v->launches <= SCARCE_LAUNCHES;
    if (!s->is_rare) v->owed = v->half = (pj_turn){0};
    s->seconds_before = v->seconds;
    s->random = v->runs++;
    s->is_unsaved = !v->is_settled;
    v->launches = 0;
}

void pj_search_catch_up(pj_search *s) {
    int32_t left = atomic_exchange(&s->rest, 0);
    if (left >= 0 && left < s->rest_given) s->result.launches += s->rest_given - left;
    s->rest_given = 0;
    if (!s->result.times.count) return;
    s->result.seconds += (s->result.launches - s->launches_priced) * typical(s);
    s->launches_priced = s->result.launches;
}

void pj_search_wake(pj_search *s) { atomic_store(&s->rest, 0); }

void pj_search_make_best(pj_search *s, int index) {
    pj_tuning_result *v = &s->result;
    v->best = index;
    v->owed = v->half = (pj_turn){0};
    for (int i = 0; i < v->count; i++) v->entries[i].evidence = (pj_evidence){0};
}

void pj_search_replace_best(pj_search *s, bool (*is_allowed)(pj_candidate)) {
    pj_tuning_result *v = &s->result;
    int next = pj_result_fastest(v, is_allowed);
    float ratio = v->entries[next].time / v->entries[v->best].time;
    for (uint32_t i = 0; ratio > 0 && i < v->times.count; i++) v->times.at[i] *= ratio;
    v->entries[v->best].is_out = true;
    v->entries[next].is_out = v->is_settled = false;
    v->reopenings++;
    s->is_unsaved = true;
    pj_search_make_best(s, next);
}

void pj_search_advance(pj_search *s) {
    pj_tuning_result *v = &s->result;
    if (v->best == PJ_GENERIC_INDEX && v->times.count >= baseline_size(s) &&
        typical(s) < s->traits.overhead)
        for (int i = PJ_FOLDED_INDEX; i < v->count; i++)
            v->entries[i].is_out = v->entries[i].was_varied = true;
    /* A fold with the generic kernel's code may be out before a launch is timed. Then none is. */
    pj_result_entry *fold = &v->entries[PJ_FOLDED_INDEX];
    bool is_twin = fold->is_out && fold->safety <= PJ_UNCHECKED && !v->times.count;
    fold->was_varied |= is_twin && !v->is_thorough;
    bool needs_time = fold->safety <= PJ_UNCHECKED && !is_twin;
    if (v->is_settled || has_challenger(s) || (needs_time && !v->times.count)) return;
    int most = s->is_sparse ? SOME_CANDIDATES : PJ_MOST_CANDIDATES;
    if (s->is_replaying && (s->traits.is_one_of_many || typical(s) > 2 * LONG_LAUNCH))
        most = SOME_CANDIDATES;
    if (s->is_sparse && !v->is_thorough) most = FEW_CANDIDATES;
    if (!v->times.count || typical(s) >= (v->is_thorough ? LAUNCH_BOUND / 2 : LAUNCH_BOUND))
        pj_vary(v, &s->traits, most);
    if (!has_challenger(s) && typical(s) < LONGEST_TO_OVERLAP && !s->is_scarce) pj_try_overlap(v);
    int left = 0;
    for (int i = 0; i < v->count; i++) {
        /* One that has lost before is not waited for. */
        v->entries[i].is_out |= v->reopenings && i != v->best && s->readiness[i] == PJ_FAILED;
        left += !v->entries[i].is_out;
    }
    v->is_settled = left == 1;
}

static bool can_repay(const pj_search *s, int index) {
    const pj_tuning_result *v = &s->result;
    if (index <= PJ_FOLDED_INDEX)
        return v->seconds >= FIRST_FOLD_SECONDS && (v->launches > 1 || v->runs > 1);
    double each = v->entries[PJ_FOLDED_INDEX].compile_seconds;
    return v->seconds >= SECONDS_PER_COMPILE_SECOND * index * (each + SHORTEST_COMPILE);
}

static bool is_wanted(const pj_search *s, int index) {
    const pj_tuning_result *v = &s->result;
    if (s->readiness[index] != PJ_ABSENT) return false;
    if (index == v->best) return true;
    if (!is_challenger(s, index)) return false;
    return s->traits.thorough || v->entries[index].was_built || is_quick_build(s, index) ||
           can_repay(s, index) || (index <= PJ_FOLDED_INDEX && s->traits.eager && v->runs == 1);
}

int pj_search_wanted(pj_search *s) {
    pj_search_catch_up(s);
    pj_search_advance(s);
    for (int i = 0; i < s->result.count; i++) {
        pj_result_entry *entry = &s->result.entries[i];
        if (!is_wanted(s, i) || (entry->candidate.folds_tables && !s->has_tables)) continue;
        if (i > PJ_FOLDED_INDEX && i != s->result.best && entry->attempts >= MOST_ATTEMPTS) {
            entry->is_out = true;
            continue;
        }
        entry->attempts += entry->attempts < MOST_ATTEMPTS;
        s->readiness[i] = PJ_BUILDING;
        return i;
    }
    return -1;
}

bool pj_search_needs_tables(const pj_search *s) {
    for (int i = 0; i < s->result.count && !s->has_tables; i++)
        if (s->result.entries[i].candidate.folds_tables && is_wanted(s, i)) return true;
    return false;
}

static bool folds_no_tables(pj_candidate candidate) { return !candidate.folds_tables; }

void pj_search_tables_changed(pj_search *s, bool are_gone) {
    pj_tuning_result *v = &s->result;
    pj_search_catch_up(s);
    are_gone |= ++s->table_changes > MOST_TABLE_CHANGES;
    s->has_tables = false;
    if (are_gone && v->entries[v->best].candidate.folds_tables)
        pj_search_replace_best(s, folds_no_tables);
    for (int i = 0; i < v->count; i++) {
        pj_result_entry *each = &v->entries[i];
        if (!each->candidate.folds_tables) continue;
        if (s->readiness[i] == PJ_READY) s->readiness[i] = PJ_ABSENT;
        each->evidence = (pj_evidence){0};
        if (are_gone) each->is_out = true, each->time = 0;
    }
    v->owed = v->half = (pj_turn){0};
}

bool pj_search_can_replay(const pj_search *s) {
    for (int i = 0; i < s->result.count; i++)
        if (is_challenger(s, i) && !needs_bursts(s, i)) return true;
    return false;
}

void pj_search_end_replay(pj_search *s, const pj_search *before) {
    pj_search_catch_up(s);
    s->is_replaying = false;
    s->is_rare = before->is_rare, s->is_sparse = before->is_sparse;
    s->is_scarce = before->is_scarce;
    s->result.launches = s->launches_priced = before->result.launches;
    s->result.seconds = before->result.seconds;
    s->next_baseline = s->owed_at = s->last_timed = s->last_report = 0;
}

static bool has_race(const pj_tuning_result *v) {
    for (int i = 0; i < v->count; i++)
        if (v->entries[i].safety == PJ_DIFFERS) return true;
    return false;
}

/* What a comparison has found holds only for the code that it ran. */
static void note_safety(pj_search *s, int index, const pj_build *build) {
    pj_tuning_result *v = &s->result;
    pj_result_entry *entry = &v->entries[index];
    if (entry->was_built && entry->fingerprint == build->fingerprint) return;
    entry->fingerprint = build->fingerprint;
    entry->safety = build->safety && has_race(v) ? PJ_UNCHECKABLE : build->safety;
    entry->lost_comparisons = 0;
    if (entry->safety <= PJ_UNCHECKED) return;
    if (index == v->best) pj_search_replace_best(s, NULL);
    entry->is_out = true;
}

void pj_search_built(pj_search *s, int index, const pj_build *build) {
    pj_search_catch_up(s);
    pj_tuning_result *v = &s->result;
    pj_result_entry *entry = &v->entries[index];
    s->readiness[index] = PJ_READY;
    entry->attempts = 0;
    note_safety(s, index, build);
    if (entry->was_built) return;
    entry->was_built = true;
    entry->has_spills = build->has_spills;
    entry->instructions = build->instructions < UINT16_MAX ? build->instructions : UINT16_MAX;
    entry->hints = build->hints;
    entry->registers = build->registers;
    entry->has_no_loop = build->has_no_loop;
    entry->compile_seconds = build->seconds;
    for (int i = 0; build->fingerprint && index != v->best && i < v->count; i++)
        if (i != index && v->entries[i].fingerprint == build->fingerprint) entry->is_out = true;
}

void pj_search_failed(pj_search *s, int index) {
    pj_search_catch_up(s);
    pj_tuning_result *v = &s->result;
    s->readiness[index] = PJ_FAILED;
    if (index != v->best) return;
    int next_best =
        s->readiness[PJ_GENERIC_INDEX] == PJ_FAILED ? PJ_FOLDED_INDEX : PJ_GENERIC_INDEX;
    /* Some kernels have no generic build. Any other best candidate may be back in the next run. */
    if (index == PJ_GENERIC_INDEX) v->entries[index].is_out = true;
    else s->is_unsaved = false;
    v->entries[next_best].is_out = false;
    v->entries[next_best].time = 1;
    v->times.count = 0;
    pj_search_make_best(s, next_best);
}

void pj_search_trust_fold(pj_search *s) {
    pj_tuning_result *v = &s->result;
    pj_result_entry *fold = &v->entries[PJ_FOLDED_INDEX];
    if (v->best != PJ_GENERIC_INDEX || !is_challenger(s, PJ_FOLDED_INDEX) || fold->evidence.pairs)
        return;
    pj_search_catch_up(s);
    fold->time = 1;
    v->entries[PJ_GENERIC_INDEX].time = v->times.count = 0;
    pj_search_make_best(s, PJ_FOLDED_INDEX);
}

void pj_search_add_quick_build(pj_search *s, pj_effort effort) {
    if (s->result.is_settled) return;
    pj_enter_candidate(&s->result, (pj_candidate){PJ_FOLDED, .effort = effort}, PJ_MOST_CANDIDATES);
}

void pj_search_cancel(pj_search *s, int index) {
    s->readiness[index] = PJ_ABSENT;
    pj_search_wake(s);
}

/* A compile that the last run cut short would be cut short in every run. */
static double grace_for(const pj_search *s, int index, double lifetime) {
    bool is_first = s->result.entries[index].attempts <= 1;
    if (index > PJ_FOLDED_INDEX) return (is_first ? GRACE_SHARE : SECOND_GRACE_SHARE) * lifetime;
    if (!is_first && s->result.seconds >= WORTH_WAITING_SECONDS) return LONGEST_GRACE;
    return GRACE_SHARE * lifetime > SHORTEST_GRACE ? GRACE_SHARE * lifetime : SHORTEST_GRACE;
}

double pj_search_grace(const pj_search *s, double lifetime) {
    double grace = 0;
    for (int i = 0; i < s->result.count; i++)
        if (s->readiness[i] == PJ_BUILDING && grace_for(s, i, lifetime) > grace)
            grace = grace_for(s, i, lifetime);
    return smaller(grace, LONGEST_GRACE);
}

/* A run that has too few launches to time overlap would leave the choice open for ever. */
static void give_up_bursts(pj_search *s) {
    pj_tuning_result *v = &s->result;
    pj_search_catch_up(s);
    bool has_any = false;
    for (int i = 0; i < v->count && (v->is_thorough || v->launches < FEWEST_FOR_BURSTS); i++)
        if (is_challenger(s, i) && needs_bursts(s, i)) v->entries[i].is_out = true, has_any = true;
    if (has_any) pj_search_advance(s);
}

bool pj_search_should_store(pj_search *s, bool is_ending) {
    const pj_tuning_result *v = &s->result;
    if (is_ending) give_up_bursts(s);
    if (!s->is_unsaved || (!is_ending && !v->is_settled)) return false;
    s->is_unsaved = !v->is_settled;
    return v->runs > 1 || s->readiness[PJ_FOLDED_INDEX] != PJ_ABSENT ||
           v->entries[PJ_FOLDED_INDEX].attempts || v->seconds >= FIRST_FOLD_SECONDS / 20;
}
