// Enough of CUDA C for the host to run the baselines, one thread after another.
#include <utility>
#include <math.h>

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }

struct Axes {
    int x, y, z;
};
static Axes threadIdx, blockIdx, blockDim;

#define KERNEL static void
#define INLINE static inline
#define FIXED
#define UNROLL
#define __constant__
#define __launch_bounds__(threads)

inline double rsqrt(double x) { return 1 / sqrt(x); }

template <class... T> void launch(void (*kernel)(T...), const int *shape, void **arguments) {
    blockDim = {shape[3], shape[4], shape[5]};
    for (int z = 0; z < shape[2] * blockDim.z; z++)
        for (int y = 0; y < shape[1] * blockDim.y; y++)
            for (int x = 0; x < shape[0] * blockDim.x; x++) {
                blockIdx = {x / blockDim.x, y / blockDim.y, z / blockDim.z};
                threadIdx = {x % blockDim.x, y % blockDim.y, z % blockDim.z};
                [&]<size_t... n>(std::index_sequence<n...>) {
                    kernel(*static_cast<T *>(arguments[n])...);
                }(std::index_sequence_for<T...>());
            }
}
