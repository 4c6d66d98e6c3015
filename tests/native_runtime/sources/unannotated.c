/* It knows nothing of proteus-py. */
#include <stdio.h>

struct grid {
    double spacing;
    long width, height, label;
    int stride;
};

long residues(int modulus, long first, long bias, const long *limit) {
    long sum = bias;
    for (long i = first; i < *limit; i++) sum += i % modulus;
    return sum;
}

double area(struct grid g) {
    double sum = g.label;
    for (long i = 0; i < g.width * g.height; i += g.stride) sum += g.spacing;
    return sum;
}

int without_a_loop(int a, int b) { return a / b; }

int main(void) {
    long limit = 1000, total = 0;
    for (long step = 0; step < 50; step++) total += residues(7, step, step, &limit);
    struct grid g = {0.5, 30, 20, 1, 3};
    printf("%ld %g %d\n", total, area(g), without_a_loop(9, 2));
}
