#include "selection.h"

#include <math.h>
#include <string.h>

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
static double typical(const pj_selection *s) { return pj_recent_median(&s->verdict.times); }
static bool is_dear(const pj_selection *s) { return s->is_rare || typical(s) >= LONG_LAUNCH; }
static uint32_t baseline_size(const pj_selection *s) { return is_dear(s) ? 2 : 6; }

static pj_supply supply_of(const pj_selection *s) {
    return is_dear(s) ? PJ_DEAR : s->is_scarce ? PJ_SCARCE : PJ_PLENTIFUL;
}

static bool is_challenger(const pj_selection *s, int index) {
    return index != s->verdict.champion && !s->verdict.entrants[index].is_out &&
           s->readiness[index] != PJ_FAILED;
}

static void begin_verdict(pj_selection *s) {
    s->verdict = (pj_verdict){.count = 2, .is_thorough = s->traits.thorough};
    s->verdict.entrants[PJ_GENERIC_INDEX].time = 1;
    s->verdict.entrants[PJ_FOLDED_INDEX].candidate.constants = PJ_FOLDED;
}

void pj_selection_start(pj_selection *s, const pj_traits *traits, const pj_verdict *stored) {
    memset(s, 0, sizeof *s);
    s->traits = *traits;
    pj_verdict *v = &s->verdict;
    if (stored && (stored->is_thorough || !traits->thorough)) *v = *stored;
    else begin_verdict(s);
    s->is_rare = v->runs && v->launches <= RARE_LAUNCHES;
    s->is_sparse = v->runs && v->launches <= SPARSE_LAUNCHES;
    s->is_scarce = v->runs && v->launches <= SCARCE_LAUNCHES;
    if (!s->is_rare) v->owed = v->half = (pj_turn){0};
    s->seconds_before = v->seconds;
    s->random = v->runs++;
    s->is_unsaved = !v->is_settled;
    v->launches = 0;
}

static bool toss(pj_selection *s) {
    uint64_t bits = s->random += 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 31) * 0xD6E8FEB86659FD93u;
    return (bits ^ bits >> 32) * 0xD6E8FEB86659FD93u >> 63;
}

/* Counts the launches that did not ask, and prices all that were not timed. */
static void catch_up(pj_selection *s) {
    int32_t left = atomic_exchange(&s->rest, 0);
    if (left >= 0 && left < s->rest_given) s->verdict.launches += s->rest_given - left;
    s->rest_given = 0;
    if (!s->verdict.times.count) return;
    s->verdict.seconds += (s->verdict.launches - s->launches_priced) * typical(s);
    s->launches_priced = s->verdict.launches;
}

void pj_selection_wake(pj_selection *s) { atomic_store(&s->rest, 0); }

static void crown(pj_selection *s, int index) {
    pj_verdict *v = &s->verdict;
    v->champion = index;
    v->owed = v->half = (pj_turn){0};
    for (int i = 0; i < v->count; i++) v->entrants[i].evidence = (pj_evidence){0};
}

static void judge(pj_selection *s, int index) {
    pj_verdict *v = &s->verdict;
    pj_entrant *challenger = &v->entrants[index], *champion = &v->entrants[v->champion];
    pj_outcome outcome = pj_evidence_judge(&challenger->evidence, v->noise, supply_of(s));
    double ratio = pj_evidence_ratio(&challenger->evidence);
    challenger->time = champion->time * ratio;
    if (outcome == PJ_LOSES) challenger->is_out = true;
    if (outcome != PJ_WINS) return;
    champion->is_out = true;
    for (uint32_t i = 0; i < v->times.count; i++) v->times.at[i] *= ratio;
    crown(s, index);
}

static bool has_challenger(const pj_selection *s) {
    for (int i = 0; i < s->verdict.count; i++)
        if (is_challenger(s, i)) return true;
    return false;
}

/* Starts the next round when one has ended, or settles. A failed build leaves the verdict open. */
static void advance(pj_selection *s) {
    pj_verdict *v = &s->verdict;
    if (v->champion == PJ_GENERIC_INDEX && v->times.count >= baseline_size(s) &&
        typical(s) < s->traits.toll)
        for (int i = PJ_FOLDED_INDEX; i < v->count; i++)
            v->entrants[i].is_out = v->entrants[i].was_varied = true;
    if (v->is_settled || has_challenger(s) || !v->times.count) return;
    int most = s->is_sparse ? SOME_CANDIDATES : PJ_MOST_CANDIDATES;
    if (s->is_sparse && !v->is_thorough) most = FEW_CANDIDATES;
    if (typical(s) >= (v->is_thorough ? LAUNCH_BOUND / 2 : LAUNCH_BOUND))
        pj_vary(v, &s->traits, most);
    int left = 0;
    for (int i = 0; i < v->count; i++) left += !v->entrants[i].is_out;
    v->is_settled = left == 1;
}

