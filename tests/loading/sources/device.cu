#include <proteus/JitInterface.h>

struct Affine { float scale; double shift; float *out; };

__attribute__((annotate("jit", 1))) __global__ void saxpy(float a, const float *x, float *y, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        y[i] += a * x[i];
}

__global__ void __launch_bounds__(256) affine(Affine f, const int *x) {
    proteus::jit_arg(f.scale);
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    f.out[i] = f.scale * x[i] + f.shift;
}

__global__ void reverse_weighted(const float *weights, int n, float *x) {
    proteus::jit_arg(n);
    proteus::jit_array(weights, n);
    float *tile = proteus::shared_array<float, 1024>(n);
    tile[threadIdx.x] = x[threadIdx.x] * weights[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = tile[n - 1 - threadIdx.x];
}
