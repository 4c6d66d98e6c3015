// The mass operator of a finite element library, on hexahedra. Each element has D unknowns and Q
// quadrature points along each axis. With D = 0 the sizes are the arguments d and q instead.
#pragma once

constexpr int MOST = 10;

#ifdef __CUDACC__
// A block takes one element, and each thread one line of it.
#define EACH(i, n, axis) if (int i = threadIdx.axis; i < (n))
#define ELEMENTS(e, n) if (int e = blockIdx.x; e < (n))
#define SYNC() __syncthreads()
#define SCRATCH __shared__
#define INNER __device__ __forceinline__
#define KERNEL __global__
#else
#define EACH(i, n, axis) for (int i = 0; i < (n); i++)
#define ELEMENTS(e, n) for (int e = 0; e < (n); e++)
#define SYNC()
#define SCRATCH
#define INNER static inline __attribute__((always_inline))
#define KERNEL
#endif

// Applies a matrix along the first axis of `in`, which becomes the last axis of `out`.
template <bool TRANSPOSED, class T>
INNER void contract(int from, int to, int rows, int columns, const T *__restrict basis,
                    const T *__restrict in, T *__restrict out) {
    EACH(r, rows, y) EACH(c, columns, x) for (int t = 0; t < to; t++) {
        T sum = 0;
        for (int f = 0; f < from; f++)
            sum += basis[TRANSPOSED ? f * to + t : t * from + f] * in[(f * rows + r) * columns + c];
        out[(r * columns + c) * to + t] = sum;
    }
    SYNC();
}

template <int D, int Q, class T>
KERNEL void mass(int elements, int d, int q, const T *basis, const T *weights, const T *x, T *y) {
    if (D) d = D, q = Q;
    constexpr int N = !D ? MOST : D > Q ? D : Q;
    SCRATCH T a[N * N * N], b[N * N * N];
    ELEMENTS(e, elements) {
        contract<false>(d, q, d, d, basis, x + e * d * d * d, a);
        contract<false>(d, q, d, q, basis, a, b);
        contract<false>(d, q, q, q, basis, b, a);
        EACH(r, q, y) EACH(c, q, x) for (int k = 0; k < q; k++) {
            int at = (k * q + r) * q + c;
            a[at] *= weights[e * q * q * q + at];
        }
        SYNC();
        contract<true>(q, d, q, q, basis, a, b);
        contract<true>(q, d, q, d, basis, b, a);
        contract<true>(q, d, d, d, basis, a, y + e * d * d * d);
    }
}
