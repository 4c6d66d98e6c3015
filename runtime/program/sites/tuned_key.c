#include "tuned_key.h"

#include <stdlib.h>

#include "../../support/stack.h"
#include "background.h"
#include "../builds/cache.h"
#include "../process/failures.h"
#include "../builds/job_profile.h"
#include "../process/listener.h"
#include "../process/messages.h"
#include "../builds/recording.h"
#include "../process/settings.h"

/* Waiting for a table drains the stream, which no event shows. */
static const double TABLE_OVERHEAD = 15e-6;

static const double VARIATION_SECONDS = 5, VARIATION_FACTOR = 4;

/* The host of one call. At the program's end it has only its `tuned`. */
typedef struct {
    pj_host host;
    pj_tuned_key *tuned;
    pj_site *site;
    const pj_key *key;
    const pj_loader *loader;
    pj_event *event;
} call;

static pj_job job_for(const pj_site *site, const pj_key_policy *policy, const pj_key *key,
                      const pj_loader *loader) {
    return (pj_job){&site->code,
                    key,
                    loader->target,
                    loader->python,
                    .omitted = policy->omitted,
                    .effort = policy->effort,
                    .off = policy->off};
}

static bool name_result(pj_job_digest *digest, const pj_job *job, const char *model, float blocks) {
    char *text;
    if (!pj_job_digest_of(job, digest) || asprintf(&text, PJ_RESULT_FORMAT " %s %s %d", digest->hex,
                                                   model, pj_size_class(blocks)) < 0)
        return false;
    pj_digest_of(text, strlen(text), digest);
    free(text);
    return true;
}

static pj_traits traits_of(const pj_site *site, const pj_key_policy *policy, const pj_key *key,
                           const pj_gpu_launch *launch) {
    pj_traits traits = {0};
    const uint64_t *words = key->words;
    for (size_t i = 0; i < site->code.fold_count; i++) {
        const pj_fold *fold = &site->code.folds[i];
        pj_key_value(&words, fold);
        traits.has_integers |= !policy->omitted[i] && fold->kind == PJ_INTEGER_FOLD;
        traits.has_floats |= !policy->omitted[i] && fold->kind == PJ_FLOAT_FOLD;
    }
    if (!launch) return traits;
    pj_sizes sizes;
    memcpy(&sizes, words, sizeof sizes);
    traits.overhead = policy->without_tables && launch->waits_for_arrays ? TABLE_OVERHEAD : 0;
    traits.blocks = (float)launch->grid[0] * launch->grid[1] * launch->grid[2];
    traits.multiprocessors = launch->multiprocessors;
    traits.block_width = sizes.block[0];
    traits.block_threads = sizes.block[0] * sizes.block[1] * sizes.block[2];
    return traits;
}

static void discard(pj_tuned_key *tuned) {
    free(tuned->target);
    free(tuned->python);
    free(tuned->constants);
    free(tuned->values);
    free(tuned);
}

static pj_tuned_key *new_tuned(pj_site *site, const pj_job *job, const char *model, float blocks) {
    pj_tuned_key *tuned = calloc(1, sizeof *tuned);
    if (!tuned) return NULL;
    tuned->counters = site->counters;
    tuned->watch = &site->watch;
    tuned->is_guessed = site->code.is_guessed;
    tuned->target = strdup(job->target);
    tuned->python = job->python ? strdup(job->python) : NULL;
    tuned->constants = pj_describe_constants(job, false);
    tuned->values = pj_describe_constants(job, true);
    if (!tuned->target || !tuned->constants || !tuned->values ||
        !name_result(&tuned->result_digest, job, model, blocks))
        return discard(tuned), NULL;
    return tuned;
}

/* CUDA ends in a function that it gives to atexit, so one that is given later runs before it. */
static void collect_at_exit(void) { atexit(pj_tuned_keys_collect); }

