// Where kernels leave their answers. Those go to stdout, and must equal a plain build's. Whether
// the kernel saw a constant goes to stderr, and proves which code ran.
#pragma once
#include <cstdio>
#include <proteus/JitInterface.h>

#define JIT(...) __attribute__((annotate("jit", __VA_ARGS__)))

#define IS_CONSTANT(value) proteus::is_constant(value)

struct Results {
    long long values[16];
    int folded;
};

inline Results *new_results() {
    Results *results = nullptr;
    cudaMalloc(&results, sizeof(Results));
    cudaMemset(results, 0, sizeof(Results));
    cudaDeviceSynchronize();
    return results;
}

inline void report(const char *name, Results *results) {
    cudaError_t launched = cudaGetLastError(), ran = cudaDeviceSynchronize();
    Results copy = {};
    cudaMemcpy(&copy, results, sizeof copy, cudaMemcpyDeviceToHost);
    cudaMemset(results, 0, sizeof copy);
    cudaDeviceSynchronize();
    printf("%s: errors %d %d, values", name, launched, ran);
    for (long long value : copy.values) printf(" %lld", value);
    printf("\n");
    fprintf(stderr, "%s %s\n", copy.folded ? "folded" : "generic", name);
}

inline __device__ void add(Results *out, int index, long long value) {
    atomicAdd((unsigned long long *)&out->values[index], (unsigned long long)value);
}
