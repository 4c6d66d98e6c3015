// The ways of Kokkos, RAJA, llm.c and ggml, for --auto and --use_fast_math. Nothing has a mark.
#include "results.h"

template <class F> __global__ void each(const __grid_constant__ F body, Results *out) {
    body(threadIdx.x, out);
}

struct View {
    float *data;
    size_t extent[2];
    __host__ __device__ float &operator()(int i, int j) const { return data[i * extent[1] + j]; }
};

struct Smooth {
    View in;
    float weight;
    int radius;
    __host__ __device__ void operator()(int i, Results *out) const {
#ifdef __CUDA_ARCH__
        float total = 0;
        for (int j = 0; j < radius; j++) total = total * weight - in(i, j) * in(i, j + 1);
        out->values[i] = __float_as_int(total);
        out->folded = IS_CONSTANT(radius) && IS_CONSTANT(in.extent[1]);
#endif
    }
};

// Kokkos sends a large closure through constant memory, or through a pointer.
template <class F> struct Driver {
    F body;
    unsigned count;
    __device__ void run(Results *out) const {
        if (threadIdx.x < count) body(threadIdx.x, out);
        unsigned threads = blockDim.x;
        out->folded = IS_CONSTANT(threads);
    }
};

__constant__ unsigned long buffer[64];
template <class D> __global__ void from_constant(Results *out) { ((const D *)buffer)->run(out); }
template <class D> __global__ void from_pointer(const void *at, Results *out) {
    ((const D *)at)->run(out);
}

template <class F> void launch_large(F body, Results *out) {
    Driver<F> driver{body, 5};
    void *copy;
    cudaMemcpyToSymbol(buffer, &driver, sizeof driver);
    from_constant<Driver<F>><<<1, 8>>>(out);
    report("closure in constant memory", out);
    cudaMalloc(&copy, sizeof driver);
    cudaMemcpy(copy, &driver, sizeof driver, cudaMemcpyHostToDevice);
    from_pointer<Driver<F>><<<1, 8>>>(copy, out);
    report("closure behind a pointer", out);
}

static __device__ float blend(float a, float b) { return a * b - expf(a) / sqrtf(b); }

template <float (*op)(float, float), class... More>
static __global__ void broadcast(int m, float divisor, Results *out, More... more) {
    float x = (op(more[threadIdx.x % m], more[m]) + ... + 1) / divisor + sqrtf(divisor);
    __stcs(&out->values[threadIdx.x], (long long)__float_as_int(x));
    out->folded = IS_CONSTANT(m) && IS_CONSTANT(divisor);
}

struct Cell {
    Cell() {}
    int lane;
};

__global__ void shift(int last, const unsigned long long *x, Results *out) {
    __shared__ Cell cell;
    asm("mov.u32 %0, %laneid;" : "=r"(cell.lane));
    __syncthreads();
    for (int k = cell.lane; k < last; k++) out->values[k] = x[k] < 64 ? x[last] << x[k] : 0;
    out->folded = IS_CONSTANT(last);
}

template <class T, int N> T *on_device(const T (&values)[N]) {
    T *copy = nullptr;
    cudaMalloc(&copy, sizeof values);
    cudaMemcpy(copy, values, sizeof values, cudaMemcpyHostToDevice);
    return copy;
}

int main(int count, char **) {
    Results *out = new_results();
    float numbers[16 * 7];
    for (int k = 0; k < 16 * 7; k++) numbers[k] = 1.0f / (k + 3) + 0.37f * (k % 5);
    Smooth smooth{{on_device(numbers), {16, 7}}, 0.3f, min(count + 4, 6)};
    each<<<1, 16>>>(smooth, out);
    report("functor", out);
    each<<<1, 16>>>([=] __host__ __device__(int i, Results *to) { smooth(i, to); }, out);
    report("host-device lambda", out);
    each<<<1, 16>>>([=] __device__(int i, Results *to) { smooth(i, to); }, out);
    report("device lambda", out);
    launch_large([=] __host__ __device__(int i, Results *to) { smooth(i, to); }, out);

    broadcast<blend><<<1, 16>>>(5, 3.7f, out, smooth.in.data, smooth.in.data + 9);
    report("a function and a pack as template arguments", out);
    shift<<<1, 1>>>(3, on_device<unsigned long long>({1ull << 32, 64, 7, 5}), out);
    report("guarded shift", out);
}
