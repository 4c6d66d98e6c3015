#include <math.h>
#include <stdexcept>

#define BIG(x) x = x * 31 + (x >> 3) + (x % 7 ? rounds : -rounds);
#define BIG8(x) BIG(x) BIG(x) BIG(x) BIG(x) BIG(x) BIG(x) BIG(x) BIG(x)

struct Pair { float a, b; };
struct Large { int before; double table[600]; int scale; };

static long stirred(long x, long rounds) { BIG8(x) BIG8(x) BIG8(x) return x; }

extern "C" {
long counter = 5;
int elsewhere(int x) { return 3 * x; }

double scalars(bool yes, signed char small, long wide, double real, long double longer) {
    return (yes ? small : -small) + wide + real + longer;
}
float pair(Pair p) { return p.a - p.b; }
double large(Large l, int i) { return l.table[i] * l.scale + l.before; }
double changes_its_copy(Large l, int i) { l.table[i] = 2; l.scale += 1; return l.table[0] * l.scale; }
long through_callee(long x, long rounds) { return stirred(x, rounds) ^ stirred(x + 1, rounds); }
long tree(long depth) { return depth < 2 ? depth : tree(depth - 1) + tree(depth - 2); }

float filter(const float *weights, int n, const float *x) {
    float total = 0;
#pragma unroll 2
    for (int k = 0; k < n; k++)
        if (weights[k] != 0) total += weights[k] * x[k];
    return total;
}
const float *itself(const float *weights, float *beyond) { *beyond = weights[3]; return weights; }

int uses_program(int x) { return counter += elsewhere(x); }
int throws(int x) {
    try {
        if (x > 3) throw std::range_error("large");
    } catch (const std::exception &error) {
        return error.what()[0];
    }
    return x;
}
int assembly(int x) { asm("" : "+r"(x)); return x + 1; }

void products(double a, double b, const double *x, double *out, int n) {
    for (int i = 0; i < n; i++) {
        out[3 * i] = a * b + x[i];
        out[3 * i + 1] = a * x[i] + b * x[n - 1 - i];
        out[3 * i + 2] = x[i] - b * x[i];
    }
}
void powers(double p, float q, const double *x, double *out, int n) {
    for (int i = 0; i < n; i++) out[i] = pow(x[i], p) + sinf(q) * powf(q, (float)x[i]);
}
}
