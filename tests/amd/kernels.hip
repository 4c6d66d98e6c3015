#include <cassert>
#include <cstdio>

#include <hip/hip_runtime.h>
#include <proteus/JitInterface.h>

struct Line {
    float slope;
    int offset;
};

__attribute__((annotate("jit", 1, 2))) __global__ void line(int n, Line l, const float *x,
                                                            float *y) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        y[i] = l.slope * x[i] + l.offset;
}

/* The sum over a whole wavefront, by way of shared memory. */
__global__ void total(int n, const double *x, double *sum) {
    proteus::jit_arg(n);
    double *tile = proteus::shared_array<double, 1024>(n);
    tile[threadIdx.x] = sin(x[threadIdx.x]);
    __syncthreads();
    double part = tile[n - 1 - threadIdx.x];
    for (int step = warpSize / 2; step; step /= 2) part += __shfl_down(part, step);
    if (threadIdx.x % warpSize == 0) atomicAdd(sum, part);
}

__global__ void __launch_bounds__(128) weigh(const float *weights, int n, float *y) {
    proteus::jit_array(weights, n), proteus::jit_arg(n);
    float sum = 0;
    for (int k = 0; k < n; k++) sum += weights[k] * y[threadIdx.x + k];
    if (sum < 0) printf("%f\n", sum);
    y[threadIdx.x] = expf(sum);
}
