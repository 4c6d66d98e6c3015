/* Every kind of argument that C has, each with values that must not share code. */
#include <complex.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define JIT(...) __attribute__((annotate("jit", __VA_ARGS__)))

enum mode { ADD = -1, MULTIPLY = 7 };
struct pair {
    int a;
    float b;
};
struct large {
    double x[5];
};

long calls;
static int offset = 3;
static const int primes[] = {2, 3, 5, 7, 11};
static jmp_buf escape;

JIT(1, 2, 3, 4, 5, 6, 7, 8)
long integers(bool b, signed char c, unsigned char u, short s, unsigned short t, int i, unsigned n,
              long long l) {
    return b + c * 3 + u * 5 + s * 7 + t * 11 + i * 13L + n * 17L + l / 19;
}

JIT(1, 2) double floats(float f, double d, double x) { return copysign(x, f) * d + 1 / f; }

JIT(1) int choose(enum mode mode, int a, int b) { return mode == ADD ? a + b : a * b; }

/* A folded pointer is an address, and what it points to may change. */
JIT(1) int follow(const int *p) { return p ? *p : -1; }

/* The ABI adds, splits and packs arguments here, so the source's numbers are not the IR's. */
JIT(3) struct large spread(struct pair p, struct large from, int n) {
    for (int i = 0; i < n; i++) from.x[i] += p.a * p.b;
    return from;
}

JIT(2) double complex rotate(double complex z, int turns) {
    while (turns--) z *= I;
    return z;
}

JIT(1) static int share(int n) {
    static int seen;
    calls += n;
    return primes[n] + offset++ + ++seen;
}

JIT(1) unsigned long factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

JIT(1) int sum_of_squares(int n) {
    int squares[n], total = 0;
    for (int i = 0; i < n; i++) squares[i] = i * i;
    for (int i = 0; i < n; i++) total += squares[i];
    return total;
}

JIT(1) int fails(int base, const char *digits) {
    errno = 0;
    printf("parsed %ld\n", strtol(digits, NULL, base));
    return errno == ERANGE;
}

JIT(1) void leave(int status) { longjmp(escape, status); }

static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
JIT(1) bool sorts(int n, int *values, int (*expected)(const void *, const void *)) {
    qsort(values, n, sizeof *values, ascending);
    return expected == ascending;
}

int main(int argc, char **argv) {
    printf("%ld\n", integers(true, -128, 255, -32768, 65535, INT_MIN, UINT_MAX, LLONG_MIN));
    printf("%ld\n", integers(false, 1, 2, 3, 4, 5, 6, 7));
    printf("%a %a %a\n", floats(0.0f, 0.1, 3), floats(-0.0f, 0.1, 3), floats(0.3f, 1e-310, 3));
    printf("%d %d\n", choose(ADD, 3, 4), choose(MULTIPLY, 3, 4));

    static int cell;
    for (cell = 0; cell < 2; cell++) printf("%d\n", follow(argc > 1 ? &cell : NULL));

    struct large before = {{1, 2, 3, 4, 5}}, after = spread((struct pair){2, 0.25f}, before, 3);
    printf("%g %g %g\n", before.x[2], after.x[2], after.x[3]);
    printf("%g\n", cimag(rotate(2 + 3 * I, 3)));

    int (*volatile pointer)(int) = share;
    printf("%d\n", share(1));
    offset = 100;
    printf("%d\n", pointer(1));
    printf("%d\n", share(4));
    printf("%ld %d\n", calls, offset);

    printf("%lu %d\n", factorial(2), sum_of_squares(9));
    printf("%d\n", fails(10, "99999999999999999999"));
    printf("%d\n", fails(10, "12"));

    int values[] = {3, 1, 2};
    bool same = sorts(3, values, ascending);
    printf("%d %d %d\n", same, values[0], values[2]);

    if (setjmp(escape) == 0) leave(5);
    puts("back");
}
