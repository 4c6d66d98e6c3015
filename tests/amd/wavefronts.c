/* Runs a kernel's optimized IR for AMDGPU on the CPU, with its intrinsics as AMD's ISA guide
   describes them. A lane is a thread. All lanes of a wavefront must meet in each of its operations,
   so a block has whole wavefronts, and no such operation is under a condition. */
#define _GNU_SOURCE
#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { LANES = 64, MOST_THREADS = 1024 };

void kernel(const char *arguments);

static struct {
    uint32_t grid[3];
    uint16_t block[3];
    char unread[102];
    uint32_t dynamic_shared;
} hidden;
static const char *arguments;
static pthread_barrier_t in_block, in_wave[MOST_THREADS / LANES];
static uint64_t registers[MOST_THREADS];
static unsigned group;
static __thread unsigned rank;

void *implicitarg_ptr(void) { return &hidden; }
int workitem_id_x(void) { return rank % hidden.block[0]; }
int workitem_id_y(void) { return rank / hidden.block[0] % hidden.block[1]; }
int workitem_id_z(void) { return rank / hidden.block[0] / hidden.block[1]; }
int workgroup_id_x(void) { return group % hidden.grid[0]; }
int workgroup_id_y(void) { return group / hidden.grid[0] % hidden.grid[1]; }
int workgroup_id_z(void) { return group / hidden.grid[0] / hidden.grid[1]; }

static int below(uint64_t lanes) {
    return __builtin_popcountll(lanes & ((1ull << rank % LANES) - 1));
}
int mbcnt_lo(uint32_t lanes, int base) { return base + below(lanes); }
int mbcnt_hi(uint32_t lanes, int base) { return base + below((uint64_t)lanes << 32); }

void s_barrier(void) { pthread_barrier_wait(&in_block); }
void wave_barrier(void) { pthread_barrier_wait(&in_wave[rank / LANES]); }

static const uint64_t *offered(uint64_t value) {
    wave_barrier();
    registers[rank] = value;
    wave_barrier();
    return &registers[rank / LANES * LANES];
}

uint64_t readlane_i64(uint64_t value, int lane) { return offered(value)[lane]; }
uint32_t ds_bpermute(uint32_t address, uint32_t value) {
    return offered(value)[address / 4 % LANES];
}

uint64_t ballot_i64(uint8_t vote) {
    const uint64_t *votes = offered(vote & 1);
    uint64_t lanes = 0;
    for (int lane = 0; lane < LANES; lane++) lanes |= votes[lane] << lane;
    return lanes;
}

#define MATH(suffix, type)                                                                         \
    type rcp_##suffix(type x) { return 1 / x; }                                                    \
    type rsq_##suffix(type x) { return 1 / sqrt(x); }                                              \
    type sqrt_##suffix(type x) { return sqrt(x); }                                                 \
    type exp2_##suffix(type x) { return exp2(x); }                                                 \
    type log_##suffix(type x) { return log2(x); }                                                  \
    type fract_##suffix(type x) { return x - floor(x); }                                           \
    type frexp_mant_##suffix(type x) { return frexp(x, &(int){0}); }                               \
    int frexp_exp_i32_##suffix(type x) { return isfinite(x) && x ? ilogb(x) + 1 : 0; }
MATH(f32, float)
MATH(f64, double)

/* Only for huge angles. */
double trig_preop_f64(void) { return NAN; }

static void *run_lane(void *number) {
    rank = (uintptr_t)number;
    return kernel(arguments), NULL;
}

void launch(const char *parameters, const int *grid, const int *block, int shared) {
    pthread_t lanes[MOST_THREADS];
    uintptr_t threads = block[0] * block[1] * block[2];
    for (int i = 0; i < 3; i++) hidden.grid[i] = grid[i], hidden.block[i] = block[i];
    arguments = parameters, hidden.dynamic_shared = shared;
    pthread_barrier_init(&in_block, NULL, threads);
    for (unsigned i = 0; i < threads / LANES; i++) pthread_barrier_init(&in_wave[i], NULL, LANES);
    for (group = 0; group < (unsigned)(grid[0] * grid[1] * grid[2]); group++) {
        for (uintptr_t i = 0; i < threads; i++)
            pthread_create(&lanes[i], NULL, run_lane, (void *)i);
        for (uintptr_t i = 0; i < threads; i++) pthread_join(lanes[i], NULL);
    }
}
