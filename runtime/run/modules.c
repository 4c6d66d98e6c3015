#include "modules.h"

#include <stdlib.h>
#include <string.h>

#include "../program/gpu/placement.h"
#include "../program/process/process.h"
#include "hooks.h"

/* Written under the lock. A handle is used again once its module has gone. */
static pj_table images, kernels;

pj_named_kernel *pj_kernel_named_by(const void *handle) {
    pj_named_kernel *kernel = pj_table_peek(&kernels, &handle, sizeof handle);
    return kernel && !kernel->is_withdrawn ? kernel : NULL;
}

static pj_image *image_at(const void *handle) {
    return pj_table_peek(&images, &handle, sizeof handle);
}

static void note(pj_table *table, const void *handle, void *value) {
    pj_caller caller = pj_enter();
    pj_lock();
    pj_table_add(table, &handle, sizeof handle, value);
    pj_unlock();
    pj_leave(caller);
}

/* Loading. */

/* Those of CUjit_option that only ask for logs, times or threads, or leave the choice to CUDA. */
static bool is_harmless(int option) {
    enum { WALL_TIME = 2, ERROR_LOG_SIZE = 6, FROM_CONTEXT = 8, VERBOSE = 12, CACHE_MODE = 14 };
    return (option >= WALL_TIME && option <= ERROR_LOG_SIZE) || option == FROM_CONTEXT ||
           (option >= VERBOSE && option < CACHE_MODE);
}

static void note_load(void *handle, bool is_library, pj_image *image, const int *options,
                      unsigned count) {
    if (image) *(is_library ? &image->library : &image->module) = handle;
    for (unsigned i = 0; image && i < count; i++)
        if (!is_harmless(options[i]))
            image->refusal = "it is loaded with options for the assembler";
    note(&images, handle, image);
}

#define CALLER __builtin_return_address(0)
#define LOAD(call, handle, is_library, image, options, count)                                      \
    int result = call;                                                                             \
    pj_caller caller = pj_enter();                                                                 \
    if (!result) note_load(*handle, is_library, image, options, count);                            \
    return pj_leave(caller), result

#define OPTIONS int *options, void **values, unsigned count, int *others, void **more, unsigned n

PJ_HOOK(cuLibraryLoadData, void **library, const void *code, OPTIONS) {
    LOAD(PJ_REAL(cuLibraryLoadData)(library, code, options, values, count, others, more, n),
         library, true, pj_image_of(code, CALLER), options, count);
}

PJ_HOOK(cuLibraryLoadFromFile, void **library, const char *path, OPTIONS) {
    LOAD(PJ_REAL(cuLibraryLoadFromFile)(library, path, options, values, count, others, more, n),
         library, true, pj_image_in_file(path, CALLER), options, count);
}

PJ_HOOK(cuModuleLoad, void **module, const char *path) {
    LOAD(PJ_REAL(cuModuleLoad)(module, path), module, false, pj_image_in_file(path, CALLER), NULL,
         0);
}

PJ_HOOK(cuModuleLoadData, void **module, const void *code) {
    LOAD(PJ_REAL(cuModuleLoadData)(module, code), module, false, pj_image_of(code, CALLER), NULL,
         0);
}

PJ_HOOK(cuModuleLoadDataEx, void **module, const void *code, unsigned count, int *options,
        void **values) {
    LOAD(PJ_REAL(cuModuleLoadDataEx)(module, code, count, options, values), module, false,
         pj_image_of(code, CALLER), options, count);
}

PJ_HOOK(cuModuleLoadFatBinary, void **module, const void *code) {
    LOAD(PJ_REAL(cuModuleLoadFatBinary)(module, code), module, false, pj_image_of(code, CALLER),
         NULL, 0);
}

PJ_HOOK(cuLibraryGetModule, void **module, void *library) {
    int result = PJ_REAL(cuLibraryGetModule)(module, library);
    if (!result) note(&images, *module, image_at(library));
    return result;
}

