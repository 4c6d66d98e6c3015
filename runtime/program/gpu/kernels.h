/* The annotated kernels of the process, by whatever a launch names them with. */
#pragma once

#include "../../engine/stats/counters.h"
#include "../../support/msgpack.h"
#include "../../support/table.h"
#include "../program.h"

typedef struct pj_kernel {
    const void *stub;
    const proteus_unit_v1 *unit; /* its functions with this stub are the architectures */
    size_t first;                /* of those */
    _Atomic bool is_withdrawn, is_ambiguous;
    pj_counters *_Atomic counters; /* null until its first launch */
    pj_table placements;           /* by context */
    _Atomic unsigned attribute_changes;
    _Atomic int cache_preference; /* -1 until the program sets one */
    struct pj_kernel *next;       /* that this copy of the library registered */
    /* Only for a kernel of runtime/run or of a module, which is never unloaded. It asks the driver
       for one of the unit's imports, or given null for the kernel's own function. */
    bool (*find)(const struct pj_kernel *kernel, const char *variable, void **address);
    const char
        *_Atomic problem; /* why such a kernel cannot be specialized, in place of a warning */
} pj_kernel;

/* Describes the function of a kernel that has `find`, whose imports are the names in the `item` of
   its bundle. False without memory. */
bool pj_import_by_name(proteus_function_v1 *function, const void *stub, pj_bytes item);

/* It takes no lock. Null unless `address` is an annotated kernel's stub or handle. */
pj_kernel *pj_kernel_at(const void *address);

/* Notes that launches may also name the kernel at `stub` by `handle`. */
void pj_kernel_alias(const void *handle, const void *stub);

/* Forgets the kernels of the library that is being unloaded. The caller holds the lock. */
void pj_kernels_withdraw(void);
