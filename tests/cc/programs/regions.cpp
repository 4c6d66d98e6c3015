// Each function starts OpenMP's threads. A prime that is folded shows in its specialization.
#include <cstdio>
#include <cstring>
#include <omp.h>
#include <proteus/JitInterface.h>

#define JIT(...) __attribute__((annotate("jit", __VA_ARGS__)))
constexpr int COUNT = 1000;

JIT(1) long reduces(long modulus, int n) {
    long total = 0;
#pragma omp parallel for reduction(+ : total)
    for (int i = 0; i < n; i++) total += 1L * i * i % modulus;
    return total;
}

JIT(1) long derives(short half, int n) {
    long total = 0, modulus = 2 * half + 1;
#pragma omp parallel for firstprivate(modulus) schedule(dynamic, 64) reduction(+ : total)
    for (int i = 0; i < n; i++) total += 1L * i * i % modulus;
    return total;
}

JIT(1) long nests(long modulus, int n) {
    long total = 0;
#pragma omp parallel for reduction(+ : total)
    for (int i = 0; i < 4; i++)
#pragma omp parallel for reduction(+ : total)
        for (int j = 0; j < n; j++) total += (1L * j * j + i) % modulus;
    return total;
}

JIT(1) long repeats(long modulus, int n) {
    long total = 0;
    for (int step = 1; step <= 3; step++)
#pragma omp parallel for if (n > step * 400) reduction(+ : total)
        for (int i = 0; i < n; i++) total += 1L * i * i * step % modulus;
    return total;
}

long weighs(const long *__restrict moduli, int count, int n) {
    proteus::jit_arg(count), proteus::jit_array(moduli, count);
    long total = 0;
#pragma omp parallel for reduction(+ : total)
    for (int i = 0; i < n; i++)
        for (int k = 1; k < count; k++) total += 1L * i * i % moduli[k];
#pragma omp parallel for reduction(+ : total)
    for (int i = 0; i < n; i++)
        for (int k = 1; k < count; k++) total += 3L * i * i * i % moduli[k];
    return total;
}

template <class Body> void each(int n, const Body &body) {
    struct {
        int n;
        const Body *body;
    } work = {n, &body};
#pragma omp parallel
    {
        Body own = *work.body;
#pragma omp for
        for (int i = 0; i < work.n; i++) own(i);
    }
}

// One thread changes the value, so the others have to read it from memory.
JIT(1) long writes(long value) {
    long seen = 0;
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num() == 1) value += 5;
#pragma omp barrier
        if (omp_get_thread_num() == 0) seen = value;
    }
    return seen;
}

JIT(1) long writes_under_another_name(long value, bool is_same) {
    long seen = 0, other = 0, *name = is_same ? &value : &other;
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num() == 1) *name += 5;
#pragma omp barrier
        if (omp_get_thread_num() == 0) seen = value;
    }
    return seen;
}

JIT(1) long writes_in_a_task(long value) {
    long seen = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
    {
#pragma omp task shared(value)
        value += 5;
#pragma omp taskwait
        seen = value;
    }
    return seen;
}

JIT(1) long writes_between(long value) {
    long seen = 0;
#pragma omp parallel num_threads(2) reduction(+ : seen)
    seen += value;
#pragma omp parallel num_threads(2)
#pragma omp atomic
    value++;
#pragma omp parallel num_threads(2) reduction(+ : seen)
    seen += 100 * value;
    return seen;
}

static void descend(int *out, int depth, int step) {
    if (!depth) return;
#pragma omp parallel
#pragma omp master
    {
        *out += depth * step;
        descend(out, depth - 1, step);
    }
}

JIT(1) int recurses(int step, int depth) {
    int total = 0;
    descend(&total, depth, step);
    return total;
}

// LLVM's own NaN has another sign than the processor's.
JIT(1, 2) unsigned divides(float a, float b) {
    float quotient = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
    quotient = a / b;
    unsigned bits;
    std::memcpy(&bits, &quotient, sizeof bits);
    return bits;
}

int main(int one, char **) {
    static long out[COUNT], moduli[] = {3, 7907, 7901};
    long *to = out, modulus = 7883 * one;
    each(COUNT, proteus::register_lambda([to, modulus = proteus::jit_variable(modulus)](int i) {
        to[i] = 1L * i * i % modulus;
    }));
    std::printf("%ld %ld %ld %ld %ld %ld\n", reduces(7919, COUNT), derives(3938, COUNT),
                nests(7873, COUNT), repeats(7867, COUNT), weighs(moduli, 3, COUNT), out[999]);
    std::printf("%ld %ld %ld %ld %x\n", writes(1), writes_under_another_name(1, one),
                writes_in_a_task(1), writes_between(1), divides(one - 1, one - 1));
    std::printf("%d\n", recurses(3, 20));
}
