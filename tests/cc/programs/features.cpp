// What C++ adds: templates, classes, lambdas, exceptions, threads and the header's calls.
#include <proteus/JitInterface.h>

#include <atomic>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#define JIT(...) __attribute__((annotate("jit", __VA_ARGS__)))

namespace physics {
enum class Order : char { first = 1, third = 3 };

template <class T> JIT(2) T power(T x, Order order) {
    T result = 1;
    for (int i = 0; i < int(order); i++) result *= x;
    return result;
}
} // namespace physics

struct Shape {
    virtual ~Shape() = default;
    virtual int area() const = 0;
};
struct Square : Shape {
    int side = 3;
    int area() const override { return side * side; }
};

JIT(1) int total_area(int count, const Shape &shape) {
    std::unique_ptr<Shape> own = std::make_unique<Square>();
    return count * shape.area() + own->area() + (dynamic_cast<const Square *>(&shape) != nullptr);
}

struct Noisy {
    ~Noisy() { std::puts("unwound"); }
};
struct Refusal {
    int code;
};

JIT(1) int checked(int limit, int value) {
    Noisy noisy;
    if (value > limit) throw std::out_of_range("over " + std::to_string(limit));
    if (value < 0) throw Refusal{value};
    return value;
}

[[gnu::noinline]] void refuse(int code) { throw Refusal{code}; }

JIT(1) int recover(int fallback, void (*call)(int)) {
    try {
        call(4);
    } catch (const Refusal &refusal) {
        return refusal.code + fallback;
    }
    return 0;
}

JIT(2) std::string repeat(std::string word, int times) {
    std::string result;
    while (times--) result += word;
    return result;
}

double filter(const double *weights, int count, const std::vector<double> &x) {
    proteus::jit_array(weights, count);
    proteus::jit_arg(count);
    double total = 0;
    for (int i = 0; i < count; i++) total += weights[i] * x[i];
    return total;
}

struct Line {
    char name;
    double slope, intercept;
};
double evaluate(const Line &line, double x) {
    proteus::jit_object(line);
    return line.slope * x + line.intercept;
}

auto scaler(int factor, int shift) {
    return proteus::register_lambda(
        [=, factor = proteus::jit_variable(factor)](int x)
            __attribute__((annotate("jit"))) { return x * factor + shift; });
}

std::atomic<long> shared_total;
JIT(1) void accumulate(int step, int times) {
    while (times--) shared_total += step;
}

JIT(1) int early(int n) { return n + 1; }
int initialized = early(41);

int main() {
    proteus::init();
    using physics::Order;
    std::printf("%d %g\n", physics::power(5, Order::third), physics::power(1.5, Order::third));
    std::printf("%d %d\n", total_area(2, Square()), initialized);

    for (int value : {3, 11, -2}) {
        try {
            std::printf("%d\n", checked(10, value));
        } catch (const std::exception &error) {
            std::puts(error.what());
        } catch (Refusal refusal) {
            std::printf("refused %d\n", refusal.code);
        }
    }
    std::printf("%d %s\n", recover(30, refuse),
                repeat("a word longer than a short string ", 2).c_str());

    double weights[] = {0.1, 0, 0.7};
    std::vector<double> x = {3, 5, 7};
    std::printf("%a\n", filter(weights, 3, x));
    weights[1] = 2;
    std::printf("%a\n", filter(weights, 3, x));

    Line line = {'l', 2, 1};
    std::printf("%g\n", evaluate(line, 10));
    line.slope = -2;
    std::printf("%g\n", evaluate(line, 10));

    auto twice = scaler(2, 1), thrice = scaler(3, 1), shifted = scaler(2, 100);
    for (int round = 0; round < 2; round++) {
        std::printf("%d\n", twice(10));
        std::printf("%d\n", thrice(10));
        std::printf("%d\n", shifted(10));
    }

    std::vector<std::thread> threads;
    for (int i = 0; i < 6; i++)
        threads.emplace_back([i] {
            for (int call = 0; call < 1000; call++) accumulate(1 + i % 2, 3);
        });
    for (auto &thread : threads) thread.join();
    std::printf("%ld\n", shared_total.load());
    proteus::finalize();
}
