// One kernel for each kind of construct in nvcc's PTX. Each runs as two blocks of 64 threads.
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

using u32 = unsigned;
using u64 = unsigned long long;

#define KERNEL(name) extern "C" __global__ void name(u64 *outs, const u32 *in, int n, int m, u64 big)
#define START                                                                                      \
    const u32 t = threadIdx.x;                                                                     \
    u64 *out = outs + 8 * (blockIdx.x * blockDim.x + t)

KERNEL(divisions) {
    START;
    int x = in[t];
    out[0] = x / n, out[1] = x % n, out[2] = in[t] / (u32)m, out[3] = big % (in[t] | 1);
    out[4] = (long long)x * x / (long long)big, out[5] = ((u64)in[t] << n) % big;
    out[6] = __umul64hi(big, in[t]), out[7] = __mulhi(x, m);
}

KERNEL(bits) {
    START;
    u32 x = in[t];
    out[0] = __popc(x ^ m) + __clz(x >> n) + __ffs(m), out[1] = __brev(x + m) ^ __brevll(big);
    out[2] = __funnelshift_l(x, m, n) + __funnelshift_rc(m, x, t), out[3] = __byte_perm(m, n, 0x5140);
    out[4] = __byte_perm(x, m, 0x6237), out[5] = (signed char)(x >> n) * (short)m;
    out[6] = t < 40 ? big >> t : (long long)big >> n, out[7] = min((int)x, m) + abs(m) + max(x, 9u * n);
}

KERNEL(carries) {
    START;
    unsigned __int128 wide = ((unsigned __int128)big << 64 | in[t]) * (big + t) + big;
    out[0] = wide, out[1] = wide >> 64;
    u32 low, high;
    asm("add.cc.u32 %0, %2, %3; addc.u32 %1, %4, 0;"
        : "=&r"(low), "=r"(high)
        : "r"(in[t]), "r"(m), "r"(n));
    out[2] = low, out[3] = high;
}

KERNEL(jump_table) {
    START;
    u32 x = in[t];
    for (int k = 0; k < n; k++) switch ((x + m) % 11) {
        case 0: x = x * 3 + in[k]; break;
        case 1: x ^= in[k + 1] >> 3; break;
        case 2: out[1] += x, x += 5; break;
        case 3: x = x >> 2 | in[2]; continue;
        case 4: out[2] = k;
        case 5: x -= in[x & 63]; break;
        case 6: out[3] ^= x++; break;
        case 7: x = ~x + in[7]; break;
        case 8: out[4] = x; return;
        case 9: x += in[9] * m; break;
        default: x++;
        }
    out[0] = x;
}

struct Triple {
    u64 a;
    short b;
    char c;
};

__device__ __noinline__ Triple turned(Triple given, int by, u32 *count) {
    for (int k = 0; k < by; k++) given.a = given.a * 3 + given.b, ++*count;
    return {given.a, (short)(given.c - by), (char)given.b};
}

__device__ __noinline__ u32 ways(u32 x, int depth) {
    return depth < 2 ? x : ways(x + 1, depth - 1) * 3 ^ ways(x ^ 5, depth - 2);
}

KERNEL(calls) {
    START;
    u32 count = 0;
    Triple made = turned(turned({big, (short)in[t], (char)m}, n, &count), t & 3, &count);
    out[0] = made.a, out[1] = made.b, out[2] = made.c, out[3] = count, out[4] = ways(in[t], n);
}

KERNEL(local_arrays) {
    START;
    u32 walked[16], picked[8] = {};
    for (int k = 0; k < n; k++) walked[k] = in[t + k] * (k + m);
    for (int k = 0; k < n; k++) picked[walked[k] & 7] += walked[n - 1 - k];
    for (int k = 0; k < 8; k++) out[k] = picked[k];
}

KERNEL(shared_memory) {
    START;
    __shared__ u32 tile[80];
    extern __shared__ uint2 pairs[];
    tile[t + 8] = in[t], pairs[t] = {t * m, in[t + 1]};
    if (t < 8) tile[t] = tile[72 + t] = m;
    __syncthreads();
    for (int k = -n; k <= n; k++) out[0] += tile[(int)t + 8 + k] * (u64)k;
    const u32 *either = t & 1 ? tile : in;
    out[1] = either[t % n], out[2] = pairs[(t + n) % 64].y;
    out[3] = __syncthreads_count(in[t] % n == 0);
}

static __device__ const u32 primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
static __constant__ short steps[] = {-4, 9, -16, 25, -36, 49};

KERNEL(tables) {
    START;
    for (int k = 0; k < n; k++) out[0] += in[t + k] % primes[k] + steps[(t + k) % 6];
    out[1] = "a string in the module"[t % n], out[2] = primes[in[t] & 7];
}

KERNEL(warps) {
    START;
    u32 x = in[t] + m;
    for (int step = 1; step < n; step *= 2) x += __shfl_xor_sync(~0u, x, step);
    out[0] = x, out[1] = __ballot_sync(~0u, x % n), out[2] = __shfl_up_sync(~0u, big + t, n);
    out[3] = __match_any_sync(~0u, in[t] % n), out[4] = __any_sync(~0u, t == n);
}

