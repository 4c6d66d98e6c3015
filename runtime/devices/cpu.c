#include "cpu.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../support/lap.h"
#include "block.h"
#include "openmp.h"
#include "pool.h"

/* A launch that should end sooner than this is not worth handing to other threads. */
#define SOLO_NANOSECONDS 4000.0f

/* The pool may lose time on a longer one too, if its threads are asleep or other programs have
   their cores. Once it has lost this much more than it has lately gained, the kernel's launches of
   less than a millisecond do without it for twenty times as long. */
#define MOST_DEBT 100000.0f
#define MOST_CREDIT 1000000.0f
#define LONG_NANOSECONDS 1000000.0f
#define LONGEST_REST 50000000.0f
#define REST_PER_DEBT 20

/* On an idle machine every thread has joined a launch by this time. */
#define WAKING_NANOSECONDS 200000.0f

/* How long a core may keep atomic updates in its tables, which are slow to write out if full. */
enum { FLUSH_NANOSECONDS = 10000000 };

enum { CHUNKS_PER_SHARE = 8, CHUNK_ALIGNMENT = 256, PARTS = 64 };

/* A thread starts on its own share of the work, the same in each launch so that it finds its data
   in cache, and then helps with the others'. */
typedef struct {
    _Alignas(64) _Atomic int64_t next;
    int64_t end;
} share;

typedef struct {
    const pj_cpu_kernel *kernel;
    const void *parameters;
    const pj_shape *shape;
    pj_log *log;
    share *shares;
    int width;
    int64_t chunk;
    int64_t own_units, own_nanoseconds; /* of the thread that launched it */

    /* Only of a launch that is timed. */
    _Atomic int64_t worked; /* nanoseconds, of all threads */
    atomic_int threads;
    atomic_bool was_held_up;
} launch;

static void append(pj_log *log, uint32_t site, const uint64_t *words, uint32_t count) {
    while (atomic_exchange(&log->locked, true)) sched_yield();
    size_t needed = log->count + 1 + count;
    if (needed > log->capacity) {
        uint64_t *larger = realloc(log->words, 2 * needed * sizeof *larger);
        if (larger) {
            log->words = larger;
            log->capacity = 2 * needed;
        }
    }
    if (needed <= log->capacity) {
        log->words[log->count] = site | (uint64_t)count << 32;
        memcpy(log->words + log->count + 1, words, count * sizeof *words);
        log->count = needed;
    } else {
        log->fault = "there is no memory for what the kernel printed";
    }
    atomic_store(&log->locked, false);
}

static void print(pj_cpu_context *context, uint32_t site, const uint64_t *words, uint32_t count) {
    append(context->log, site, words, count);
}

static _Noreturn void fail(pj_cpu_context *context, uint32_t site, const uint64_t *words,
                           uint32_t count) {
    if (!atomic_exchange(&context->log->stopped, true)) append(context->log, site, words, count);
    _longjmp(context->escape, 1);
}

/* Loaded C, C++ and Fortran has no parameter through which it could be given its context. */
static _Thread_local pj_cpu_context *running;

/* Loaded code calls this where it would end the process. An OpenMP region cannot be left, since its
   other threads would go on with the caller's stack. */
static _Noreturn void fault(const char *reason) {
    if (!running || pj_openmp_in_region()) {
        fprintf(stderr, "proteus-py: loaded code failed in a thread of its own: %s\n", reason);
        abort();
    }
    uint64_t words[32] = {0};
    snprintf((char *)words, sizeof words, "%s", reason);
    fail(running, UINT32_MAX, words, sizeof words / sizeof *words);
}

static void *tables(uint64_t bytes) { return pj_block_memory(running, PJ_TABLES, bytes); }

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool is_flush_due(void) {
    static _Thread_local int64_t due;
    int64_t now = nanoseconds();
    if (now < due) return false;
    due = now + FLUSH_NANOSECONDS;
    return true;
}

void *pj_cpu_symbol(const char *name, void *unused) {
    (void)unused;
    static const struct {
        const char *name;
        void *address;
    } services[] = {
        {"proteus_print", print},
        {"proteus_fail", fail},
        {"proteus_fault", fault},
        {"proteus_memory", pj_block_memory},
        {"proteus_tables", tables},
        {"proteus_is_flush_due", is_flush_due},
        {"proteus_start_block", pj_block_start},
        {"proteus_next_turn", pj_block_next_turn},
        {"proteus_arrive", pj_block_arrive},
        {"proteus_outcome", pj_block_outcome},
    };
    for (size_t i = 0; i < sizeof services / sizeof *services; i++)
        if (strcmp(name, services[i].name) == 0) return services[i].address;
    void *of_openmp = pj_openmp_symbol(name);
    if (of_openmp) return of_openmp;
    void *libm = dlopen(LIBM_SO, RTLD_LAZY); /* a search of libm goes on to libc */
    return libm ? dlsym(libm, name) : NULL;
}

static __attribute__((noinline)) void run_shares(launch *job, pj_cpu_context *context, int seat) {
    bool is_measured = seat == 0 && job->width > 1;
    int64_t units = 0, start = is_measured ? nanoseconds() : 0;
    for (int i = 0; i < job->width; i++) {
        share *part = &job->shares[(seat + i) % job->width];
        while (atomic_load(&part->next) < part->end && !atomic_load(&job->log->stopped)) {
            int64_t begin = atomic_fetch_add(&part->next, job->chunk), end = begin + job->chunk;
            if (begin >= part->end) break;
            if (end > part->end) end = part->end;
            job->kernel->entry(job->parameters, context, begin, end);
            units += end - begin;
        }
    }
    if (is_measured) job->own_units = units, job->own_nanoseconds = nanoseconds() - start;
}

