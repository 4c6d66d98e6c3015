#include "launch.h"

#include "../cuda.h"
#include "messages.h"
#include "placement.h"
#include "process.h"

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

/* An array is read as the kernel will find it, after the work that is queued before it. In a graph
   that time has not come. */
static pj_fetched fetch(void *to, const void *from, size_t size, void *stream) {
    int capturing = 0, mode = PJ_CAPTURE_RELAXED;
    if (pj_driver.cuStreamIsCapturing(stream, &capturing) != 0 || capturing) return PJ_NOT_NOW;
    uintptr_t address = (uintptr_t)from, start = 0;
    size_t room = 0;
    if (pj_driver.cuPointerGetAttribute(&start, PJ_POINTER_RANGE_START, address) != 0 ||
        pj_driver.cuPointerGetAttribute(&room, PJ_POINTER_RANGE_SIZE, address) != 0 ||
        address - start + size > room)
        return PJ_UNREADABLE;
    pj_driver.cuThreadExchangeStreamCaptureMode(&mode);
    /* The first wait is for pinned host memory, whose copy need not take its turn in the stream. */
    bool copied = pj_driver.cuStreamSynchronize(stream) == 0 &&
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
    return stream == PJ_LEGACY_STREAM || stream == PJ_PER_THREAD_STREAM ||
           (pj_driver.cuStreamGetCtx(stream, &context) == 0 && context == placement->context);
}

static pj_kernel_variant *variant_for(pj_placement *placement, const pj_launch_config *config,
                                      void **arguments, pj_event *event) {
    pj_site *site = &placement->site;
    const bool *reads = site->code.reads_grid;
    pj_dim3 grid = config->grid, block = config->block;
    pj_sizes sizes = {{block.x, block.y, block.z},
                      {reads[0] ? grid.x : 0, reads[1] ? grid.y : 0, reads[2] ? grid.z : 0}};
    pj_key key;
    pj_variant *variant = NULL;
    if (pj_key_read(&key, &site->code, arguments, fetch, config->stream) &&
        pj_key_append(&key, &sizes, sizeof sizes) && !(variant = pj_site_find(site, &key))) {
        pj_loader loader = pj_placement_loader(placement);
        variant = pj_site_add(site, &key, &loader, event);
    }
    pj_key_release(&key);
    return variant && variant->code ? (pj_kernel_variant *)variant : NULL;
}

/* The limit is also looked at again when it is passed, since the driver's API can raise it too. */
static bool has_attributes(const pj_placement *placement, pj_kernel_variant *variant,
                           size_t shared_bytes) {
    if (shared_bytes > INT32_MAX) return false;
    if (variant->attribute_changes != placement->kernel->attribute_changes ||
        (int)shared_bytes > variant->max_shared)
        pj_placement_copy_attributes(placement, variant);
    return (int)shared_bytes <= variant->max_shared;
}

static int blocks_per_multiprocessor(void *function, const pj_launch_config *config) {
    int blocks, threads = config->block.x * config->block.y * config->block.z;
    int result = pj_driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, threads,
                                                                       config->shared_bytes);
    return result == 0 ? blocks : 0;
}

/* A cooperative grid was sized for the generic kernel, which may need fewer registers, or more. */
static bool fits_at_once(const pj_placement *placement, pj_kernel_variant *variant,
                         const pj_launch_config *config) {
    uint64_t known = variant->resident;
    if (!known || known >> 32 != config->shared_bytes) {
        int generic = blocks_per_multiprocessor(placement->generic, config);
        int special = blocks_per_multiprocessor(variant->function, config);
        uint32_t blocks = (generic < special ? generic : special) * placement->multiprocessors;
        variant->resident = known = (uint64_t)config->shared_bytes << 32 | blocks;
    }
    return (uint64_t)config->grid.x * config->grid.y * config->grid.z <= (uint32_t)known;
}

pj_choice pj_launch_choose(pj_kernel *kernel, const pj_launch_config *config, pj_launch_kind kind,
                           void **arguments) {
    const pj_choice fallback = {NULL, PJ_FALLBACK};
    if (!kernel->counters && !first_launch(kernel)) return fallback;
    if (!pj_this->specializing) return (pj_choice){NULL, PJ_OTHER_LAUNCH};
    if (kind == PJ_UPDATABLE_LAUNCH) return fallback; /* device code may change its arguments */
    pj_placement *placement = pj_placement_of(kernel);
    if (!placement || !placement->is_usable || !is_possible(placement, config) ||
        (!arguments && placement->site.code.fold_count) ||
        !is_own_stream(placement, config->stream))
        return fallback;
    pj_event event = PJ_MEMORY_HIT;
    pj_kernel_variant *variant = variant_for(placement, config, arguments, &event);
    if (!variant || !has_attributes(placement, variant, config->shared_bytes) ||
        (kind == PJ_COOPERATIVE_LAUNCH && !fits_at_once(placement, variant, config)))
        return fallback;
    return (pj_choice){variant->variant.code, event};
}

void pj_launch_finish(pj_kernel *kernel, pj_event event, int refusal) {
    pj_counters *counters = kernel->counters;
    if (!counters) return;
    pj_count(counters, event, 1);
    if (refusal) {
        pj_caller caller = pj_enter();
        pj_error error;
        pj_fail(&error, "CUDA refused to launch a specialization, with error %d", refusal);
        pj_report_failure(counters->name, error.text);
        pj_leave(caller);
    }
}

static const pj_kernel *original_of(const void *specialization) {
    return pj_table_peek(&pj_this->originals, &specialization, sizeof specialization);
}

bool pj_launch_describe_node(void *node, pj_node *description) {
    pj_driver_node found = {0};
    pj_error ignored;
    if (!node || !description || !pj_this || !pj_this->originals.latest ||
        !pj_driver_open(&ignored) || pj_driver.cuGraphKernelNodeGetParams_v2(node, &found) != 0)
        return false;
    const pj_kernel *kernel = original_of(found.node.function ?: found.kernel);
    if (!kernel) return false;
    *description = found.node;
    description->function = kernel->stub;
    return true;
}
