/* Lets one launch from Python be run on copies, as devices/rehearsal.h describes. */
#pragma once

#include "binding.h"

#include "../devices/rehearsal.h"

typedef struct {
    pj_stage stage;
    const Entry *entry;
    const Plan *plan;
    const call *call; /* with its trailer */
    const pj_shape *shape;
} launch_in_hand;

/* Null if the code cannot be run on copies. */
pj_stage *pj_set_stage(launch_in_hand *launch, const Entry *code);
