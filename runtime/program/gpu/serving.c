#include "serving.h"

#include "../../devices/hip.h"
#include "footprints.h"

bool pj_is_set(const pj_launch_config *config, int id) {
    for (unsigned i = 0; config->attributes && i < config->attribute_count; i++)
        if (config->attributes[i].id == id && config->attributes[i].value[0]) return true;
    return false;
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
           (variant->max_shared >= 0 && pj_is_set(config, PJ_LAUNCH_SHARED_MODE));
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
    bool is_hip_stub = pj_driver.launch && !q->placement->kernel->find;
    return pj_blocks_that_fit(&q->variant->generic_occupancy, is_hip_stub ? pj_hip_occupancy : ask,
                              q->placement->generic, q->threads, q->shared_bytes, PJ_MOST_RESIDENT);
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
                    variant->has_clusters || pj_is_set(config, PJ_LAUNCH_CLUSTER) ||
                        pj_is_set(config, PJ_LAUNCH_CARVEOUT)};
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

/* Clusters and cooperative groups are made of the blocks that were asked for. */
bool pj_meets_conditions(const pj_placement *placement, const pj_kernel_variant *variant,
                         const pj_launch_config *config, void *const *arguments) {
    const pj_geometry *own = &variant->variant.geometry;
    const pj_behaviour *behaviour = variant->variant.behaviour;
    if (own->only_for[0] &&
        (!pj_geometry_serves(own, config->grid.x, config->grid.y, config->grid.z) ||
         variant->has_clusters || pj_is_set(config, PJ_LAUNCH_CLUSTER) ||
         pj_is_set(config, PJ_LAUNCH_COOPERATIVE)))
        return false;
    return !behaviour->needs_apart || pj_footprints_hold(placement, behaviour, config, arguments);
}

bool pj_fits(const pj_placement *placement, pj_kernel_variant *variant, bool is_cooperative,
             pj_launch_config *own) {
    take_geometry(own, &variant->variant.geometry);
    return can_serve(placement, variant, own, is_cooperative);
}

bool pj_serves(const pj_placement *placement, pj_kernel_variant *variant,
               const pj_launch_config *config, void *const *arguments, pj_launch_config *own) {
    return pj_meets_conditions(placement, variant, config, arguments) &&
           pj_fits(placement, variant, pj_is_set(config, PJ_LAUNCH_COOPERATIVE), own);
}

int pj_launch_directly(void *function, const pj_launch_config *config, void **arguments) {
    pj_dim3 grid = config->grid, block = config->block;
    pj_shape shape = {{grid.x, grid.y, grid.z},
                      {block.x, block.y, block.z},
                      .shared_bytes = config->shared_bytes};
    return pj_cuda_launch_with(function, &shape, config->stream, arguments, NULL,
                               config->attributes, config->attribute_count);
}
