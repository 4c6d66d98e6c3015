/* The parts of CUDA's two APIs that the launch path uses, declared here so that building needs no
   toolkit. A test compares them with its headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "../../devices/cuda.h"

typedef struct {
    unsigned x, y, z;
} pj_dim3;

/* cudaLaunchConfig_t */
typedef struct {
    pj_dim3 grid, block;
    size_t shared_bytes;
    void *stream;
    pj_launch_attribute *attributes;
    unsigned attribute_count;
} pj_launch_config;

/* cudaKernelNodeParams. The driver's CUDA_KERNEL_NODE_PARAMS_v2 starts the same way. */
typedef struct {
    const void *function;
    pj_dim3 grid, block;
    unsigned shared_bytes;
    void **arguments, **extra;
} pj_node;

typedef struct {
    pj_node node;
    const void *kernel, *context;
} pj_driver_node;

/* CUgraphExecUpdateResultInfo */
typedef struct {
    int result;
    void *node, *earlier_node;
} pj_update_result;

enum {
    PJ_LAUNCH_COOPERATIVE = 2,
    PJ_LAUNCH_CLUSTER = 4,
    PJ_LAUNCH_DEVICE_UPDATABLE = 13,
    PJ_LAUNCH_CARVEOUT = 14,
    PJ_FUNCTION_MAX_THREADS = 0,
    PJ_FUNCTION_VIRTUAL_ARCHITECTURE = 5,
    PJ_FUNCTION_REAL_ARCHITECTURE = 6,
    PJ_FUNCTION_MAX_DYNAMIC_SHARED = 8,
    PJ_FUNCTION_CARVEOUT = 9,
    PJ_FUNCTION_CLUSTER_WIDTH = 11,
    PJ_FUNCTION_CLUSTER_HEIGHT = 12,
    PJ_FUNCTION_CLUSTER_DEPTH = 13,
    PJ_FUNCTION_LARGE_CLUSTERS = 14,
    PJ_FUNCTION_CLUSTER_POLICY = 15,
    PJ_POINTER_RANGE_START = 11,
    PJ_POINTER_RANGE_SIZE = 12,
    PJ_STREAM_NON_BLOCKING = 1,
    PJ_ERROR_OUT_OF_MEMORY = 2,
    PJ_ERROR_CAPTURE_INVALIDATED = 901,
    PJ_ERROR_CAPTURE_UNJOINED = 904,
};

/* These came after CUDA 13.0. */
enum { PJ_FUNCTION_SHARED_MODE = 17, PJ_LAUNCH_SHARED_MODE = 18 };

#define PJ_PER_THREAD_STREAM ((void *)2)

/* Our own work goes through the driver, which leaves the runtime's last error alone. */
#define PJ_DRIVER_FUNCTIONS(X)                                                                     \
    X(cuCtxGetDevice, int *)                                                                       \
    X(cuCtxGetId, void *, unsigned long long *)                                                    \
    X(cuCtxGetCurrent, void **)                                                                    \
    X(cuFuncGetAttribute, int *, int, void *)                                                      \
    X(cuFuncGetParamInfo, void *, size_t, size_t *, size_t *)                                      \
    X(cuGraphClone, void **, void *)                                                               \
    X(cuGraphDestroy, void *)                                                                      \
    X(cuGraphExecKernelNodeSetParams_v2, void *, void *, const pj_driver_node *)                   \
    X(cuGraphExecUpdate_v2, void *, void *, pj_update_result *)                                    \
    X(cuGraphGetNodes, void *, void **, size_t *)                                                  \
    X(cuGraphKernelNodeGetAttribute, void *, int, void *)                                          \
    X(cuGraphKernelNodeSetParams_v2, void *, const pj_driver_node *)                               \
    X(cuGraphKernelNodeGetParams_v2, void *, pj_driver_node *)                                     \
    X(cuKernelGetFunction, void **, const void *)                                                  \
    X(cuKernelSetAttribute, int, int, const void *, int)                                           \
    X(cuKernelSetCacheConfig, const void *, int, int)                                              \
    X(cuLibraryGetGlobal, uintptr_t *, size_t *, void *, const char *)                             \
    X(cuLibraryGetKernel, const void **, void *, const char *)                                     \
    X(cuLibraryLoadData, void **, const void *, void *, void **, unsigned, void *, void **,        \
      unsigned)                                                                                    \
    X(cuMemcpyAsync, uintptr_t, uintptr_t, size_t, void *)                                         \
    X(cuMemcpyHtoDAsync_v2, uintptr_t, const void *, size_t, void *)                               \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, void *, int, size_t)                     \
    X(cuPointerGetAttribute, void *, int, uintptr_t)                                               \
    X(cuStreamCreate, void **, unsigned)                                                           \
    X(cuStreamDestroy_v2, void *)                                                                  \
    X(cuStreamGetCtx, void *, void **)                                                             \
    X(cuStreamIsCapturing, void *, int *)                                                          \
    X(cuStreamSynchronize, void *)

#ifndef CUDART_VERSION
/* The program's own CUDA runtime. */
#pragma GCC visibility push(default)
int cudaGetFuncBySymbol(void **function, const void *stub);
int cudaGetSymbolAddress(void **address, const void *shadow);
int cudaGetLastError(void);
int cudaPeekAtLastError(void);
#pragma GCC visibility pop
#endif
