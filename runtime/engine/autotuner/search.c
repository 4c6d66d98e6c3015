#include "search.h"

#include <math.h>
#include <string.h>

#include "drift.h"
#include "variations.h"

/* Compiles. A kernel is expected to run for as long again as it has, and a worker's time is
   cheaper than the program's, since it is spent on another core. */
static const double FIRST_FOLD_SECONDS = 0.02, SECONDS_PER_COMPILE_SECOND = 0.5;
static const double SHORTEST_COMPILE = 0.05;
static const double LAUNCH_BOUND = 1e-5; /* below this, variations cannot be told apart */

/* Trials. What they lose is kept within a share of the kernel's time. */
static const double REGRET_SHARE = 0.025, FREE_REGRET = 1e-3;
static const double FOLD_LOSS = 0.5, VARIATION_LOSS = 6, LEAST_LOSS = 0.1, WORST_LOSS = 10;
static const double LONG_LAUNCH = 0.02, STEADY_NOISE = 0.05 * 0.05;

static const double REST_SECONDS = 1e-3;

/* The shortest is enough to learn that no worker can start. */
static const double GRACE_SHARE = 0.02, SHORTEST_GRACE = 0.04, LONGEST_GRACE = 2;
static const double SECOND_GRACE_SHARE = 0.1, WORTH_WAITING_SECONDS = 0.25;

enum { RARE_LAUNCHES = 4, SPARSE_LAUNCHES = 32, SCARCE_LAUNCHES = 64 };
enum { FEW_CANDIDATES = 5, SOME_CANDIDATES = 9, MOST_ATTEMPTS = 4 };
enum { LOST_AFTER = 1 << 14, LONGEST_REST = 1 << 12 };

static double smaller(double a, double b) { return a < b ? a : b; }
static double typical(const pj_search *s) { return pj_recent_median(&s->result.times); }
static bool is_dear(const pj_search *s) { return s->is_rare || typical(s) >= LONG_LAUNCH; }
static uint32_t baseline_size(const pj_search *s) { return is_dear(s) ? 2 : 6; }

static pj_supply supply_of(const pj_search *s) {
    return is_dear(s) ? PJ_DEAR : s->is_scarce ? PJ_SCARCE : PJ_PLENTIFUL;
}

static bool is_challenger(const pj_search *s, int index) {
    return index != s->result.best && !s->result.entries[index].is_out &&
           s->readiness[index] != PJ_FAILED;
}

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

static bool toss(pj_search *s) {
    uint64_t bits = s->random += 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 31) * 0xD6E8FEB86659FD93u;
    return (bits ^ bits >> 32) * 0xD6E8FEB86659FD93u >> 63;
}

/* Counts the launches that did not ask, and prices all that were not timed. */
static void catch_up(pj_search *s) {
    int32_t left = atomic_exchange(&s->rest, 0);
    if (left >= 0 && left < s->rest_given) s->result.launches += s->rest_given - left;
    s->rest_given = 0;
    if (!s->result.times.count) return;
    s->result.seconds += (s->result.launches - s->launches_priced) * typical(s);
    s->launches_priced = s->result.launches;
}

void pj_search_wake(pj_search *s) { atomic_store(&s->rest, 0); }

static void make_best(pj_search *s, int index) {
    pj_tuning_result *v = &s->result;
    v->best = index;
    v->owed = v->half = (pj_turn){0};
    for (int i = 0; i < v->count; i++) v->entries[i].evidence = (pj_evidence){0};
}

static void judge(pj_search *s, int index) {
    pj_tuning_result *v = &s->result;
    pj_result_entry *challenger = &v->entries[index], *best = &v->entries[v->best];
    pj_outcome outcome = pj_evidence_judge(&challenger->evidence, v->noise, supply_of(s));
    double ratio = pj_evidence_ratio(&challenger->evidence);
    challenger->time = best->time * ratio;
    if (outcome == PJ_LOSES) challenger->is_out = true;
    if (outcome != PJ_WINS) return;
    best->is_out = true;
    for (uint32_t i = 0; i < v->times.count; i++) v->times.at[i] *= ratio;
    make_best(s, index);
}

