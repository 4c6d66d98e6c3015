#include "launch.h"

#include <math.h>

#include "../../devices/cuda.h"
#include "../keys/observed.h"
#include "../process/failures.h"
#include "serving.h"
#include "stage.h"
#include "tables.h"
#include "../process/process.h"
#include "../process/settings.h"

enum { DEEPEST_BLOCK = 64, TALLEST_GRID = 65535 };

__attribute__((noinline, cold)) static bool first_launch(pj_kernel *kernel) {
    pj_caller caller = pj_enter();
    pj_lock();
    pj_settings_in_force();
    kernel->counters = pj_counters_named(pj_name_of(pj_item_of(kernel->unit, kernel->first)));
    pj_unlock();
    pj_leave(caller);
    return kernel->counters;
}

static bool is_capturing(void *stream) {
    int status;
    return stream == PJ_NODE_STREAM || pj_driver.cuStreamIsCapturing(stream, &status) != 0 ||
           status;
}

/* A kernel's pointer stays within its allocation, and may start just past the end. */
static bool may_be_written(uintptr_t start, size_t room, const pj_fold *fold,
                           void *const *arguments) {
    for (size_t i = 0; i < fold->writer_count; i++) {
        const char *argument = arguments[fold->writers[i].argument];
        if (pj_load_word(argument + fold->writers[i].offset, 8) - start <= room) return true;
    }
    return false;
}

/* The launch in hand. */
typedef struct {
    pj_placement *placement;
    const pj_launch_config *config;
    void **arguments;
    bool may_wait;            /* for the first reading of an array */
    pj_pick pick;             /* its code is a pj_kernel_variant, or null for the generic kernel */
    pj_event event, fallback; /* the latter is counted if the generic kernel runs */
} launch;

/* An array is read as the kernel will find it, after the work that is queued before it. In a graph
   that time has not come. */
static pj_fetched fetch(void *to, const void *from, size_t size, const pj_fold *fold,
                        void *const *arguments, void *data) {
    const launch *l = data;
    if (is_capturing(l->config->stream)) return PJ_NOT_NOW;
    pj_piece array = {(uintptr_t)from, size};
    pj_extent allocation;
    if (!pj_find_allocation(array.address, &allocation) || array.address + size > allocation.high)
        return PJ_UNREADABLE;
    if (may_be_written(allocation.low, allocation.high - allocation.low, fold, arguments))
        return PJ_NOT_NOW;
    return pj_predict_array(l->placement, to, array, l->config->stream, l->may_wait);
}

static bool is_possible(const pj_placement *placement, const pj_launch_config *config) {
    pj_dim3 grid = config->grid, block = config->block;
    uint64_t plane = (uint64_t)block.x * block.y, most = placement->max_threads;
    return grid.x - 1 < INT32_MAX && grid.y - 1 < TALLEST_GRID && grid.z - 1 < TALLEST_GRID &&
           block.z - 1 < DEEPEST_BLOCK && plane - 1 < most && plane * block.z <= most;
}

/* CUDA would run a handle in the stream's context, where nothing has been prepared for it. */
static bool is_own_stream(const pj_placement *placement, void *stream) {
    void *context;
    return placement->takes_any_stream || stream == PJ_NODE_STREAM || stream == PJ_LEGACY_STREAM ||
           stream == PJ_PER_THREAD_STREAM ||
           (pj_driver.cuStreamGetCtx(stream, &context) == 0 && context == placement->context);
}

static bool read_key(pj_key *key, const pj_key_policy *policy, launch *l) {
    const pj_site *site = &l->placement->site;
    const bool *reads = site->code.reads_grid, *omits = policy->omitted + site->code.fold_count;
    pj_dim3 grid = l->config->grid, block = omits[0] ? (pj_dim3){0} : l->config->block;
    pj_sizes sizes = {{block.x, block.y, block.z}, {grid.x, grid.y, grid.z}};
    for (int axis = 0; axis < 3; axis++)
        if (!(reads[axis] || policy->needs_grid) || omits[1 + axis]) sizes.grid[axis] = 0;
    bool has_size_class = policy->is_tuned && !(omits[1] || omits[2] || omits[3]);
    uint64_t size_class = has_size_class ? pj_size_class((float)grid.x * grid.y * grid.z) : 0;
    l->may_wait = !policy->is_tuned || pj_this->gate.backoff.is_patient;
    return pj_key_read(key, &site->code, policy->omitted, l->arguments, fetch, l) &&
           pj_key_append_words(key, &sizes, sizeof sizes) &&
           pj_key_append_words(key, &size_class, sizeof size_class) && pj_key_end(key, policy);
}

