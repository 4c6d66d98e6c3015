/* NVTX has no library of its own. A program hands tables of function pointers to the profiler's,
   which fills in those that it serves. */
#include "nvtx.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { CALLBACKS_TABLE = 1, VERSION_TABLE = 3, NVTX_VERSION = 3 };
enum { CORE_MODULE = 1, MODULES = 7, SLOTS = 16, PUSH_SLOT = 9, POP_SLOT = 11 };

typedef void (*function)(void);

static function functions[MODULES][SLOTS];
static function *tables[MODULES][SLOTS + 1];
static int (*push)(const char *text), (*pop)(void);

static int table_of(int module, function ***table, unsigned *size) {
    if (module < CORE_MODULE || module >= MODULES) return 0;
    for (int slot = 1; slot < SLOTS; slot++) tables[module][slot] = &functions[module][slot];
    if (table) *table = tables[module];
    if (size) *size = SLOTS;
    return 1;
}

static void take_version(uint32_t version) { (void)version; }

static const void *exported(uint32_t which) {
    static const struct {
        size_t size;
        int (*table_of)(int, function ***, unsigned *);
    } callbacks = {sizeof callbacks, table_of};
    static const struct {
        size_t size;
        uint32_t version, reserved;
        void (*take_version)(uint32_t);
    } version = {sizeof version, NVTX_VERSION, 0, take_version};
    if (which == CALLBACKS_TABLE) return &callbacks;
    return which == VERSION_TABLE ? &version : NULL;
}

static void attach(void) {
    const char *path = secure_getenv("NVTX_INJECTION64_PATH");
    void *library = path && *path ? dlopen(path, RTLD_LAZY) : NULL;
    int (*start)(const void *(*)(uint32_t)) =
        library ? dlsym(library, "InitializeInjectionNvtx2") : NULL;
    if (!start || !start(exported)) return;
    push = (int (*)(const char *))functions[CORE_MODULE][PUSH_SLOT];
    pop = (int (*)(void))functions[CORE_MODULE][POP_SLOT];
}

void pj_range_push(const char *what, const char *kernel) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    if (!push || !pop) return;
    char text[256];
    snprintf(text, sizeof text, "proteus-py %s: %s", what, kernel);
    push(text);
}

void pj_range_pop(void) {
    if (push && pop) pop();
}
