#include "drift.h"

static const double DRIFT = 1.5;
static const double CLOSE = 2; /* a rival that was slower than this stays out */
static const double SECONDS_BETWEEN = 1;

/* Threads that count their launches share a cache line, which would show in a shorter one. */
static const double SHORTEST_LAUNCH = 1e-5;

enum { FEWEST_BETWEEN = 32 };

static bool is_close_rival(const pj_tuning_result *v, int index) {
    double time = v->entries[index].time;
    return index != v->best && v->entries[index].safety <= PJ_AGREES && time > 0 &&
           time <= CLOSE * v->entries[v->best].time;
}

int32_t pj_drift_interval(const pj_tuning_result *v, const pj_traits *traits) {
    double seconds = pj_recent_median(&v->times);
    bool has_rival = false;
    for (int i = 0; i < v->count; i++) has_rival |= is_close_rival(v, i);
    /* Once such a fold has lost, its tables are no longer even read. */
    bool is_given_up = v->best == PJ_GENERIC_INDEX && traits->overhead > 0;
    if (!has_rival || is_given_up || traits->thorough || seconds < SHORTEST_LAUNCH) return 0;
    double launches = SECONDS_BETWEEN / seconds;
    return launches > FEWEST_BETWEEN ? launches : FEWEST_BETWEEN;
}

/* Work that always varied has a wide range of times, and so is not taken to have drifted. */
static bool are_all_longer(const pj_recent *these, const pj_recent *those) {
    for (uint32_t i = 0; i < these->count; i++)
        for (uint32_t j = 0; j < those->count; j++)
            if (these->at[i] <= DRIFT * those->at[j]) return false;
    return true;
}

bool pj_reopen_if_drifted(pj_tuning_result *v, const pj_recent *latest) {
    if (!are_all_longer(latest, &v->times) && !are_all_longer(&v->times, latest)) return false;
    for (int i = 0; i < v->count; i++) {
        if (is_close_rival(v, i)) v->entries[i].is_out = false;
        v->entries[i].evidence = (pj_evidence){0};
    }
    v->times = *latest;
    v->is_settled = false;
    v->reopenings++;
    return true;
}
