// What a cached launch adds to the host's time.
#include "overhead.h"

__global__ void plain_add(int a, int b, int *out) { out[threadIdx.x] += a + b; }
__global__ JIT(1, 2) void add(int a, int b, int *out) { out[threadIdx.x] += a + b; }

int main() {
    const int count = 200; // few enough launches in a row that the driver's queue never fills
    int *sums, copy[2] = {0, 0};
    cudaStream_t stream;
    cudaMalloc(&sums, sizeof copy);
    cudaMemset(sums, 0, sizeof copy);
    cudaStreamCreate(&stream);
    auto settle = [] { cudaDeviceSynchronize(); };
    race(
        "Default stream", count, [&](int) { plain_add<<<1, 1>>>(1, 2, sums); },
        [&](int) { add<<<1, 1>>>(1, 2, sums + 1); }, settle);
    race(
        "Own stream", count, [&](int) { plain_add<<<1, 1, 0, stream>>>(1, 2, sums); },
        [&](int) { add<<<1, 1, 0, stream>>>(1, 2, sums + 1); }, settle);
    cudaMemcpy(copy, sums, sizeof copy, cudaMemcpyDeviceToHost);
    if (cudaError_t error = cudaGetLastError()) {
        std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
        return 1;
    }
    return copy[0] == 0 || copy[0] != copy[1];
}
