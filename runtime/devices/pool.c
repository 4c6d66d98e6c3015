#include "pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A thread spins for about 100 microseconds before it sleeps, which bridges the gap between
   launches in a Python loop. */
enum { SPINS = 5000, OPEN = 1 << 30, STACK_BYTES = 16 << 20 };

typedef struct {
    atomic_uint value, sleepers;
} watched;

static struct {
    atomic_bool taken;          /* by one launch at a time; others run on their own thread */
    _Alignas(64) watched round; /* counts the launches */
    _Alignas(64) watched door;  /* OPEN, plus the number of threads at work */
    void (*work)(void *, int);
    void *data;
    int width, started;
    cpu_set_t affinity;
    pthread_t threads[PJ_POOL_LIMIT];
} pool;

static atomic_int limit;

static void await_change(watched *word, unsigned old) {
    for (int spin = 0; spin < SPINS; spin++) {
        if (atomic_load(&word->value) != old) return;
#if defined(__x86_64__)
        __builtin_ia32_pause();
#else
        __asm__ volatile("isb");
#endif
    }
    atomic_fetch_add(&word->sleepers, 1);
    while (atomic_load(&word->value) == old)
        syscall(SYS_futex, &word->value, FUTEX_WAIT_PRIVATE, old, NULL, NULL, 0);
    atomic_fetch_sub(&word->sleepers, 1);
}

static void announce(watched *word) {
    if (atomic_load(&word->sleepers))
        syscall(SYS_futex, &word->value, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static bool enter(void) {
    unsigned door = atomic_load(&pool.door.value);
    while (door & OPEN)
        if (atomic_compare_exchange_weak(&pool.door.value, &door, door + 1)) return true;
    return false;
}

static void *serve(void *argument) {
    int seat = (int)(intptr_t)argument;
    for (;;) {
        unsigned round = atomic_load(&pool.round.value);
        if (enter()) {
            if (seat < pool.width) pool.work(pool.data, seat);
            if (atomic_fetch_sub(&pool.door.value, 1) == 1) announce(&pool.door);
        }
        await_change(&pool.round, round);
    }
    return NULL;
}

static void start_threads(int width) {
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all); /* signals belong to the program's own threads, but a crash is ours */
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (int seat = pool.started + 1; seat < width; seat++) {
        if (pthread_create(&pool.threads[seat], &attributes, serve, (void *)(intptr_t)seat)) break;
        pthread_setname_np(pool.threads[seat], "proteus");
        pool.started = seat;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
}

static void follow_affinity(void) {
    cpu_set_t now;
    if (sched_getaffinity(0, sizeof now, &now) != 0 || CPU_EQUAL(&now, &pool.affinity)) return;
    pool.affinity = now;
    for (int seat = 1; seat <= pool.started; seat++)
        pthread_setaffinity_np(pool.threads[seat], sizeof now, &now);
}

int pj_pool_width(void) {
    cpu_set_t usable;
    int width = sched_getaffinity(0, sizeof usable, &usable) == 0
                    ? CPU_COUNT(&usable)
                    : (int)sysconf(_SC_NPROCESSORS_ONLN);
    int most = atomic_load(&limit);
    if (most <= 0 || most > PJ_POOL_LIMIT) most = PJ_POOL_LIMIT;
    return width < most ? width : most;
}

void pj_pool_set_limit(int threads) { atomic_store(&limit, threads); }

void pj_pool_run(int width, void (*work)(void *, int), void *data) {
    if (width < 2 || atomic_exchange(&pool.taken, true)) {
        work(data, 0);
        return;
    }
    follow_affinity();
    if (pool.started + 1 < width) start_threads(width);
    pool.work = work;
    pool.data = data;
    pool.width = width;
    atomic_store(&pool.door.value, OPEN);
    atomic_fetch_add(&pool.round.value, 1);
    announce(&pool.round);

    work(data, 0);

    atomic_fetch_and(&pool.door.value, ~(unsigned)OPEN);
    for (unsigned busy; (busy = atomic_load(&pool.door.value));) await_change(&pool.door, busy);
    atomic_store(&pool.taken, false);
}

/* A forked child has none of the threads, and starts its own. */
static void forget_threads(void) { memset(&pool, 0, sizeof pool); }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_threads);
}
