/* The half of a search that decides what each launch runs, and learns from its time. */
#include <math.h>

#include "drift.h"
#include "search.h"
#include "search_rules.h"

/* Trials. What they lose is kept within a share of the kernel's time. */
static const double REGRET_SHARE = 0.025, FREE_REGRET = 1e-3;
static const double FOLD_LOSS = 0.5, VARIATION_LOSS = 6, LEAST_LOSS = 0.1, WORST_LOSS = 10;
static const double COMPARISON_LOSS = 3;  /* two launches, and their copies */
static const double EVENT_SECONDS = 2e-5; /* what timing a launch costs a GPU and its host */
static const double STEADY_NOISE = 0.05 * 0.05;

static const double REST_SECONDS = 1e-3;

/* So much queued work keeps a GPU busy while the host reads times and loads code. */
static const double LEAD_SECONDS = 0.01;
enum { LEAST_LEAD = 3, UNTIMED_LEAD = 16 };

enum {
    LOST_AFTER = 1 << 14,
    LONGEST_REST = 1 << 12,
    MOST_LOST_COMPARISONS = 3,
    MOST_LOST_BURSTS = 8
};

/* A replay repeats the same work, so a few times are enough. A burst takes many launches. */
static pj_supply supply_of(const pj_search *s, int index) {
    bool is_scarce = s->is_scarce || s->is_replaying || needs_bursts(s, index);
    return is_dear(s) ? PJ_DEAR : is_scarce ? PJ_SCARCE : PJ_PLENTIFUL;
}

static bool toss(pj_search *s) {
    uint64_t bits = s->random += 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 31) * 0xD6E8FEB86659FD93u;
    return (bits ^ bits >> 32) * 0xD6E8FEB86659FD93u >> 63;
}

