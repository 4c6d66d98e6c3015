/* What the code that proteus-cc generates says to the runtime.

   Object files outlive releases, so these layouts and names never change: a new layout gets entry
   points with a new suffix. All of them have hidden visibility, since each executable and shared
   library has its own copy. */
#pragma once

#include <stdint.h>

/* In IR: { ptr, ptr, i64, ptr }. It is writable. */
typedef struct {
    /* A host function's original body, or the address that a kernel's name has in host code. */
    const void *generic;
    /* In the order of NativeCode.imports. For a kernel these are the host's shadows of device
       variables, as cudaGetSymbolAddress takes them, and a null one keeps the kernel generic. */
    const void *const *imports;
    uint64_t import_count;
    void *_Atomic site; /* starts null, and belongs to the runtime */
} proteus_function_v1;

/* The annotated functions of one object file. In IR: { ptr, i64, ptr, i64, ptr }. */
typedef struct {
    const void *bundle; /* as core/bundle.py writes it; item i is the code of functions[i] */
    uint64_t bundle_size;
    proteus_function_v1 *functions;
    uint64_t function_count;
    const char *python; /* the interpreter that ran proteus-cc, which can run a worker; or null */
} proteus_unit_v1;

/* Each object file defines it weakly, as its units' `python`. It is for work that has no unit. */
extern __attribute__((weak, visibility("hidden"))) const char proteus_python_v1[];

/* Room in a stub's frame. In IR: [4 x ptr]. */
typedef struct {
    void *timer; /* if it is not null, the stub calls proteus_finish_v1 when the code returns */
    uint64_t rest[3];
} proteus_call_v1;

/* The code to run for one call of a host function: a specialization or `generic`, with the same
   signature. `arguments` has the address of each IR argument, and for a `byval` one the address of
   the bytes, which is the argument itself. Only those that a Fold names are read. It is null if the
   stub has found that this call may write to what is folded.

   It needs no registration, so it works before any constructor. It never unwinds. */
const void *proteus_dispatch_v1(const proteus_unit_v1 *unit, uint64_t index, void *const *arguments,
                                proteus_call_v1 *call);

/* The stub calls it before the code, if the timer is not null. The address of every argument
   is there, directly after the call's record. */
void proteus_observe_v1(const proteus_unit_v1 *unit, uint64_t index, void **arguments);

/* An exception or a longjmp may skip it. It never unwinds. */
void proteus_finish_v1(const proteus_call_v1 *call);

/* Makes launches of a unit's kernels specialize. A constructor calls it, before any of them. It
   calls nothing of CUDA, and unloading undoes it. A kernel that was built for several architectures
   has one function and item for each, with the same `generic`. */
void proteus_register_kernels_v1(const proteus_unit_v1 *unit);
