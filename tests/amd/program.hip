#include "kernels.hip"

extern "C" size_t fake_capturing;

__device__ float bias = 3;

template <typename F> __global__ void each(int, F body) { body(threadIdx.x); }

int main() {
    float *x, *y, host[] = {2, 0, 5};
    if (hipMalloc(&x, 256) || hipMemcpyAsync(x, host, sizeof host, hipMemcpyDefault)) return 1;
    if (hipMalloc(&y, 256)) return 1;
    hipStream_t stream = (hipStream_t)0xA00000;
    for (int n : {1234, 1234, 99}) line<<<3, 64, 0, stream>>>(n, Line{2.5, 77}, x, x);
    weigh<<<1, 64>>>(x, 3, y + 1);
    each<<<1, 32>>>(0, [x, a = proteus::jit_variable(6.5f)] __device__(int i) { x[i] = a * bias; });

    weigh<<<1, 64>>>(x, 3, x + 1);

    fake_capturing = (size_t)stream;
    line<<<3, 64, 0, stream>>>(1234, Line{2.5, 77}, x, x);
    fake_capturing = 0;

    if (hipSetDevice(1)) return 1;
    line<<<3, 64>>>(1234, Line{2.5, 77}, x, x);
    printf("%zu\n", (size_t)&bias);
    return hipGetLastError();
}
