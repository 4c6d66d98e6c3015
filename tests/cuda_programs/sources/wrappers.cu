// What the launch wrappers have to carry over from the generic kernel, and to notice.
#include "results.h"

__device__ int tally;

__global__ JIT(1) void counted(int weight, Results *out) {
    add(out, 0, weight);
    add(out, 1, atomicAdd(&tally, 1));
    out->folded = IS_CONSTANT(weight);
}

__global__ JIT(1) void filtered(int n, const int *weights, Results *out) {
    proteus::jit_array(weights, n);
    for (int k = 0; k < n; k++) add(out, k, weights[k]);
    out->folded = IS_CONSTANT(n);
}

static void edit_a_captured_node(Results *out) {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    cudaGraphNode_t node;
    size_t one = 1;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    counted<<<1, 1, 0, stream>>>(100, out);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&runnable, graph, 0);
    cudaGraphLaunch(runnable, stream);

    cudaKernelNodeParams parameters = {};
    int weight = 5000;
    void *arguments[] = {&weight, &out};
    cudaGraphGetNodes(graph, &node, &one);
    cudaGraphKernelNodeGetParams(node, &parameters);
    parameters.kernelParams = arguments;
    cudaGraphExecKernelNodeSetParams(runnable, node, &parameters);
    cudaGraphLaunch(runnable, stream);
    counted<<<1, 1, 0, stream>>>(1, out);
}

static void read_each_kind_of_memory(Results *out) {
    int *pinned, *pooled;
    cudaMallocHost(&pinned, 3 * sizeof(int));
    for (int k = 0; k < 3; k++) pinned[k] = k + 1;
    filtered<<<1, 1, 0, cudaStreamPerThread>>>(3, pinned, out);
    cudaMallocAsync(&pooled, 3 * sizeof(int), cudaStreamPerThread);
    cudaMemsetAsync(pooled, 1, 3 * sizeof(int), cudaStreamPerThread);
    filtered<<<1, 1, 0, cudaStreamPerThread>>>(2, pooled + 1, out);
}

int main() {
    Results *out = new_results();
    int weight = 7;
    void *arguments[] = {&weight, &out};

    cudaKernel_t handle;
    cudaGetKernel(&handle, counted);
    cudaLaunchKernel((const void *)handle, 1, 1, arguments, 0, nullptr);
    report("a handle", out);

    cudaSetDevice(-1);
    counted<<<1, 1>>>(8, out);
    printf("the pending error is %s\n", cudaGetErrorName(cudaGetLastError()));
    report("an earlier error", out);

    cudaFuncSetCacheConfig(counted, cudaFuncCachePreferL1);
    cudaFuncSetAttribute(counted, cudaFuncAttributePreferredSharedMemoryCarveout, 50);
    cudaFuncSetAttribute(counted, cudaFuncAttributeMaxDynamicSharedMemorySize, 50000);
    counted<<<1, 1, 50000>>>(weight, out);
    report("attributes set after a launch", out);

    edit_a_captured_node(out);
    report("an edited graph", out);

    read_each_kind_of_memory(out);
    report("pinned and pooled arrays", out);

    cudaDeviceReset();
    out = new_results();
    counted<<<1, 1>>>(weight, out);
    counted<<<1, 1>>>(weight, out);
    int total = 0;
    cudaMemcpyFromSymbol(&total, tally, sizeof total);
    printf("the variable is %d\n", total);
    report("a reset", out);
}
