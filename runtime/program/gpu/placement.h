/* A kernel in one CUDA context: the code that matches the generic kernel there, and its loaded
   specializations. Nothing is ever unloaded, since a graph may refer to it. */
#pragma once

#include "../../devices/cuda.h"
#include "cuda_api.h"
#include "kernels.h"
#include "../sites/site.h"

typedef struct {
#define PJ_DECLARE(name, ...) int (*name)(__VA_ARGS__);
    PJ_DRIVER_FUNCTIONS(PJ_DECLARE)
#undef PJ_DECLARE
    int (*launch)(const void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                  unsigned, void *, void **, void **); /* only for HIP */
} pj_driver_functions;

extern __attribute__((visibility("hidden"))) pj_driver_functions pj_driver;

/* A program that uses HIP has no CUDA runtime. */
#pragma weak cudaGetFuncBySymbol
#pragma weak cudaGetLastError
#pragma weak cudaGetSymbolAddress
#pragma weak cudaPeekAtLastError

bool pj_driver_open(pj_error *error);

typedef struct {
    pj_site site;
    bool is_usable;
    bool takes_any_stream; /* a specialization needs nothing that another context would lack */
    pj_kernel *kernel;
    void *context, *generic; /* the generic kernel's CUfunction; for HIP, its stub */
    void **imports;          /* device addresses */
    int device, multiprocessors, max_threads;
    char target[PJ_TARGET_BYTES], model[PJ_MODEL_BYTES];
    pj_workspace *workspace;
    pj_backoff reads;                  /* of arrays that are waited for */
    struct pj_prediction *predictions; /* of arrays; under the lock */
} pj_placement;

/* Until it is loaded it has no code. */
typedef struct {
    pj_variant variant;
    pj_bytes binary;
    volatile uint32_t *stale; /* its kernel sets this if what it folds has changed; or null */
    void *function;
    int max_threads;
    _Atomic unsigned attribute_changes; /* the kernel's count when they were last copied */
    _Atomic int max_shared;             /* dynamic; negative if they could not be copied */
    _Atomic bool has_clusters;
    pj_occupancy occupancy, generic_occupancy;
} pj_kernel_variant;

/* In this thread's context. Null if CUDA is in no state to launch it. */
pj_placement *pj_placement_of(pj_kernel *kernel);

pj_loader pj_placement_loader(const pj_placement *placement, pj_gpu_launch *launch);

/* False if that cannot be done now. */
bool pj_placement_open_workspace(const pj_placement *placement);

/* Frees what launches on copies still hold in this thread's context. False if there is nothing. */
bool pj_return_copies(void);

/* Loads a pending variant if that is safe now. */
void pj_placement_retry(const pj_placement *placement, pj_kernel_variant *variant);

/* Gives the variant what the program has set on the generic kernel. */
void pj_placement_copy_attributes(const pj_placement *placement, pj_kernel_variant *variant);
