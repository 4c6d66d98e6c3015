// Each kind of value that a kernel can fold.
#include "results.h"

enum Mode { SUM, PRODUCT };
enum class Sign : signed char { MINUS = -1, PLUS = 1 };

__global__ JIT(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13,
               14) void scalars(bool b, char c, signed char sc, unsigned char uc, short s,
                                unsigned short us, int i, unsigned u, long long ll,
                                unsigned long long ull, float f, double d, Mode mode, Sign sign,
                                Results *out) {
    long long all[] = {b,
                       c,
                       sc,
                       uc,
                       s,
                       us,
                       i,
                       u,
                       ll,
                       (long long)(ull >> 1),
                       __float_as_int(f),
                       __double_as_longlong(d),
                       mode,
                       (int)sign};
    for (int k = 0; k < 14; k++) out->values[k] = all[k];
    out->folded =
        IS_CONSTANT(b + c + sc + uc + s + us + i + u + ll + ull + f + d + (int)mode + (int)sign);
}

__global__ JIT(1) void pointers(const int *optional, Results *out) {
    out->values[0] = optional ? *optional : -1;
    out->folded = IS_CONSTANT(optional == nullptr);
}

__global__ void marked(int n, int step, Results *out) {
    proteus::jit_arg(n);
    for (int k = 0; k < n; k++) out->values[k] = k * step;
    out->folded = IS_CONSTANT(n) && !IS_CONSTANT(step);
}

__global__ void table(const int *weights, int n, Results *out) {
    proteus::jit_array(weights, n);
    for (int k = 0; k < n; k++) out->values[k] = weights[k] * (k + 1);
    out->folded = IS_CONSTANT(weights[1]);
}

struct Grid {
    char tag;
    double spacing;
    int extent[3];
};

__global__ void object_by_pointer(const Grid *grid, Results *out) {
    proteus::jit_object(grid);
    out->values[0] = grid->tag + grid->extent[2] * (long long)grid->spacing;
    out->folded = IS_CONSTANT(grid->extent[2]);
}

__global__ void object_by_value(Grid grid, Results *out) {
    proteus::jit_object(grid);
    out->values[0] = grid.tag + grid.extent[1] * (long long)grid.spacing;
    out->folded = IS_CONSTANT(grid.extent[1]);
}

__global__ JIT(1) void reversed(int n, Results *out) {
    int *first = proteus::shared_array<int, 64>(n);
    int *second = proteus::shared_array<int, 64, 1>(n);
    first[threadIdx.x] = threadIdx.x;
    second[threadIdx.x] = 100 * threadIdx.x;
    __syncthreads();
    out->values[threadIdx.x] = first[n - 1 - threadIdx.x] + second[(threadIdx.x + 1) % n];
    out->folded = IS_CONSTANT(n);
}

// clang's sqrtf is approximate and nvcc's is exact. Each must stay what it was.
__global__ JIT(1) void rounded(float divisor, Results *out) {
    float x = 1.0f + threadIdx.x;
    add(out, 0, __float_as_int(sqrtf(x)));
    add(out, 1, __float_as_int(x / divisor));
    add(out, 2, __double_as_longlong(sqrt((double)x)) >> 12 & 0xffffffff);
    out->folded = IS_CONSTANT(divisor);
}

template <class T> T *on_device(const T *values, int count) {
    T *copy = nullptr;
    cudaMalloc(&copy, count * sizeof(T));
    cudaMemcpy(copy, values, count * sizeof(T), cudaMemcpyHostToDevice);
    return copy;
}

static void run_arguments(Results *out) {
    scalars<<<1, 1>>>(true, 'x', -7, 250, -30000, 65000, -5, 4000000000u, -(1ll << 60), ~0ull,
                      -0.0f, 0.1, PRODUCT, Sign::MINUS, out);
    report("scalars", out);

    const int numbers[] = {3, 1, 4, 1, 5}, others[] = {2, 7, 1, 8, 2};
    int *data = on_device(numbers, 5);
    pointers<<<1, 1>>>(nullptr, out);
    report("null pointer", out);

    marked<<<1, 1>>>(3, 10, out);
    marked<<<1, 1>>>(3, 20, out);
    report("jit_arg", out);

    table<<<1, 1>>>(data, 5, out);
    report("jit_array", out);
    cudaMemcpyAsync(data, others, sizeof others, cudaMemcpyHostToDevice);
    table<<<1, 1>>>(data, 5, out);
    report("jit_array rewritten", out);
    table<<<1, 1>>>(data, 5, out);
    report("jit_array read again", out);

    Grid grid = {'g', 4.0, {10, 20, 30}};
    object_by_pointer<<<1, 1>>>(on_device(&grid, 1), out);
    report("jit_object by pointer", out);
    object_by_value<<<1, 1>>>(grid, out);
    report("jit_object by value", out);

    reversed<<<1, 12>>>(12, out);
    report("shared_array", out);

    rounded<<<1, 1000>>>(3.0f, out);
    report("rounding", out);
}