pj_tuned_key *pj_tuned_key_add(pj_site *site, const pj_key_policy *policy, const pj_key *key,
                               const pj_loader *loader) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (site->is_unreadable) return NULL;
    if (pj_stack_is_low(PJ_SLOW_PATH_STACK_BYTES))
        return PJ_ON_LARGE_STACK(pj_tuned_key_add, site, policy, key, loader);
    pj_caller caller = pj_enter();
    pj_autotuner_options options = {traits_of(site, policy, key, loader->launch),
                                    .has_constants = true,
                                    .has_generic = true,
                                    .is_on_gpu = site->is_kernel,
                                    .lock = &pj_this->lock,
                                    .keys_without_result = &site->keys_without_result};
    pj_lock();
    options.admission = pj_key_policy_admit(site, policy, key);
    pj_this->gate.backoff.is_patient = options.traits.thorough =
        pj_settings_in_force()->mode == PJ_TUNE;
    pj_unlock();
    bool is_admitted = options.admission <= PJ_NEW_KEY;
    pj_job job = job_for(site, policy, key, loader);
    const char *model = loader->model ?: pj_cpu_model();
    pj_tuned_key *made = is_admitted ? new_tuned(site, &job, model, options.traits.blocks) : NULL;
    if (made) {
        pj_autotuner_init(&made->tuner, &options);
        made->policy = policy;
        if (loader->launch) memcpy(made->grid, loader->launch->grid, sizeof made->grid);
        pj_record(&job); /* another run may want it, though this one is too short to ask */
    }
    pj_lock();
    pj_tuned_key *kept = pj_site_find(site, key);
    if (!kept && made &&
        pj_table_add(&site->variants, key->words, key->count * sizeof *key->words, made)) {
        *(pj_this->oldest_tuned ? &pj_this->newest_tuned->newer : &pj_this->oldest_tuned) = made;
        pj_this->newest_tuned = kept = made;
    }
    pj_unlock();
    if (made && made != kept) discard(made);
    if (site->is_kernel) pthread_once(&once, collect_at_exit);
    if (!is_admitted) pj_timeline_announce();
    pj_leave(caller);
    return kept;
}

pj_event pj_why_generic_slowly(const pj_site *site, const pj_key_policy *policy,
                               const pj_key *key) {
    if (policy->candidate.constants == PJ_GENERIC) return pj_fallback_for(PJ_WHY_PINNED);
    const pj_tuned_key *found = pj_site_find(site, key);
    if (found && policy->is_tuned) return pj_fallback_for(found->tuner.why_generic);
    return pj_fallback_for(found || site->is_unreadable ? PJ_WHY_FAILED : PJ_WHY_CHANGING);
}

bool pj_tuned_key_is_superseded(const pj_tuned_key *tuned) {
    const pj_watch *watch = tuned->watch;
    for (size_t i = 0; i < watch->count; i++)
        if (watch->values[i].is_changing && !tuned->policy->omitted[i]) return true;
    return false;
}

/* The user who has asked for a kernel to be specialized learns why it is not. */
static void note_unchecked(const pj_tuned_key *tuned, const pj_binary *binary) {
    if (!tuned->is_guessed && !(binary->build.hints & PJ_HAS_TABLES))
        pj_warn("%s runs unspecialized: it is not proved free of data races, and cannot be checked "
                "since it %.*s. If it has none, pin the candidate `folded`",
                tuned->counters->name, PJ_TEXT(binary->behaviour->obstacle));
}

static void keep(pj_tuned_key *tuned, int index, const pj_binary *binary) {
    if (index == PJ_FOLDED_INDEX && binary->build.safety == PJ_UNCHECKABLE)
        note_unchecked(tuned, binary);
    pj_lock();
    tuned->binaries[index] = *binary;
    pj_profile_name(binary->profile, tuned->tuner.search.result.entries[index].candidate);
    pj_unlock();
}

/* The binary has no bytes if its build failed. */
static void deliver(pj_tuned_key *tuned, int index, const pj_binary *binary) {
    keep(tuned, index, binary);
    tuned->tuner.search.result.entries[index].is_out |= binary->is_late;
    pj_autotuner_deliver(&tuned->tuner, index, binary->bytes.data ? &binary->build : NULL);
}

/* A variation that unrolls or copies too much would hold up the search, and seldom gains. */
static double compile_limit(const pj_tuning_result *result, int index) {
    double limit =
        VARIATION_SECONDS + VARIATION_FACTOR * result->entries[PJ_FOLDED_INDEX].compile_seconds;
    bool is_limited = index > PJ_FOLDED_INDEX && !result->entries[index].was_built;
    return is_limited && 1e3 * limit < pj_settings_in_force()->compile_milliseconds ? limit : 0;
}

