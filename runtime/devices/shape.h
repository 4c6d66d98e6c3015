/* The shape of one launch, on any target. */
#pragma once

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
} pj_geometry;
