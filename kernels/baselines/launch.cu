// Prints the median seconds that the host spends in one launch: launch COUNT ROUNDS.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void axpy(float a, const float *x, const float *y, float *out) {
    out[threadIdx.x] = a * x[threadIdx.x] + y[threadIdx.x];
}

int main(int argc, char **argv) {
    float *memory;
    if (argc != 3 || cudaMalloc(&memory, 96 * sizeof(float)) != cudaSuccess) return 1;
    int count = atoi(argv[1]);
    std::vector<double> laps(atoi(argv[2]));
    for (double &lap : laps) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < count; i++) axpy<<<1, 32>>>(2, memory, memory + 32, memory + 64);
        lap = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        if (cudaDeviceSynchronize() != cudaSuccess || cudaGetLastError() != cudaSuccess) return 1;
    }
    std::sort(laps.begin(), laps.end());
    printf("%g\n", laps[laps.size() / 2] / count);
}