/* What the slow paths may ask of it. */
typedef struct {
    pj_gpu_launch face;
    const launch *l;
    pj_program_stage stage;
} offered;

static bool serves(pj_gpu_launch *face, pj_variant *variant) {
    const launch *l = ((offered *)face)->l;
    pj_launch_config own = *l->config;
    return pj_serves(l->placement, (pj_kernel_variant *)variant, l->config, l->arguments, &own);
}

static pj_stage *stage(pj_gpu_launch *face, const pj_behaviour *behaviour) {
    offered *o = (offered *)face;
    bool is_set =
        pj_stage_set(&o->stage, o->l->placement, o->l->config, o->l->arguments, behaviour);
    return is_set ? &o->stage.stage : NULL;
}

static pj_step read_tables(pj_gpu_launch *face, pj_table_reading *reading,
                           const pj_behaviour *behaviour, pj_table_trust trust) {
    const launch *l = ((offered *)face)->l;
    if (is_capturing(face->stream)) return PJ_STEP_LATER;
    return pj_read_tables(l->placement, reading, behaviour, l->arguments, face->stream, trust);
}

static pj_loader offer(offered *o, const launch *l) {
    pj_dim3 grid = l->config->grid;
    o->l = l;
    o->face = (pj_gpu_launch){{grid.x, grid.y, grid.z},
                              l->placement->multiprocessors,
                              l->config->stream,
                              pj_cuda_is_hip(),
                              serves,
                              stage,
                              read_tables};
    return pj_placement_loader(l->placement, &o->face);
}

/* `found` is an autotuner that is not at rest, or null. Returns what the site has for the key. */
__attribute__((noinline)) static void *ask(const pj_key_policy *policy, const pj_key *key,
                                           void *found, launch *l) {
    pj_site *site = &l->placement->site;
    offered o;
    pj_loader loader = offer(&o, l);
    if (!policy->is_tuned) return l->pick.code = pj_site_add(site, policy, key, &loader, &l->event);
    if (found || (found = pj_tuned_key_add(site, policy, key, &loader)))
        pj_tuned_key_pick(found, site, key, &loader, !is_capturing(l->config->stream), &l->pick,
                          &l->event);
    return found;
}

__attribute__((noinline)) static void stand_in(pj_tuned_key *tuned, const pj_key *key, launch *l) {
    offered o;
    pj_loader loader = offer(&o, l);
    l->pick.code = NULL;
    if (tuned) pj_tuned_key_stand_in(tuned, &l->placement->site, key, &loader, &l->pick, &l->event);
}

/* The code is right all the same, so this launch may still run it. */
__attribute__((noinline, cold)) static void note_stale(pj_kernel_variant *variant,
                                                       pj_autotuner *tuner, launch *l) {
    *variant->stale = 0;
    pj_forget_arrays(l->placement);
    if (tuner && variant->variant.behaviour->table_count) pj_autotuner_drop_tables(tuner);
}

/* Returns the key's autotuner, if it has one. Without `may_add`, a key that is new picks nothing.
 */
static pj_autotuner *pick_under(const pj_key_policy *policy, bool may_add, launch *l) {
    pj_site *site = &l->placement->site;
    pj_key key;
    bool is_read = read_key(&key, policy, l);
    void *found = is_read ? pj_site_find(site, &key) : NULL;
    if (found && !policy->is_tuned) l->pick.code = found;
    else if (found ? !pj_autotuner_at_rest(found, &l->pick.code) : is_read && may_add)
        found = ask(policy, &key, found, l);
    pj_autotuner *tuner = policy->is_tuned ? found : NULL;
    pj_kernel_variant *variant = l->pick.code;
    /* An autotuner gives only loaded code. Any other key keeps its variant while the load waits. */
    if (variant && variant->variant.is_pending) pj_placement_retry(l->placement, variant);
    bool is_generic =
        is_read && !(variant && (variant->variant.code || variant->variant.is_pending));
    l->fallback = is_generic ? pj_why_generic(site, policy, &key, found) : PJ_FALLBACK;
    if (variant && !is_generic) {
        bool is_stale = variant->stale && *variant->stale;
        if (is_stale) note_stale(variant, tuner, l);
        if (is_stale && !tuner) /* its key will have the new contents */
            return pj_key_release(&key), l->pick.code = NULL, pick_under(policy, may_add, l);
        if (variant->variant.is_pending ||
            !pj_meets_conditions(l->placement, variant, l->config, l->arguments))
            stand_in((pj_tuned_key *)tuner, &key, l);
    }
    pj_key_release(&key);
    return tuner;
}

