// Kernels with no annotation. Each case prints a digest of all that it has computed.
#include <cstdio>
#include <cstring>
#include <vector>

constexpr int COUNT = 1 << 21, BLOCK = 256, BLOCKS = COUNT / BLOCK, TAPS = 48;

static float *in, *out, *weights;

__global__ void fill(float *values, int n, unsigned seed) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] = (i * 2654435761u + seed) % 1009 / 64.0f;
}

// It relies on a warp's threads running in step, and on each sum being stored before the next load.
__global__ void racy(const float *in, float *out, int width) {
    __shared__ float sums[2 * BLOCK];
    int i = blockIdx.x * blockDim.x + threadIdx.x, own = threadIdx.x;
    sums[own] = sums[own + BLOCK] = in[i];
    __syncthreads();
    if (own >= 32) return;
#pragma unroll 1
    for (int round = 0; round < 2; round++)
        for (int step = width; step; step /= 2) sums[own] += sums[own + step];
    out[i] += sums[own];
}

__global__ void filter(const float *in, float *out, const float *weights, int taps, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < taps; k++)
        if (weights[k] != 0) sum += powf(in[(i + k) % n], weights[k]) * expf(-weights[k]);
    out[i] += sum;
}

__global__ void set_weight(float *weights, int k, float value) { weights[k] = value; }

__global__ void shift(const float *from, float *to, int by, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[(i + by) % n] * 0.5f + to[i] * 0.25f + 1;
}

__global__ void add_up(const float *in, float *total, int rounds, int divisor) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < rounds; k++) sum += in[(i + k) / divisor] * 0.001f;
    atomicAdd(&total[i % 4096], sum);
}

static void apply(int times) {
    for (int i = 0; i < times; i++) filter<<<BLOCKS, BLOCK>>>(in, out, weights, TAPS, COUNT);
}

static void change_tables() {
    apply(20);
    set_weight<<<1, 1>>>(weights, 5, 1.5f);
    apply(20);
    cudaMemsetAsync(weights, 0, sizeof(float));
    apply(20);
}

static void chain() {
    for (int i = 0; i < 2000; i++) {
        shift<<<64, BLOCK>>>(in, out, 5000, 64 * BLOCK);
        shift<<<64, BLOCK>>>(out, in, 5000, 64 * BLOCK);
    }
}

int main(int, char **words) {
    std::vector<float> host(COUNT);
    for (int k = 0; k < TAPS; k += 12) host[k] = 2;
    cudaMalloc(&in, sizeof(float) * COUNT);
    cudaMalloc(&out, sizeof(float) * COUNT);
    cudaMalloc(&weights, sizeof(float) * TAPS);
    cudaMemcpy(weights, host.data(), sizeof(float) * TAPS, cudaMemcpyHostToDevice);
    fill<<<BLOCKS, BLOCK>>>(in, COUNT, 1);
    fill<<<BLOCKS, BLOCK>>>(out, COUNT, 2);

    auto is = [&](const char *name) { return strcmp(words[1], name) == 0; };
    if (is("race")) racy<<<BLOCKS, BLOCK>>>(in, out, 16);
    if (is("once")) apply(1);
    if (is("queued")) apply(20000);
    if (is("changes")) change_tables();
    if (is("chain")) chain();
    if (is("sums")) add_up<<<BLOCKS, BLOCK>>>(in, out, 64, 7);

    cudaError_t error = cudaMemcpy(host.data(), out, sizeof(float) * COUNT, cudaMemcpyDeviceToHost);
    unsigned long long digest = 0;
    double total = 0;
    for (float each : host) {
        unsigned bits;
        memcpy(&bits, &each, sizeof bits);
        digest = digest * 1000003 + bits, total += each;
    }
    printf("%llu %.17g\n", digest, total);
    return error || cudaGetLastError();
}
