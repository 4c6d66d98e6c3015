#define KERNEL(name) extern "C" __global__ void name(int *out, const int *in, int n)
#define X (int)(blockIdx.x * blockDim.x + threadIdx.x)

// `in` has n weights.
KERNEL(weighs) {
    int sum = 0;
    for (int k = 0; k < n; k++)
        if (in[k]) sum += in[k] * (X + k) / (in[k] + 2);
    out[X] = sum;
}

// It says itself how long it is.
KERNEL(walks) {
    int value = X;
    for (int k = 1; k <= in[0]; k++) value = value * 3 % in[k];
    out[X] = value + 1;
}

struct Closure {
    int width;
    int *out;
    int height;
};
__constant__ Closure closure;

KERNEL(reads_closure) {
    if (X < closure.width * closure.height) closure.out[X] = X / closure.width + 1;
}

KERNEL(writes_its_table) { out[X + 1] = X / out[0]; }

KERNEL(reads_by_thread) { out[X] = X / in[X]; }

KERNEL(spells) {
    const char digits[] = "0123456789abcdef";
    out[X] = digits[(X * n) & 15];
}

KERNEL(spells_its_own) {
    char digits[] = "0123456789abcdef";
    digits[X & 15] = 'x';
    out[X] = digits[(X * n) & 15];
}
