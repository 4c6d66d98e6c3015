#include "graphs.h"

#include <stdlib.h>

#include "launch.h"
#include "placement.h"
#include "../process/process.h"

static bool read_attribute(void *node, int id, pj_launch_attribute *attribute) {
    *attribute = (pj_launch_attribute){.id = id};
    return pj_driver.cuGraphKernelNodeGetAttribute(node, id, attribute->value) == 0;
}

/* Sets the node in `runnable`, or in its own graph if that is null. */
static bool specialize_node(void *runnable, void *node) {
    static const int asked[] = {PJ_LAUNCH_COOPERATIVE, PJ_LAUNCH_CLUSTER,
                                PJ_LAUNCH_DEVICE_UPDATABLE};
    pj_driver_node found = {0};
    if (pj_driver.cuGraphKernelNodeGetParams_v2(node, &found) != 0) return false;
    const pj_node *launch = &found.node;
    const pj_placement *placement =
        pj_table_peek(&pj_this->placements, &launch->function, sizeof launch->function);
    if (!placement || placement->kernel->is_withdrawn) return false;
    pj_kernel *kernel = placement->kernel;
    placement = pj_placement_of(kernel);
    if (!placement || placement->generic != launch->function) return false;

    pj_launch_attribute attributes[sizeof asked / sizeof *asked];
    pj_launch_config config = {launch->grid,   launch->block, launch->shared_bytes,
                               PJ_NODE_STREAM, attributes,    0};
    for (size_t i = 0; i < sizeof asked / sizeof *asked; i++)
        config.attribute_count +=
            read_attribute(node, asked[i], &attributes[config.attribute_count]);
    pj_launch_config own = config;
    pj_choice choice =
        pj_launch_choose(kernel, &config, pj_launch_kind_of(&config), launch->arguments, &own);
    found = (pj_driver_node){found.node, NULL, NULL};
    found.node.function = choice.function;
    found.node.grid = own.grid, found.node.block = own.block;
    found.node.shared_bytes = own.shared_bytes;
    bool is_set = choice.handle &&
                  (runnable ? pj_driver.cuGraphExecKernelNodeSetParams_v2(runnable, node, &found)
                            : pj_driver.cuGraphKernelNodeSetParams_v2(node, &found)) == 0;
    if (choice.handle && !is_set) choice = (pj_choice){.event = PJ_FALLBACK};
    pj_launch_finish(kernel, choice.counters, choice.event, 0);
    return is_set;
}

static bool specialize_nodes(void *runnable, void *graph) {
    size_t count = 0;
    void **nodes = NULL;
    bool is_changed = false;
    if (pj_driver.cuGraphGetNodes(graph, NULL, &count) == 0 && count &&
        (nodes = calloc(count, sizeof *nodes)) &&
        pj_driver.cuGraphGetNodes(graph, nodes, &count) == 0)
        for (size_t i = 0; i < count; i++) is_changed |= specialize_node(runnable, nodes[i]);
    free(nodes);
    return is_changed;
}

static bool has_work(void) {
    pj_error ignored;
    return pj_this && pj_this->specializing && pj_this->placements.latest &&
           pj_driver_open(&ignored);
}

void pj_graph_instantiated(void *runnable, void *graph) {
    pj_caller caller = pj_enter();
    if (has_work()) specialize_nodes(runnable, graph);
    pj_leave(caller);
}

/* Only the graph that it was made from names the nodes of `runnable`, and that may be gone. `graph`
   itself is left alone, since the program may hold pointers to its nodes' arguments. */
void pj_graph_updated(void *runnable, void *graph) {
    pj_caller caller = pj_enter();
    void *copy;
    if (has_work() && pj_driver.cuGraphClone(&copy, graph) == 0) {
        pj_update_result result;
        if (specialize_nodes(NULL, copy)) pj_driver.cuGraphExecUpdate_v2(runnable, copy, &result);
        pj_driver.cuGraphDestroy(copy);
    }
    pj_leave(caller);
}
