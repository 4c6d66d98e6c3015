#include "launch.h"

#include <math.h>

#include "../../devices/cuda.h"
#include "../../devices/hip.h"
#include "../process/failures.h"
#include "placement.h"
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

typedef struct {
    void *stream;
    pj_backoff *backoff;
} reader;

/* An array is read as the kernel will find it, after the work that is queued before it. In a graph
   that time has not come. */
static pj_fetched fetch(void *to, const void *from, size_t size, const pj_fold *fold,
                        void *const *arguments, void *data) {
    void *stream = ((reader *)data)->stream;
    int mode = PJ_CAPTURE_RELAXED;
    if (is_capturing(stream)) return PJ_NOT_NOW;
    uintptr_t address = (uintptr_t)from, start = 0;
    size_t room = 0;
    if (pj_driver.cuPointerGetAttribute(&start, PJ_POINTER_RANGE_START, address) != 0 ||
        pj_driver.cuPointerGetAttribute(&room, PJ_POINTER_RANGE_SIZE, address) != 0 ||
        address - start + size > room)
        return PJ_UNREADABLE;
    if (may_be_written(start, room, fold, arguments)) return PJ_NOT_NOW;
    pj_driver.cuThreadExchangeStreamCaptureMode(&mode);
    /* The queued work may be waiting for a later launch, so the wait for it has a limit. */
    bool copied = pj_await_stream(((reader *)data)->backoff, stream) == PJ_DONE &&
                  pj_driver.cuMemcpyAsync((uintptr_t)to, address, size, stream) == 0 &&
                  pj_driver.cuStreamSynchronize(stream) == 0;
    pj_driver.cuThreadExchangeStreamCaptureMode(&mode);
    return copied ? PJ_FETCHED : PJ_NOT_NOW;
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

static bool read_key(pj_key *key, pj_placement *placement, const pj_key_policy *policy,
                     const pj_launch_config *config, void **arguments) {
    const pj_site *site = &placement->site;
    reader source = {config->stream, &placement->reads};
    const bool *reads = site->code.reads_grid, *omits = policy->omitted + site->code.fold_count;
    pj_dim3 grid = config->grid, block = omits[0] ? (pj_dim3){0} : config->block;
    pj_sizes sizes = {{block.x, block.y, block.z}, {grid.x, grid.y, grid.z}};
    for (int axis = 0; axis < 3; axis++)
        if (!reads[axis] || omits[1 + axis]) sizes.grid[axis] = 0;
    return pj_key_read(key, &site->code, policy->omitted, arguments, fetch, &source) &&
           pj_key_append_words(key, &sizes, sizeof sizes) && pj_key_end(key, policy);
}

typedef struct {
    pj_pick pick;             /* its code is a pj_kernel_variant, or null for the generic kernel */
    pj_event event, fallback; /* the latter is counted if the generic kernel runs */
} outcome;

/* Returns the key's autotuner, if it has one. Without `may_add`, a key that is new picks nothing.
 */
static pj_autotuner *pick_under(const pj_key_policy *policy, bool may_add, pj_placement *placement,
                                const pj_launch_config *config, void **arguments, outcome *o) {
    pj_site *site = &placement->site;
    pj_key key;
    bool is_read = read_key(&key, placement, policy, config, arguments);
    void *found = is_read ? pj_site_find(site, &key) : NULL;
    if (is_read && !found && may_add) {
        pj_loader loader = pj_placement_loader(placement);
        if (policy->is_tuned) found = pj_tuned_key_add(site, policy, &key, &loader);
        else found = pj_site_add(site, policy, &key, &loader, &o->event);
    }
    if (!policy->is_tuned) {
        o->pick.code = found;
    } else if (found && !pj_autotuner_at_rest(found, &o->pick.code)) {
        pj_loader loader = pj_placement_loader(placement);
        pj_tuned_key_pick(found, site, &key, &loader, !is_capturing(config->stream), &o->pick,
                          &o->event);
    }
    const pj_variant *variant = o->pick.code;
    bool is_generic = is_read && !(variant && variant->code);
    o->fallback = is_generic ? pj_why_generic(site, policy, &key, found) : PJ_FALLBACK;
    pj_key_release(&key);
    return policy->is_tuned ? found : NULL;
}

/* Tables are read only until folding them has lost, for these scalars and this shape. */
static void pick_for(pj_placement *placement, const pj_launch_config *config, void **arguments,
                     bool is_captured, outcome *o) {
    const pj_key_policy *policy = pj_site_policy(&placement->site);
    if (is_captured && policy) policy = policy->for_graphs ?: policy;
    const pj_key_policy *plain = policy ? policy->without_tables : NULL;
    if (!policy || (plain && pick_under(plain, false, placement, config, arguments, o))) return;
    pj_autotuner *tuner = pick_under(policy, true, placement, config, arguments, o);
    if (plain && tuner && !o->pick.timer && pj_autotuner_is_lost(tuner))
        pick_under(plain, true, placement, config, arguments, o);
}

static bool is_set(const pj_launch_config *config, int id) {
    for (unsigned i = 0; config->attributes && i < config->attribute_count; i++)
        if (config->attributes[i].id == id && config->attributes[i].value[0]) return true;
    return false;
}

pj_launch_kind pj_launch_kind_of(const pj_launch_config *config) {
    if (is_set(config, PJ_LAUNCH_DEVICE_UPDATABLE)) return PJ_UPDATABLE_LAUNCH;
    return is_set(config, PJ_LAUNCH_COOPERATIVE) ? PJ_COOPERATIVE_LAUNCH : PJ_PLAIN_LAUNCH;
}

/* The limit is also looked at again when it is passed, since the driver's API can raise it too. */
static bool has_attributes(const pj_placement *placement, pj_kernel_variant *variant,
                           const pj_launch_config *config) {
    size_t shared_bytes = config->shared_bytes;
    if (shared_bytes > INT32_MAX) return false;
    if (variant->attribute_changes != placement->kernel->attribute_changes ||
        (int)shared_bytes > variant->max_shared)
        pj_placement_copy_attributes(placement, variant);
    return (int)shared_bytes <= variant->max_shared ||
           (variant->max_shared >= 0 && is_set(config, PJ_LAUNCH_SHARED_MODE));
}

typedef struct {
    const pj_placement *placement;
    pj_kernel_variant *variant;
    unsigned threads;
    size_t shared_bytes;
} occupancy_question;

static int blocks_that_fit(void *data, bool of_generic) {
    const occupancy_question *q = data;
    pj_occupancy_query *ask = pj_driver.cuOccupancyMaxActiveBlocksPerMultiprocessor;
    if (!of_generic)
        return pj_blocks_that_fit(&q->variant->occupancy, ask, q->variant->function, q->threads,
                                  q->shared_bytes, 1);
    return pj_blocks_that_fit(&q->variant->generic_occupancy,
                              pj_driver.launch ? pj_hip_occupancy : ask, q->placement->generic,
                              q->threads, q->shared_bytes, PJ_MOST_RESIDENT);
}

/* Open code has no generic kernel to compare with. */
static bool can_serve(const pj_placement *placement, pj_kernel_variant *variant,
                      const pj_launch_config *config, bool is_cooperative) {
    unsigned threads = config->block.x * config->block.y * config->block.z;
    if (!variant->variant.code || threads > (unsigned)variant->max_threads ||
        !has_attributes(placement, variant, config))
        return false;
    if (!variant->variant.may_wait && !is_cooperative) return true;
    pj_grid grid = {(uint64_t)config->grid.x * config->grid.y * config->grid.z, threads,
                    placement->multiprocessors, is_cooperative,
                    variant->has_clusters || is_set(config, PJ_LAUNCH_CLUSTER) ||
                        is_set(config, PJ_LAUNCH_CARVEOUT)};
    occupancy_question question = {placement, variant, threads, config->shared_bytes};
    return pj_stays_resident(grid, blocks_that_fit, &question) ||
           pj_is_open(placement->site.code.item);
}

static pj_dim3 sizes_or(const uint32_t *own, pj_dim3 asked) {
    return (pj_dim3){own[0] ?: asked.x, own[1] ?: asked.y, own[2] ?: asked.z};
}

static void take_geometry(pj_launch_config *config, const pj_geometry *own) {
    config->grid = sizes_or(own->grid, config->grid);
    config->block = sizes_or(own->block, config->block);
    config->shared_bytes += own->extra_shared_bytes;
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
    outcome o = {.event = PJ_MEMORY_HIT, .fallback = PJ_FALLBACK};
    pick_for(placement, config, arguments, is_captured, &o);
    pj_kernel_variant *variant = o.pick.code;
    /* An autotuner gives only loaded code. Any other key keeps its variant while the load waits. */
    if (variant && variant->variant.is_pending) pj_placement_retry(placement, variant);
    if (variant && variant->variant.is_pending) return fallback;
    pj_choice choice = {.event = o.fallback};
    if (variant) take_geometry(special, &variant->variant.geometry);
    if (variant && can_serve(placement, variant, special, kind == PJ_COOPERATIVE_LAUNCH))
        choice = (pj_choice){.handle = variant->variant.code,
                             .function = variant->function,
                             .event = o.event,
                             .counters = variant->variant.counters};
    else if (variant) pj_report_quietly(&o.pick, INFINITY);
    if (o.pick.timer && (choice.sample = pj_pick_sample(&o.pick)))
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
