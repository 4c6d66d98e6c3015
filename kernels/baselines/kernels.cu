// The same algorithms as the Python kernels, as a CUDA programmer would write them.
constexpr int TILE = 16, BLOCK = 256, BINS = 256;

KERNEL matmul(const float *__restrict__ a, const float *__restrict__ b, float *__restrict__ c,
              int rows, int inner, int columns) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int column = blockIdx.x * blockDim.x + tx, row = blockIdx.y * blockDim.y + ty;
    float total = 0;
    for (int start = 0; start < inner; start += TILE) {
        a_tile[ty][tx] = row < rows && start + tx < inner ? a[row * inner + start + tx] : 0;
        b_tile[ty][tx] =
            start + ty < inner && column < columns ? b[(start + ty) * columns + column] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) total += a_tile[ty][k] * b_tile[k][tx];
        __syncthreads();
    }
    if (row < rows && column < columns) c[row * columns + column] = total;
}

KERNEL reduction(const float *__restrict__ x, float *__restrict__ sums, int count) {
    __shared__ float partial[BLOCK];
    int t = threadIdx.x;
    float total = 0;
    for (int i = blockIdx.x * blockDim.x + t; i < count; i += gridDim.x * blockDim.x) total += x[i];
    partial[t] = total;
    __syncthreads();
    for (int half = BLOCK / 2; half > 0; half /= 2) {
        if (t < half) partial[t] += partial[t + half];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = partial[0];
}

KERNEL histogram(const float *__restrict__ x, int *__restrict__ counts, int count) {
    __shared__ int own[BINS];
    int t = threadIdx.x;
    own[t] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + t; i < count; i += gridDim.x * blockDim.x)
        atomicAdd(&own[min(max(int(x[i] * BINS), 0), BINS - 1)], 1);
    __syncthreads();
    atomicAdd(&counts[t], own[t]);
}

KERNEL nbody(float softening, const float *__restrict__ bodies, float *__restrict__ pull,
             int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    float x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2], ax = 0, ay = 0, az = 0;
    for (int j = 0; j < count; j++) {
        float dx = bodies[4 * j] - x, dy = bodies[4 * j + 1] - y, dz = bodies[4 * j + 2] - z;
        float inverse = 1 / sqrtf(dx * dx + dy * dy + dz * dz + softening);
        float strength = bodies[4 * j + 3] * inverse * inverse * inverse;
        ax += dx * strength, ay += dy * strength, az += dz * strength;
    }
    pull[3 * i] = ax, pull[3 * i + 1] = ay, pull[3 * i + 2] = az;
}

KERNEL stencil(float rate, const float *__restrict__ u, float *__restrict__ out, int depth,
               int height, int width) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x > 0 && x < width - 1 && y > 0 && y < height - 1 && z > 0 && z < depth - 1) {
        int plane = height * width, at = z * plane + y * width + x;
        float around = u[at - 1] + u[at + 1] + u[at - width] + u[at + width];
        around += u[at - plane] + u[at + plane];
        out[at] = u[at] + rate * (around - 6 * u[at]);
    }
}
