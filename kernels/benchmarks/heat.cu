// A small application for build_time.py: heat diffusion with a stencil of any order, with the
// options, checks and reports that such a program has. It builds as CUDA and as plain C++.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <map>
#include <numeric>
#include <random>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#ifdef ANNOTATED
#define JIT(...) __attribute__((annotate("jit", __VA_ARGS__)))
#else
#define JIT(...)
#endif

#ifdef __CUDACC__
#define KERNEL __global__
#define DEVICE __device__
#define FOR_EACH(i, n) if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n))
#define LAUNCH(kernel, n) kernel<<<((n) + 255) / 256, 256>>>
#else
#define KERNEL
#define DEVICE
#define FOR_EACH(i, n) for (int i = 0; i < (n); i++)
#define LAUNCH(kernel, n) kernel
#endif

template <class T> class Field {
  public:
    explicit Field(const std::vector<T> &values) : size_(values.size()) {
#ifdef __CUDACC__
        check(cudaMalloc(&data_, size_ * sizeof(T)));
        check(cudaMemcpy(data_, values.data(), size_ * sizeof(T), cudaMemcpyDefault));
    }
    ~Field() { cudaFree(data_); }
    static void check(cudaError_t status) {
        if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
    }
    std::vector<T> values() const {
        std::vector<T> result(size_);
        check(cudaMemcpy(result.data(), data_, size_ * sizeof(T), cudaMemcpyDefault));
        return result;
    }
#else
        data_ = new T[size_];
        std::copy(values.begin(), values.end(), data_);
    }
    ~Field() { delete[] data_; }
    std::vector<T> values() const { return {data_, data_ + size_}; }
#endif
    Field(const Field &) = delete;
    T *data() { return data_; }

  private:
    T *data_;
    size_t size_;
};

DEVICE static int wrap(int i, int n) { return (i % n + n) % n; }

template <class T>
KERNEL JIT(1, 2, 3) void diffuse(int n, int radius, T rate, const T *weights, const T *u, T *out) {
    FOR_EACH(i, n * n) {
        int row = i / n, column = i % n;
        T sum = 0;
        for (int k = -radius; k <= radius; k++)
            sum += weights[k < 0 ? -k : k] *
                   (u[wrap(row + k, n) * n + column] + u[row * n + wrap(column + k, n)]);
        out[i] = u[i] + rate * sum;
    }
}

template <class T> KERNEL JIT(1, 2) void react(int n, T barrier, const T *u, T *out) {
    FOR_EACH(i, n * n) { out[i] = u[i] + T(1e-3) * std::exp(-barrier / (1 + std::fabs(u[i]))); }
}

using Options = std::map<std::string, double>;

static Options read_options(int count, char **words) {
    Options options = {{"n", 256}, {"radius", 2}, {"rate", 0.05}, {"steps", 100}, {"barrier", 3}};
    for (int i = 1; i < count; i++) {
        std::istringstream word(words[i]);
        std::string name;
        if (!std::getline(word, name, '=') || !options.count(name) || !(word >> options[name]))
            throw std::invalid_argument(std::string("cannot read ") + words[i]);
    }
    return options;
}

template <class T> static std::vector<T> second_derivative(int radius) {
    std::vector<T> weights(radius + 1);
    double ratio = 1;
    for (int k = 1; k <= radius; k++) {
        ratio *= -double(radius - k + 1) / (radius + k);
        weights[k] = -2 * ratio / (k * k);
        weights[0] -= 2 * weights[k];
    }
    return weights;
}

template <class T> static void simulate(const Options &options, std::ostream &log) {
    int n = options.at("n"), radius = options.at("radius");
    std::mt19937 random(1);
    std::normal_distribution<T> noise;
    std::vector<T> values(n * n);
    std::generate(values.begin(), values.end(), [&] { return noise(random); });
    Field<T> u(values), next(values), weights(second_derivative<T>(radius));

    auto start = std::chrono::steady_clock::now();
    for (int step = 0; step < options.at("steps"); step++) {
        LAUNCH(diffuse<T>, n * n)(n, radius, options.at("rate"), weights.data(), u.data(),
                                  next.data());
        LAUNCH(react<T>, n * n)(n, options.at("barrier"), next.data(), u.data());
    }
    values = u.values();
    std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

    std::sort(values.begin(), values.end());
    log << std::setprecision(6) << "mean "
        << std::accumulate(values.begin(), values.end(), 0.0) / n / n << ", median "
        << values[values.size() / 2] << ", " << time.count() << " s\n";
}

int main(int count, char **words) try {
    Options options = read_options(count, words);
    simulate<float>(options, std::cout);
    simulate<double>(options, std::cout);
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