static int withdraw(void *value, void *unused) {
    (void)unused;
    pj_named_kernel *kernel = value;
    kernel->is_withdrawn = true;
    if (kernel->on_withdrawal) kernel->on_withdrawal(kernel);
    return 0;
}

static void forget(void *handle) {
    pj_image *image = image_at(handle);
    if (!image) return;
    pj_lock();
    pj_table_visit(&image->kernels, withdraw, NULL);
    free((void *)image->entries.data);
    image->entries = (pj_bytes){0};
    pj_unlock();
    note(&images, handle, NULL);
}

PJ_HOOK(cuLibraryUnload, void *library) {
    return forget(library), PJ_REAL(cuLibraryUnload)(library);
}

PJ_HOOK(cuModuleUnload, void *module) { return forget(module), PJ_REAL(cuModuleUnload)(module); }

/* Naming kernels. */

/* A Python program may have loaded specializations of its own. */
static int note_kernel(int result, void **handle, void *holder, const char *symbol) {
    if (result) return result;
    pj_caller caller = pj_enter();
    pj_image *image = image_at(holder);
    pj_named_kernel *kernel = NULL;
    size_t size = strlen(symbol) + 1;
    pj_lock();
    if (image && strcmp(symbol, "pj_entry") && strcmp(symbol, "pj_compare") &&
        !(kernel = pj_table_find(&image->kernels, symbol, size)) &&
        (kernel = calloc(1, sizeof *kernel + size))) {
        kernel->image = image;
        if (!pj_table_add(&image->kernels, memcpy(kernel->symbol, symbol, size), size, kernel))
            free(kernel), kernel = NULL;
    }
    note(&kernels, *handle, kernel);
    pj_unlock();
    pj_leave(caller);
    return result;
}

PJ_HOOK(cuLibraryGetKernel, void **kernel, void *library, const char *symbol) {
    return note_kernel(PJ_REAL(cuLibraryGetKernel)(kernel, library, symbol), kernel, library,
                       symbol);
}

PJ_HOOK(cuModuleGetFunction, void **function, void *module, const char *symbol) {
    return note_kernel(PJ_REAL(cuModuleGetFunction)(function, module, symbol), function, module,
                       symbol);
}

PJ_HOOK(cuKernelGetFunction, void **function, void *kernel) {
    int result = PJ_REAL(cuKernelGetFunction)(function, kernel);
    if (!result && pj_kernel_named_by(*function) != pj_kernel_named_by(kernel))
        note(&kernels, *function, pj_kernel_named_by(kernel));
    return result;
}

/* A handle may once have meant a kernel that went with its context. */
PJ_HOOK(cuModuleEnumerateFunctions, void **functions, unsigned count, void *module) {
    int result = PJ_REAL(cuModuleEnumerateFunctions)(functions, count, module);
    pj_error error;
    int (*name_of)(const char **, void *) =
        !result && pj_cuda_open(&error) ? pj_cuda_function("cuFuncGetName", &error) : NULL;
    const char *symbol;
    for (unsigned i = 0; name_of && i < count; i++)
        if (!name_of(&symbol, functions[i])) note_kernel(0, &functions[i], module, symbol);
    return result;
}

bool pj_find_in_module(const pj_named_kernel *kernel, const char *variable, void **address) {
    const pj_image *image = kernel->image;
    void *handle;
    pj_error error;
    int (*find)(void **, size_t *, void *, const char *) =
        pj_cuda_function(image->library ? "cuLibraryGetGlobal" : "cuModuleGetGlobal_v2", &error);
    if (variable)
        return find && !find(address, &(size_t){0}, image->library ?: image->module, variable);
    if (image->module) return !PJ_REAL(cuModuleGetFunction)(address, image->module, kernel->symbol);
    return !PJ_REAL(cuLibraryGetKernel)(&handle, image->library, kernel->symbol) &&
           !PJ_REAL(cuKernelGetFunction)(address, handle);
}