static bool can_repay(const pj_selection *s, int index) {
    const pj_verdict *v = &s->verdict;
    if (index <= PJ_FOLDED_INDEX)
        return v->seconds >= FIRST_FOLD_SECONDS && (v->launches > 1 || v->runs > 1);
    double each = v->entrants[PJ_FOLDED_INDEX].compile_seconds;
    return v->seconds >= SECONDS_PER_COMPILE_SECOND * index * (each + SHORTEST_COMPILE);
}

static bool is_wanted(const pj_selection *s, int index) {
    const pj_verdict *v = &s->verdict;
    if (s->readiness[index] != PJ_ABSENT) return false;
    if (index == v->champion) return true;
    if (!is_challenger(s, index)) return false;
    return s->traits.thorough || v->entrants[index].was_built || can_repay(s, index) ||
           (index <= PJ_FOLDED_INDEX && s->traits.eager && v->runs == 1);
}

int pj_selection_wanted(pj_selection *s) {
    catch_up(s);
    advance(s);
    for (int i = 0; i < s->verdict.count; i++) {
        if (!is_wanted(s, i)) continue;
        pj_entrant *entrant = &s->verdict.entrants[i];
        if (i > PJ_FOLDED_INDEX && i != s->verdict.champion && entrant->attempts >= MOST_ATTEMPTS) {
            entrant->is_out = true;
            continue;
        }
        entrant->attempts += entrant->attempts < MOST_ATTEMPTS;
        s->readiness[i] = PJ_BUILDING;
        return i;
    }
    return -1;
}

void pj_selection_built(pj_selection *s, int index, const pj_build *build) {
    catch_up(s);
    pj_verdict *v = &s->verdict;
    pj_entrant *entrant = &v->entrants[index];
    s->readiness[index] = PJ_READY;
    entrant->attempts = 0;
    if (entrant->was_built) return;
    entrant->was_built = true;
    entrant->registers = build->registers;
    entrant->has_no_loop = build->has_no_loop;
    entrant->compile_seconds = build->seconds;
    entrant->fingerprint = build->fingerprint;
    for (int i = 0; build->fingerprint && index != v->champion && i < v->count; i++)
        if (i != index && v->entrants[i].fingerprint == build->fingerprint) entrant->is_out = true;
}

void pj_selection_failed(pj_selection *s, int index) {
    catch_up(s);
    pj_verdict *v = &s->verdict;
    s->readiness[index] = PJ_FAILED;
    if (index != v->champion) return;
    int heir = s->readiness[PJ_GENERIC_INDEX] == PJ_FAILED ? PJ_FOLDED_INDEX : PJ_GENERIC_INDEX;
    /* Some kernels have no generic build. Any other champion may be back in the next run. */
    if (index == PJ_GENERIC_INDEX) v->entrants[index].is_out = true;
    else s->is_unsaved = false;
    v->entrants[heir].is_out = false;
    v->entrants[heir].time = 1;
    v->times.count = 0;
    crown(s, heir);
}

void pj_selection_trust_fold(pj_selection *s) {
    pj_verdict *v = &s->verdict;
    pj_entrant *fold = &v->entrants[PJ_FOLDED_INDEX];
    if (v->champion != PJ_GENERIC_INDEX || !is_challenger(s, PJ_FOLDED_INDEX) ||
        fold->evidence.pairs)
        return;
    catch_up(s);
    fold->time = 1;
    v->entrants[PJ_GENERIC_INDEX].time = v->times.count = 0;
    crown(s, PJ_FOLDED_INDEX);
}

void pj_selection_cancel(pj_selection *s, int index) {
    s->readiness[index] = PJ_ABSENT;
    pj_selection_wake(s);
}

/* The generic kernel challenges only a fold that leads on trust. It can lose no more than the fold
   has gained, which is seldom much without a table, while the fold may be slowing every launch. */
static bool is_safe_to_try(const pj_selection *s, int index) {
    return index == PJ_GENERIC_INDEX && !s->traits.has_tables && !s->verdict.entrants[index].time;
}

/* What one launch of a challenger may lose, in launches of the champion. */
static double feared_loss(const pj_selection *s, int index) {
    const pj_verdict *v = &s->verdict;
    double loss = v->entrants[index].time / v->entrants[v->champion].time - 1;
    if (is_safe_to_try(s, index)) return LEAST_LOSS;
    if (!v->entrants[index].time) return index == PJ_FOLDED_INDEX ? FOLD_LOSS : VARIATION_LOSS;
    return loss > LEAST_LOSS ? smaller(loss, WORST_LOSS) : LEAST_LOSS;
}

