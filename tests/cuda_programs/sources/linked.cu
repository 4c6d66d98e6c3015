// With library.cu and callee.cu, as relocatable device code.
#include "results.h"

extern __device__ int library_state;
__device__ int library_function(int value), far_function(int value);
void run_library(Results *out), set_far_bias(int value);

static __global__ JIT(1) void namesake(int value, Results *out) {
    library_state += value;
    out->values[0] = library_state;
    out->folded = IS_CONSTANT(value);
}

__global__ JIT(1) void caller(int value, Results *out) {
    out->values[0] = library_function(value) + far_function(value);
    out->folded = IS_CONSTANT(value);
}

int main() {
    Results *out = new_results();
    namesake<<<1, 1>>>(5, out);
    report("variable of another file", out);
    set_far_bias(400);
    caller<<<1, 1>>>(6, out);
    report("call across files", out);
    run_library(out);
}
