/* A kernel that has been launched on one GPU. It runs as it is until it has taken enough time to be
   worth extracting, and from then on it is like any kernel that proteus-cc has registered. */
#pragma once

#include "../program/gpu/kernels.h"
#include "costs.h"
#include "extraction.h"
#include "modules.h"

typedef struct pj_met_kernel {
    pj_kernel kernel;
    _Atomic bool is_ready, is_being_readied; /* the former is of `kernel` */
    pj_named_kernel *named;
    int device, process; /* a fork's child has a copy of it */
    pj_cost cost;
    pj_extraction extraction;
    proteus_unit_v1 unit;
    proteus_function_v1 function;
    size_t *offsets, argument_count,
        argument_bytes; /* for a launch that passes them in one buffer */
    struct pj_met_kernel *next_of_name, *older;
} pj_met_kernel;

/* On this thread's GPU. Null for one that is left alone. */
pj_met_kernel *pj_meet(const void *handle);

/* For a kernel that is not ready. `has_cost` is as pj_cost_is_due has said. */
void pj_advance(pj_met_kernel *met, bool has_cost);

/* The program has changed an attribute of the kernel. `preference` is its cache's, or -1. */
void pj_note_attribute(const void *handle, int preference);

extern __attribute__((visibility("hidden"))) pj_met_kernel *_Atomic pj_newest_met;