static pj_step build(pj_host *host, int index, pj_need need, pj_build *made) {
    const call *c = (call *)host;
    pj_site *site = c->site;
    pj_candidate candidate = c->tuned->tuner.search.result.entries[index].candidate;
    pj_job job = job_for(site, c->tuned->policy, c->key, c->loader);
    char tuning[PJ_CANDIDATE_NAME_BYTES];
    bool omitted[site->code.fold_count + 1];
    pj_candidate_tuning(candidate, tuning);
    for (size_t i = 0; i < site->code.fold_count; i++)
        omitted[i] = job.omitted[i] || pj_candidate_omits(candidate, &site->code.folds[i]);
    job.omitted = omitted;
    job.tuning = tuning;
    if (pj_candidate_needs_grid(candidate)) memcpy(job.grid, c->tuned->grid, sizeof job.grid);
    if (candidate.folds_tables) job.tables = c->tuned->tables.contents;

    pj_lock();
    bool is_forbidden = pj_settings_in_force()->forbid_compile;
    job.most_seconds = compile_limit(&c->tuned->tuner.search.result, index);
    pj_unlock();
    pj_binary binary = {0};
    pj_error error;
    if (need == PJ_IF_CACHED) {
        if (!pj_binary_at_hand(&job, site->counters, &binary)) return PJ_STEP_LATER;
    } else if (!is_forbidden) {
        pj_client client = {c->tuned, &c->tuned->tuner, pj_tuned_key_is_superseded, deliver};
        job.target = c->tuned->target; /* these outlive the call */
        job.python = c->tuned->python;
        if (pj_background_order(client, index, site, &job)) return PJ_STEP_LATER;
    } else if (index == PJ_FOLDED_INDEX && !c->tuned->tuner.search.result.reopenings &&
               !pj_binary_for(&job, site->counters, site->failure, &binary, &error)) {
        pj_site_give_up(site, &error);
    }
    keep(c->tuned, index, &binary);
    *made = binary.build;
    return binary.bytes.data ? PJ_STEP_DONE : PJ_STEP_FAILED;
}

static pj_step wait_for_builds(pj_host *host) {
    pj_lock();
    while (pj_autotuner_is_building(&((call *)host)->tuned->tuner))
        pthread_cond_wait(&pj_this->changed, &pj_this->lock);
    pj_unlock();
    return PJ_STEP_DONE;
}

static void unload(pj_host *host, void *variant) { ((call *)host)->loader->discard(variant); }

static pj_step load(pj_host *host, int index, pj_need need, void **code) {
    (void)need;
    const call *c = (call *)host;
    pj_error error;
    pj_variant *loaded = pj_site_load(c->site, c->loader, &c->tuned->binaries[index], &error);
    if (!loaded) return pj_report_failure(c->site->counters->name, error.text), PJ_STEP_FAILED;
    if (loaded->is_pending) return unload(host, loaded), PJ_STEP_LATER;
    *code = loaded;
    *c->event = PJ_OTHER_LAUNCH;
    return PJ_STEP_DONE;
}

static pj_step read_result(pj_host *host, pj_tuning_result *result) {
    const pj_tuned_key *tuned = ((call *)host)->tuned;
    pj_job job = {.target = tuned->target, .python = tuned->python};
    pj_stored stored = pj_cache_find_result(&job, &tuned->result_digest);
    bool found = pj_result_read(result, stored.value.data, stored.value.size);
    free(stored.memory);
    return found ? PJ_STEP_DONE : PJ_STEP_FAILED;
}

static pj_step write_result(pj_host *host, const pj_tuning_result *result) {
    const pj_tuned_key *tuned = ((call *)host)->tuned;
    pj_job job = {.target = tuned->target, .python = tuned->python};
    pj_cache_store_result(&job, &tuned->result_digest,
                          (pj_bytes){(const uint8_t *)result, sizeof *result});
    return PJ_STEP_DONE;
}

static pj_step note_settled(pj_host *host, const char *winner, const char *reason) {
    const pj_tuned_key *tuned = ((call *)host)->tuned;
    pj_lock();
    pj_timeline_add(PJ_SETTLED_EVENT, tuned->counters, NULL, 0, "%s%s%s: %s", winner,
                    *tuned->constants ? " for " : "", tuned->constants, reason);
    pj_unlock();
    pj_timeline_announce();
    return PJ_STEP_DONE;
}

