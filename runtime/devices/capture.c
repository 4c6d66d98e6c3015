#include "capture.h"

#include <pthread.h>

/* CUDA_KERNEL_NODE_PARAMS_v2 */
typedef struct {
    void *function;
    unsigned grid[3], block[3], shared_bytes;
    void **arguments, **extra, *kernel, *context;
} kernel_node;

/* CUlaunchAttributeValue */
typedef struct {
    _Alignas(8) int words[16];
} attribute_value;

enum { NODE_PRIORITY = 8, SET_DEPENDENCIES = 1 };

#define GRAPH_FUNCTIONS(X)                                                                         \
    X(cuGraphAddChildGraphNode, void **, void *, void *const *, size_t, void *)                    \
    X(cuGraphAddKernelNode_v2, void **, void *, void *const *, size_t, const kernel_node *)        \
    X(cuGraphCreate, void **, unsigned)                                                            \
    X(cuGraphDestroy, void *)                                                                      \
    X(cuGraphKernelNodeSetAttribute, void *, int, const attribute_value *)                         \
    X(cuStreamGetCaptureInfo_v3, void *, int *, uint64_t *, void **, void *const **,               \
      const void **, size_t *)                                                                     \
    X(cuStreamGetPriority, void *, int *)                                                          \
    X(cuStreamUpdateCaptureDependencies_v2, void *, void **, const void *, size_t, unsigned)

static struct {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
    GRAPH_FUNCTIONS(DECLARE)
    bool is_complete;
    pj_driver_lookup *lookup; /* it is not used before the first capture */
} driver;

void pj_capture_start(pj_driver_lookup *lookup) { driver.lookup = lookup; }

static void resolve(void) {
    pj_error ignored;
#define RESOLVE(name, ...)                                                                         \
    if (!(driver.name = driver.lookup(#name, &ignored))) return;
    GRAPH_FUNCTIONS(RESOLVE)
    driver.is_complete = true;
}

int pj_capture_as_child(void *function, const pj_shape *shape, bool is_cooperative, void **extra,
                        void *stream) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, resolve);
    if (!driver.is_complete) return -1;
    const int64_t *grid = shape->grid, *block = shape->block;
    kernel_node kernel = {function,
                          {grid[0], grid[1], grid[2]},
                          {block[0], block[1], block[2]},
                          shape->shared_bytes,
                          .extra = extra};
    attribute_value priority = {0};
    void *child, *graph, *node, *const *earlier;
    const void *edges;
    size_t count;
    int status, result = driver.cuGraphCreate(&child, 0);
    if (result) return result;
    result = driver.cuGraphAddKernelNode_v2(&node, child, NULL, 0, &kernel);
    if (!result && is_cooperative)
        result = driver.cuGraphKernelNodeSetAttribute(node, PJ_ATTRIBUTE_COOPERATIVE,
                                                      &(attribute_value){{1}});
    /* A captured kernel has its stream's priority. */
    if (!result && !driver.cuStreamGetPriority(stream, priority.words) && priority.words[0])
        result = driver.cuGraphKernelNodeSetAttribute(node, NODE_PRIORITY, &priority);
    if (!result)
        result = driver.cuStreamGetCaptureInfo_v3(stream, &status, NULL, &graph, &earlier, &edges,
                                                  &count);
    if (!result) result = driver.cuGraphAddChildGraphNode(&node, graph, earlier, count, child);
    if (!result)
        result =
            driver.cuStreamUpdateCaptureDependencies_v2(stream, &node, NULL, 1, SET_DEPENDENCIES);
    driver.cuGraphDestroy(child);
    return result;
}
