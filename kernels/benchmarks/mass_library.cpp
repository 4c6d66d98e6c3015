// A library whose callers choose the sizes at run time. It is built as C++ or as CUDA, in one of
// three ways: with EVERY_INSTANCE, with a MODULE, or with neither and so with no constant sizes.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "mass_operator.h"

#ifdef MODULE
#include <proteus/CppJitModule.h>

#ifdef __CUDACC__
static proteus::CppJitModule module{"cuda", "#include \"mass_operator.h\"", {"-I" MODULE}};
#else
static proteus::CppJitModule module{
    "host", "#include \"mass_operator.h\"", {"-I" MODULE, "-O3", "-march=native"}};
#endif

template <class T> static auto operator_for(int d, int q) {
    auto &instance = module.instantiate("mass", d, q, sizeof(T) == 4 ? "float" : "double");
    return [&instance, d, q](int elements, auto... arrays) {
#ifdef __CUDACC__
        int side = std::max(d, q);
        instance.launch(elements, {side, side}, 0, nullptr, elements, d, q, arrays...);
#else
        instance.run(elements, d, q, arrays...);
#endif
    };
}

#else
#ifdef EVERY_INSTANCE
template <class T, int... I> static auto instance_for(int n, std::integer_sequence<int, I...>) {
    static const decltype(&mass<1, 1, T>) all[] = {mass<I / MOST + 1, I % MOST + 1, T>...};
    return all[n];
}
#endif

template <class T> static auto operator_for(int d, int q) {
#ifdef EVERY_INSTANCE
    auto chosen = instance_for<T>((d - 1) * MOST + q - 1, std::make_integer_sequence<int, 100>());
#else
    auto chosen = mass<0, 0, T>;
#endif
    return [chosen, d, q](int elements, auto... arrays) {
#ifdef __CUDACC__
        int side = std::max(d, q);
        chosen<<<elements, dim3(side, side)>>>(elements, d, q, arrays...);
#else
        chosen(elements, d, q, arrays...);
#endif
    };
}
#endif

// The rest measures it.

#ifdef __CUDACC__
constexpr int POINTS = 1 << 23;
static void finish() { cudaDeviceSynchronize(); }
#else
constexpr int POINTS = 1 << 17;
static void finish() {}
#endif

template <class T> struct Array {
    std::vector<T> host;
    T *data;

    explicit Array(size_t size) : host(size), data(host.data()) {
        for (size_t i = 0; i < size; i++) host[i] = T(i * 7919 % 101 + 1) / 101;
#ifdef __CUDACC__
        cudaMalloc(&data, size * sizeof(T));
        cudaMemcpy(data, host.data(), size * sizeof(T), cudaMemcpyHostToDevice);
#endif
    }

    double checksum() {
#ifdef __CUDACC__
        cudaMemcpy(host.data(), data, host.size() * sizeof(T), cudaMemcpyDeviceToHost);
#endif
        double sum = 0;
        for (size_t i = 0; i < host.size(); i++) sum += host[i] * (1. + i % 13);
        return sum;
    }
};

template <class F> static double seconds_of(int count, F run) {
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; i++) run();
    finish();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
}

template <class T> static void measure(int d, int q, int elements, int count) {
    Array<T> basis(d * q), weights(elements * q * q * q), x(elements * d * d * d), y(x.host.size());
    auto apply = operator_for<T>(d, q);
    auto run = [&] { apply(elements, basis.data, weights.data, x.data, y.data); };
    double first = seconds_of(1, run), least = 1e9;
    for (int round = 0; round < 15; round++) least = std::min(least, seconds_of(count, run));
    std::printf("%d, %d, %s, %d element%s\t%g\t%g\t%.17g\n", d, q,
                sizeof(T) == 4 ? "float" : "double", elements, elements == 1 ? "" : "s", first,
                least, y.checksum());
}

int main() {
    measure<double>(3, 4, POINTS / 64, 10);
    measure<double>(5, 6, POINTS / 216, 10);
    measure<float>(8, 10, POINTS / 1000, 10);
    measure<double>(1, 1, 1, 2000); // which is all overhead
}
