#include "workspace.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { LOTS = 64, LOT_BYTES = PJ_MAILBOX_BYTES / LOTS, FLAGS = LOT_BYTES / sizeof(uint32_t) };

/* The driver API's constants. */
enum { HOST_PORTABLE = 1, HOST_MAPPED = 2, ALLOCATION_PINNED = 1, LOCATION_DEVICE = 1 };

/* CUmemPoolProps */
typedef struct {
    int type, handle_types, location_type, location;
    uint64_t rest[9];
} pool_properties;

pj_workspace_functions pj_memory;

static bool has_functions;

static void find_functions(void) {
    pj_error ignored;
    if (pj_cuda_is_hip()) return;
#define RESOLVE(name, ...)                                                                         \
    if (!(pj_memory.name = pj_cuda_function(#name, &ignored))) return;
    PJ_WORKSPACE_FUNCTIONS(RESOLVE)
    has_functions = true;
}

static bool is_possible(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    return pthread_once(&once, find_functions), has_functions;
}

bool pj_workspace_is_open(const pj_workspace *w) { return w->mailbox && is_possible(); }

/* A pool of our own leaves the program's settings of the default one alone. Without one, nothing
   is run on copies. */
bool pj_workspace_open(pj_workspace *w, const void *comparer) {
    void *memory, *module, *function;
    if (!is_possible()) return false;
    if (!w->mailbox) {
        pool_properties own = {ALLOCATION_PINNED, .location_type = LOCATION_DEVICE};
        if (pj_memory.cuMemHostAlloc(&memory, PJ_MAILBOX_BYTES, HOST_PORTABLE | HOST_MAPPED))
            return false;
        if (pj_memory.cuCtxGetDevice(&own.location) || pj_memory.cuMemPoolCreate(&w->pool, &own))
            w->pool = NULL;
        w->taken = 1; /* for the flags */
        w->mailbox = memset(memory, 0, PJ_MAILBOX_BYTES);
    }
    if (comparer && !w->comparer && !pj_memory.cuModuleLoadData(&module, comparer) &&
        !pj_memory.cuModuleGetFunction(&function, module, "pj_compare"))
        w->comparer = function;
    return true;
}

/* Only a synchronization tells the pool that its memory is free. */
bool pj_workspace_empty_pool(pj_workspace *w) {
    if (!w->has_lent || !is_possible()) return false;
    int mode = pj_cuda_relax_capture();
    pj_progress progress = pj_await_context(&(pj_backoff){.is_patient = true});
    if (progress != PJ_BUSY) w->has_lent = false;
    if (progress == PJ_DONE) pj_memory.cuCtxSynchronize();
    pj_memory.cuMemPoolTrimTo(w->pool, 0);
    pj_cuda_restore_capture(mode);
    return progress != PJ_BUSY;
}

static uint64_t lots_for(size_t size) { return (1ull << (size + LOT_BYTES - 1) / LOT_BYTES) - 1; }

void *pj_mailbox_take(pj_workspace *w, size_t size) {
    if (!size || size > PJ_MAILBOX_BYTES / 2 || !pj_workspace_is_open(w)) return NULL;
    uint64_t lots = lots_for(size);
    for (int first = 1; first <= __builtin_clzll(lots); first++)
        for (uint64_t taken = w->taken; !(taken & lots << first);)
            if (atomic_compare_exchange_weak(&w->taken, &taken, taken | lots << first))
                return w->mailbox + first * LOT_BYTES;
    return NULL;
}

void pj_mailbox_return(pj_workspace *w, const void *taken, size_t size) {
    w->taken &= ~(lots_for(size) << ((const uint8_t *)taken - w->mailbox) / LOT_BYTES);
}

volatile uint32_t *pj_mailbox_flag(pj_workspace *w) {
    return pj_workspace_is_open(w) ? (uint32_t *)w->mailbox + w->flags++ % FLAGS : NULL;
}

bool pj_readback_start(pj_readback *r, pj_workspace *w, const pj_piece *pieces, size_t count,
                       void *stream) {
    *r = (pj_readback){0};
    for (size_t i = 0; i < count; i++) r->size += pieces[i].size;
    if (!(r->data = pj_mailbox_take(w, r->size))) return false;
    bool is_queued = true;
    pj_cuda_sample_start(&r->end, stream);
    int mode = pj_cuda_relax_capture();
    for (uintptr_t to = (uintptr_t)r->data; count; to += pieces++->size, count--)
        is_queued &=
            !pieces->size || !pj_memory.cuMemcpyAsync(to, pieces->address, pieces->size, stream);
    pj_cuda_restore_capture(mode);
    pj_cuda_sample_stop(&r->end, stream, is_queued);
    return true;
}

pj_progress pj_readback_poll(void *readback) {
    double seconds;
    if (!pj_cuda_sample_read(&((pj_readback *)readback)->end, &seconds)) return PJ_BUSY;
    return seconds >= 0 ? PJ_DONE : PJ_UNKNOWN;
}

void pj_readback_end(pj_readback *r, pj_workspace *w) {
    pj_mailbox_return(w, r->data, r->size);
    r->data = NULL;
}
