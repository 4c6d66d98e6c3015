enum Kind { DRIFT, BEND, QUADRUPOLE, SEXTUPOLE, MULTIPOLE, CAVITY, APERTURE };

KERNEL track(int turns, const int *__restrict__ kinds, const int *__restrict__ first,
             const double *__restrict__ values, const double *__restrict__ before,
             double *__restrict__ after, int *__restrict__ survived, int elements, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, turn = 0;
    if (i >= count) return;
    double x = before[i], px = before[count + i], y = before[2 * count + i];
    double py = before[3 * count + i], z = before[4 * count + i], delta = before[5 * count + i];
    double over_p = 1 / (1 + delta);
    for (; turn < turns; turn++) {
        UNROLL for (int element = 0; element < elements; element++) {
            int at = first[element];
            double value = values[at];
            switch (kinds[element]) {
            case DRIFT: {
                double slope_x = px * over_p, slope_y = py * over_p;
                x += value * slope_x;
                y += value * slope_y;
                z -= 0.5 * value * (slope_x * slope_x + slope_y * slope_y);
                break;
            }
            case BEND:
                px += value * (delta - values[at + 1] * x);
                z -= value * x;
                break;
            case QUADRUPOLE:
                px -= value * x;
                py += value * y;
                break;
            case SEXTUPOLE:
                px -= 0.5 * value * (x * x - y * y);
                py += value * x * y;
                break;
            case MULTIPOLE: {
                double real = value, imag = values[at + 1];
                UNROLL for (int n = at + 2; n < first[element + 1]; n += 2) {
                    double next = real * x - imag * y + values[n];
                    imag = real * y + imag * x + values[n + 1];
                    real = next;
                }
                px -= real;
                py += imag;
                break;
            }
            case CAVITY:
                delta += value * sin(values[at + 1] * z);
                over_p = 1 / (1 + delta);
                break;
            case APERTURE:
                if (value * x * x + values[at + 1] * y * y > 1) goto lost;
            }
        }
    }
lost:
    after[i] = x, after[count + i] = px, after[2 * count + i] = y;
    after[3 * count + i] = py, after[4 * count + i] = z, after[5 * count + i] = delta;
    survived[i] = turn;
}
