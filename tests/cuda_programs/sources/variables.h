// What kernels share with the rest of the program.
#include "results.h"
#include <cassert>

__device__ int total = 1000;
__constant__ int coefficients[3] = {1, 2, 3};
namespace physics {
static __constant__ short offset;
}
static __device__ const int primes[] = {2, 3, 5, 7};

__global__ JIT(1) void accumulate(int x, Results *out) {
    total += (coefficients[2] * x + coefficients[1]) * x + coefficients[0] + physics::offset;
    out->values[0] = total;
    out->values[1] = primes[threadIdx.x + x];
    out->folded = IS_CONSTANT(x);
}

__global__ void read_total(Results *out) { out->values[2] = total; }

__global__ JIT(1) void talk(int n, double x, Results *out) {
    printf("device says %d %.2f %s\n", n, x, "text");
    assert(n > 0);
    out->folded = IS_CONSTANT(n);
}

static void run_variables(Results *out) {
    accumulate<<<1, 1>>>(2, out);
    report("variables", out);

    const int later[] = {10, 20, 30};
    const short offset = -5;
    cudaMemcpyToSymbol(coefficients, later, sizeof later);
    cudaMemcpyToSymbol(physics::offset, &offset, sizeof offset);
    accumulate<<<1, 1>>>(2, out);
    read_total<<<1, 1>>>(out);
    report("variables rewritten", out);
    int seen = 0;
    cudaMemcpyFromSymbol(&seen, total, sizeof seen);
    printf("the host reads %d\n", seen);

    talk<<<1, 1>>>(3, 2.5, out);
    report("printf", out);
}
