// Each way to name and to launch a kernel.
#include "results.h"
#include <pthread.h>

template <class T, int Factor> __global__ JIT(1) void scaled(T value, Results *out) {
    add(out, 0, value * Factor);
    out->folded = IS_CONSTANT(value);
}

namespace physics {
namespace {
__global__ JIT(1) void hidden(int value, Results *out) {
    out->values[0] = value + 1;
    out->folded = IS_CONSTANT(value);
}
} // namespace

__global__ JIT(1) void step(int value, Results *out) {
    out->values[0] = value + 2;
    out->folded = IS_CONSTANT(value);
}

__global__ JIT(1) void step(double value, Results *out) {
    out->values[1] = value * 2;
    out->folded = IS_CONSTANT(value);
}
} // namespace physics

extern "C" __global__ JIT(1) void count(int weight, Results *out) {
    add(out, blockIdx.x % 16, weight * blockDim.x + gridDim.x);
    out->folded = IS_CONSTANT(weight);
}

__global__ __attribute__((annotate("jit"))) void shape_only(Results *out) {
    unsigned height = blockDim.y;
    add(out, 0, blockDim.x * 100 + height * 10 + gridDim.z);
    out->folded = IS_CONSTANT(height);
}

__global__ JIT(1) void __launch_bounds__(64, 2) bounded(int value, Results *out) {
    add(out, 0, value);
    out->folded = IS_CONSTANT(value);
}

__global__ JIT(1) void spacious(int last, Results *out) {
    extern __shared__ int room[];
    room[last - threadIdx.x] = threadIdx.x;
    __syncthreads();
    out->values[threadIdx.x] = room[last - 3 + threadIdx.x];
    out->folded = IS_CONSTANT(last);
}

static void *launch_many(void *out) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    for (int k = 0; k < 50; k++) count<<<2, 4, 0, stream>>>(40 + k % 2, (Results *)out);
    cudaStreamSynchronize(stream);
    return nullptr;
}

static void capture_and_replay(int weight, Results *out) {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    count<<<2, 4, 0, stream>>>(weight, out);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&runnable, graph, 0);
    for (int k = 0; k < 3; k++) cudaGraphLaunch(runnable, stream);
}

static void run_launches(Results *out) {
    scaled<int, 3><<<1, 1>>>(5, out);
    scaled<int, 4><<<1, 1>>>(5, out);
    scaled<float, 3><<<1, 1>>>(5.0f, out);
    report("templates", out);

    physics::hidden<<<1, 1>>>(10, out);
    report("unnamed namespace", out);
    physics::step<<<1, 1>>>(10, out);
    physics::step<<<1, 1>>>(10.5, out);
    report("overloads", out);

    shape_only<<<dim3(1, 2, 3), dim3(4, 5)>>>(out);
    report("shape", out);

    int weight = 7;
    void *arguments[] = {&weight, &out};
    void (*volatile kernel)(int, Results *) = count;
    kernel<<<2, 4>>>(weight, out);
    report("function pointer", out);
    cudaLaunchKernel((void *)count, 2, 4, arguments, 0, nullptr);
    report("cudaLaunchKernel", out);
    cudaLaunchConfig_t config = {};
    config.gridDim = 2;
    config.blockDim = 4;
    cudaLaunchKernelEx(&config, count, weight, out);
    report("cudaLaunchKernelEx", out);
    cudaLaunchCooperativeKernel((void *)count, 2, 4, arguments, 0, nullptr);
    report("cudaLaunchCooperativeKernel", out);

    capture_and_replay(7, out);
    report("graph of a known launch", out);
    capture_and_replay(8, out);
    report("graph of a new launch", out);

    bounded<<<1, 64>>>(1, out);
    report("launch bounds", out);
    bounded<<<1, 128>>>(1, out);
    report("past the launch bounds", out);

    cudaFuncSetAttribute(spacious, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);
    spacious<<<1, 4, 60000>>>(14999, out);
    report("large dynamic shared memory", out);

    pthread_t threads[4];
    for (pthread_t &thread : threads) pthread_create(&thread, nullptr, launch_many, out);
    for (pthread_t thread : threads) pthread_join(thread, nullptr);
    report("threads", out);
}
