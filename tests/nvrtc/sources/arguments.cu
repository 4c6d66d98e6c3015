#include <proteus/JitInterface.h>

enum class Mode : short { plain, negated = -3 };
struct Base { signed char tag; };
struct Affine : Base { float scale; double shift; int steps[3]; float *out; };
struct __half { unsigned short bits; };

extern "C" __global__ __attribute__((annotate("jit", 1)))
void saxpy(float a, const float *x, float *y, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        y[i] += a * x[i];
}

__global__ void numbers(bool b, signed char c, unsigned short s, int i, unsigned long u, float f,
                        double d, Mode mode, __half h, const int *maybe, double *out) {
    out[0] = b, out[1] = c, out[2] = s, out[3] = i, out[4] = u, out[5] = f, out[6] = d;
    out[7] = short(mode), out[8] = h.bits, out[9] = maybe ? *maybe : -1;
}

// It indexes its parameter at run time, so it needs that in memory.
__global__ void __launch_bounds__(256) affine(Affine f, const int *x) {
    proteus::jit_arg(f.scale);
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    f.out[i] = f.scale * x[i] + f.shift + f.steps[x[i] & 1] + f.tag;
}

__global__ void by_reference(const Affine &f) { *f.out = f.shift + f.steps[2]; }

__global__ void filter(const float *weights, int n, const float *x, float *y) {
    proteus::jit_arg(n);
    proteus::jit_array(weights, n);
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float total = 0;
    for (int k = 0; k < n; k++)
        if (weights[k] != 0) total += weights[k] * x[i + k];
    y[i] = total;
}
