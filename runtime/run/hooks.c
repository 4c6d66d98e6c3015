#include "hooks.h"

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

enum { ERROR_NOT_INITIALIZED = 3, PER_THREAD_STREAMS = 2 };
enum { VERSION_OF_HOOKS = 12040 }; /* the CUDA whose signatures they have */

extern __attribute__((visibility("hidden"))) pj_hook *__start_pj_hooks[], *__stop_pj_hooks[];

typedef void *symbol_finder(void *, const char *);

/* A sanitizer calls dlsym before any constructor has run. */
static symbol_finder *next_dlsym(void) {
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
    static symbol_finder *_Atomic found;
    for (size_t i = 0; !found && i < sizeof versions / sizeof *versions; i++)
        found = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return found;
}

void *__wrap_dlsym(void *library, const char *name) { return next_dlsym()(library, name); }

static int without_driver(void) { return ERROR_NOT_INITIALIZED; }

void *pj_find_real(pj_hook *hook) {
    void *driver = hook->real ? NULL : dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (driver) hook->real = next_dlsym()(driver, hook->symbol);
    if (!hook->real) dlerror();
    return hook->real ?: (void *)without_driver;
}

/* Each library of CUDA asks for hundreds of names, so most must be told apart by one letter. */
static pj_hook *hook_named(const char *name, const char *suffix) {
    size_t size = strlen(name);
    for (pj_hook **each = __start_pj_hooks; size > 2 && each < __stop_pj_hooks; each++) {
        const char *symbol = (*each)->symbol;
        if (symbol[2] == name[2] && !strncmp(symbol, name, size) && !strcmp(symbol + size, suffix))
            return *each;
    }
    return NULL;
}

__attribute__((noinline)) static void *find_hooked(void *library, pj_hook *hook) {
    void *real = pj_find_real(hook), *found = next_dlsym()(library, hook->symbol);
    return found == real ? hook->own : found;
}

/* The C library answers by who calls it, so any other question has to be passed on by a jump. */
__attribute__((visibility("default"))) void *dlsym(void *library, const char *name) {
    bool may_be_ours =
        library != RTLD_NEXT && library != RTLD_DEFAULT && name[0] == 'c' && name[1] == 'u';
    pj_hook *hook = may_be_ours ? hook_named(name, "") : NULL;
    return hook ? find_hooked(library, hook) : next_dlsym()(library, name);
}

/* A later CUDA may mean a function with another signature by the same name. That is left alone. */
PJ_HOOK(cuGetProcAddress_v2, const char *name, void **found, int version, uint64_t flags,
        int *status) {
    static const char *const suffixes[] = {"_v2_ptsz", "_ptsz", "_v2", ""};
    int result = PJ_REAL(cuGetProcAddress_v2)(name, found, version, flags, status);
    pj_hook *hook = NULL;
    for (int i = flags & PER_THREAD_STREAMS ? 0 : 2; !result && !hook && i < 4; i++)
        hook = hook_named(name, suffixes[i]);
    void *known;
    if (hook && *found && pj_find_real(hook) != (void *)without_driver &&
        !PJ_REAL(cuGetProcAddress_v2)(name, &known, VERSION_OF_HOOKS, flags, NULL) &&
        known == *found)
        *found = hook->own;
    return result;
}
