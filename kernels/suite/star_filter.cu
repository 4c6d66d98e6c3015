KERNEL filter2d(int radius, const float *__restrict__ weights, const float *__restrict__ image,
                float *__restrict__ out, int height, int width) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int side = 2 * radius + 1;
    float total = 0;
    UNROLL for (int j = 0; j < side; j++) {
        int row = min(max(y + j - radius, 0), height - 1);
        UNROLL for (int i = 0; i < side; i++) {
            float weight = weights[j * side + i];
            if (weight != 0)
                total += weight * image[row * width + min(max(x + i - radius, 0), width - 1)];
        }
    }
    out[y * width + x] = total;
}
