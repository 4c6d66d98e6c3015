#include "results.h"

__device__ int library_state = 70;
#ifdef __NVCC__
static __device__ int bias;
#else // clang cannot link a static variable that both sides use
#define bias near_bias
__device__ int bias;
#endif

__device__ int library_function(int value) { return value * library_state; }

static __global__ JIT(1) void namesake(int value, Results *out) {
    out->values[1] = library_function(value) + bias;
    out->folded = IS_CONSTANT(value);
}

void run_library(Results *out) {
    int three = 3;
    cudaMemcpyToSymbol(bias, &three, sizeof three);
    namesake<<<1, 1>>>(5, out);
    report("relocatable namesake", out);
}
