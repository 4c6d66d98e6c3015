/* Where in memory the pointers of one launch lead. */
#pragma once

#include "placement.h"

typedef struct {
    uintptr_t low, high;
} pj_extent;

/* False if the address lies in none. */
bool pj_find_allocation(uintptr_t address, pj_extent *allocation);

uintptr_t pj_address_at(const pj_placement *placement, pj_pointer pointer, void *const *arguments);

/* The bytes that a kernel may touch, and the allocations that hold them. False if those are not
   known. Where nothing can be touched, `touched` is empty. */
bool pj_locate(const pj_footprint *footprint, uintptr_t pointer, bool is_wary, pj_extent *touched,
               pj_extent *allocations);

/* Footprints say nothing of a larger launch. */
bool pj_footprints_cover(const pj_launch_config *config);

/* Checks what the code takes for granted: that it does not write through one pointer what it
   reaches through another, that they are aligned, and that its tables can be read. */
bool pj_footprints_hold(const pj_placement *placement, const pj_behaviour *behaviour,
                        const pj_launch_config *config, void *const *arguments);
