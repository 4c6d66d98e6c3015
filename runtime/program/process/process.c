#include "process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../support/clock.h"
#include "../../support/stack.h"

/* Copies that were built from other sources may lay the state out differently. */
#define ANCHOR "proteus-py-" PJ_SOURCE_DIGEST

pj_process *pj_this;

static pthread_once_t once = PTHREAD_ONCE_INIT;

extern __attribute__((weak, visibility("default"))) void __lsan_ignore_object(const void *);

/* The copies meet at a page with a name. An exported symbol would not do: RTLD_LOCAL and version
   scripts hide it, and it would go with its library or keep that from ever being unloaded. */
static pj_process *find_anchored(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) return NULL;
    pj_process *found = NULL;
    char *line = NULL;
    for (size_t size = 0; !found && getline(&line, &size, maps) > 0;)
        if (strstr(line, "/memfd:" ANCHOR)) found = *(pj_process **)strtoull(line, NULL, 16);
    free(line);
    fclose(maps);
    return found;
}

/* Growing a file past `ulimit -f` would end the program with SIGXFSZ. */
static bool may_grow_to(uint64_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

static void anchor(pj_process *process) {
    int file = syscall(SYS_memfd_create, ANCHOR, MFD_CLOEXEC);
    if (file < 0) return;
    pj_process **page = MAP_FAILED;
    if (may_grow_to(sizeof process) && ftruncate(file, sizeof process) == 0)
        page = mmap(NULL, sizeof process, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    if (page != MAP_FAILED) *page = process;
    close(file);
    if (__lsan_ignore_object) __lsan_ignore_object(process);
}

/* The lock is recursive, since before a fork every copy takes it. */
static void make_lock(pj_process *process) {
    process->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    pj_init_condition(&process->changed);
}

static void start_afresh_in_child(void) {
    pj_caller caller = pj_enter();
    make_lock(pj_this);
    pj_on_fork_in_child();
    pj_leave(caller);
}

static pj_process *create(void) {
    static pj_process unshared;
    pj_process *process = calloc(1, sizeof *process);
    if (process) anchor(process);
    else process = &unshared;
    make_lock(process);
    process->workers = (pj_workers){&process->lock, &process->changed, .are_hidden = true};
    pj_stats_start(&process->stats, &process->lock);
    process->birth = pj_clock();
    process->settings_epoch = 1;
    return process;
}

/* No two copies do this at once: it happens in a constructor, and those run one at a time. If the
   preloaded one races with another, each keeps its own state. */
static void attach(void) {
    pj_caller caller = pj_enter();
    if (!(pj_this = find_anchored())) pj_this = create();
    pthread_mutex_lock(&pj_this->lock);
    pj_this->copies++;
    pthread_mutex_unlock(&pj_this->lock);
    pthread_atfork(pj_lock, pj_unlock, start_afresh_in_child);
    pj_leave(caller);
}

static void attach_once(void) { pthread_once(&once, attach); }

__attribute__((constructor(101))) static void attach_early(void) {
    if (!&pj_is_preloaded) attach_once();
}

/* With this priority it follows the destructors of the program. Any thread may call exit. */
__attribute__((destructor(101))) static void detach(void) {
    if (!pj_this) return;
    if (pj_stack_is_low(PJ_SLOW_PATH_STACK_BYTES)) PJ_ON_LARGE_STACK(pj_on_unload, NULL);
    else pj_on_unload();
    pj_release_stacks();
}

void pj_lock(void) {
    attach_once();
    pthread_mutex_lock(&pj_this->lock);
}

void pj_unlock(void) { pthread_mutex_unlock(&pj_this->lock); }

pj_counters *pj_counters_named(pj_bytes name) {
    pj_lock();
    pj_counters *counters = pj_kernel_counters(&pj_this->stats, name);
    pj_unlock();
    return counters;
}

bool pj_wait_until(double deadline) {
    if (deadline <= pj_clock()) return false;
    pj_wait_for(&pj_this->changed, &pj_this->lock, deadline);
    return true;
}

/* A program may trap floating-point exceptions or read their flags, and our stats hold NaNs. */
#if defined(__x86_64__)
static uint64_t hold_exceptions(void) {
    enum { MASKS = 0x1F80 };
    uint32_t before;
    __asm__ volatile("stmxcsr %0" : "=m"(before));
    uint32_t masked = before | MASKS;
    __asm__ volatile("ldmxcsr %0" : : "m"(masked) : "memory");
    return before;
}

static void restore_exceptions(uint64_t state) {
    uint32_t before = state;
    __asm__ volatile("ldmxcsr %0" : : "m"(before) : "memory");
}

#else
static uint64_t hold_exceptions(void) {
    enum { TRAPS = 0x9F00 };
    uint64_t control, status;
    __asm__ volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(control), "=r"(status));
    __asm__ volatile("msr fpcr, %0" : : "r"(control & ~(uint64_t)TRAPS) : "memory");
    return control << 32 | status;
}

static void restore_exceptions(uint64_t state) {
    uint64_t control = state >> 32, status = (uint32_t)state;
    __asm__ volatile("msr fpcr, %0\n msr fpsr, %1" : : "r"(control), "r"(status) : "memory");
}
#endif

pj_caller pj_enter(void) {
    pj_caller caller = {.error_number = errno, .exceptions = hold_exceptions()};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
    return caller;
}

void pj_leave(pj_caller caller) {
    pthread_setcancelstate(caller.cancel_state, NULL);
    restore_exceptions(caller.exceptions);
    errno = caller.error_number;
}
