// Closures reach kernels by every route. `Route<false>` has one to which nvcc adds a pointer.
#include <cstdio>

#define JIT __attribute__((annotate("jit")))

template <bool IsPlain, class F> struct Route {
    F body;
    int count;
    __device__ void run() const {
        if (threadIdx.x < count) body(threadIdx.x);
    }
};

__constant__ long words[16];
template <class R> __global__ JIT void constant() { reinterpret_cast<const R *>(words)->run(); }
template <class R> __global__ JIT void pointer(const R *route) { route->run(); }
template <class R> __global__ JIT void untyped(void *bytes) { static_cast<R *>(bytes)->run(); }
template <class R> struct Routes { R each[2]; };
template <class R> __global__ JIT void array(Routes<R> routes) { routes.each[1].run(); }
template <class R> __global__ JIT void size(int *out) { out[threadIdx.x] += sizeof(R); }

template <bool IsPlain, class F> void by_all_routes(F body, int *out) {
    using R = Route<IsPlain, F>;
    R route{body, 5}, *copy;
    cudaMalloc(&copy, sizeof route);
    cudaMemcpy(copy, &route, sizeof route, cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(words, &route, sizeof route);
    constant<R><<<1, 8>>>();
    pointer<<<1, 8>>>(copy);
    untyped<R><<<1, 8>>>(copy);
    array<<<1, 8>>>(Routes<R>{{route, route}});
    size<R><<<1, 8>>>(out);
}

__global__ JIT void own_lambdas(int a, long b, int *out) {
    auto first = [=](int i) { return b * i + a; }; auto second = [&] { return first(1) + a; };
    out[threadIdx.x] += second();
}

struct Wide { long double unread; int count; };
__global__ JIT void wide(void *bytes, int *out) { *out += static_cast<Wide *>(bytes)->count; }

int main() {
    int *out, seen[8];
    cudaMalloc(&out, sizeof seen);
    cudaMemset(out, 0, sizeof seen);
    by_all_routes<false>([=] __host__ __device__(int i) { out[i] += 1; }, out);
    by_all_routes<true>([=] __device__(int i) { out[i] += 100; }, out);
    own_lambdas<<<1, 8>>>(1, 2, out);
    cudaMemcpy(seen, out, sizeof seen, cudaMemcpyDeviceToHost);
    for (int each : seen) printf("%d ", each);
}