/* Tables are read only until folding them has lost, for these scalars and this shape. */
static void pick_for(launch *l, bool is_captured) {
    const pj_key_policy *policy = pj_observed_policy(&l->placement->site, l->arguments);
    if (is_captured && policy) policy = policy->for_graphs ?: policy;
    const pj_key_policy *plain = policy ? policy->without_tables : NULL;
    if (!policy || (plain && pick_under(plain, false, l))) return;
    pj_autotuner *tuner = pick_under(policy, true, l);
    if (plain && tuner && !l->pick.timer && pj_autotuner_is_lost(tuner)) pick_under(plain, true, l);
}

pj_launch_kind pj_launch_kind_of(const pj_launch_config *config) {
    if (pj_is_set(config, PJ_LAUNCH_DEVICE_UPDATABLE)) return PJ_UPDATABLE_LAUNCH;
    return pj_is_set(config, PJ_LAUNCH_COOPERATIVE) ? PJ_COOPERATIVE_LAUNCH : PJ_PLAIN_LAUNCH;
}

pj_choice pj_launch_choose(pj_kernel *kernel, const pj_launch_config *config, pj_launch_kind kind,
                           void **arguments, pj_launch_config *special) {
    const pj_choice fallback = {.event = PJ_FALLBACK};
    if (!kernel->counters && !first_launch(kernel)) return fallback;
    if (!pj_this->specializing &&
        !(pj_this->links && pj_is_open(pj_item_of(kernel->unit, kernel->first))))
        return (pj_choice){.event = PJ_OTHER_LAUNCH};
    if (kind == PJ_UPDATABLE_LAUNCH) return fallback; /* device code may change its arguments */
    pj_placement *placement = pj_placement_of(kernel);
    if (!placement || !placement->is_usable || !is_possible(placement, config) ||
        (!arguments && placement->site.code.fold_count) ||
        !is_own_stream(placement, config->stream))
        return fallback;
    /* A captured node may be edited, so it gets the generic kernel: see graphs.h. Open code has
       none, and gets a build that folds nothing. */
    void *stream = config->stream;
    bool is_captured =
        stream != PJ_NODE_STREAM && stream != PJ_LEGACY_STREAM && is_capturing(stream);
    if (is_captured && !pj_is_open(placement->site.code.item))
        return (pj_choice){.event = PJ_FALLBACK, .is_counted_later = pj_this->gate.captures > 0};
    launch l = {placement, config, arguments, .event = PJ_MEMORY_HIT, .fallback = PJ_FALLBACK};
    pick_for(&l, is_captured);
    pj_kernel_variant *variant = l.pick.code;
    pj_choice choice = {.event = l.fallback};
    if (variant && pj_fits(placement, variant, kind == PJ_COOPERATIVE_LAUNCH, special))
        choice = (pj_choice){.handle = variant->variant.code,
                             .function = variant->function,
                             .overlaps = variant->variant.geometry.overlaps &&
                                         kind == PJ_PLAIN_LAUNCH && !config->attribute_count,
                             .event = l.event,
                             .counters = variant->variant.counters};
    else if (variant) pj_report_quietly(&l.pick, INFINITY);
    if (l.pick.timer && (choice.sample = pj_pick_sample(&l.pick)))
        pj_cuda_sample_start(choice.sample, config->stream);
    return choice;
}

void pj_launch_finish(pj_kernel *kernel, pj_counters *counters, pj_event event, int refusal) {
    if (!counters && !(counters = kernel->counters)) return;
    pj_count(counters, event, 1);
    if (refusal) {
        pj_caller caller = pj_enter();
        pj_error error;
        pj_fail(&error, "%s refused to launch a specialization, with error %d",
                pj_cuda_is_hip() ? "HIP" : "CUDA", refusal);
        pj_report_failure(counters->name, error.text);
        pj_leave(caller);
    }
}
