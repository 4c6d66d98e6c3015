/* Listens to a program's registrations, with CUDA and with our runtime. Under TEST_LIST_KERNELS it
   prints them in place of running the program. */
#include <stdio.h>
#include <stdlib.h>

#include "../../runtime/program/program.h"

int __real_main(int, char **);
void __real_proteus_register_kernels_v1(const proteus_unit_v1 *);
int __real___cudaRegisterFunction(void *, void *, void *, const char *, int, void *, void *, void *,
                                  void *, void *);
void __real___cudaRegisterVar(void *, void *, void *, const char *, int, size_t, int, int);

static int is_listing(void) { return getenv("TEST_LIST_KERNELS") != NULL; }

int __wrap_main(int count, char **words) { return is_listing() ? 0 : __real_main(count, words); }

static void list_symbol(void *module, void *address, const char *name) {
    static void *latest;
    static int number = -1;
    number += module != latest;
    latest = module;
    if (is_listing()) printf("symbol %p %d %s\n", address, number, name);
}

int __wrap___cudaRegisterFunction(void *module, void *host, void *device, const char *name,
                                  int limit, void *a, void *b, void *c, void *d, void *e) {
    list_symbol(module, host, name);
    return __real___cudaRegisterFunction(module, host, device, name, limit, a, b, c, d, e);
}

void __wrap___cudaRegisterVar(void *module, void *host, void *device, const char *name, int a,
                              size_t size, int b, int c) {
    list_symbol(module, host, name);
    __real___cudaRegisterVar(module, host, device, name, a, size, b, c);
}

void __wrap_proteus_register_kernels_v1(const proteus_unit_v1 *unit) {
    for (size_t i = 0; is_listing() && i < unit->function_count; i++) {
        const proteus_function_v1 *function = &unit->functions[i];
        printf("kernel ");
        for (size_t k = 0; k < unit->bundle_size; k++)
            printf("%02x", ((const unsigned char *)unit->bundle)[k]);
        printf(" %zu %p", i, function->generic);
        for (size_t k = 0; k < function->import_count; k++) printf(" %p", function->imports[k]);
        printf("\n");
    }
    __real_proteus_register_kernels_v1(unit);
}
