// It has no annotation, and a static variable with the name of one in library.cu.
#ifdef __NVCC__
static __device__ int bias;
#else // clang cannot link a static variable that both sides use
#define bias far_bias
__device__ int bias;
#endif

__device__ int far_function(int value) { return 1000 * value + bias; }

void set_far_bias(int value) { cudaMemcpyToSymbol(bias, &value, sizeof value); }
