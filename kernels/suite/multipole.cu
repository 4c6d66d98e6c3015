constexpr double OVER_ROOT_PI = 0.5641895835477563, FAR = 64;
constexpr int WAVES = 4;

struct alignas(16) Complex {
    double re, im;
};

INLINE Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

INLINE Complex reciprocal(Complex z) {
    double scale = 1 / (z.re * z.re + z.im * z.im);
    return {z.re * scale, -z.im * scale};
}

INLINE Complex faddeeva(Complex z, double width, const double *series, int terms) {
    if (z.re * z.re + z.im * z.im > FAR) {
        Complex square = z * z, above = {square.re - 1, square.im};
        Complex ratio = above * reciprocal(z * Complex{square.re - 1.5, square.im});
        return {-OVER_ROOT_PI * ratio.im, OVER_ROOT_PI * ratio.re};
    }
    Complex below = reciprocal({width + z.im, -z.re});
    Complex mapped = Complex{width - z.im, z.re} * below, total = {0, 0};
    UNROLL for (int n = 0; n < terms; n++) {
        total = total * mapped;
        total.re += series[n];
    }
    total = total * below;
    total.re += OVER_ROOT_PI;
    return total * below;
}

INLINE Complex phase_factor(int wave, double rho) {
    double shift = rho, sine, cosine;
    if (wave == 1) shift -= atan(rho);
    if (wave == 2) shift -= atan(3 * rho / (3 - rho * rho));
    if (wave == 3) shift -= atan(rho * (15 - rho * rho) / (15 - 6 * rho * rho));
    sincos(2 * shift, &sine, &cosine);
    return {cosine, -sine};
}

KERNEL lookup(double doppler, double width, const double *__restrict__ series,
              const double *__restrict__ energies, const int *__restrict__ materials,
              const int *__restrict__ first_member, const int *__restrict__ members,
              const double *__restrict__ densities, const double *__restrict__ radii,
              const double *__restrict__ fits, const int *__restrict__ bounds,
              const Complex *__restrict__ poles, const int *__restrict__ waves,
              double *__restrict__ sigma, int terms, int windows, int powers, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    double energy = energies[i], root = sqrt(energy), over_energy = 1 / energy;
    int material = materials[i], window = min(int(root * windows), windows - 1);
    Complex factors[WAVES];
    double all_total = 0, all_absorption = 0, all_fission = 0;
    for (int member = first_member[material]; member < first_member[material + 1]; member++) {
        int nuclide = members[member];
        FIXED for (int wave = 0; wave < WAVES; wave++)
            factors[wave] = phase_factor(wave, radii[nuclide] * root);
        double total = 0, absorption = 0, fission = 0;
        UNROLL for (int power = 0; power < powers; power++) {
            const double *fit = fits + ((nuclide * windows + window) * powers + power) * 3;
            total = total * root + fit[0];
            absorption = absorption * root + fit[1];
            fission = fission * root + fit[2];
        }
        const int *bound = bounds + nuclide * (windows + 1) + window;
        for (int p = bound[0]; p < bound[1]; p++) {
            const Complex *pole = poles + 4 * p;
            Complex place = pole[0], z = {(root - place.re) * doppler, -place.im * doppler};
            Complex w = faddeeva(z, width, series, terms);
            total += (pole[1] * factors[waves[p]] * w).re;
            absorption += (pole[2] * w).re;
            fission += (pole[3] * w).re;
        }
        double weight = densities[member] * over_energy;
        all_total += weight * total;
        all_absorption += weight * absorption;
        all_fission += weight * fission;
    }
    sigma[i] = all_total, sigma[count + i] = all_absorption, sigma[2 * count + i] = all_fission;
}
