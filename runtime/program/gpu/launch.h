/* Decides what one launch of an annotated kernel runs. Wherever a specialization could behave
   differently, or the launch is going to fail, that is the generic kernel. */
#pragma once

#include "../sites/tuned_key.h"
#include "cuda_api.h"
#include "kernels.h"

typedef enum { PJ_PLAIN_LAUNCH, PJ_COOPERATIVE_LAUNCH, PJ_UPDATABLE_LAUNCH } pj_launch_kind;

pj_launch_kind pj_launch_kind_of(const pj_launch_config *config);

/* The stream of a graph's node. Any other is spelled out, the default ones too. */
#define PJ_NODE_STREAM NULL

typedef struct {
    const void *handle;    /* of the specialization, or null */
    void *function;        /* the same, as the driver's API names it */
    bool overlaps;         /* it is to start before the kernel ahead of it has ended */
    bool is_counted_later; /* it is captured, and counts when its graph is instantiated */
    pj_event event;
    pj_cuda_sample *sample; /* if it is timed; the caller stops it */
    pj_counters *counters;  /* of the specialization */
} pj_choice;

/* `special` comes as a copy of the launch, and gets the geometry of the specialization. */
pj_choice pj_launch_choose(pj_kernel *kernel, const pj_launch_config *config, pj_launch_kind kind,
                           void **arguments, pj_launch_config *special);

/* Counts the launch, as the kernel's own if `counters` is null. `refusal` is the error that the
   chosen specialization got, if the generic kernel then got none. */
void pj_launch_finish(pj_kernel *kernel, pj_counters *counters, pj_event event, int refusal);
