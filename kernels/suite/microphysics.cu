constexpr int MOST_LEVELS = 96;
constexpr float FREEZING = 273.15f, CONDENSING = 2490, FUSING = 332;

INLINE float saturation(float t, float pressure, float a, float b) {
    return 380 / pressure * expf(a * (t - FREEZING) / (t - b));
}

INLINE float fall(float *q, const float *density, const float *depth, int levels, int columns,
                  float reach, float power) {
    float arriving = 0;
    for (int k = levels - 1; k >= 0; k--) {
        float rho = density[k * columns], dz = depth[k * columns];
        float distance = reach * powf(rho * q[k], power) * sqrtf(1.2f / rho);
        float leaving = q[k] * fminf(distance / dz, 1), air = rho * dz;
        q[k] += arriving / air - leaving;
        arriving = leaving * air;
    }
    return arriving;
}

KERNEL microphysics(float dt, int steps, const float *__restrict__ air,
                    const float *__restrict__ before, float *__restrict__ after,
                    float *__restrict__ ground, int levels, int columns) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, plane = levels * columns;
    if (i >= columns) return;
    const float *pressure = air + i, *density = pressure + plane, *depth = density + plane;
    float state[6][MOST_LEVELS], landed = 0;
    float *temperature = state[0], *vapour = state[1], *cloud = state[2], *ice = state[3];
    float *rain = state[4], *snow = state[5];
    for (int k = 0; k < levels; k++)
        for (int field = 0; field < 6; field++)
            state[field][k] = before[field * plane + k * columns + i];
    for (int step = 0; step < steps; step++) {
        landed += fall(rain, density, depth, levels, columns, 14.2f * dt, 0.1364f);
        landed += fall(snow, density, depth, levels, columns, 2.2f * dt, 0.0875f);
        for (int k = 0; k < levels; k++) {
            float t = temperature[k], qv = vapour[k], qc = cloud[k], qi = ice[k];
            float qr = rain[k], qs = snow[k], p = pressure[k * columns], rho = density[k * columns];
            float cold = fmaxf(FREEZING - t, 0);
            float to_rain =
                fminf(dt * (1e-3f * fmaxf(qc - 5e-4f, 0) + 2.2f * qc * powf(qr, 0.875f)), qc);
            qc -= to_rain, qr += to_rain;
            float over_water = saturation(t, p, 17.27f, 35.86f);
            if (qv < over_water) {
                float ventilation =
                    (1.6f + 30.4f * powf(rho * qr, 0.2046f)) * powf(rho * qr, 0.525f);
                float rate = ventilation / (rho * (2.03e4f + 9.58e6f / (p * over_water)));
                float dried = fminf(dt * rate * (1 - qv / over_water), qr);
                t -= CONDENSING * dried, qv += dried, qr -= dried;
            }
            if (cold > 0) {
                float frozen = qc * fminf(dt * 1e-6f * (expf(0.33f * cold) - 1), 1);
                float sticking = expf(-0.025f * cold) * fminf(cold, 1);
                float to_snow = qi * fminf(dt * sticking * (1e-3f + 0.9f * powf(qs, 0.8125f)), 1);
                t += FUSING * frozen, qc -= frozen;
                qi = qi + frozen - to_snow, qs += to_snow;
                float over_ice = saturation(t, p, 21.87f, 7.66f);
                float growth = fminf(dt * 0.4f * sqrtf(rho * qi) * fminf(cold, 1), 0.5f);
                float deposited = fmaxf(growth * (qv - over_ice), -qi);
                t += (CONDENSING + FUSING) * deposited, qv -= deposited, qi += deposited;
            } else {
                float share = fminf(dt * 5e-3f * fmaxf(t - FREEZING, 0), 1);
                float from_ice = share * qi, from_snow = share * qs;
                t -= FUSING * (from_ice + from_snow), qc += from_ice, qr += from_snow;
                qi -= from_ice, qs -= from_snow;
            }
            over_water = saturation(t, p, 17.27f, 35.86f);
            float slope = over_water * 4098 / ((t - 35.86f) * (t - 35.86f));
            float condensed = fmaxf((qv - over_water) / (1 + CONDENSING * slope), -qc);
            temperature[k] = t + CONDENSING * condensed, vapour[k] = qv - condensed;
            cloud[k] = qc + condensed, ice[k] = qi, rain[k] = qr, snow[k] = qs;
        }
    }
    for (int k = 0; k < levels; k++)
        for (int field = 0; field < 6; field++)
            after[field * plane + k * columns + i] = state[field][k];
    ground[i] = landed;
}
