#include "evidence.h"

#include <string.h>

static const double MARGIN = 0.01; /* a smaller gain is not worth leaving the champion for */
static const double CLEAR_LOSS = 0.2;

typedef struct {
    uint32_t to_lose, to_win, most;
    double missable; /* a gain that noise may be allowed to hide */
} standard;

static const standard CHEAP = {3, 5, 64, 0.01}, DEAR = {1, 2, 16, 0.05};

static double gap(double a, double b) { return a + b > 0 ? 2 * (a - b) / (a + b) : 0; }

void pj_recent_add(pj_recent *recent, double value) {
    if (recent->count == PJ_RECENT)
        memmove(recent->at, recent->at + 1, --recent->count * sizeof *recent->at);
    recent->at[recent->count++] = value;
}

static pj_recent sorted(const pj_recent *recent) {
    pj_recent result = {.count = recent->count};
    for (uint32_t i = 0; i < recent->count; i++) {
        uint32_t j = i;
        for (; j && result.at[j - 1] > recent->at[i]; j--) result.at[j] = result.at[j - 1];
        result.at[j] = recent->at[i];
    }
    return result;
}

double pj_recent_median(const pj_recent *recent) {
    pj_recent all = sorted(recent);
    return all.count ? (all.at[(all.count - 1) / 2] + all.at[all.count / 2]) / 2 : 0;
}

double pj_noise_of(const pj_recent *times) {
    if (times->count < 2) return 4;
    double sum = 0, largest = 0;
    uint32_t count = times->count - 1;
    for (uint32_t i = 0; i < count; i++) {
        double step = gap(times->at[i], times->at[i + 1]);
        sum += step * step;
        if (step * step > largest) largest = step * step;
    }
    /* One step is forgiven, since a first launch finds cold caches. */
    return count >= 4 ? (sum - largest) / (count - 1) : sum / count;
}

void pj_evidence_add(pj_evidence *evidence, double challenger, double champion) {
    evidence->pairs++;
    evidence->wins += gap(challenger, champion) < -MARGIN;
    pj_recent_add(&evidence->gaps, gap(challenger, champion));
    const double times[] = {challenger, champion};
    for (int side = 0; side < 2; side++) {
        evidence->total[side] += times[side];
        if (times[side] > evidence->longest[side]) evidence->longest[side] = times[side];
    }
}

double pj_evidence_ratio(const pj_evidence *evidence) {
    double middle = 0.999999 * pj_recent_median(&evidence->gaps);
    return (2 + middle) / (2 - middle);
}

/* Winning most launches is not enough if it loses the long ones. */
static bool saves_time(const pj_evidence *e) {
    if (e->pairs < CHEAP.to_win) return e->total[0] < e->total[1];
    return e->total[0] - e->longest[0] < e->total[1] - e->longest[1];
}

/* Whether `amount` is positive by `sigmas` standard errors. */
static bool stands_out(double amount, double variance, double sigmas) {
    return amount > 0 && amount * amount >= sigmas * sigmas * variance;
}

/* Two tests run side by side. Where the champion's times are steady, a few gaps that agree decide.
   Elsewhere only the count of wins does, which assumes nothing of how times are spread. */
pj_outcome pj_evidence_judge(const pj_evidence *e, double noise, bool dear) {
    if (!e->pairs) return PJ_UNDECIDED;
    const standard *asked = dear ? &DEAR : &CHEAP;
    pj_recent gaps = sorted(&e->gaps);
    uint32_t outliers = gaps.count == PJ_RECENT;
    double best = gaps.at[outliers], worst = gaps.at[gaps.count - 1 - outliers];
    double variance = noise / gaps.count, lead = 2.0 * e->wins - e->pairs;

    bool wins = (e->pairs >= asked->to_win && stands_out(-MARGIN - worst, variance, 3)) ||
                stands_out(lead, e->pairs, 3);
    if (wins && saves_time(e)) return PJ_WINS;

    uint32_t to_lose = asked->to_lose - (asked->to_lose > 1 && best > CLEAR_LOSS);
    bool loses = (e->pairs >= to_lose && best >= -MARGIN &&
                  stands_out(best + MARGIN + asked->missable, variance, 3)) ||
                 stands_out(-lead, e->pairs, 2.5);
    return loses || e->pairs >= asked->most ? PJ_LOSES : PJ_UNDECIDED;
}
