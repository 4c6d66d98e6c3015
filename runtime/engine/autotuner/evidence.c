#include "evidence.h"

#include <string.h>

static const double MARGIN = 0.01; /* a smaller gain is not worth leaving the best candidate for */
static const double CLEAR_LOSS = 0.2;
static const double STEADY = 0.4 * 0.4; /* a variance above this comes from work that varies */

enum { NOISE_MEMORY = 32 };

typedef struct {
    uint32_t to_lose, to_win; /* pairs, where times are steady */
    uint32_t fewest, most;    /* and where they are not */
    double sigmas;
    double missable; /* a gain that noise may be allowed to hide */
} standard;

static const standard STANDARDS[] = {
    [PJ_PLENTIFUL] = {3, 5, 24, 256, 4, 0.01},
    [PJ_SCARCE] = {2, 4, 9, 24, 3, 0.04},
    [PJ_DEAR] = {1, 2, 9, 24, 3, 0.05},
};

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

void pj_noise_add(pj_noise *noise, double earlier, double later) {
    double step = gap(earlier, later);
    noise->steps += noise->steps < NOISE_MEMORY;
    noise->variance += (step * step - noise->variance) / noise->steps;
}

bool pj_noise_is_steady(pj_noise noise) { return noise.steps && noise.variance < STEADY; }

int pj_period_of(const float times[PJ_SURVEYED]) {
    int best = 1;
    double least = 0;
    for (int period = 1; period <= PJ_SURVEYED / 2; period++) {
        double sum = 0;
        for (int i = PJ_SURVEYED / 2; i < PJ_SURVEYED; i++)
            sum += __builtin_fabs(gap(times[i], times[i - period]));
        if (period == 1 || sum < least / 2) best = period, least = sum;
    }
    return best;
}

void pj_evidence_add(pj_evidence *evidence, double challenger, double best) {
    evidence->pairs++;
    evidence->wins += gap(challenger, best) < -MARGIN;
    pj_recent_add(&evidence->gaps, gap(challenger, best));
    const double times[] = {challenger, best};
    for (int side = 0; side < 2; side++) {
        float *longest = evidence->longest[side];
        if (times[side] > longest[1]) longest[1] = times[side];
        if (times[side] > longest[0]) longest[1] = longest[0], longest[0] = times[side];
    }
}

double pj_evidence_ratio(const pj_evidence *evidence) {
    double middle = 0.999999 * pj_recent_median(&evidence->gaps);
    return (2 + middle) / (2 - middle);
}

/* Winning most launches is not enough if it loses the long ones. Among many, one may be a fluke. */
static bool keeps_up(const pj_evidence *e) {
    int rank = e->pairs >= 2 * STANDARDS[PJ_PLENTIFUL].fewest;
    return e->longest[0][rank] <= 1.1 * e->longest[1][rank];
}

/* Whether `amount` is positive by `sigmas` standard errors. */
static bool stands_out(double amount, double variance, double sigmas) {
    return amount > 0 && amount * amount >= sigmas * sigmas * variance;
}

/* Two tests run side by side. Where the best candidate's times are steady, a few gaps that agree
   decide. Elsewhere only the count of wins does, which assumes nothing of how times are spread. */
pj_outcome pj_evidence_judge(const pj_evidence *e, pj_noise noise, pj_supply supply) {
    if (!e->pairs) return PJ_UNDECIDED;
    const standard *asked = &STANDARDS[supply];
    pj_recent gaps = sorted(&e->gaps);
    uint32_t outliers = gaps.count == PJ_RECENT;
    double best = gaps.at[outliers], worst = gaps.at[gaps.count - 1 - outliers];
    bool is_steady = pj_noise_is_steady(noise);
    double variance = noise.variance / gaps.count, lead = 2.0 * e->wins - e->pairs;

    bool wins =
        (is_steady && e->pairs >= asked->to_win && stands_out(-MARGIN - worst, variance, 3)) ||
        (e->pairs >= asked->fewest && stands_out(lead, e->pairs, asked->sigmas));
    if (wins && keeps_up(e)) return PJ_WINS;

    uint32_t to_lose = asked->to_lose - (asked->to_lose > 1 && best > CLEAR_LOSS);
    bool loses = (is_steady && e->pairs >= to_lose && best >= -MARGIN &&
                  stands_out(best + MARGIN + asked->missable, variance, 3)) ||
                 stands_out(-lead, e->pairs, 2.5);
    bool is_hopeless = lead < (e->pairs - asked->most / 4.0) / 4;
    return loses || (is_hopeless && e->pairs >= asked->fewest) || e->pairs >= asked->most
               ? PJ_LOSES
               : PJ_UNDECIDED;
}
