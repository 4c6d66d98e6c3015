#include "ranking.h"

static const double CLEARLY_SLOWER = 1.05;

static bool has_twin(const pj_tuning_result *v, int index) {
    uint64_t fingerprint = v->entries[index].fingerprint;
    for (int i = 0; fingerprint && i < v->count; i++)
        if (i != index && v->entries[i].fingerprint == fingerprint) return true;
    return false;
}

static const char *outcome_of(const pj_search *s, int index) {
    static const char *const open[] = {[PJ_ABSENT] = "not built",
                                       [PJ_BUILDING] = "compiling",
                                       [PJ_READY] = "measuring",
                                       [PJ_FAILED] = "failed"};
    const pj_tuning_result *v = &s->result;
    if (index == v->best) return "winner";
    if (v->entries[index].safety == PJ_DIFFERS) return "differs";
    if (v->entries[index].safety == PJ_UNCHECKABLE) return "unchecked";
    if (!v->entries[index].is_out) return open[s->readiness[index]];
    double seconds = s->readiness[index] == PJ_FAILED ? 0 : pj_seconds_of(v, index);
    if (!seconds) return has_twin(v, index) ? "same code" : "excluded";
    return seconds > CLEARLY_SLOWER * pj_seconds_of(v, v->best) ? "slower" : "no faster";
}

/* The fastest that has been measured, of all but the generic kernel and the best candidate; or -1.
 */
static int runner_up(const pj_tuning_result *v) {
    int best = -1;
    for (int i = PJ_FOLDED_INDEX; i < v->count; i++)
        if (i != v->best && pj_seconds_of(v, i) &&
            (best < 0 || pj_seconds_of(v, i) < pj_seconds_of(v, best)))
            best = i;
    return best;
}

static double percent(const pj_tuning_result *v, int index) {
    return 100 * pj_seconds_of(v, index) / pj_seconds_of(v, PJ_GENERIC_INDEX);
}

static const char *why_unmeasured(const pj_search *s) {
    if (s->readiness[PJ_GENERIC_INDEX] == PJ_FAILED) return "the generic code cannot run";
    const pj_result_entry *all = s->result.entries;
    uint64_t generic = all[PJ_GENERIC_INDEX].fingerprint;
    if (generic && generic == all[s->result.best ?: PJ_FOLDED_INDEX].fingerprint)
        return "folding changes nothing, and gives the same code as the generic kernel";
    if (s->result.best != PJ_GENERIC_INDEX)
        return "it is assumed to be faster until it has been timed against the generic code";
    switch (pj_search_why_generic(s)) {
    case PJ_WHY_COMPILING:
        return "the specialized code is still being compiled, or has not been loaded yet";
    case PJ_WHY_BRIEF: return "the kernel has not run long enough to repay a compile";
    case PJ_WHY_MEASURING: return "the specialized code has not been timed yet";
    case PJ_WHY_FAILED: return "the specialized code could not be built or loaded";
    default: return "the launch is too short for specialized code to gain anything";
    }
}

static const char *why_unsafe(const pj_tuning_result *v) {
    for (int i = 0; i < v->count; i++)
        if (v->entries[i].safety == PJ_DIFFERS)
            return "specialized code gave other results on a copy of the program's data, so the "
                   "kernel has a data race or depends on timing";
    return "the kernel could not be proved free of data races, and cannot be tested for them "
           "on a copy of its memory";
}

void pj_ranking_explain(const pj_search *s, char sentence[PJ_SENTENCE_BYTES]) {
    const pj_tuning_result *v = &s->result;
    const char *so_far = v->is_settled ? "" : "so far, ";
    bool is_generic = v->best == PJ_GENERIC_INDEX;
    int other = runner_up(v);
    char name[PJ_CANDIDATE_NAME_BYTES];
    if (other >= 0) pj_candidate_name(v->entries[other].candidate, name);
    if (is_generic && v->entries[PJ_FOLDED_INDEX].safety > PJ_UNCHECKED)
        snprintf(sentence, PJ_SENTENCE_BYTES, "%s", why_unsafe(v));
    else if (!pj_seconds_of(v, PJ_GENERIC_INDEX) || (is_generic && other < 0))
        snprintf(sentence, PJ_SENTENCE_BYTES, "%s", why_unmeasured(s));
    else if (is_generic && !v->entries[other].is_out)
        snprintf(
            sentence, PJ_SENTENCE_BYTES,
            "`%s` is still being measured, and so far takes %.0f%% of the generic kernel's time",
            name, percent(v, other));
    else if (is_generic)
        snprintf(sentence, PJ_SENTENCE_BYTES,
                 "%sno specialized code has proved faster; the best, `%s`, takes %.0f%% of the "
                 "generic kernel's time",
                 so_far, name, percent(v, other));
    else if (other < 0)
        snprintf(sentence, PJ_SENTENCE_BYTES, "%sit takes %.0f%% of the generic kernel's time",
                 so_far, percent(v, v->best));
    else
        snprintf(
            sentence, PJ_SENTENCE_BYTES,
            "%sit takes %.0f%% of the generic kernel's time, and the next best, `%s`, takes %.0f%%",
            so_far, percent(v, v->best), name, percent(v, other));
}

void pj_ranking_print(FILE *file, const pj_search *s) {
    char name[PJ_CANDIDATE_NAME_BYTES], sentence[PJ_SENTENCE_BYTES];
    pj_result_print(file, &s->result);
    for (int i = 0; i < s->result.count; i++) {
        pj_candidate_name(s->result.entries[i].candidate, name);
        fprintf(file, "%s\"%s\": \"%s\"", i ? ", " : ", \"outcomes\": {", name, outcome_of(s, i));
    }
    pj_ranking_explain(s, sentence);
    fprintf(file, "}, \"reason\": \"%s\"", sentence);
}
