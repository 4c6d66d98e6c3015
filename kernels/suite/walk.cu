using u64 = unsigned long long;
constexpr u64 MULTIPLIER = 6364136223846793005, INCREMENT = 1442695040888963407;

INLINE u64 scramble(u64 n) {
    n = (n + 1) * MULTIPLIER;
    return (n ^ n >> 32) * MULTIPLIER;
}

KERNEL walk(double a, double b, double dt, int paths, const double *__restrict__ starts,
            double *__restrict__ u, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    double over_a2 = 1 / (a * a), over_b2 = 1 / (b * b), stride = sqrt(dt), total = 0;
    auto potential = [=](double x, double y) {
        double along = x * over_a2, across = y * over_b2;
        return 2 * (along * along + across * across) + (over_a2 + over_b2);
    };
    for (int path = 0; path < paths; path++) {
        u64 state = scramble(u64(i) * paths + path);
        double x = starts[i], y = starts[count + i], before = potential(x, y), integral = 0;
        while (x * x * over_a2 + y * y * over_b2 < 1) {
            state = state * MULTIPLIER + INCREMENT;
            x += state >> 63 ? stride : -stride;
            y += state >> 62 & 1 ? stride : -stride;
            double after = potential(x, y);
            integral += before + after;
            before = after;
        }
        total += exp(-0.5 * dt * integral);
    }
    u[i] = total / paths;
}
