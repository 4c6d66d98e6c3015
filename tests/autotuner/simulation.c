/* Drives the policy as a runtime would, with builds and times that a test supplies. */
#include <stdlib.h>
#include <string.h>

#include "engine/autotuner/search.h"

/* Negative seconds are lost. A build that takes a negative number of launches fails. */
typedef double timer(const char *candidate, long launch);
typedef long builder(const char *candidate, pj_build *build);

typedef struct {
    double seconds;
    long timed, builds;
    double grace;
} outcome;

static const char *name_of(const pj_search *s, int index) {
    static char name[PJ_CANDIDATE_NAME_BYTES];
    pj_candidate_name(s->result.entries[index].candidate, name);
    return name;
}

/* One process. A time comes in `lag` launches after its own. `stored` is a buffer that starts as
   zeros and outlives the runs; `printed` gets the tuning result. One that `trusts` is a Python program on
   a GPU: it waits for its best candidate, at first the fold, and has to build the generic kernel too. */
void simulate(const pj_traits *traits, void *stored, long launches, long lag, bool trusts,
              timer *time_of, builder *build, outcome *result, char *printed, size_t size) {
    static pj_search s;
    pj_tuning_result earlier;
    pj_search_start(&s, traits,
                       pj_result_read(&earlier, stored, sizeof earlier) ? &earlier : 0);
    if (trusts && s.result.runs == 1) pj_search_trust_fold(&s);
    struct {
        pj_turn turn;
        long due;
        double seconds;
    } *samples = calloc(launches, sizeof *samples);
    long due[PJ_MOST_CANDIDATES] = {0}, reported = 0;
    pj_build builds[PJ_MOST_CANDIDATES] = {0};

    for (long launch = 0; launch < launches; launch++) {
        for (int i = 0; i < PJ_MOST_CANDIDATES; i++)
            if (s.readiness[i] == PJ_BUILDING && due[i] <= launch)
                pj_search_built(&s, i, &builds[i]);
        pj_turn turn = {.index = pj_search_at_rest(&s)};
        if (turn.index < 0) {
            for (; reported < result->timed && samples[reported].due <= launch; reported++)
                pj_search_report(&s, samples[reported].turn, samples[reported].seconds);
            for (int i; (i = pj_search_wanted(&s)) >= 0;) {
                long wait =
                    i == PJ_GENERIC_INDEX && !trusts ? 0 : build(name_of(&s, i), &builds[i]);
                result->builds += wait != 0;
                if (trusts && i == s.result.best && wait > 0) wait = 0;
                due[i] = launch + wait;
                if (wait < 0) pj_search_failed(&s, i);
                if (wait == 0) pj_search_built(&s, i, &builds[i]);
            }
            turn = pj_search_next(&s, true);
        }
        double seconds = time_of(turn.index < 0 ? "generic" : name_of(&s, turn.index), launch);
        result->seconds += seconds;
        if (turn.purpose == PJ_UNTIMED) continue;
        samples[result->timed].turn = turn;
        samples[result->timed].due = launch + 1 + lag;
        samples[result->timed++].seconds = seconds;
    }

    for (; reported < result->timed; reported++)
        pj_search_report(&s, samples[reported].turn, samples[reported].seconds);
    result->grace = pj_search_grace(&s, result->seconds);
    if (pj_search_should_store(&s, true)) memcpy(stored, &s.result, sizeof s.result);
    FILE *file = fmemopen(printed, size, "w");
    pj_result_print(file, &s.result);
    fclose(file);
    free(samples);
}
