#include "key_policy.h"

#include <stdlib.h>

#include "../../engine/stats/timeline.h"
#include "links.h"
#include "../process/messages.h"
#include "../process/settings.h"

bool pj_candidate_omits(pj_candidate candidate, const pj_fold *fold) {
    return candidate.constants == PJ_SHAPE || candidate.constants == PJ_GENERIC ||
           (candidate.constants == PJ_INTEGERS && fold->kind == PJ_FLOAT_FOLD) ||
           (candidate.constants == PJ_FLOATS && fold->kind == PJ_INTEGER_FOLD);
}

static size_t count_values(const pj_site *site) {
    return site->code.fold_count + (site->is_kernel ? PJ_SHAPE_VALUES : 0);
}

/* The block's size comes first in a launch's shape, and is also needed for the launch bounds. */
static bool is_switched_off(const pj_site *site, pj_switches off, size_t value) {
    if (value < site->code.fold_count) return off.no_values;
    return off.no_dims && (off.no_bounds || value > site->code.fold_count);
}

/* Keys made under the same rules earlier serve again. */
static const pj_key_policy *intern(pj_site *site, const pj_key_policy *wanted, bool omits_tables) {
    size_t count = count_values(site);
    pj_key_policy *made = calloc(1, sizeof *made + count);
    if (!made) return NULL;
    *made = *wanted;
    for (size_t i = 0; i < count; i++) {
        const pj_fold *fold = i < site->code.fold_count ? &site->code.folds[i] : NULL;
        made->omitted[i] = wanted->folds_nothing || is_switched_off(site, wanted->off, i) ||
                           (wanted->is_watched && site->watch.values[i].is_changing) ||
                           (fold && pj_candidate_omits(wanted->candidate, fold)) ||
                           (fold && fold->indirect && omits_tables);
    }
    for (const pj_key_policy *each = site->newest_policy; each; each = each->older)
        if (each->is_tuned == wanted->is_tuned && each->is_watched == wanted->is_watched &&
            each->effort == wanted->effort && each->links == wanted->links &&
            memcmp(&each->off, &wanted->off, sizeof wanted->off) == 0 &&
            memcmp(&each->candidate, &wanted->candidate, sizeof wanted->candidate) == 0 &&
            memcmp(each->omitted, made->omitted, count) == 0)
            return free(made), each;
    for (size_t i = 0; site->is_kernel && wanted->is_tuned && i < site->code.fold_count; i++)
        if (site->code.folds[i].indirect && !made->omitted[i])
            made->without_tables = intern(site, wanted, true);
    if (site->is_kernel && wanted->is_open && !wanted->folds_nothing) {
        pj_key_policy unfolded = *wanted;
        unfolded.folds_nothing = true;
        made->for_graphs = intern(site, &unfolded, true);
    }
    made->older = site->newest_policy;
    return site->newest_policy = made;
}

/* Every call must find a specialization, so nothing is measured, and no table of a GPU is folded,
   which could not be read while a graph is captured. */
static void leave_open(const pj_site *site, pj_key_policy *wanted) {
    bool is_generic = !pj_this->specializing || wanted->candidate.constants == PJ_GENERIC;
    wanted->folds_nothing = is_generic || site->variants.count >= PJ_MOST_OPEN_VARIANTS;
    if (is_generic) wanted->candidate = (pj_candidate){.constants = PJ_FOLDED};
    wanted->is_watched = wanted->is_tuned = false;
    wanted->is_open = true;
    wanted->links = pj_this->links;
}

const pj_key_policy *pj_key_policy_renew(pj_site *site) {
    pj_caller caller = pj_enter();
    pj_lock();
    const pj_settings *settings = pj_settings_in_force();
    pj_key_policy wanted = {.candidate.constants = PJ_FOLDED, .effort = settings->effort};
    bool is_pinned;
    pj_candidate_pinned(settings->candidate, site->counters->name, &is_pinned, &wanted.candidate);
    if (wanted.candidate.effort > wanted.effort) wanted.effort = wanted.candidate.effort;
    wanted.candidate.effort = PJ_ANY_EFFORT;
    wanted.off = (pj_switches){!settings->specialize_args, !settings->specialize_dims,
                               !settings->specialize_launch_bounds};
    if (wanted.off.no_values) wanted.candidate.folds_tables = false;
    wanted.is_watched = settings->mode != PJ_ALWAYS || site->code.is_guessed;
    wanted.is_tuned = settings->mode != PJ_ALWAYS && !is_pinned;
    if (pj_is_open(site->code.item)) leave_open(site, &wanted);
    wanted.needs_grid = pj_candidate_needs_grid(wanted.candidate);
    const pj_key_policy *policy = NULL;
    if (site->watch.values ||
        pj_watch_start(&site->watch, count_values(site), site->code.is_guessed))
        policy = intern(site, &wanted, wanted.is_open && site->is_kernel);
    site->policy = policy;
    site->settings_epoch = policy ? pj_this->settings_epoch : 0;
    pj_unlock();
    pj_leave(caller);
    return policy;
}

static void list_values(const pj_site *site, const pj_key *key, pj_bytes *values) {
    const uint64_t *words = key->words;
    for (size_t i = 0; i < site->code.fold_count; i++)
        *values++ = pj_key_value(&words, &site->code.folds[i]);
    if (!site->is_kernel) return;
    const pj_sizes *sizes = (const pj_sizes *)words;
    *values++ = (pj_bytes){(const uint8_t *)sizes->block, sizeof sizes->block};
    for (int axis = 0; axis < 3; axis++)
        *values++ = (pj_bytes){(const uint8_t *)&sizes->grid[axis], sizeof *sizes->grid};
}

/* Nobody asked for a launch's shape or a guess to be folded, so those go without a word. */
static void warn_of_changing(const pj_site *site, const pj_key_policy *policy) {
    for (size_t i = 0; !site->code.is_guessed && i < site->code.fold_count; i++)
        if (site->watch.values[i].is_changing && !policy->omitted[i])
            pj_warn("%.*s keeps changing, so it is no longer folded into %s",
                    PJ_TEXT(site->code.folds[i].name), site->counters->name);
}

static void note_changing(const pj_site *site, const pj_key_policy *policy) {
    static const char *const shape[PJ_SHAPE_VALUES] = {
        "the block's size", "the grid's size along x", "the grid's size along y",
        "the grid's size along z"};
    for (size_t i = 0, folds = site->code.fold_count; i < count_values(site); i++) {
        if (!site->watch.values[i].is_changing || policy->omitted[i]) continue;
        pj_bytes name = i < folds ? site->code.folds[i].name : pj_bytes_of(shape[i - folds]);
        const char *quote = i < folds ? "`" : "";
        pj_timeline_add(PJ_UNFOLDED_EVENT, site->counters, NULL, 0,
                        "%s%.*s%s keeps changing, so it is no longer folded", quote, PJ_TEXT(name),
                        quote);
    }
}

pj_admission pj_key_policy_admit(pj_site *site, const pj_key_policy *policy, const pj_key *key) {
    const pj_key_policy *current = site->policy;
    if (!current || (policy != current && policy != current->without_tables)) return PJ_NO_ROOM;
    pj_bytes *values = calloc(count_values(site) + 1, sizeof *values);
    if (!values) return PJ_NO_ROOM;
    list_values(site, key, values);
    pj_admission admission = pj_watch_admit(&site->watch, values);
    free(values);
    if (admission == PJ_CHANGING) {
        note_changing(site, current);
        warn_of_changing(site, current);
        site->settings_epoch = 0;
    }
    return admission;
}
