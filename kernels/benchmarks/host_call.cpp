// What a cached call adds. The functions do next to nothing, so specializing gains nothing back.
#include "overhead.h"

#include <proteus/JitInterface.h>

#define CALLED __attribute__((noinline))

CALLED long plain_one(int a, long x) { return a + x; }
CALLED JIT(1) long one(int a, long x) { return a + x; }

CALLED long plain_four(int a, long b, double c, bool d, long x) { return a + b + long(c) + d + x; }
CALLED JIT(1, 2, 3, 4) long four(int a, long b, double c, bool d, long x) {
    return a + b + long(c) + d + x;
}

CALLED long plain_table(const int *w, int n, long x) { return w[n - 1] + x; }
CALLED long table(const int *w, int n, long x) {
    proteus::jit_array(w, n);
    return w[n - 1] + x;
}

int main(int argc, char **) {
    const int count = 20000, weights[9] = {1, 2, 3, 4, 5, 6, 7, 8, argc};
    volatile int a = argc;
    long expected = 0, got = 0;
    auto nothing = [] {};
    race(
        "One scalar", count, [&](int i) { expected += plain_one(a, i); },
        [&](int i) { got += one(a, i); }, nothing);
    race(
        "One scalar, 8 values in turn", count, [&](int i) { expected += plain_one(a + i % 8, i); },
        [&](int i) { got += one(a + i % 8, i); }, nothing);
    race(
        "Four scalars", count, [&](int i) { expected += plain_four(a, a, a, a, i); },
        [&](int i) { got += four(a, a, a, a, i); }, nothing);
    race(
        "An array of 9", count, [&](int i) { expected += plain_table(weights, 8 + a, i); },
        [&](int i) { got += table(weights, 8 + a, i); }, nothing);
    return got != expected;
}
