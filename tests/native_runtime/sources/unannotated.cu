// It knows nothing of proteus-py.
#include <cstdio>

struct Window {
    float gain;
    int radius;
};

__global__ void blur(Window window, int n, float offset, int step, const float *in, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0;
    for (int k = -window.radius; k <= window.radius; k++) sum += in[(i + k + step + n) % n];
    out[i] += window.gain * sum + offset;
}

__global__ __attribute__((annotate("jit", 1))) void fill(float value, int n, float *out) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = value;
}

int main(int, char **) {
    const int n = 1 << 16;
    float *in, *out, last;
    cudaMalloc(&in, n * sizeof *in);
    cudaMalloc(&out, n * sizeof *out);
    fill<<<1, 256>>>(1, n, in);
    fill<<<1, 256>>>(0, n, out);
    for (int step = 0; step < 100; step++) blur<<<n / 256, 256>>>({0.5f, 2}, n, 1, step, in, out);
    cudaMemcpy(&last, out + n - 1, sizeof last, cudaMemcpyDeviceToHost);
    std::printf("%g\n", last);
}
