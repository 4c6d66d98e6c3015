#include <assert.h>
#include <stdio.h>

extern "C" {
__device__ int visits;
__constant__ float coefficients[8];
__device__ inline void *__proteus_shared_array(void *storage, size_t) { return storage; }
}

template <class T, int MAXN, int ID = 0> __device__ T *shared_array(size_t n) {
    static __shared__ T storage[MAXN];
    return (T *)__proteus_shared_array(storage, n * sizeof(T));
}

struct Large {
    float table[800];
    int count;
    float weights[4];
    float *out;
};

static __device__ int place() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" {
__global__ void strided(float *x, int n) {
    for (int i = place(); i < n; i += gridDim.x * blockDim.x) x[i] += 1;
}
__global__ void __launch_bounds__(512, 2) bounded(float *x) { x[place()] = 1; }

__global__ void large(Large l) {
    float total = l.table[threadIdx.x];
#pragma unroll
    for (int k = 0; k < l.count; k++) total += l.weights[k] * l.out[k];
    l.out[place()] = total;
}

__global__ void tiles(float *x, int n, int m) {
    float *first = shared_array<float, 1000>(n), *second = shared_array<float, 500, 1>(m);
    first[threadIdx.x] = second[threadIdx.x] = x[place()];
    __syncthreads();
    x[place()] = first[n - 1 - threadIdx.x] + second[m - 1 - threadIdx.x];
}

__global__ void variables(float *x, int k) {
    atomicAdd(&visits, 1);
    x[place()] = coefficients[3] * coefficients[threadIdx.x % k];
}

__global__ void reports(int n) {
    assert(n > threadIdx.x);
    printf("%d\n", n);
}

__global__ void arithmetic(float *x, float a) { x[0] = sqrtf(x[1]) / x[2] * __expf(a); }
__global__ void products(float *x, float a, float b) { x[place()] += a * b; }
__global__ void optional(int *x, const int *p) { *x = p ? *p : -777; }
__global__ void steady_angle(double *x, double angle, int n) {
    for (int i = 0; i < n; i++) x[i] += cos(angle);
}
__global__ void rare_angle(double *x, double angle, int n) {
    for (int i = 0; i < n; i++)
        if (x[i] < 0) x[i] = cos(angle);
}
__global__ void many_angles(double *x) {
    for (int i = 0; i < 48; i++) x[0] = cos(x[0]);
}
__global__ void two_angles(double *x, double a, double b) { x[0] = cos(x[1] * a) + cos(x[1] * b); }
__global__ void asks(int *x, int n) {
    int sum = n + blockDim.x;
    *x = __builtin_constant_p(sum) ? 777 : 0;
}

__device__ float absent(float);
__global__ void incomplete(float *x) { x[0] = absent(x[0]); }
}
