/* One loop, run serially and as an OpenMP region. Prints the least seconds and a checksum of each.
 */
#include <omp.h>
#include <stdio.h>

enum { PERIOD = 4096, COUNT = 1 << 20, ROUNDS = 15 };

static double x[PERIOD], y[COUNT];

static inline double window(int first, int width, int period) {
    double sum = 0;
    for (int k = 0; k < width; k++) sum += x[(first + k) % period];
    return sum;
}

__attribute__((annotate("jit", 1, 2))) void serial(int width, int period, int count) {
    for (int i = 0; i < count; i++) y[i] = window(i, width, period);
}

__attribute__((annotate("jit", 1, 2))) void parallel(int width, int period, int count) {
#pragma omp parallel for
    for (int i = 0; i < count; i++) y[i] = window(i, width, period);
}

static void measure(void (*loop)(int, int, int)) {
    volatile int width = 8, period = PERIOD - 3;
    double least = 1e9, checksum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = omp_get_wtime();
        loop(width, period, COUNT);
        double seconds = omp_get_wtime() - start;
        if (seconds < least) least = seconds;
    }
    for (int i = 0; i < COUNT; i++) checksum += y[i], y[i] = 0;
    printf("%g %a\n", least, checksum);
}

int main(void) {
    for (int i = 0; i < PERIOD; i++) x[i] = 1.0 / (i + 1);
    measure(serial);
    measure(parallel);
}
