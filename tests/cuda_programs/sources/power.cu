// Launches one kernel with each link input that its arguments name.
#include <proteus/link.h>

extern "C" __device__ double func(double, double) PROTEUS_EXTERN;

__global__ __attribute__((annotate("jit", 2))) void power(double a, double b, double *out) {
    *out = func(a, b);
}

int main(int count, char **words) {
    double *out, result = 0;
    cudaMalloc(&out, sizeof result);
    for (int i = 1; i < count; i++) {
        proteus_link_reset();
        if (const char *problem = proteus_link_file(words[i])) puts(problem);
        cudaMemset(out, 0, sizeof result);
        power<<<1, 1>>>(2, 3, out);
        cudaMemcpy(&result, out, sizeof result, cudaMemcpyDeviceToHost);
        printf("%.1f\n", result);
    }
}
