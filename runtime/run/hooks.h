/* Functions of the driver that this library stands in for, however a program finds them: by the
   dynamic linker, by dlsym, or by cuGetProcAddress, as CUDA's runtime does. */
#pragma once

#include <stdbool.h>

typedef struct {
    const char *symbol; /* as the driver exports it */
    void *own;
    void *_Atomic real;
} pj_hook;

void *pj_find_real(pj_hook *hook);

/* It starts a definition. */
#define PJ_HOOK(name, ...)                                                                         \
    __attribute__((visibility("default"))) int name(__VA_ARGS__);                                  \
    static pj_hook hook_##name = {.symbol = #name, .own = name};                                   \
    __attribute__((used, section("pj_hooks"))) static pj_hook *listed_##name = &hook_##name;       \
    int name(__VA_ARGS__)

#define PJ_REAL(name) ((__typeof__(&name))(hook_##name.real ?: pj_find_real(&hook_##name)))
