// Launches a module's kernels on the fake driver, and prints what ran. The argument is a scenario.
#include <proteus/CppJitModule.h>
#include <proteus/LLVMIRJitModule.h>

#include <thread>

#define _Atomic // C++ has no such word, and this program uses none of those counters
extern "C" {
#include "fake_toolkit.h"
}

static const char SOURCE[] = R"(
#include "factor.h"
__device__ int counter;
extern "C" __global__ __attribute__((annotate("jit", 1))) void tally(int n, int *out) {
    out[threadIdx.x / n + gridDim.x] = counter * FACTOR;
}
template <int N, class T>
__global__ __attribute__((annotate("jit", 1))) void fill(T value, const T *in) { ((T *)in)[N] = value; }
)";

// this_grid().sync() finds its barrier in this way.
static const char WHOLE_GRID[] = R"(
__global__ void meet(int, int *out) { asm("mov.u32 %0, %%envreg2;" : "=r"(*out)); }
)";

static const char IR[] = R"(
define ptx_kernel void @store(i32 %n, ptr %out) {
  %blocks = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
  store i32 %blocks, ptr %out
  ret void
}
)";

static unsigned first_argument;

static void show(int result) {
    const fake_launch *last = fake_last();
    if (result) std::printf("error %d\n", result);
    else
        std::printf("%s: %x by %s on %zx, %u\n", last->function->kernel->text, first_argument,
                    last->through, (size_t)last->stream, last->node.sharedMemBytes);
}

static void run(const std::string &scenario) {
    proteus::CppJitModule module{"cuda", SOURCE, {"-Iinclude"}};
    if (scenario == "kernel" || scenario == "devices") {
        auto tally = module.getKernel<void(int, int *)>("tally");
        cudaError_t result = tally.launch(dim3{4, 1, 1}, {32, 2}, 0, nullptr, 3, fake_output);
        show(result);
        if (scenario == "kernel") return;
        std::printf("%d\n", fake_last()->function->imports[0] == (char *)fake_output);
        std::thread([&] { show(tally.launch(4, 32, 60000, nullptr, 5, nullptr)); }).join();
        cudaSetDevice(1);
        show(tally.launch(4, 32, 0, (void *)0xA1, 3, fake_output));
        show(tally.launch(0, 32, 0, nullptr, 3, fake_output));
    } else if (scenario == "instances") {
        float *in = nullptr;
        show(module.instantiate("fill", 2, "float").launch(1, 8, 0, nullptr, -2, in));
        show(module.instantiate("fill", 2).launch(1, 8, 0, nullptr, 1.5f, in));
        module.instantiate("fill", 2, "float").launch(1, 8, 0, nullptr, 1, fake_output);
    } else if (scenario == "cooperative") {
        proteus::CppJitModule whole{"cuda", WHOLE_GRID};
        show(whole.getKernel<void(int, int *)>("meet").launch(2, 8, 0, nullptr, 1, nullptr));
    } else if (scenario == "ir") {
        proteus::LLVMIRJitModule ir{"cuda", IR};
        show(ir.getKernel<void(int, int *)>("store").launch(2, 8, 0, nullptr, 1, nullptr));
    } else {
        proteus::CppJitModule{scenario, "__global__ void f() { nothing(); }"}.compile();
    }
}

int main(int, char **words) {
    fake_loads_own_code = true;
    fake_effect = [](fake_function *, void **given) { first_argument = *(unsigned *)given[0]; };
    try {
        run(words[1]);
    } catch (const proteus::Error &error) {
        std::puts(error.what());
    }
}
