/* Lets one launch of a program's kernel be run on copies, as devices/rehearsal.h describes. */
#pragma once

#include "../../devices/rehearsal.h"
#include "footprints.h"

typedef struct {
    pj_stage stage;
    const pj_placement *placement;
    const pj_launch_config *config;
    void *const *arguments;
    const pj_behaviour *behaviour;
    pj_extent allocations[PJ_MOST_REGIONS]; /* that hold each region */
} pj_program_stage;

/* `behaviour` is that of any of the kernel's code for these values. False if it cannot be done. */
bool pj_stage_set(pj_program_stage *stage, const pj_placement *placement,
                  const pj_launch_config *config, void *const *arguments,
                  const pj_behaviour *behaviour);
