struct Vector {
    double x, y, z;
};

INLINE Vector operator+(Vector a, Vector b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE Vector operator-(Vector a, Vector b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE Vector operator*(Vector a, double s) { return {a.x * s, a.y * s, a.z * s}; }
INLINE double dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

INLINE Vector cross(Vector a, Vector b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

INLINE Vector load(const double *p, int count) { return {p[0], p[count], p[2 * count]}; }
INLINE void store(double *p, int count, Vector a) {
    p[0] = a.x, p[count] = a.y, p[2 * count] = a.z;
}

INLINE double sign(int mode, int corner) {
    int bits = mode & corner;
    return (bits ^ bits >> 1 ^ bits >> 2) & 1 ? -1 : 1;
}

KERNEL push(double gamma, double linear, double quadratic, double hourglass, double dt,
            const int *__restrict__ corners, const double *__restrict__ x,
            const double *__restrict__ v, const double *__restrict__ masses,
            const double *__restrict__ energies, double *__restrict__ forces,
            double *__restrict__ new_energies, int elements, int nodes) {
    constexpr int FACES[6][4] = {{0, 4, 6, 2}, {1, 3, 7, 5}, {0, 1, 5, 4},
                                 {2, 6, 7, 3}, {0, 2, 3, 1}, {4, 5, 7, 6}};
    constexpr int MODES[4] = {3, 5, 6, 7};
    int e = blockIdx.x * blockDim.x + threadIdx.x;
    if (e >= elements) return;
    Vector place[8], speed[8], area[8] = {}, damping[8] = {};
    FIXED for (int c = 0; c < 8; c++) {
        int node = corners[c * elements + e];
        place[c] = load(x + node, nodes), speed[c] = load(v + node, nodes);
    }

    FIXED for (int f = 0; f < 6; f++) {
        const int *face = FACES[f];
        Vector whole = cross(place[face[2]] - place[face[0]], place[face[3]] - place[face[1]]);
        FIXED for (int n = 0; n < 4; n++) {
            Vector here = place[face[n]];
            Vector own = cross(place[face[(n + 1) % 4]] - here, place[face[(n + 3) % 4]] - here);
            area[face[n]] = (own + whole) * (1.0 / 12) + area[face[n]];
        }
    }
    double volume = 0, swelling = 0;
    FIXED for (int c = 0; c < 8; c++) {
        volume += area[c].x * (place[c].x - place[0].x);
        swelling += dot(area[c], speed[c]);
    }

    double mass = masses[e], energy = energies[e], over_volume = 1 / volume, length = cbrt(volume);
    double density = mass * over_volume, sound = sqrt(gamma * (gamma - 1) * energy);
    double jump = fmax(-swelling * over_volume * length, 0.0);
    double stress = density * ((gamma - 1) * energy + jump * (linear * sound + quadratic * jump));

    FIXED for (int m = 0; m < 4; m++) {
        Vector warp = {}, rate = {};
        double shape[8];
        FIXED for (int c = 0; c < 8; c++)
            warp = warp + place[c] * sign(MODES[m], c);
        FIXED for (int c = 0; c < 8; c++) {
            shape[c] = sign(MODES[m], c) - dot(area[c], warp) * over_volume;
            rate = rate + speed[c] * shape[c];
        }
        FIXED for (int c = 0; c < 8; c++)
            damping[c] = rate * shape[c] + damping[c];
    }

    double resistance = hourglass * density * sound * length * length, power = 0;
    FIXED for (int c = 0; c < 8; c++) {
        Vector force = area[c] * stress - damping[c] * resistance;
        store(forces + 3 * c * elements + e, elements, force);
        power += dot(force, speed[c]);
    }
    new_energies[e] = energy - dt * power / mass;
}

KERNEL move(double dt, const int *__restrict__ touching, const double *__restrict__ forces,
            const double *__restrict__ inertia, const double *__restrict__ x,
            const double *__restrict__ v, double *__restrict__ new_x, double *__restrict__ new_v,
            int elements, int nodes) {
    int node = blockIdx.x * blockDim.x + threadIdx.x;
    if (node >= nodes) return;
    Vector force = {};
    FIXED for (int c = 0; c < 8; c++) {
        int e = touching[c * nodes + node];
        if (e >= 0) force = force + load(forces + 3 * c * elements + e, elements);
    }
    Vector speed = load(v + node, nodes) + force * (dt / inertia[node]);
    store(new_v + node, nodes, speed);
    store(new_x + node, nodes, load(x + node, nodes) + speed * dt);
}