KERNEL(atomics) {
    START;
    __shared__ u32 bins[8];
    if (t < 8) bins[t] = 0;
    __syncthreads();
    atomicAdd(bins + in[t] % n, t + m), atomicMax(outs + 7, big ^ in[t]);
    __syncthreads();
    out[0] = bins[t & 7], out[1] = atomicCAS(out + 2, 0, big);
}

KERNEL(cache_hints) {
    START;
    uint4 four = __ldg((const uint4 *)in + t % n);
    __stcs(out, (u64)__ldcs(in + t) * m), __stwt(out + 1, (u64)__ldcg(in + n));
    *(ulonglong2 *)(out + 2) = {four.x + (u64)four.w, four.y * big};
    out[4] = *(volatile const u32 *)(in + t);
}

KERNEL(assembly) {
    START;
    u32 x = in[t], y;
    asm("{ .reg .pred p; .reg .u32 k; mov.u32 k, 0; mov.u32 %0, %1;\n"
        "again: mad.lo.u32 %0, %0, 5, k; add.u32 k, k, 1; setp.lt.u32 p, k, %2; @p bra again; }"
        : "=&r"(y)
        : "r"(x), "r"(n));
    out[0] = y;
    asm("lop3.b32 %0, %1, %2, %3, 0x96;" : "=r"(y) : "r"(x), "r"(m), "r"(n));
    out[1] = y;
    asm("shl.b32 %0, %1, %2;" : "=r"(y) : "r"(x), "r"(n * 8));
    out[2] = y;
    asm("bfe.s32 %0, %1, %2, 9;" : "=r"(y) : "r"(x), "r"(n * 5));
    out[3] = y, out[4] = __dp4a(x, (u32)m, (u32)n);
}

KERNEL(conversions) {
    START;
    float x = (int)in[t] / (float)n;
    out[0] = (int)x, out[1] = (u64)(x * 1e9f), out[2] = __float2uint_rn(m), out[3] = (short)(x / m);
    out[4] = __half_as_ushort(__float2half(x * 1e-6f)), out[5] = __double_as_longlong(big / (double)x);
}

KERNEL(asynchronous_copies) {
    START;
    __shared__ u32 staged[64];
    for (int k = 0; k < n; k++) {
        __pipeline_memcpy_async(staged + t, in + t + k, 4);
        __pipeline_commit(), __pipeline_wait_prior(0), __syncthreads();
        out[0] = out[0] * m + staged[63 - t];
        __syncthreads();
    }
}

// The rest run only on a GPU.

KERNEL(gpu_tensor_cores) {
    START;
    using namespace nvcuda::wmma;
    __shared__ __align__(32) half given[512];
    __shared__ __align__(32) float made[2][256];
    for (int k = t; k < 512; k += 64) given[k] = (int)(in[k % 128] + k) % n;
    __syncthreads();
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    fill_fragment(c, 1);
    for (int k = 0; k < n; k++) {
        load_matrix_sync(a, given + 16 * k, 16), load_matrix_sync(b, given + 32 * k + t / 32 * 16, 16);
        mma_sync(c, a, b, c);
    }
    store_matrix_sync(made[t / 32], c, 16, mem_row_major);
    __syncthreads();
    for (int k = 0; k < 8; k++) out[k] = __float_as_uint(made[k & 1][4 * t + k / 2]);
}

#if __CUDA_ARCH__ >= 900
extern "C" __global__ __cluster_dims__(2) void gpu_clusters(u64 *outs, const u32 *in, int n, int m,
                                                            u64 big) {
    START;
    __shared__ u32 own[64];
    auto cluster = cooperative_groups::this_cluster();
    own[t] = in[t] + m * cluster.block_rank();
    cluster.sync();
    out[0] = cluster.map_shared_rank(own, cluster.block_rank() ^ 1)[(t + n) % 64];
    cluster.sync();
}

KERNEL(gpu_bulk_copies) {
    START;
    __shared__ __align__(16) u32 staged[64];
    __shared__ u64 barrier;
    u32 to = __cvta_generic_to_shared(staged), at = __cvta_generic_to_shared(&barrier), is_done = 0;
    if (t == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(at) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;" ::"r"(at) : "memory");
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                     "[%0], [%1], 256, [%2];" ::"r"(to), "l"(in + 4 * n), "r"(at) : "memory");
    }
    __syncthreads();
    for (int tries = 0; tries < 1000 && !is_done; tries++)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0;"
                     "selp.u32 %0, 1, 0, p; }" : "=r"(is_done) : "r"(at) : "memory");
    out[0] = is_done ? staged[t] + m : 0;
}
#endif

// This one is only built.

KERNEL(unrun_textures) {
    START;
    for (int k = 0; k < n; k++) out[0] += tex2D<uint4>(big, t + k, m).y;
    surf2Dwrite(in[t], big + 1, 4 * t, m);
    if (!in[t]) printf("%d %llu\n", n, out[0]);
}
