// Each kernel takes its output, its input and a count. A comment on its line gives its launch.
#include <cstdio>
#define KERNEL(name) extern "C" __global__ void name(int *out, const int *in, int n)
#define X (int)(blockIdx.x * blockDim.x + threadIdx.x)
#define Y (int)(blockIdx.y * blockDim.y + threadIdx.y)
#define Z (int)(blockIdx.z * blockDim.z + threadIdx.z)

// Threads that have nothing in common.

KERNEL(streams) { // 7 x 48, n = 300
    if (X < n) out[X] = 3 * in[X] + blockIdx.x - threadIdx.x * gridDim.x;
}

KERNEL(strides) { // 3 x 32, n = 250
    for (int i = X; i < n; i += gridDim.x * blockDim.x) out[i] += in[i] ^ i;
}

KERNEL(stencil) { // (3, 5) x (8, 4), n = 19
    if (X < 1 || Y < 1 || X >= n - 1 || Y >= n - 1) return;
    out[Y * n + X] = in[(Y - 1) * n + X] + in[(Y + 1) * n + X] - in[Y * n + X + 1] + threadIdx.y;
}

KERNEL(transposed) { // (3, 3) x (6, 6), n = 17
    if (X < n && Y < n) out[X * n + Y] = in[X * n + Y] + Y;
}

KERNEL(boxes) { // (2, 2, 3) x (4, 3, 2), n = 6
    if (X < n) out[(Z * n + Y) * n + X] = in[(Z * n + Y) * n + X] + blockIdx.z;
}

KERNEL(parts_ways) { // 5 x 32, n = 150
    if (X >= n) return;
    int seen[4] = {}, value = in[X] & 255;
    out[X] = value;
    while (value > 1) seen[value & 3]++, value = value & 1 ? value / 3 : value / 2;
    if (seen[1] > 1) out[n + X] = seen[in[X] & 3];
}

KERNEL(counts) { // 5 x 32, n = 150
    if (X < n) atomicAdd(out + (in[X] & 15), X);
}

KERNEL(reloads) { // 3 x 32, n = 96
    out[2 * X] = in[X] + 1;
    out[2 * X + 1] = in[X] + 2;
}

// Warps and blocks that have to stay whole.

KERNEL(warp_sums) { // 5 x 64, n = 320
    int sum = in[X];
    for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) out[X / 32] = sum;
}

KERNEL(block_sums) { // 7 x 64, n = 448
    __shared__ int part[64];
    part[threadIdx.x] = in[X];
    for (int half = 32; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x + half];
    }
    if (threadIdx.x == 0 && part[0] & 1) out[blockIdx.x] = part[0];
}

KERNEL(tiles) { // (3, 3) x (8, 8), n = 24
    __shared__ int tile[8][9];
    tile[threadIdx.y][threadIdx.x] = in[Y * n + X];
    __syncthreads();
    out[(blockIdx.x * 8 + threadIdx.y) * n + blockIdx.y * 8 + threadIdx.x] =
        tile[threadIdx.x][threadIdx.y];
}

KERNEL(rounds_by_block) { // 5 x 32, n = 160
    extern __shared__ int ring[];
    int value = in[X];
    for (int round = 0; round <= blockIdx.x % 3; round++) {
        ring[threadIdx.x] = value;
        __syncthreads();
        value += ring[(threadIdx.x + 1) % 32];
        __syncthreads();
    }
    out[X] = value;
}

KERNEL(skips_blocks) { // 6 x 32, n = 192
    __shared__ int row[32];
    row[threadIdx.x] = in[X];
    __syncthreads();
    out[X] = row[31 - threadIdx.x];
    if (blockIdx.x % 3 == 1) return;
    __syncthreads();
    row[threadIdx.x] *= 5;
    __syncthreads();
    out[n + X] = row[threadIdx.x ^ 1];
}

// Threads that stay where they are.

KERNEL(leaves_early) { // 3 x 64, n = 150
    __shared__ int row[64];
    if (X >= n) return;
    row[threadIdx.x] = in[X];
    __syncthreads();
    out[X] = row[0];
}

KERNEL(appends) { // 3 x 32, n = 96
    out[1 + atomicAdd(out, 1)] = in[X];
}

KERNEL(unrun_waits) { // 3 x 32, n = 96
    if (threadIdx.x == 0) atomicAdd(out, 1);
    for (long start = clock64(); *(volatile int *)out < gridDim.x && clock64() - start < 1 << 28;) {
    }
}

// Data races.

KERNEL(unrun_takes_turns) { // 1 x 32, n = 8
    for (int k = 0; k < n; k++)
        if (threadIdx.x == k) out[0] += in[k];
}

KERNEL(unrun_shifts) { // 1 x 32, n = 8
    out[X] = in[X];
    out[X] += out[X + 1];
}

KERNEL(unrun_overlapping_rows) { // (1, 2) x (32, 2), n = 31
    out[Y * n + X] += in[X];
}

KERNEL(unrun_halves) { // 1 x 32, n = 8
    out[X / 2] += in[X];
}

KERNEL(unrun_scatters) { // 1 x 32, n = 8
    out[in[X] & 31] += 1;
}

KERNEL(unrun_wraps) { // 1 x 512, n = 8
    out[(unsigned char)X] += 1;
}

KERNEL(unrun_prints) { // 1 x 32, n = 8
    if (!(out[X / 2] += in[X])) printf("zero\n");
}

KERNEL(unrun_follows_pointers) { // 1 x 32, n = 8
    (*(int **)out)[X / 2] += in[X];
}
