/* Drives the policy as a runtime would, with builds and times that a test supplies. */
#include <stdlib.h>
#include <string.h>

#include "engine/verdict.h"

/* Negative seconds are lost. A build that takes a negative number of launches fails. */
typedef double timer(const char *candidate, long launch);
typedef long builder(const char *candidate, pj_build *build);

typedef struct {
    double seconds;
    long timed, builds;
    double grace;
} outcome;

static const char *name_of(const pj_selection *s, int index) {
    static char name[PJ_CANDIDATE_NAME_BYTES];
    pj_candidate_name(s->verdict.entrants[index].candidate, name);
    return name;
}

/* One process. A time comes in `lag` launches after its own. `stored` is a buffer that starts as
   zeros and outlives the runs; `printed` gets the verdict. One that `trusts` is a Python program on
   a GPU: it waits for its champion, at first the fold, and has to build the generic kernel too. */
void simulate(const pj_traits *traits, void *stored, long launches, long lag, bool trusts,
              timer *time_of, builder *build, outcome *result, char *printed, size_t size) {
    static pj_selection s;
    pj_verdict earlier;
    pj_selection_start(&s, traits,
                       pj_verdict_read(&earlier, stored, sizeof earlier) ? &earlier : 0);
    if (trusts && s.verdict.runs == 1) pj_selection_trust_fold(&s);
    struct {
        pj_turn turn;
        long due;
        double seconds;
    } *laps = calloc(launches, sizeof *laps);
    long due[PJ_MOST_CANDIDATES] = {0}, reported = 0;
    pj_build builds[PJ_MOST_CANDIDATES] = {0};

    for (long launch = 0; launch < launches; launch++) {
        for (int i = 0; i < PJ_MOST_CANDIDATES; i++)
            if (s.readiness[i] == PJ_BUILDING && due[i] <= launch)
                pj_selection_built(&s, i, &builds[i]);
        pj_turn turn = {.index = pj_selection_at_rest(&s)};
        if (turn.index < 0) {
            for (; reported < result->timed && laps[reported].due <= launch; reported++)
                pj_selection_report(&s, laps[reported].turn, laps[reported].seconds);
            for (int i; (i = pj_selection_wanted(&s)) >= 0;) {
                long wait =
                    i == PJ_GENERIC_INDEX && !trusts ? 0 : build(name_of(&s, i), &builds[i]);
                result->builds += wait != 0;
                if (trusts && i == s.verdict.champion && wait > 0) wait = 0;
                due[i] = launch + wait;
                if (wait < 0) pj_selection_failed(&s, i);
                if (wait == 0) pj_selection_built(&s, i, &builds[i]);
            }
            turn = pj_selection_next(&s, true);
        }
        double seconds = time_of(turn.index < 0 ? "generic" : name_of(&s, turn.index), launch);
        result->seconds += seconds;
        if (turn.purpose == PJ_UNTIMED) continue;
        laps[result->timed].turn = turn;
        laps[result->timed].due = launch + 1 + lag;
        laps[result->timed++].seconds = seconds;
    }

    for (; reported < result->timed; reported++)
        pj_selection_report(&s, laps[reported].turn, laps[reported].seconds);
    result->grace = pj_selection_grace(&s, result->seconds);
    if (pj_selection_should_store(&s, true)) memcpy(stored, &s.verdict, sizeof s.verdict);
    FILE *file = fmemopen(printed, size, "w");
    pj_verdict_print(file, &s.verdict);
    fclose(file);
    free(laps);
}
