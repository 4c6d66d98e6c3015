#include <proteus/JitInterface.h>

#include <stdexcept>

#define JIT(...) __attribute__((annotate("jit", ##__VA_ARGS__)))

enum Mode { add, subtract };
struct Point { float x, y; };
struct Mixed { char tag; double weight; };
struct Grid { int sizes[3]; Point origin; const double *values; bool flipped; };

JIT(1) void axpy(float a, const float *x, float *y, int n) {
    for (int i = 0; i < n; i++) y[i] += a * x[i];
}

JIT(5) double scalars(bool yes, signed char small, unsigned short medium, size_t wide, Mode mode) {
    double sum = yes + small + medium + (double)wide;
    return mode == add ? sum : -sum;
}

JIT(1) Point scaled(Point p, Mixed by) { return {p.x * by.tag, float(p.y * by.weight)}; }

JIT() Grid moved(Grid grid, int axis) {
    proteus::jit_arg(grid.flipped);
    grid.sizes[axis] += grid.values[axis];
    grid.origin.x = grid.flipped ? -grid.origin.x : grid.origin.x;
    grid.values = nullptr;
    return grid;
}

float dot(const float *weights, int n, const float *x) {
    proteus::jit_array(weights, n);
    float total = 0;
    for (int i = 0; i < n; i++) total += weights[i] * x[i];
    return total;
}

float norm(const Point &p) {
    proteus::jit_object(p);
    return p.x * p.x + p.y * p.y;
}

JIT() float sum_of_x(const Point *points, long n) {
    float total = 0;
    for (long i = 0; points && i < n; i++) total += points[i].x;
    return total;
}

JIT(1) int checked(int n) {
    if (n < 0) throw std::invalid_argument("negative");
    return n;
}

int primes[] = {2, 3, 5, 7};
JIT() int prime(int i) { return primes[checked(i)]; }

namespace geometry {
JIT() int area(int side) { return side * side; }
JIT() int area(int width, int height) { return width * height; }
JIT() int volume(int lambda) { return lambda * lambda * lambda; }
}
