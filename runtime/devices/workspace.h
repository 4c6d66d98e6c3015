/* What the runtime keeps in one context for its own work beside a program's launches. It points to
   no code of the host's, so any copy of the library can use it. All zeros is a new one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "cuda.h"

typedef struct {
    uint8_t *_Atomic mailbox; /* pinned memory, through which the GPU answers with no wait */
    _Atomic uint64_t taken;   /* a bit for each lot of it */
    _Atomic unsigned flags;
    void *pool;
    _Atomic bool has_lent;  /* the pool may hold memory */
    void *_Atomic comparer; /* the CUfunction of compiler/backends/nvptx/comparer.py */
} pj_workspace;

/* A driver may lack these, and then no workspace opens. */
#define PJ_WORKSPACE_FUNCTIONS(X)                                                                  \
    X(cuCtxGetDevice, int *)                                                                       \
    X(cuCtxSynchronize, void)                                                                      \
    X(cuMemAllocFromPoolAsync, uintptr_t *, size_t, void *, void *)                                \
    X(cuMemFreeAsync, uintptr_t, void *)                                                           \
    X(cuMemGetInfo_v2, size_t *, size_t *)                                                         \
    X(cuMemHostAlloc, void **, size_t, unsigned)                                                   \
    X(cuMemPoolCreate, void **, const void *)                                                      \
    X(cuMemPoolTrimTo, void *, size_t)                                                             \
    X(cuMemcpyAsync, uintptr_t, uintptr_t, size_t, void *)                                         \
    X(cuMemsetD8Async, uintptr_t, unsigned char, size_t, void *)                                   \
    X(cuModuleGetFunction, void **, void *, const char *)                                          \
    X(cuModuleLoadData, void **, const void *)

typedef struct {
#define PJ_DECLARE(name, ...) int (*name)(__VA_ARGS__);
    PJ_WORKSPACE_FUNCTIONS(PJ_DECLARE)
#undef PJ_DECLARE
} pj_workspace_functions;

extern __attribute__((visibility("hidden"))) pj_workspace_functions pj_memory;

enum { PJ_MAILBOX_BYTES = 512 << 10 };

/* In the current context. `comparer` is a cubin, or null. It may wait for the GPU as a load does,
   so the caller has found that idle, and lets one thread in at a time. */
bool pj_workspace_open(pj_workspace *workspace, const void *comparer);

/* Whether this copy of the library can use it. */
bool pj_workspace_is_open(const pj_workspace *workspace);

/* Gives the pool's memory back to the GPU, once the work that uses it has ended. False if it had
   none, or if that work did not end in time. */
bool pj_workspace_empty_pool(pj_workspace *workspace);

/* Null if the mailbox has no room now. */
void *pj_mailbox_take(pj_workspace *workspace, size_t size);
void pj_mailbox_return(pj_workspace *workspace, const void *taken, size_t size);

/* A word that a kernel may set at any later time. After many, they are shared. */
volatile uint32_t *pj_mailbox_flag(pj_workspace *workspace);

/* A copy of some of a GPU's memory, as a stream's next kernel will find it. */
typedef struct {
    uintptr_t address;
    size_t size;
} pj_piece;

typedef struct {
    uint8_t *data; /* the pieces, one after another; null unless it has started */
    size_t size;
    pj_cuda_sample end;
} pj_readback;

bool pj_readback_start(pj_readback *readback, pj_workspace *workspace, const pj_piece *pieces,
                       size_t count, void *stream);

/* A poll for pj_poll. After anything but PJ_BUSY, the readback has to be ended. */
pj_progress pj_readback_poll(void *readback);
void pj_readback_end(pj_readback *readback, pj_workspace *workspace);
