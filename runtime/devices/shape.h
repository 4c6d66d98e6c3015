/* The shape of one launch, on any target. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t grid[3], block[3];
    int64_t extent[3];    /* threads that run on each axis: grid * block, or a forall's count */
    int64_t shared_bytes; /* dynamic shared memory */
} pj_shape;
