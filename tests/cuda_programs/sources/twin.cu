// Its kernel and its variable have the names of those in features.cu.
#include "results.h"

static __device__ int state;

static __global__ JIT(1) void namesake(int value, Results *out) {
    out->values[1] = 200 + value + state;
    out->folded = IS_CONSTANT(value);
}

void run_twin(Results *out) {
    int twenty = 20;
    cudaMemcpyToSymbol(state, &twenty, sizeof twenty);
    namesake<<<1, 1>>>(5, out);
    report("annotated namesake", out);
}
