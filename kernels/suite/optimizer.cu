KERNEL adam(float beta1, float beta2, float epsilon, float gradient_scale, float step_size,
            float decay, int steps, const float *__restrict__ g, float *__restrict__ p,
            float *__restrict__ m, float *__restrict__ v, int count) {
    int j = blockIdx.x * blockDim.x + threadIdx.x;
    if (j >= count) return;
    float gradient = g[j] / gradient_scale, value = p[j], mean = m[j], square = v[j];
    for (int t = 1; t <= steps; t++) {
        mean = beta1 * mean + (1 - beta1) * gradient;
        square = beta2 * square + (1 - beta2) * gradient * gradient;
        float unbiased_mean = mean / (1 - powf(beta1, t));
        float unbiased_square = square / (1 - powf(beta2, t));
        value -= step_size * (unbiased_mean / (sqrtf(unbiased_square) + epsilon) + decay * value);
    }
    p[j] = value, m[j] = mean, v[j] = square;
}
