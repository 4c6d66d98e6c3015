// Launches modules' kernels on a real GPU, and checks each result. It prints only what is wrong.
#include <proteus/CppJitModule.h>
#include <proteus/LLVMIRJitModule.h>

#include <cuda_runtime.h>

#include <thread>

#define CHECK(condition) ((condition) || std::printf("line %d: %s\n", __LINE__, #condition))

struct Line {
    double slope;
    int offset;
};

static const char SOURCE[] = R"(
struct Line { double slope; int offset; };
__device__ int calls;
extern "C" __global__ __attribute__((annotate("jit", 1))) void count(int step, int *out) {
    *out = calls += step;
}
extern "C" __global__ void line(Line l, int n, double *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = l.slope * i + l.offset;
}
extern "C" __global__ void through_shared(int last, int *out) {
    extern __shared__ int room[];
    room[last] = 17;
    __syncthreads();
    *out = *(volatile int *)&room[last];
}
template <int N, class T> __global__ void power(T base, const T *factor, T *out) {
    T result = *factor;
    for (int i = 0; i < N; i++) result *= base;
    *out = result;
}
)";

static const char TABLES[] = R"(
#include <proteus/JitInterface.h>
template <int N, class T = float> __global__ void weigh(T x, const double *w, double *out) {
    proteus::jit_array(w, N);
    T sum = 0;
    for (int i = 0; i < N; i++) sum += x * w[i];
    *out = sum;
}
)";

static const char WHOLE_GRID[] = R"(
#include <cooperative_groups.h>
__global__ void meet(int *out) {
    if (blockIdx.x == 1) out[1] = 5;
    cooperative_groups::this_grid().sync();
    if (blockIdx.x == 0) out[0] = out[1] + 1;
}
)";

static const char IR[] = R"(
define ptx_kernel void @store(i32 %n, ptr %out) {
  %threads = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %sum = add i32 %n, %threads
  store i32 %sum, ptr %out
  ret void
}
)";

template <class T> static T read(const T *address) {
    T value = 0;
    CHECK(cudaDeviceSynchronize() == cudaSuccess);
    CHECK(cudaMemcpy(&value, address, sizeof value, cudaMemcpyDeviceToHost) == cudaSuccess);
    return value;
}

static void run() {
    proteus::CppJitModule module{"cuda", SOURCE};
    module.compile(); // before any call of CUDA's runtime
    int *out;
    double *y;
    CHECK(cudaMalloc(&out, 2 * sizeof *out) == cudaSuccess);
    CHECK(cudaMalloc(&y, 1000 * sizeof *y) == cudaSuccess);

    auto count = module.getKernel<void(int, int *)>("count");
    cudaError_t result = count.launch(1, 1, 0, nullptr, 3, out);
    CHECK(result == cudaSuccess);
    std::thread([&] { CHECK(count.launch(1, 1, 0, nullptr, 4, out) == 0); }).join();
    CHECK(read(out) == 7);
    CHECK(count.launch(1, 5000, 0, nullptr, 3, out) != cudaSuccess);

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    CHECK(count.launch(1, 1, 0, stream, 10, out) == 0);
    CHECK(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
    CHECK(cudaGraphInstantiate(&runnable, graph, 0) == cudaSuccess);
    for (int i = 0; i < 2; i++) cudaGraphLaunch(runnable, stream);
    CHECK(read(out) == 27);

    auto line = module.getKernel<void(Line, int, double *)>("line");
    for (int i = 0; i < 200; i++) line.launch(dim3(8), {128, 1, 1}, 0, stream, {0.5, i}, 1000, y);
    CHECK(read(y + 999) == 499.5 + 199);

    module.getKernel<void(int, int *)>("through_shared").launch(1, 1, 60000, stream, 14999, out);
    CHECK(read(out) == 17);

    module.instantiate("power", "3", "double").launch(1, 1, 0, stream, 2, y, y + 1);
    CHECK(read(y + 1) == 8 * 199);
    module.instantiate("power", 2).launch(1, 1, 0, stream, 3.0, y, y + 1);
    CHECK(read(y + 1) == 9 * 199);

    // The table changes between the launches. A float could not hold the factor.
    auto weigh = proteus::CppJitModule{"cuda", TABLES}.instantiate("weigh", 2);
    double *w;
    CHECK(cudaMalloc(&w, 2 * sizeof *w) == cudaSuccess);
    for (double second : {2.0, 6.0}) {
        const double weights[] = {1, second};
        CHECK(cudaMemcpy(w, weights, sizeof weights, cudaMemcpyHostToDevice) == cudaSuccess);
        CHECK(cudaDeviceSynchronize() == cudaSuccess);
        CHECK(weigh.launch(1, 1, 0, stream, 16777217.0, w, y) == 0);
        CHECK(read(y) == 16777217.0 * (1 + second));
    }

    proteus::CppJitModule{"cuda", WHOLE_GRID}.getKernel<void(int *)>("meet").launch(2, 1, 0, 0,
                                                                                    out);
    CHECK(read(out) == 6);
    proteus::LLVMIRJitModule ir{"cuda", IR};
    ir.getKernel<void(int, int *)>("store").launch(1, 32, 0, stream, 10, out);
    CHECK(read(out) == 42);
}

int main() {
    try {
        run();
    } catch (const proteus::Error &error) {
        std::puts(error.what());
    }
}
