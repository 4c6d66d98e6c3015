/* The shape of one launch, on any target. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t grid[3], block[3];
    int64_t extent[3];    /* threads that run on each axis: grid * block, or a forall's count */
    int64_t shared_bytes; /* dynamic shared memory */
} pj_shape;

/* How a GPU's code has to be launched: a Geometry of proteus_py/core/job.py. */
typedef struct {
    uint32_t grid[3], block[3]; /* 0 leaves that size to the launch */
    uint32_t extra_shared_bytes;
    int is_cooperative;
    uint32_t only_for[3]; /* the one grid that the code serves, or zeros */
    int overlaps;         /* with the end of the kernel before it */
} pj_geometry;

static inline bool pj_geometry_serves(const pj_geometry *own, int64_t x, int64_t y, int64_t z) {
    const uint32_t *grid = own->only_for;
    return !grid[0] || (x == grid[0] && y == grid[1] && z == grid[2]);
}
