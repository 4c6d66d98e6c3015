constexpr int MOST_STATES = 12;

INLINE float dot(const float *row, const float *vector, int n) {
    float total = 0;
    UNROLL for (int k = 0; k < n; k++)
        if (row[k] != 0) total += row[k] * vector[k];
    return total;
}

KERNEL kalman(const float *__restrict__ motion, const float *__restrict__ drift,
              const float *__restrict__ sensors, const float *__restrict__ noise,
              const float *__restrict__ readings, const float *__restrict__ priors,
              float *__restrict__ means, float *__restrict__ covariances, int n, int sensor_count,
              int steps, int count) {
    int b = blockIdx.x * blockDim.x + threadIdx.x;
    if (b >= count) return;
    float x[MOST_STATES], work[MOST_STATES];
    float p[MOST_STATES][MOST_STATES], moved[MOST_STATES][MOST_STATES];
    UNROLL for (int i = 0; i < n; i++) {
        x[i] = 0;
        UNROLL for (int j = 0; j < n; j++)
            p[i][j] = i == j ? priors[i * count + b] : 0;
    }
    for (int step = 0; step < steps; step++) {
        UNROLL for (int i = 0; i < n; i++) {
            work[i] = dot(motion + i * n, x, n);
            UNROLL for (int j = 0; j < n; j++)
                moved[i][j] = dot(motion + i * n, p[j], n);
        }
        UNROLL for (int i = 0; i < n; i++) {
            x[i] = work[i];
            UNROLL for (int j = 0; j <= i; j++)
                p[i][j] = p[j][i] = dot(motion + j * n, moved[i], n) + drift[i * n + j];
        }
        UNROLL for (int s = 0; s < sensor_count; s++) {
            const float *sensor = sensors + s * n;
            UNROLL for (int i = 0; i < n; i++)
                work[i] = dot(sensor, p[i], n);
            float over_variance = 1 / (dot(sensor, work, n) + noise[s]);
            float surprise = readings[(step * sensor_count + s) * count + b] - dot(sensor, x, n);
            UNROLL for (int i = 0; i < n; i++) {
                float gain = work[i] * over_variance;
                x[i] += gain * surprise;
                UNROLL for (int j = 0; j <= i; j++)
                    p[i][j] = p[j][i] = p[i][j] - gain * work[j];
            }
        }
    }
    UNROLL for (int i = 0; i < n; i++) {
        means[i * count + b] = x[i];
        UNROLL for (int j = 0; j < n; j++)
            covariances[(i * n + j) * count + b] = p[i][j];
    }
}
