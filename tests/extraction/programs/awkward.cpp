// Functions whose ABI, identity or state a copy of their code could get wrong.
#include <proteus/JitInterface.h>
#include <pthread.h>
#include <stdio.h>

#define JIT(...) __attribute__((annotate("jit", __VA_ARGS__)))

enum class Mode : unsigned char { add, multiply };
struct Pair {
    float x, y;
};
struct Mixed {
    char tag;
    double weight;
};
struct Twelve {
    int a, b, c;
};
struct Large {
    long v[5];
    char last;
};
struct Empty {};

JIT(1, 2, 3, 4, 5, 6)
long double scalars(bool flip, signed char c, Mode mode, __int128 wide, long double q, float f) {
    long double rest = (long double)(long)(wide >> 64) + c;
    return (flip ? -1 : 1) * (mode == Mode::add ? q + f + rest : q * f * rest);
}

JIT(2, 3, 4, 5, 6)
Large structs(Empty, Pair p, Mixed m, Twelve t, Large l, int n) {
    l.v[0] += (long)(p.x * p.y + m.weight) + m.tag + t.a * t.b - t.c + n + l.last;
    return l;
}

JIT(1) static int counter(int step) {
    static int total;
    return total += step;
}

thread_local int per_thread = 5;
struct Made {
    int v;
    Made() : v(40) {}
};
JIT(1) int thread_state(int step) {
    thread_local Made made;
    return (per_thread += step) + made.v++;
}

static int twice(int x) { return 2 * x; }
static const int table[] = {3, 1, 4, 1, 5};
static const char *word() { return "word"; }
JIT(1) int identities(int i, int (*f)(int), const int *p, const char *w, void *self) {
    return (f == twice) + 2 * (p == table) + 4 * (w == word()) + 8 * (self == (void *)identities) +
           16 * twice(table[i]);
}

JIT(1) long fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

JIT(1) int inner(int n) { return n * 3; }
JIT(1) int outer(int n, int m) { return inner(m) + n; }

struct Failure {
    int code;
};
struct Guard {
    ~Guard() { puts("unwound"); }
};
[[noreturn]] JIT(1) int fail(int code) {
    Guard guard;
    throw Failure{code};
}

namespace größe {
struct Shape {
    virtual int sides() const { return 0; }
    int scale = 2;
    long sum = 0;
    JIT(1) int área(int n) const { return sides() * n * scale; }
    void add(int n) {
        proteus::jit_arg(scale);
        sum += scale * n;
    }
};
struct Square : Shape {
    int sides() const override { return 4; }
};
} // namespace größe

template <typename T> T dot(const T *weights, int n, const T *x) {
    proteus::jit_array(weights, n);
    T total = 0;
    for (int i = 0; i < n; i++) total += weights[i] * x[i];
    return total;
}

double weigh(const Mixed &m, double x) {
    proteus::jit_object(m);
    return m.tag + m.weight * x;
}

template <typename Body> void forall(int n, Body &&body) {
    for (int i = 0; i < n; i++) body(i);
}

static auto scaler(int *out, int by) {
    return proteus::register_lambda(
        [=, by = proteus::jit_variable(by)](int i) { out[i] += by * i; });
}

__attribute__((noinline)) static void soil_stack(int with) {
    volatile char bytes[512];
    for (auto &byte : bytes) byte = (char)with;
}

__attribute__((noinline)) static double weigh_fresh() {
    Mixed m;
    m.tag = 1, m.weight = 0.5;
    return weigh(m, 3);
}

static int early = counter(100);

int main() {
    for (int round = 1; round <= 2; round++) {
        soil_stack(round);
        printf("%.20Lg\n", scalars(true, -3, Mode::multiply, (__int128)7 << 64, 1.0L / 3, 0.5f));
        soil_stack(round);
        printf("%g\n", weigh_fresh());
        Large l = structs({}, {1.5f, 4}, {2, 8.0}, {3, 4, 5}, {{1, 2, 3, 4, 5}, 6}, round);
        printf("%ld %ld %d %d\n", l.v[0], l.v[4], counter(1), thread_state(1));
    }
    pthread_t thread;
    pthread_create(
        &thread, nullptr,
        [](void *) -> void * {
            printf("%d\n", thread_state(1));
            return nullptr;
        },
        nullptr);
    pthread_join(thread, nullptr);
    printf("%d %d\n", per_thread, early);
    printf("%d\n", identities(2, twice, table, word(), (void *)identities));
    printf("%ld %d\n", fibonacci(20), outer(1, 2));
    try {
        fail(9);
    } catch (const Failure &failure) {
        printf("caught %d\n", failure.code);
    }

    größe::Square square;
    square.add(3), square.add(4);
    printf("%d %ld\n", square.área(5), square.sum);

    float weights[] = {1, 2, 3}, x[] = {4, 5, 6};
    printf("%g\n", dot(weights, 3, x));
    weights[1] = 0;
    printf("%g\n", dot(weights, 3, x));

    int out[4] = {};
    auto by_two = scaler(out, 2), by_ten = scaler(out, 10);
    forall(4, by_two), forall(4, by_ten), forall(4, by_two);
    auto bias = [b = proteus::jit_variable(out[1])](int v) JIT(1) { return v + b; };
    printf("%d %d\n", out[3], bias(4));
}
