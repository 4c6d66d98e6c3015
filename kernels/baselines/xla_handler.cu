// A handler for XLA as an expert writes one. It builds as CUDA, or as C++ for the CPU.
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Input = ffi::Buffer<ffi::F32>;
using Output = ffi::ResultBuffer<ffi::F32>;

#ifdef __CUDACC__
__global__ void add_kernel(int n, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] + 1;
}

static ffi::Error add(cudaStream_t stream, Input x, Output y) {
    int n = x.element_count();
    add_kernel<<<(n + 255) / 256, 256, 0, stream>>>(n, x.typed_data(), y->typed_data());
    return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    add_one, add,
    ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().Arg<Input>().Ret<Input>());
#else
static ffi::Error add(Input x, Output y) {
    for (size_t i = 0, n = x.element_count(); i < n; i++) y->typed_data()[i] = x.typed_data()[i] + 1;
    return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(add_one, add, ffi::Ffi::Bind().Arg<Input>().Ret<Input>());
#endif