static void judge(pj_search *s, int index) {
    pj_tuning_result *v = &s->result;
    pj_result_entry *challenger = &v->entries[index], *best = &v->entries[v->best];
    pj_outcome outcome = pj_evidence_judge(&challenger->evidence, v->noise, supply_of(s, index));
    double ratio = pj_evidence_ratio(&challenger->evidence);
    challenger->time = best->time * ratio;
    if (outcome == PJ_LOSES) challenger->is_out = true;
    if (outcome != PJ_WINS) return;
    best->is_out = true;
    for (uint32_t i = 0; i < v->times.count; i++) v->times.at[i] *= ratio;
    pj_search_make_best(s, index);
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
    if (v->entries[index].safety == PJ_UNCHECKED) return COMPARISON_LOSS;
    if (is_safe_to_try(s, index) || needs_bursts(s, index)) return LEAST_LOSS;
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
    if (v->entries[index].safety == PJ_UNCHECKED) at_once = 1;
    if (s->trials[index] >= at_once || (s->is_replaying && needs_bursts(s, index))) return false;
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
    pj_turn turn = {index, PJ_PAIRED, v->best, .pair = ++v->pairs};
    if (v->entries[index].safety == PJ_UNCHECKED) {
        turn.purpose = PJ_COMPARISON;
    } else if (!s->is_warm[index] && !is_dear(s)) {
        s->is_warm[index] = true;
        turn.purpose = PJ_WARM_UP;
    } else if (is_dear(s) && !v->entries[index].evidence.pairs && !is_safe_to_try(s, index) &&
               v->noise.variance < STEADY_NOISE) {
        turn.purpose = PJ_ALONE; /* enough to drop it, though winning takes a pair as well */
    } else {
        s->owed_at = v->launches + v->period;
        turn.is_burst = needs_bursts(s, index);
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

uint64_t pj_search_lead(const pj_search *s) {
    if (s->result.is_settled || !has_challenger(s)) return 0;
    return typical(s) > 0 ? LEAST_LEAD + LEAD_SECONDS / typical(s) : UNTIMED_LEAD;
}

static pj_turn timed_turn(pj_search *s) {
    pj_tuning_result *v = &s->result;
    pj_turn owed = v->owed, baseline = {v->best, PJ_BASELINE, .best = v->best};
    if (owed.purpose && v->launches < s->owed_at) return (pj_turn){.index = v->best};
    v->owed = (pj_turn){0};
    if (owed.purpose && pj_search_may_run(s, owed.index) && !v->entries[owed.index].is_out)
        return owed;
    if (v->times.count + s->timed < baseline_size(s)) return baseline;
    bool has_baseline = v->times.count >= baseline_size(s) || (s->traits.thorough && !s->is_rare);
    bool may_try = has_baseline && (s->is_rare || v->launches > 1);
    int challenger = may_try ? next_challenger(s) : -1;
    if (challenger >= 0 && needs_survey(s)) {
        s->survey_begun++;
        return (pj_turn){v->best, PJ_SURVEY, .best = v->best};
    }
    if (challenger >= 0) return trial_of(s, challenger);
    /* The work may have grown. Odd steps keep clear of a cycle in it. */
    bool is_paced = s->traits.blocks && v->launches >= s->last_timed + pj_search_lead(s) / 2;
    if (v->launches < s->next_baseline) baseline.purpose = is_paced ? PJ_BASELINE : PJ_UNTIMED;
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
    if (pj_search_may_run(s, s->result.best)) return s->result.best;
    for (int i = 0; i < s->result.count; i++)
        if (pj_search_may_run(s, i)) return i;
    return -1;
}

/* The best candidate has no challenger. Now and then a few of its launches are timed. */
static pj_turn settled_turn(pj_search *s, int32_t interval, bool can_time) {
    pj_tuning_result *v = &s->result;
    if (!s->next_check) s->next_check = v->launches + interval;
    if (v->launches >= s->next_check && can_time &&
        s->timed + s->checked.count < PJ_DRIFT_SAMPLES) {
        if (!s->timed++) s->last_report = v->launches;
        return (pj_turn){v->best, PJ_CHECK, .best = v->best};
    }
    rest_on(s, v->best,
            v->launches < s->next_check ? (int32_t)(s->next_check - v->launches - 1)
                                        : rest_between_questions(s));
    return (pj_turn){.index = v->best};
}

pj_turn pj_search_next(pj_search *s, bool can_time) {
    pj_search_catch_up(s);
    pj_search_advance(s);
    pj_tuning_result *v = &s->result;
    v->launches++;
    pj_turn turn = {.index = pj_search_first_ready(s)};
    /* It has been built anew, for another grid or other tables. */
    if (turn.index != v->best && s->readiness[v->best] == PJ_READY && can_time &&
        !s->trials[v->best]) {
        s->timed++, s->trials[v->best]++;
        return (pj_turn){v->best, PJ_COMPARISON, .best = v->best};
    }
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
    if (turn.purpose != PJ_UNTIMED) s->timed++, s->last_timed = v->launches;
    else if (!v->owed.purpose) rest_on(s, turn.index, rest_between_questions(s));
    if (turn.is_burst) rest_on(s, turn.index, PJ_BURST - 1);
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
    pj_search_catch_up(s);
    s->is_unsaved |= !is_lost && pj_reopen_if_drifted(&s->result, &s->checked);
    s->checked.count = s->next_check = 0;
}

/* One difference shows that the kernel has a race, which other data may bring out in any code that
   has not been proved. */
static void note_comparison(pj_search *s, int index, double seconds) {
    pj_tuning_result *v = &s->result;
    pj_result_entry *entry = &v->entries[index];
    if (entry->safety != PJ_UNCHECKED) return;
    if (isinf(seconds)) entry->safety = PJ_DIFFERS;
    else if (seconds >= 0) entry->safety = PJ_AGREES, s->regret += seconds;
    else if (++entry->lost_comparisons >= MOST_LOST_COMPARISONS) entry->safety = PJ_UNCHECKABLE;
    s->is_unsaved = true;
    for (pj_result_entry *each = v->entries; each < v->entries + v->count; each++) {
        if (entry->safety == PJ_DIFFERS && each != entry && each->safety != PJ_PROVED)
            each->safety = each->safety == PJ_DIFFERS ? PJ_DIFFERS : PJ_UNCHECKABLE;
        each->is_out |= each->safety > PJ_UNCHECKED;
    }
    if (v->entries[v->best].safety > PJ_UNCHECKED) pj_search_replace_best(s, NULL);
    pj_search_catch_up(s);
    pj_search_advance(s);
}

/* Launches that keep changing their stream or thread cannot be timed together. */
static void note_lost_burst(pj_search *s) {
    if (++s->lost_bursts < MOST_LOST_BURSTS) return;
    for (int i = 0; i < s->result.count; i++) s->result.entries[i].is_out |= needs_bursts(s, i);
    pj_search_wake(s);
}

static void end_turn(pj_search *s, pj_turn turn) {
    bool is_trial = turn.index != turn.best || turn.purpose == PJ_COMPARISON;
    s->timed -= s->timed > 0;
    s->trials[turn.index] -= is_trial && s->trials[turn.index];
    s->last_report = s->result.launches;
}

void pj_search_withdraw(pj_search *s, pj_turn turn) {
    end_turn(s, turn);
    s->is_warm[turn.index] = false;
}

void pj_search_report(pj_search *s, pj_turn turn, double seconds) {
    pj_tuning_result *v = &s->result;
    bool is_trial = turn.index != turn.best;
    end_turn(s, turn);
    if (turn.purpose == PJ_CHECK) return note_check(s, seconds);
    if (turn.purpose == PJ_COMPARISON) return note_comparison(s, turn.index, seconds);
    if (turn.is_burst && seconds < 0) note_lost_burst(s);
    if (!(seconds >= 0) || turn.best != v->best || v->is_settled) return;
    if (isinf(seconds)) {
        v->entries[turn.index].is_out |= is_trial;
        return;
    }
    if (s->traits.blocks && turn.purpose != PJ_BASELINE) s->regret += EVENT_SECONDS;
    if (turn.index != PJ_GENERIC_INDEX) seconds += s->traits.overhead;
    if (!turn.is_burst) {
        if (!is_trial) note_best(s, seconds);
        if (is_trial) s->regret += seconds - typical(s);
        else if (turn.purpose == PJ_PAIRED) s->regret -= seconds - typical(s);
    }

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
    pj_search_catch_up(s);
    pj_search_advance(s);
}