/* A program may queue all its launches before one has ended, so trials under way count too. A run
   that follows another may always risk one, or a rare kernel would never settle. */
static bool can_risk(const pj_selection *s, int index) {
    const pj_verdict *v = &s->verdict;
    double loss = feared_loss(s, index), exposed = 0;
    uint32_t at_once = is_dear(s) || loss > 2 ? 1
                       : loss > FOLD_LOSS     ? 3
                                              : 9 + v->entrants[index].evidence.pairs / 2;
    if (s->traits.thorough && !is_dear(s) && at_once < 9) at_once = 9;
    if (is_safe_to_try(s, index) && at_once < 2) at_once = 2; /* as many as it takes to win */
    if (s->trials[index] >= at_once) return false;
    for (int i = 0; i < v->count; i++) exposed += s->trials[i] * feared_loss(s, i);
    if (s->traits.thorough || (v->runs > 1 && !exposed && s->regret <= 0)) return true;
    double share = REGRET_SHARE * (v->entrants[v->champion].time < 0.9 ? 3 : 1); /* it has paid */
    double seconds = v->seconds - s->seconds_before;
    double usual = v->runs > 1 ? s->seconds_before / (v->runs - 1) : 0;
    double allowance = FREE_REGRET + share * (seconds > usual ? seconds : usual);
    return s->regret + (exposed + loss) * typical(s) <= allowance + (v->runs > 1) * typical(s);
}

/* The one that is furthest along, so that a winner serves as soon as it can. */
static int next_challenger(const pj_selection *s) {
    int chosen = -1;
    uint32_t furthest = 0;
    for (int i = 0; i < s->verdict.count; i++) {
        uint32_t pairs = s->verdict.entrants[i].evidence.pairs;
        if (!is_challenger(s, i) || s->readiness[i] != PJ_READY || !can_risk(s, i)) continue;
        if (chosen < 0 || pairs > furthest) chosen = i, furthest = pairs;
    }
    return chosen;
}

static pj_turn trial_of(pj_selection *s, int index) {
    pj_verdict *v = &s->verdict;
    pj_turn turn = {index, PJ_PAIRED, v->champion, ++v->pairs};
    if (!s->is_warm[index] && !is_dear(s)) {
        s->is_warm[index] = true;
        turn.purpose = PJ_WARM_UP;
    } else if (is_dear(s) && !v->entrants[index].evidence.pairs && !is_safe_to_try(s, index) &&
               v->noise.variance < STEADY_NOISE) {
        turn.purpose = PJ_ALONE; /* enough to drop it, though winning takes a pair as well */
    } else {
        s->owed_at = v->launches + v->period;
        v->owed = turn;
        (toss(s) ? &turn : &v->owed)->index = v->champion;
    }
    return turn;
}

/* Where work comes in a cycle, neighbours never do the same. */
static bool needs_survey(const pj_selection *s) {
    return !s->verdict.period && !s->is_sparse && s->survey_begun < PJ_SURVEYED &&
           s->verdict.noise.steps && !pj_noise_is_steady(s->verdict.noise);
}

static pj_turn timed_turn(pj_selection *s) {
    pj_verdict *v = &s->verdict;
    pj_turn owed = v->owed, baseline = {v->champion, PJ_BASELINE, v->champion, 0};
    if (owed.purpose && v->launches < s->owed_at) return (pj_turn){.index = v->champion};
    v->owed = (pj_turn){0};
    if (owed.purpose && s->readiness[owed.index] == PJ_READY && !v->entrants[owed.index].is_out)
        return owed;
    if (v->times.count + s->timed < baseline_size(s)) return baseline;
    bool has_baseline = v->times.count >= baseline_size(s) || (s->traits.thorough && !s->is_rare);
    bool may_try = has_baseline && (s->is_rare || v->launches > 1);
    int challenger = may_try ? next_challenger(s) : -1;
    if (challenger >= 0 && needs_survey(s)) {
        s->survey_begun++;
        return (pj_turn){v->champion, PJ_SURVEY, v->champion, 0};
    }
    if (challenger >= 0) return trial_of(s, challenger);
    /* The work may have grown. Odd steps keep clear of a cycle in it. */
    if (v->launches < s->next_baseline) baseline.purpose = PJ_UNTIMED;
    else s->next_baseline = v->launches + (v->launches / 2 | 1) + toss(s);
    return baseline;
}

static void rest_on(pj_selection *s, int index, int32_t launches) {
    s->rest_given = launches;
    atomic_store(&s->resting_on, index);
    atomic_store(&s->rest, launches);
}

static int32_t rest_between_questions(const pj_selection *s) {
    double launches = smaller(s->verdict.launches / 16, LONGEST_REST);
    return typical(s) > 0 ? smaller(launches, REST_SECONDS / typical(s)) : launches;
}