static void pause_briefly(pj_host *host) {
    (void)host;
    nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
}

static bool serves(pj_host *host, void *code) {
    pj_gpu_launch *launch = ((call *)host)->loader->launch;
    return !code || launch->serves(launch, code);
}

static pj_stage *stage(pj_host *host, void *code) {
    pj_gpu_launch *launch = ((call *)host)->loader->launch;
    return launch->stage(launch, ((pj_variant *)code)->behaviour);
}

static pj_step read_tables(pj_host *host) {
    const call *c = (call *)host;
    pj_gpu_launch *launch = c->loader->launch;
    const pj_search *s = &c->tuned->tuner.search;
    pj_lock();
    const pj_behaviour *fold = c->tuned->binaries[PJ_FOLDED_INDEX].behaviour;
    bool has_won = s->result.entries[s->result.best].candidate.folds_tables;
    pj_unlock();
    /* Loading a winner waits for the stream in any case. */
    pj_table_trust trust = s->traits.thorough || has_won ? PJ_AWAITED : PJ_READ_TWICE;
    return fold ? launch->read_tables(launch, &c->tuned->tables, fold, trust) : PJ_STEP_FAILED;
}

static pj_host new_host(const pj_loader *loader) {
    const pj_gpu_launch *launch = loader ? loader->launch : NULL;
    return (pj_host){build,
                     wait_for_builds,
                     load,
                     unload,
                     read_result,
                     write_result,
                     note_settled,
                     &pj_this->gate.backoff,
                     launch ? launch->stream : NULL,
                     pause_briefly,
                     serves,
                     stage,
                     launch ? read_tables : NULL};
}

void pj_tuned_key_pick(pj_tuned_key *tuned, pj_site *site, const pj_key *key,
                       const pj_loader *loader, bool can_time, pj_pick *pick, pj_event *event) {
    if (pj_stack_is_low(PJ_SLOW_PATH_STACK_BYTES))
        return (void)PJ_ON_LARGE_STACK(pj_tuned_key_pick, tuned, site, key, loader,
                                       (void *)can_time, pick, event);
    pj_caller caller = pj_enter();
    call c = {new_host(loader), tuned, site, key, loader, event};
    pj_autotuner_pick(&tuned->tuner, &c.host, can_time, pick);
    pj_leave(caller);
}

void pj_tuned_key_stand_in(pj_tuned_key *tuned, pj_site *site, const pj_key *key,
                           const pj_loader *loader, pj_pick *pick, pj_event *event) {
    if (pj_stack_is_low(PJ_SLOW_PATH_STACK_BYTES))
        return (void)PJ_ON_LARGE_STACK(pj_tuned_key_stand_in, tuned, site, key, loader, pick,
                                       event);
    pj_caller caller = pj_enter();
    call c = {new_host(loader), tuned, site, key, loader, event};
    pj_autotuner_stand_in(&tuned->tuner, &c.host, pick);
    pj_leave(caller);
}

void pj_report_quietly(pj_pick *pick, double seconds) {
    if (!pick->timer) return;
    pj_caller caller = pj_enter();
    pj_pick_report(pick, seconds);
    pj_leave(caller);
}

/* Only a copy that has launched a kernel has opened the driver. */
void pj_tuned_keys_collect(void) {
    if (!pj_cuda_is_open()) return;
    pj_caller caller = pj_enter();
    pj_lock();
    for (pj_tuned_key *each = pj_this->oldest_tuned; each; each = each->newer)
        pj_autotuner_collect(&each->tuner);
    pj_unlock();
    pj_leave(caller);
}

void pj_tuned_keys_conclude(void) {
    pj_timeline_fall_silent();
    pj_background_stop();
    pj_lock();
    pj_tuned_key *last = pj_this->copies == 1 ? pj_this->newest_tuned : NULL;
    pj_unlock();
    for (pj_tuned_key *each = pj_this->oldest_tuned; last; each = each->newer) {
        pj_autotuner_conclude(&each->tuner, &(call){new_host(NULL), .tuned = each}.host);
        if (each == last) break;
    }
}
