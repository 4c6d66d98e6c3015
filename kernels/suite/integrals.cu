constexpr int SIDE = 3, PAIRS = 36, TERMS = 2 * SIDE - 1, ORDERS = 4 * SIDE - 3, SERIES_TERMS = 16;
using Shares = double[3][SIDE][SIDE][TERMS];
static __constant__ const double OVER_ODD[ORDERS + SERIES_TERMS] = {
    1. / 1,  1. / 3,  1. / 5,  1. / 7,  1. / 9,  1. / 11, 1. / 13, 1. / 15, 1. / 17,
    1. / 19, 1. / 21, 1. / 23, 1. / 25, 1. / 27, 1. / 29, 1. / 31, 1. / 33, 1. / 35,
    1. / 37, 1. / 39, 1. / 41, 1. / 43, 1. / 45, 1. / 47, 1. / 49};

INLINE void boys(int top, double t, double *f) {
    double decay = exp(-t);
    if (t < 1) {
        double total = 1;
        FIXED for (int k = SERIES_TERMS; k > 0; k--)
            total = 1 + total * (2 * t * OVER_ODD[top + k]);
        f[top] = decay * total * OVER_ODD[top];
        UNROLL for (int n = top; n > 0; n--)
            f[n - 1] = (2 * t * f[n] + decay) * OVER_ODD[n - 1];
    } else {
        double over_root = rsqrt(t);
        f[0] = 0.8862269254527579 * over_root * erf(t * over_root);
        UNROLL for (int n = 0; n < top; n++)
            f[n + 1] = ((2 * n + 1) * f[n] - decay) * (0.5 * over_root * over_root);
    }
}

INLINE void expand(int la, int lb, const double *pair, int count, Shares &e) {
    double half = pair[count];
    FIXED for (int axis = 0; axis < 3; axis++) {
        auto &own = e[axis];
        double from_a = pair[(6 + axis) * count], from_b = pair[(9 + axis) * count];
        own[0][0][0] = 1;
        UNROLL for (int i = 0; i <= la; i++) {
            UNROLL for (int j = i == 0; j <= lb; j++) {
                const double *lower = j > 0 ? own[i][j - 1] : own[i - 1][j];
                double apart = j > 0 ? from_b : from_a;
                UNROLL for (int t = 0; t <= i + j; t++) {
                    double share = t > 0 ? half * lower[t - 1] : apart * lower[0];
                    if (0 < t && t < i + j) share += apart * lower[t];
                    if (t + 1 < i + j) share += (t + 1) * lower[t + 1];
                    own[i][j][t] = share;
                }
            }
        }
    }
}

INLINE void coulomb(int top, double x, double y, double z, const double *f,
                    double (&r)[ORDERS][ORDERS][ORDERS]) {
    UNROLL for (int order = 0; order <= top; order++) {
        UNROLL for (int t = order; t >= 0; t--) {
            UNROLL for (int u = order - t; u >= 0; u--) {
                UNROLL for (int v = order - t - u; v >= 0; v--) {
                    if (v > 0) {
                        double value = z * r[t][u][v - 1];
                        r[t][u][v] = v > 1 ? value + (v - 1) * r[t][u][v - 2] : value;
                    } else if (u > 0) {
                        double value = y * r[t][u - 1][0];
                        r[t][u][0] = u > 1 ? value + (u - 1) * r[t][u - 2][0] : value;
                    } else if (t > 0) {
                        double value = x * r[t - 1][0][0];
                        r[t][0][0] = t > 1 ? value + (t - 1) * r[t - 2][0][0] : value;
                    }
                }
            }
        }
        r[0][0][0] = f[top - order];
    }
}

template <int N>
INLINE double contract(const Shares &e, const int *powers, const double (&r)[N][N][N], int t0,
                       int u0, int v0) {
    int ax = powers[0], ay = powers[1], az = powers[2];
    int bx = powers[3], by = powers[4], bz = powers[5];
    double total = 0;
    UNROLL for (int t = 0; t <= ax + bx; t++) {
        UNROLL for (int u = 0; u <= ay + by; u++) {
            double share = e[0][ax][bx][t] * e[1][ay][by][u];
            UNROLL for (int v = 0; v <= az + bz; v++)
                total += share * e[2][az][bz][v] * r[t0 + t][u0 + u][v0 + v];
        }
    }
    return total;
}

KERNEL repulsion(const int *__restrict__ momenta, const int *__restrict__ bra_powers,
                 const int *__restrict__ ket_powers, const double *__restrict__ bras,
                 const double *__restrict__ kets, double *__restrict__ out, int bra_functions,
                 int ket_functions, int bra_primitives, int ket_primitives, int bra_count,
                 int ket_count) {
    int ket = blockIdx.x * blockDim.x + threadIdx.x, bra = blockIdx.y * blockDim.y + threadIdx.y;
    if (ket >= ket_count || bra >= bra_count) return;
    int la = momenta[0], lb = momenta[1], lc = momenta[2], ld = momenta[3];
    int top = la + lb + lc + ld;
    Shares of_bra, of_ket;
    double f[ORDERS], r[ORDERS][ORDERS][ORDERS], half_done[TERMS][TERMS][TERMS], sums[PAIRS][PAIRS];
    UNROLL for (int ab = 0; ab < bra_functions; ab++) UNROLL
        for (int cd = 0; cd < ket_functions; cd++) sums[ab][cd] = 0;
    for (int i = 0; i < bra_primitives; i++) {
        const double *left = bras + 12 * i * bra_count + bra;
        expand(la, lb, left, bra_count, of_bra);
        for (int j = 0; j < ket_primitives; j++) {
            const double *right = kets + 12 * j * ket_count + ket;
            expand(lc, ld, right, ket_count, of_ket);
            double x = left[3 * bra_count] - right[3 * ket_count];
            double y = left[4 * bra_count] - right[4 * ket_count];
            double z = left[5 * bra_count] - right[5 * ket_count];
            double over_root = rsqrt(left[0] + right[0]);
            double reduced = left[0] * right[0] * over_root * over_root;
            boys(top, reduced * (x * x + y * y + z * z), f);
            double scale = left[2 * bra_count] * right[2 * ket_count] * over_root;
            UNROLL for (int n = 0; n <= top; n++)
                f[n] *= scale, scale *= -2 * reduced;
            coulomb(top, x, y, z, f, r);
            UNROLL for (int cd = 0; cd < ket_functions; cd++) {
                UNROLL for (int t = 0; t <= la + lb; t++) UNROLL
                    for (int u = 0; u <= la + lb - t; u++) UNROLL
                        for (int v = 0; v <= la + lb - t - u; v++)
                            half_done[t][u][v] = contract(of_ket, ket_powers + 6 * cd, r, t, u, v);
                UNROLL for (int ab = 0; ab < bra_functions; ab++)
                    sums[ab][cd] += contract(of_bra, bra_powers + 6 * ab, half_done, 0, 0, 0);
            }
        }
    }
    UNROLL for (int ab = 0; ab < bra_functions; ab++) UNROLL
        for (int cd = 0; cd < ket_functions; cd++)
            out[((ab * ket_functions + cd) * bra_count + bra) * ket_count + ket] = sums[ab][cd];
}
