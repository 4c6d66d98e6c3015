// Each kernel counts its threads, and reports the shape that it sees.
#include <cstdio>

#define JIT __attribute__((annotate("jit", 1)))

static __device__ void report(int step, int *out) {
    unsigned blocks;
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
    atomicAdd(out, step);
    atomicMax(out + 1, blockDim.x * 100 + blockDim.y);
    atomicMax(out + 2, gridDim.x * 100 + blockIdx.x);
    atomicMax(out + 3, blocks * 1000 + threadIdx.x);
}

extern "C" {
__global__ JIT void __block_size__((32, 3, 1), (2, 1, 1)) shaped(int n, int *o) { report(n, o); }
__global__ JIT void __block_size__((96, 1, 1)) shaped_alone(int n, int *o) { report(n, o); }
__global__ JIT void __cluster_dims__(2, 1, 1) paired(int n, int *o) { report(n, o); }
__global__ JIT void __cluster_dims__() any_cluster(int n, int *o) { report(n, o); }
__global__ JIT void __maxnreg__(40) frugal(int n, int *o) { report(n, o); }
__global__ JIT void __launch_bounds__(128, 3, 4) bounded(int n, int *o) { report(n, o); }
__global__ JIT void __launch_bounds__(128) spilling(int n, int *o) {
    asm volatile(".pragma \"enable_smem_spilling\";");
    report(n, o);
}
}

#ifndef __CUDACC_RTC__
int main() {
    int *out, seen[4];
    cudaMalloc(&out, sizeof seen);
    for (auto kernel : {shaped, shaped_alone, paired, frugal, bounded, spilling}) {
        cudaMemset(out, 0, sizeof seen);
        kernel<<<4, 1>>>(1, out);
        int error = cudaGetLastError();
        cudaMemcpy(seen, out, sizeof seen, cudaMemcpyDeviceToHost);
        printf("error %d: %d %d %d %d\n", error, seen[0], seen[1], seen[2], seen[3]);
    }
}
#endif