static void work(void *data, int seat) {
    launch *job = data;
    pj_cpu_context context = {.shape = *job->shape, .log = job->log};
    pj_cpu_context *outer = running;
    running = &context;
    if (!_setjmp(context.escape)) run_shares(job, &context, seat);
    running = outer;
    pj_block_release(&context);
}

static void work_timed(void *data, int seat) {
    launch *job = data;
    pj_lap lap = pj_lap_start();
    work(data, seat);
    double elapsed = 1e-9 * nanoseconds() - lap.start, worked = pj_lap_seconds(lap);
    job->worked += (int64_t)(1e9 * worked);
    job->threads++;
    if (worked < 0.9 * elapsed) job->was_held_up = true;
}

/* Threads take work from each other, so had none been kept from it, all would have had as much. */
static double undisturbed_seconds(const launch *job, float elapsed) {
    bool lacked_one = job->threads < job->width && elapsed > WAKING_NANOSECONDS;
    bool is_shared_out = job->width == 1 || job->was_held_up || lacked_one;
    return 1e-9 * (is_shared_out ? (double)job->worked / job->width : elapsed);
}

static int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/* `lost` is how much longer a launch took with the pool than one thread would have needed. */
static void count_loss(pj_cpu_kernel *kernel, float lost, int64_t now) {
    float debt = atomic_load_explicit(&kernel->debt, memory_order_relaxed) + lost;
    if (debt > MOST_DEBT) {
        float rest = REST_PER_DEBT * debt < LONGEST_REST ? REST_PER_DEBT * debt : LONGEST_REST;
        atomic_store_explicit(&kernel->rest_end, now + (int64_t)rest, memory_order_relaxed);
        debt = 0;
    }
    atomic_store_explicit(&kernel->debt, debt > -MOST_CREDIT ? debt : -MOST_CREDIT,
                          memory_order_relaxed);
}

static int64_t aligned(int64_t units) {
    return units > CHUNK_ALIGNMENT ? divide_up(units, CHUNK_ALIGNMENT) * CHUNK_ALIGNMENT : units;
}

/* Runs the threads or blocks from `begin` to `end`, on at most `width` cores. */
static void run(launch *job, int64_t begin, int64_t end, int width, bool is_timed) {
    int64_t units = end - begin;
    if (width > units) width = units;
    job->chunk = width == 1 ? units : aligned(divide_up(units, width * CHUNKS_PER_SHARE));
    int64_t each = divide_up(divide_up(units, job->chunk), width) * job->chunk;
    share shares[width];
    for (int i = 0; i < width; i++) {
        atomic_init(&shares[i].next, begin + i * each);
        shares[i].end = (i + 1) * each < units ? begin + (i + 1) * each : end;
    }
    job->shares = shares;
    job->width = width;
    pj_pool_run(width, is_timed ? work_timed : work, job);
    job->shares = NULL;
}

bool pj_cpu_launch(pj_cpu_kernel *kernel, const void *parameters, const pj_shape *shape,
                   pj_log *log, double *seconds, pj_error *error) {
    const int64_t *extent = shape->extent, *grid = shape->grid;
    __int128 threads = (__int128)extent[0] * extent[1] * extent[2];
    if (threads >> 61) return pj_fail(error, "the launch has more than 2^61 threads");
    int64_t units = kernel->blockwise ? grid[0] * grid[1] * grid[2] : (int64_t)threads;

    launch job = {kernel, parameters, shape, log, .worked = 0};
    float expected = atomic_load_explicit(&kernel->pace, memory_order_relaxed) * (int64_t)threads;
    int width = expected > 0 && expected < SOLO_NANOSECONDS ? 1 : pj_pool_width();
    int64_t start = nanoseconds(), done = 0;
    /* A timed launch takes no rest, so that all candidates are timed alike. Any other shows by its
       first part that it is short, since it may have far more to do than the last. */
    if (width > 1 && !seconds && units >= PARTS && expected < LONG_NANOSECONDS &&
        start < atomic_load_explicit(&kernel->rest_end, memory_order_relaxed)) {
        run(&job, 0, done = aligned(units / PARTS), 1, false);
        if ((nanoseconds() - start) * PARTS < LONG_NANOSECONDS) width = 1;
    }
    run(&job, done, units, width, seconds);
    float elapsed = nanoseconds() - start + 1, alone = elapsed;
    if (seconds) *seconds = undisturbed_seconds(&job, elapsed);
    if (job.width > 1) {
        /* This thread's own pace tells what one would have needed, unless it was held up. */
        if (job.own_units) alone = (float)job.own_nanoseconds * units / job.own_units;
        bool was_held_up = job.own_units < units / (2 * job.width);
        if (was_held_up && expected > 0 && alone > expected) alone = expected;
        count_loss(kernel, elapsed - alone, start + (int64_t)elapsed);
    }
    atomic_store_explicit(&kernel->pace, alone / (int64_t)threads, memory_order_relaxed);
    return !log->fault || pj_fail(error, "%s", log->fault);
}

void pj_cpu_call(const pj_cpu_kernel *function, const void *parameters, pj_log *log) {
    pj_cpu_context context;
    context.log = log;
    context.block = NULL;
    pj_cpu_context **volatile current = &running, *outer = *current;
    *current = &context;
    if (!_setjmp(context.escape)) function->entry(parameters, &context, 0, 1);
    *current = outer;
}
