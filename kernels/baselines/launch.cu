// A launch from C. It is a library, so that it runs on the same thread as its rivals.
__global__ void axpy(float a, const float *x, const float *y, float *out) {
    out[threadIdx.x] = a * x[threadIdx.x] + y[threadIdx.x];
}

extern "C" void launch(int count, float a, const float *x, const float *y, float *out) {
    for (int i = 0; i < count; i++) axpy<<<1, 32>>>(a, x, y, out);
}
