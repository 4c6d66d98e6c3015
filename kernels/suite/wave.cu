// `u` is at the thread's point. `strides` are those of p, q and r.
INLINE double slope(const double *u, const int *strides, int axis, int s, int along) {
    constexpr double FIRST[5] = {1. / 12, -2. / 3, 0, 2. / 3, -1. / 12};
    constexpr double NARROW[5][5] = {{-1. / 8, 1. / 6, 0, 0, 0},
                                     {1. / 6, 1. / 2, 0, 1. / 6, 0},
                                     {-1. / 8, 1. / 2, 0, 1. / 2, -1. / 8},
                                     {0, 1. / 6, 0, 1. / 2, 1. / 6},
                                     {0, 0, 0, 1. / 6, -1. / 8}};
    double total = 0;
    int step = strides[along];
    if (along == axis) {
        FIXED for (int t = -2; t <= 2; t++)
            if (NARROW[s + 2][t + 2] != 0) total += NARROW[s + 2][t + 2] * (u[t * step] - u[0]);
    } else if (s != 0) {
        const double *there = u + s * strides[axis];
        double near = there[step] - there[-step], far = there[2 * step] - there[-2 * step];
        total = FIRST[s + 2] * (FIRST[3] * near + FIRST[4] * far);
    }
    return total;
}

struct Gradient {
    double x, y, z;
};

KERNEL elastic(double keep, const double *__restrict__ u, const double *__restrict__ medium,
               double *__restrict__ out, int depth, int height, int width) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    int k = blockIdx.z * blockDim.z + threadIdx.z;
    if (i < 2 || i >= width - 2 || j < 2 || j >= height - 2 || k < 2 || k >= depth - 2) return;
    const int strides[3] = {1, width, height * width};
    int size = depth * height * width, at = (k * height + j) * width + i;
    double fx = 0, fy = 0, fz = 0;
    FIXED for (int axis = 0; axis < 3; axis++) {
        FIXED for (int s = -2; s <= 2; s++) {
            const double *m = medium + at + s * strides[axis];
            double m0 = m[0], m1 = m[size], m2 = m[2 * size], m3 = m[3 * size];
            double lame = m[4 * size], shear = m[5 * size];
            Gradient g[3];
            FIXED for (int n = 0; n < 3; n++) {
                const double *own = u + n * size + at;
                double p = slope(own, strides, axis, s, 0), q = slope(own, strides, axis, s, 1);
                double r = slope(own, strides, axis, s, 2);
                g[n] = {m0 * p + m1 * r, m0 * q + m2 * r, m3 * r};
            }
            double bulk = lame * (g[0].x + g[1].y + g[2].z), xx = bulk + 2 * shear * g[0].x;
            double yy = bulk + 2 * shear * g[1].y, zz = bulk + 2 * shear * g[2].z;
            double xy = shear * (g[0].y + g[1].x), xz = shear * (g[0].z + g[2].x);
            double yz = shear * (g[1].z + g[2].y);
            if (axis == 0) {
                fx += m0 * xx, fy += m0 * xy, fz += m0 * xz;
            } else if (axis == 1) {
                fx += m0 * xy, fy += m0 * yy, fz += m0 * yz;
            } else {
                fx += m1 * xx + m2 * xy + m3 * xz;
                fy += m1 * xy + m2 * yy + m3 * yz;
                fz += m1 * xz + m2 * yz + m3 * zz;
            }
        }
    }
    double scale = 1 / medium[6 * size + at], force[3] = {fx, fy, fz};
    FIXED for (int n = 0; n < 3; n++)
        out[n * size + at] = keep * out[n * size + at] + scale * force[n];
}