pj_turn pj_selection_next(pj_selection *s, bool can_time) {
    catch_up(s);
    advance(s);
    pj_verdict *v = &s->verdict;
    v->launches++;
    pj_turn turn = {.index = v->champion};
    if (s->readiness[v->champion] != PJ_READY) {
        const uint8_t *ready = memchr(s->readiness, PJ_READY, v->count);
        turn.index = ready ? ready - s->readiness : -1;
        return turn;
    }
    /* An exception may have passed through a timed call, which is then never reported. */
    if (s->timed && v->launches - s->last_report > LOST_AFTER) {
        s->timed = 0;
        memset(s->trials, 0, sizeof s->trials);
    }
    if (!has_challenger(s) && !s->timed) {
        rest_on(s, turn.index, -1);
        return turn;
    }
    if (!s->timed) s->last_report = v->launches;
    if (can_time && s->timed < (s->traits.thorough ? 8 : 1) * PJ_MOST_TIMED && has_challenger(s))
        turn = timed_turn(s);
    if (turn.purpose != PJ_UNTIMED) s->timed++;
    else if (!v->owed.purpose) rest_on(s, turn.index, rest_between_questions(s));
    s->trials[turn.index] += turn.index != v->champion;
    return turn;
}

static void compare(pj_selection *s, int index, double challenger, double champion) {
    if (!is_challenger(s, index)) return;
    pj_evidence_add(&s->verdict.entrants[index].evidence, challenger, champion);
    judge(s, index);
}

/* A process's first launch finds cold caches, which only shows if it is short. */
static void note_champion(pj_selection *s, double seconds) {
    pj_verdict *v = &s->verdict;
    bool is_cold = !s->is_warm[v->champion] && !s->is_rare && seconds < LONG_LAUNCH;
    s->is_warm[v->champion] = true;
    if (is_cold && v->times.count) return;
    if (v->times.count > (is_dear(s) ? 0 : 1))
        pj_noise_add(&v->noise, v->times.at[v->times.count - 1], seconds);
    pj_recent_add(&v->times, seconds);
}

/* A cold launch is no evidence, but it tells what a trial may cost. Twice far too slow is enough.
 */
static void note_warm_up(pj_selection *s, int index, double seconds) {
    pj_entrant *entrant = &s->verdict.entrants[index];
    if (entrant->evidence.pairs) return;
    if (entrant->time && feared_loss(s, index) > 2 && seconds > 3 * typical(s) &&
        pj_noise_is_steady(s->verdict.noise))
        entrant->is_out = true;
    entrant->time = s->verdict.entrants[s->verdict.champion].time * seconds / typical(s);
}

void pj_selection_report(pj_selection *s, pj_turn turn, double seconds) {
    pj_verdict *v = &s->verdict;
    bool is_trial = turn.index != turn.champion;
    s->timed -= s->timed > 0;
    s->trials[turn.index] -= is_trial && s->trials[turn.index];
    s->last_report = v->launches;
    if (!(seconds >= 0) || turn.champion != v->champion || v->is_settled) return;
    if (isinf(seconds)) {
        v->entrants[turn.index].is_out |= is_trial;
        return;
    }
    if (turn.index != PJ_GENERIC_INDEX) seconds += s->traits.toll;
    if (!is_trial) note_champion(s, seconds);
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
static double grace_for(const pj_selection *s, int index, double lifetime) {
    bool is_first = s->verdict.entrants[index].attempts <= 1;
    if (index > PJ_FOLDED_INDEX) return (is_first ? GRACE_SHARE : SECOND_GRACE_SHARE) * lifetime;
    if (!is_first && s->verdict.seconds >= WORTH_WAITING_SECONDS) return LONGEST_GRACE;
    return GRACE_SHARE * lifetime > SHORTEST_GRACE ? GRACE_SHARE * lifetime : SHORTEST_GRACE;
}

double pj_selection_grace(const pj_selection *s, double lifetime) {
    double grace = 0;
    for (int i = 0; i < s->verdict.count; i++)
        if (s->readiness[i] == PJ_BUILDING && grace_for(s, i, lifetime) > grace)
            grace = grace_for(s, i, lifetime);
    return smaller(grace, LONGEST_GRACE);
}

bool pj_selection_should_store(pj_selection *s, bool is_ending) {
    const pj_verdict *v = &s->verdict;
    if (!s->is_unsaved || (!is_ending && !v->is_settled)) return false;
    if (is_ending) catch_up(s);
    s->is_unsaved = !v->is_settled;
    return v->runs > 1 || s->readiness[PJ_FOLDED_INDEX] != PJ_ABSENT ||
           v->entrants[PJ_FOLDED_INDEX].attempts || v->seconds >= FIRST_FOLD_SECONDS / 20;
}
