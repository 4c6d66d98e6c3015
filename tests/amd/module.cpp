// Launches a module's kernels on the recording HIP. The arguments are the module's flags.
#include <proteus/CppJitModule.h>

static const char SOURCE[] = R"(
#include <hip/hip_runtime.h>
extern "C" __global__ __attribute__((annotate("jit", 1))) void fill(int n, int *out) {
    out[threadIdx.x] = n;
}
template <int N, class T> __global__ void scale(T by, T *x) { x[threadIdx.x] *= by * N; }
)";

extern "C" int hipSetDevice(int);

int main(int count, char **words) {
    hipSetDevice(0);
    proteus::CppJitModule module{"hip", SOURCE, {words + 1, words + count}};
    int failure = module.getKernel<void(int, int *)>("fill").launch(2, 64, 0, nullptr, 77, nullptr);
    float *x = nullptr;
    return failure | module.instantiate("scale", 3, "float").launch(1, 64, 0, nullptr, 2, x);
}
