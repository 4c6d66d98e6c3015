#include "openmp.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* All critical sections of one name share a lock, in whatever code they are. */
typedef struct lock {
    int64_t state[4]; /* a kmp_critical_name */
    struct lock *next;
    char name[];
} lock;

static _Atomic(lock *) locks;
static _Atomic(void *) library;

static void *lock_named(const char *name) {
    for (lock *first = locks;;) {
        for (lock *each = first; each; each = each->next)
            if (strcmp(each->name, name) == 0) return each;
        lock *made = calloc(1, sizeof *made + strlen(name) + 1);
        if (!made) return NULL;
        strcpy(made->name, name);
        made->next = first;
        if (atomic_compare_exchange_strong(&locks, &first, made)) return made;
        free(made);
    }
}

/* The process's own comes first, since two copies refuse to run together. GCC's library, which
   PyTorch brings, has the `omp_` functions too but knows nothing of these threads. */
static void *open_library(void) {
    Dl_info own;
    void *found = dlsym(RTLD_DEFAULT, "__kmpc_fork_call");
    if (found && dladdr(found, &own)) return dlopen(own.dli_fname, RTLD_LAZY);
    return dlopen("libomp.so.5", RTLD_LAZY) ?: dlopen("libomp.so", RTLD_LAZY);
}

static bool starts_with(const char *name, const char *start) {
    return strncmp(name, start, strlen(start)) == 0;
}

void *pj_openmp_symbol(const char *name) {
    if (starts_with(name, ".gomp_critical_user_")) return lock_named(name);
    if (!starts_with(name, "__kmpc_") && !starts_with(name, "omp_")) return NULL;
    if (!library) library = open_library();
    return library ? dlsym(library, name) : NULL;
}

bool pj_openmp_in_region(void) {
    void *opened = library;
    int (*in_parallel)(void) = (int (*)(void))dlsym(opened ?: RTLD_DEFAULT, "omp_in_parallel");
    return in_parallel && in_parallel();
}
