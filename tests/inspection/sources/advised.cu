// Each kernel has an annotation, which leaves out what matters.
#include <proteus/JitInterface.h>

struct Grid {
    int rows, columns;
    float spacing;
};

__global__ __attribute__((annotate("jit", 1))) void wrap(float gain, int modulus, int step, Grid g,
                                                         float *x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] = gain * g.spacing * ((i + step) / g.columns % modulus);
}

int main(int count, char **) {
    float *x;
    cudaMalloc(&x, 4096);
    for (int step = 0; step < 50; step++) wrap<<<4, 256>>>(0.5f, 6 + count, step, {3, 11, 2}, x);
    return cudaDeviceSynchronize();
}
