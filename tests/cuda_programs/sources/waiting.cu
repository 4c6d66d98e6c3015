// Kernels that wait for one another, and graphs that are edited. Each case prints its findings.
#include "results.h"
#include <cstring>
#include <dlfcn.h>
#include <initializer_list>
#include <proteus/runtime.h>
#include <unistd.h>

// Counts a timeout in `late`, so that nothing can hang.
__device__ void await(volatile int *counter, int wanted, int *late) {
    for (long long start = clock64(); *counter < wanted && !*(volatile int *)late;)
        if (clock64() - start > 4000000000) atomicAdd(late, 1);
}

// With `n` folded the array moves from local memory to registers.
__global__ JIT(1) void meet(int n, float *data, int *state, Results *out) {
    float kept[72];
    for (int k = 0; k < n; k++) kept[k] = ((volatile float *)data)[k];
    if (threadIdx.x == 0 && atomicAdd(state, 1) >= 0) await(state, gridDim.x, state + 1);
    __syncthreads();
    for (int k = 0; k < n; k++) ((volatile float *)data)[n + k] = kept[k];
    out->folded = IS_CONSTANT(n);
}

__global__ void consume(int *state) { await(state, 1, state + 1); }

__global__ JIT(1) void announce(int value, int *state, Results *out) {
    out->folded = IS_CONSTANT(value);
    atomicAdd(state, value);
}

__global__ JIT(1) void pick(int n, const int *table, Results *out) {
    proteus::jit_array(table, n);
    add(out, 0, table[n - 1]);
}

__global__ JIT(1) void weigh(int weight, Results *out) {
    add(out, 0, weight * blockDim.x);
    out->folded = IS_CONSTANT(weight);
}

__global__ void overwrite(const int *table, int *to, Results *out) {
    proteus::jit_array(table, 2);
    *to = 9;
    out->values[0] = table[1];
    out->folded = IS_CONSTANT(table[1]);
}

static int *state, late;
static Results *out;
static cudaStream_t first, second;

static Results finish() {
    int seen[2];
    Results results;
    cudaDeviceSynchronize();
    cudaMemcpy(seen, state, sizeof seen, cudaMemcpyDeviceToHost);
    cudaMemcpy(&results, out, sizeof results, cudaMemcpyDeviceToHost);
    cudaMemset(state, 0, sizeof seen);
    cudaMemset(out, 0, sizeof results);
    cudaDeviceSynchronize();
    proteus_wait(-1);
    late += seen[1];
    return results;
}

static void barrier() {
    int each, multiprocessors, small = 0, full = 0;
    float *data;
    cudaMalloc(&data, 4096);
    cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, meet, 256, 0);
    for (int round = 0; round < 30 && !late; round++) {
        meet<<<multiprocessors, 256>>>(72, data, state, out);
        small |= finish().folded;
        meet<<<each * multiprocessors, 256>>>(72, data, state, out);
        full |= finish().folded;
    }
    printf("late %d, folded %d %d\n", late, small, full);
}

static void producer() {
    int *table, folded = 0;
    cudaMalloc(&table, 16);
    announce<<<1, 1, 0, second>>>(1, state, out);
    consume<<<1, 1, 0, first>>>(state);
    pick<<<1, 1, 0, first>>>(4, table, out);
    finish();
    for (int round = 0; round < 30 && !late; round++) {
        consume<<<1, 1, 0, first>>>(state);
        pick<<<1, 1, 0, first>>>(4, table, out);
        announce<<<1, 1, 0, second>>>(2, state, out);
        finish();
    }
    for (int round = 0; round < 200 && !folded; round++, usleep(1000)) {
        announce<<<1, 1, 0, second>>>(2, state, out);
        folded = finish().folded;
    }
    printf("late %d, folded %d\n", late, folded);
}

static void overlaps() {
    int *table, *other;
    cudaMalloc(&table, 8);
    cudaMalloc(&other, 8);
    for (int *to : {table + 1, other + 1, table + 1}) {
        cudaMemset(table, 0, 8);
        overwrite<<<1, 1>>>(table, to, out);
        Results results = finish();
        printf("%lld %d\n", results.values[0], results.folded);
    }
}

static cudaGraph_t graph_of(int weight) {
    cudaGraph_t graph;
    cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
    weigh<<<1, 1, 0, first>>>(weight, out);
    cudaStreamEndCapture(first, &graph);
    return graph;
}

static void replay(const char *name, cudaGraphExec_t runnable) {
    cudaGraphLaunch(runnable, first);
    Results results = finish();
    printf("%s %lld %d\n", name, results.values[0], results.folded);
}

// The start of CUDA_KERNEL_NODE_PARAMS, with room for the rest.
struct DriverNode {
    void *function;
    unsigned grid[3], block[3], shared_bytes;
    void **arguments, *rest[3];
};

static void edits() {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    auto get = (int (*)(cudaGraphNode_t, DriverNode *))dlsym(driver, "cuGraphKernelNodeGetParams_v2");
    auto set = (int (*)(cudaGraphNode_t, DriverNode *))dlsym(driver, "cuGraphKernelNodeSetParams_v2");
    auto set_in = (int (*)(cudaGraphExec_t, cudaGraphNode_t, DriverNode *))dlsym(
        driver, "cuGraphExecKernelNodeSetParams_v2");
    cudaGraph_t graph = graph_of(3), clone;
    cudaGraphExec_t runnable, other;
    cudaGraphExecUpdateResultInfo outcome;
    cudaGraphNode_t node;
    DriverNode described = {};
    size_t one = 1;
    cudaGraphGetNodes(graph, &node, &one);
    get(node, &described);
    cudaGraphInstantiate(&runnable, graph, 0);
    replay("captured", runnable);

    *(int *)described.arguments[0] = 5;
    described.block[0] = 2;
    set_in(runnable, node, &described);
    replay("edited", runnable);

    cudaGraphExecUpdate(runnable, graph_of(7), &outcome);
    replay("updated", runnable);

    int weight = 11;
    void *arguments[] = {&weight, &out};
    described.arguments = arguments;
    set_in(runnable, node, &described);
    replay("edited again", runnable);

    set(node, &described);
    cudaGraphClone(&clone, graph);
    cudaGraphInstantiate(&other, clone, 0);
    replay("cloned", other);

    proteus_disable();
    cudaGraphExecUpdate(other, graph_of(13), &outcome);
    replay("updated while off", other);
}

int main(int, char **words) {
    cudaMalloc(&state, 2 * sizeof(int));
    cudaMemset(state, 0, 2 * sizeof(int));
    out = new_results();
    cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
    if (!strcmp(words[1], "barrier")) barrier();
    if (!strcmp(words[1], "producer")) producer();
    if (!strcmp(words[1], "overlaps")) overlaps();
    if (!strcmp(words[1], "edits")) edits();
    return cudaGetLastError();
}
