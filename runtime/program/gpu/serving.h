/* Whether a specialization can stand in for the generic kernel in one launch, and how. */
#pragma once

#include "placement.h"

bool pj_is_set(const pj_launch_config *config, int attribute);

/* Whether the launch is one of those that code for one grid, or with tables, was built for. */
bool pj_meets_conditions(const pj_placement *placement, const pj_kernel_variant *variant,
                         const pj_launch_config *config, void *const *arguments);

/* `own` comes as a copy of the launch, and gets the geometry of the specialization. */
bool pj_fits(const pj_placement *placement, pj_kernel_variant *variant, bool is_cooperative,
             pj_launch_config *own);

/* Both of those. */
bool pj_serves(const pj_placement *placement, pj_kernel_variant *variant,
               const pj_launch_config *config, void *const *arguments, pj_launch_config *own);

/* Through the driver, which leaves the runtime's last error alone. The stream is spelled out. */
int pj_launch_directly(void *function, const pj_launch_config *config, void **arguments);