static bool has_challenger(const pj_search *s) {
    for (int i = 0; i < s->result.count; i++)
        if (is_challenger(s, i)) return true;
    return false;
}

/* Starts the next round when one has ended, or settles. A failed build leaves the result open. */
static void advance(pj_search *s) {
    pj_tuning_result *v = &s->result;
    if (v->best == PJ_GENERIC_INDEX && v->times.count >= baseline_size(s) &&
        typical(s) < s->traits.overhead)
        for (int i = PJ_FOLDED_INDEX; i < v->count; i++)
            v->entries[i].is_out = v->entries[i].was_varied = true;
    if (v->is_settled || has_challenger(s) || !v->times.count) return;
    int most = s->is_sparse ? SOME_CANDIDATES : PJ_MOST_CANDIDATES;
    if (s->is_sparse && !v->is_thorough) most = FEW_CANDIDATES;
    if (typical(s) >= (v->is_thorough ? LAUNCH_BOUND / 2 : LAUNCH_BOUND))
        pj_vary(v, &s->traits, most);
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

static bool is_quick_build(const pj_search *s, int index) {
    pj_candidate own = s->result.entries[index].candidate;
    return own.effort &&
           !memcmp(&own, &(pj_candidate){PJ_FOLDED, .effort = own.effort}, sizeof own);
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
    catch_up(s);
    advance(s);
    for (int i = 0; i < s->result.count; i++) {
        if (!is_wanted(s, i)) continue;
        pj_result_entry *entry = &s->result.entries[i];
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

void pj_search_built(pj_search *s, int index, const pj_build *build) {
    catch_up(s);
    pj_tuning_result *v = &s->result;
    pj_result_entry *entry = &v->entries[index];
    s->readiness[index] = PJ_READY;
    entry->attempts = 0;
    if (entry->was_built) return;
    entry->was_built = true;
    entry->registers = build->registers;
    entry->has_no_loop = build->has_no_loop;
    entry->compile_seconds = build->seconds;
    entry->fingerprint = build->fingerprint;
    for (int i = 0; build->fingerprint && index != v->best && i < v->count; i++)
        if (i != index && v->entries[i].fingerprint == build->fingerprint) entry->is_out = true;
}

void pj_search_failed(pj_search *s, int index) {
    catch_up(s);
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
    make_best(s, next_best);
}

void pj_search_trust_fold(pj_search *s) {
    pj_tuning_result *v = &s->result;
    pj_result_entry *fold = &v->entries[PJ_FOLDED_INDEX];
    if (v->best != PJ_GENERIC_INDEX || !is_challenger(s, PJ_FOLDED_INDEX) || fold->evidence.pairs)
        return;
    catch_up(s);
    fold->time = 1;
    v->entries[PJ_GENERIC_INDEX].time = v->times.count = 0;
    make_best(s, PJ_FOLDED_INDEX);
}

void pj_search_add_quick_build(pj_search *s, pj_effort effort) {
    if (s->result.is_settled) return;
    pj_enter_candidate(&s->result, (pj_candidate){PJ_FOLDED, .effort = effort}, PJ_MOST_CANDIDATES);
}

void pj_search_cancel(pj_search *s, int index) {
    s->readiness[index] = PJ_ABSENT;
    pj_search_wake(s);
}

/* The generic kernel challenges only a fold that leads on trust. It can lose no more than the fold
   has gained, which is seldom much without a table, while the fold may be slowing every launch. A
   quick build is what the program has run so far. */
static bool is_safe_to_try(const pj_search *s, int index) {
    if (s->result.entries[index].time) return false;
    return index == PJ_GENERIC_INDEX ? !s->traits.has_tables : is_quick_build(s, index);
}

/* What one launch of a challenger may lose, in launches of the best candidate. */
static double feared_loss(const pj_search *s, int index) {
    const pj_tuning_result *v = &s->result;
    double loss = v->entries[index].time / v->entries[v->best].time - 1;
    if (is_safe_to_try(s, index)) return LEAST_LOSS;
    if (!v->entries[index].time) return index == PJ_FOLDED_INDEX ? FOLD_LOSS : VARIATION_LOSS;
    return loss > LEAST_LOSS ? smaller(loss, WORST_LOSS) : LEAST_LOSS;
}

/* A program may queue all its launches before one has ended, so trials under way count too. A run
   that follows another may always risk one, or a rare kernel would never settle. */
static bool can_risk(const pj_search *s, int index) {
    const pj_tuning_result *v = &s->result;
    double loss = feared_loss(s, index), exposed = 0;
    uint32_t at_once = is_dear(s) || loss > 2 ? 1
                       : loss > FOLD_LOSS     ? 3
                                              : 9 + v->entries[index].evidence.pairs / 2;
    if (s->traits.thorough && !is_dear(s) && at_once < 9) at_once = 9;
    if (is_safe_to_try(s, index) && at_once < 2) at_once = 2; /* as many as it takes to win */
    if (s->trials[index] >= at_once) return false;
    for (int i = 0; i < v->count; i++) exposed += s->trials[i] * feared_loss(s, i);
    if (s->traits.thorough || (v->runs > 1 && !exposed && s->regret <= 0)) return true;
    double share = REGRET_SHARE * (v->entries[v->best].time < 0.9 ? 3 : 1); /* it has paid */
    double seconds = v->seconds - s->seconds_before;
    double usual = v->runs > 1 ? s->seconds_before / (v->runs - 1) : 0;
    double allowance = FREE_REGRET + share * (seconds > usual ? seconds : usual);
    return s->regret + (exposed + loss) * typical(s) <= allowance + (v->runs > 1) * typical(s);
}

/* The one that is furthest along, so that a winner serves as soon as it can. */
static int next_challenger(const pj_search *s) {
    int chosen = -1;
    uint32_t furthest = 0;
    for (int i = 0; i < s->result.count; i++) {
        uint32_t pairs = s->result.entries[i].evidence.pairs;
        if (!is_challenger(s, i) || s->readiness[i] != PJ_READY || !can_risk(s, i)) continue;
        if (chosen < 0 || pairs > furthest) chosen = i, furthest = pairs;
    }
    return chosen;
}

static pj_turn trial_of(pj_search *s, int index) {
    pj_tuning_result *v = &s->result;
    pj_turn turn = {index, PJ_PAIRED, v->best, ++v->pairs};
    if (!s->is_warm[index] && !is_dear(s)) {
        s->is_warm[index] = true;
        turn.purpose = PJ_WARM_UP;
    } else if (is_dear(s) && !v->entries[index].evidence.pairs && !is_safe_to_try(s, index) &&
               v->noise.variance < STEADY_NOISE) {
        turn.purpose = PJ_ALONE; /* enough to drop it, though winning takes a pair as well */
    } else {
        s->owed_at = v->launches + v->period;
        v->owed = turn;
        (toss(s) ? &turn : &v->owed)->index = v->best;
    }
    return turn;
}

/* Where work comes in a cycle, neighbours never do the same. */
static bool needs_survey(const pj_search *s) {
    return !s->result.period && !s->is_sparse && s->survey_begun < PJ_SURVEYED &&
           s->result.noise.steps && !pj_noise_is_steady(s->result.noise);
}

static pj_turn timed_turn(pj_search *s) {
    pj_tuning_result *v = &s->result;
    pj_turn owed = v->owed, baseline = {v->best, PJ_BASELINE, v->best, 0};
    if (owed.purpose && v->launches < s->owed_at) return (pj_turn){.index = v->best};
    v->owed = (pj_turn){0};
    if (owed.purpose && s->readiness[owed.index] == PJ_READY && !v->entries[owed.index].is_out)
        return owed;
    if (v->times.count + s->timed < baseline_size(s)) return baseline;
    bool has_baseline = v->times.count >= baseline_size(s) || (s->traits.thorough && !s->is_rare);
    bool may_try = has_baseline && (s->is_rare || v->launches > 1);
    int challenger = may_try ? next_challenger(s) : -1;
    if (challenger >= 0 && needs_survey(s)) {
        s->survey_begun++;
        return (pj_turn){v->best, PJ_SURVEY, v->best, 0};
    }
    if (challenger >= 0) return trial_of(s, challenger);
    /* The work may have grown. Odd steps keep clear of a cycle in it. */
    if (v->launches < s->next_baseline) baseline.purpose = PJ_UNTIMED;
    else s->next_baseline = v->launches + (v->launches / 2 | 1) + toss(s);
    return baseline;
}

static void rest_on(pj_search *s, int index, int32_t launches) {
    s->rest_given = launches;
    atomic_store(&s->resting_on, index);
    atomic_store(&s->rest, launches);
}

static int32_t rest_between_questions(const pj_search *s) {
    double launches = smaller(s->result.launches / 16, LONGEST_REST);
    return typical(s) > 0 ? smaller(launches, REST_SECONDS / typical(s)) : launches;
}

int pj_search_first_ready(const pj_search *s) {
    if (s->readiness[s->result.best] == PJ_READY) return s->result.best;
    const uint8_t *ready = memchr(s->readiness, PJ_READY, s->result.count);
    return ready ? ready - s->readiness : -1;
}

/* The best candidate has no challenger. Now and then a few of its launches are timed. */
static pj_turn settled_turn(pj_search *s, int32_t interval, bool can_time) {
    pj_tuning_result *v = &s->result;
    if (!s->next_check) s->next_check = v->launches + interval;
    if (v->launches >= s->next_check && can_time &&
        s->timed + s->checked.count < PJ_DRIFT_SAMPLES) {
        if (!s->timed++) s->last_report = v->launches;
        return (pj_turn){v->best, PJ_CHECK, v->best, 0};
    }
    rest_on(s, v->best,
            v->launches < s->next_check ? (int32_t)(s->next_check - v->launches - 1)
                                        : rest_between_questions(s));
    return (pj_turn){.index = v->best};
}

pj_turn pj_search_next(pj_search *s, bool can_time) {
    catch_up(s);
    advance(s);
    pj_tuning_result *v = &s->result;
    v->launches++;
    pj_turn turn = {.index = pj_search_first_ready(s)};
    if (turn.index != v->best) return turn;
    /* An exception may have passed through a timed call, which is then never reported. */
    if (s->timed && v->launches - s->last_report > LOST_AFTER) {
        s->timed = 0;
        memset(s->trials, 0, sizeof s->trials);
    }
    int32_t interval = v->is_settled ? pj_drift_interval(v, &s->traits) : 0;
    if (interval) return settled_turn(s, interval, can_time);
    if (!has_challenger(s) && !s->timed) {
        rest_on(s, turn.index, -1);
        return turn;
    }
    if (!s->timed) s->last_report = v->launches;
    if (can_time && s->timed < (s->traits.thorough ? 8 : 1) * PJ_MOST_TIMED && has_challenger(s))
        turn = timed_turn(s);
    if (turn.purpose != PJ_UNTIMED) s->timed++;
    else if (!v->owed.purpose) rest_on(s, turn.index, rest_between_questions(s));
    s->trials[turn.index] += turn.index != v->best;
    return turn;
}

static void compare(pj_search *s, int index, double challenger, double best) {
    if (!is_challenger(s, index)) return;
    pj_evidence_add(&s->result.entries[index].evidence, challenger, best);
    judge(s, index);
}

/* A process's first launch finds cold caches, which only shows if it is short. */
static void note_best(pj_search *s, double seconds) {
    pj_tuning_result *v = &s->result;
    bool is_cold = !s->is_warm[v->best] && !s->is_rare && seconds < LONG_LAUNCH;
    s->is_warm[v->best] = true;
    if (is_cold && v->times.count) return;
    if (v->times.count > (is_dear(s) ? 0 : 1))
        pj_noise_add(&v->noise, v->times.at[v->times.count - 1], seconds);
    pj_recent_add(&v->times, seconds);
}

/* A cold launch is no evidence, but it tells what a trial may cost. Twice far too slow is enough.
 */
static void note_warm_up(pj_search *s, int index, double seconds) {
    pj_result_entry *entry = &s->result.entries[index];
    if (entry->evidence.pairs) return;
    if (entry->time && feared_loss(s, index) > 2 && seconds > 3 * typical(s) &&
        pj_noise_is_steady(s->result.noise))
        entry->is_out = true;
    entry->time = s->result.entries[s->result.best].time * seconds / typical(s);
}

/* A check that has lost a time is given up until the next. */
static void note_check(pj_search *s, double seconds) {
    bool is_lost = !(seconds >= 0) || isinf(seconds);
    if (!is_lost) pj_recent_add(&s->checked, seconds + s->traits.overhead);
    if (!is_lost && s->checked.count < PJ_DRIFT_SAMPLES) return;
    catch_up(s);
    s->is_unsaved |= !is_lost && pj_reopen_if_drifted(&s->result, &s->checked);
    s->checked.count = s->next_check = 0;
}

void pj_search_report(pj_search *s, pj_turn turn, double seconds) {
    pj_tuning_result *v = &s->result;
    bool is_trial = turn.index != turn.best;
    s->timed -= s->timed > 0;
    s->trials[turn.index] -= is_trial && s->trials[turn.index];
    s->last_report = v->launches;
    if (turn.purpose == PJ_CHECK) return note_check(s, seconds);
    if (!(seconds >= 0) || turn.best != v->best || v->is_settled) return;
    if (isinf(seconds)) {
        v->entries[turn.index].is_out |= is_trial;
        return;
    }
    if (turn.index != PJ_GENERIC_INDEX) seconds += s->traits.overhead;
    if (!is_trial) note_best(s, seconds);
    if (is_trial) s->regret += seconds - typical(s);
    else if (turn.purpose == PJ_PAIRED) s->regret -= seconds - typical(s);

    if (turn.purpose == PJ_SURVEY && s->survey_ended < PJ_SURVEYED) {
        s->survey[s->survey_ended++] = seconds;
        if (s->survey_ended == PJ_SURVEYED) v->period = pj_period_of(s->survey);
    }
    if (turn.purpose == PJ_WARM_UP && typical(s) > 0) note_warm_up(s, turn.index, seconds);
    if (turn.purpose == PJ_ALONE) compare(s, turn.index, seconds, typical(s));
    if (turn.purpose == PJ_PAIRED && v->half.purpose && v->half.pair == turn.pair) {
        if (is_trial) compare(s, turn.index, seconds, v->half_seconds);
        else compare(s, v->half.index, v->half_seconds, seconds);
    } else if (turn.purpose == PJ_PAIRED) {
        v->half = turn;
        v->half_seconds = seconds;
    }
    catch_up(s);
    advance(s);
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

bool pj_search_should_store(pj_search *s, bool is_ending) {
    const pj_tuning_result *v = &s->result;
    if (!s->is_unsaved || (!is_ending && !v->is_settled)) return false;
    if (is_ending) catch_up(s);
    s->is_unsaved = !v->is_settled;
    return v->runs > 1 || s->readiness[PJ_FOLDED_INDEX] != PJ_ABSENT ||
           v->entries[PJ_FOLDED_INDEX].attempts || v->seconds >= FIRST_FOLD_SECONDS / 20;
}
