#include "gpu_code.h"

#include "../gpu/issuing.h"
#include "../gpu/placement.h"
#include "../process/messages.h"
#include "../process/settings.h"
#include "problem.h"

#define CALL(name, ...) pj_cuda_check(pj_driver.name(__VA_ARGS__), #name, error)
#define SHAPE unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *

enum { ERROR_INVALID_VALUE = 1, ERROR_NOT_SUPPORTED = 801 };

/* It is a unit of one function, as the kernel of a program that was not rebuilt is. */
struct pj_module_kernel {
    pj_kernel kernel; /* it comes first, so that `find` gets the rest */
    proteus_unit_v1 unit;
    proteus_function_v1 function;
    pj_counters *counters;
    void *library;
    const void *handle;
    int device;
    _Atomic int max_shared; /* dynamic */
    bool is_cooperative, can_specialize;
    _Atomic bool has_warned;
    pj_module_kernel *older;
};

static pj_module_kernel *newest; /* under the lock */
static int (*launch_kernel)(const void *, SHAPE, void **, void **);
static int (*launch_cooperative)(const void *, SHAPE, void **);

static void find_launchers(void) {
    pj_error ignored;
    launch_kernel = pj_cuda_function("cuLaunchKernel", &ignored);
    launch_cooperative = pj_cuda_function("cuLaunchCooperativeKernel", &ignored);
}

bool pj_gpu_code_open(bool is_hip, char **problem) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *target = is_hip ? "hip" : "cuda";
    pj_error error;
    if (!pj_driver_open(&error))
        return pj_refuse(problem, "a module for \"%s\" needs a GPU: %s", target, error.text);
    if (is_hip != pj_cuda_is_hip())
        return pj_refuse(problem, "the module is for \"%s\", and this process uses %s", target,
                         is_hip ? "CUDA" : "HIP");
    pthread_once(&once, find_launchers);
    return true;
}

__attribute__((noinline, cold)) static bool enter_first_device(int *device, char **problem) {
    pj_error error;
    void *context;
    int (*retain)(void **, int) = pj_cuda_function("cuDevicePrimaryCtxRetain", &error);
    int (*set)(void *) = pj_cuda_function("cuCtxSetCurrent", &error);
    return (retain && set &&
            pj_cuda_check(retain(&context, *device = 0), "cuDevicePrimaryCtxRetain", &error) &&
            pj_cuda_check(set(context), "cuCtxSetCurrent", &error)) ||
           pj_refuse(problem, "%s", error.text);
}

bool pj_gpu_code_device(int *device, char **problem) {
    void *context = NULL;
    pj_driver.cuCtxGetCurrent(&context);
    if (!context || pj_driver.cuCtxGetDevice(device) != 0)
        return enter_first_device(device, problem);
    return *device < PJ_MOST_DEVICES ||
           pj_refuse(problem, "a module runs only on the first %d GPUs", PJ_MOST_DEVICES);
}

static bool find(const pj_kernel *kernel, const char *variable, void **address) {
    const pj_module_kernel *own = (const pj_module_kernel *)kernel;
    size_t size;
    if (!variable) return pj_driver.cuKernelGetFunction(address, own->handle) == 0;
    return pj_driver.cuLibraryGetGlobal((uintptr_t *)address, &size, own->library, variable) == 0;
}

/* The driver wants it aligned, and may read it again later. */
static bool load_image(pj_bytes image, void **library, pj_error *error) {
    void *copy = malloc(image.size);
    if (!copy) return pj_fail(error, "out of memory");
    int result = pj_driver.cuLibraryLoadData(library, memcpy(copy, image.data, image.size), NULL,
                                             NULL, 0, NULL, NULL, 0);
    if (result) free(copy);
    return pj_cuda_check_load(result, "cuLibraryLoadData", error);
}

static bool make_unit(pj_module_kernel *k, pj_bytes bundle, const char *python) {
    k->unit = (proteus_unit_v1){bundle.data, bundle.size, &k->function, 1, python};
    k->kernel = (pj_kernel){k, &k->unit, .cache_preference = -1, .find = find};
    return pj_import_by_name(&k->function, k, pj_item_of(&k->unit, 0));
}

static bool load_kernel(pj_module_kernel *k, pj_bytes described, const char *python,
                        pj_error *error) {
    pj_bytes symbol = pj_contents(pj_field(described, "symbol"));
    pj_bytes bundle = pj_contents(pj_field(described, "bundle"));
    char *name = strndup((const char *)symbol.data, symbol.size);
    void *function;
    int max_shared = INT32_MAX;
    k->counters = pj_counters_named(pj_contents(pj_field(described, "name")));
    k->is_cooperative = pj_integer(pj_field(described, "is_cooperative"), false);
    bool is_loaded = ((name && k->counters) || pj_fail(error, "out of memory")) &&
                     CALL(cuLibraryGetKernel, &k->handle, k->library, name) &&
                     CALL(cuKernelGetFunction, &function, k->handle) &&
                     (pj_cuda_is_hip() || CALL(cuFuncGetAttribute, &max_shared,
                                               PJ_FUNCTION_MAX_DYNAMIC_SHARED, function));
    free(name);
    if (!is_loaded) return false;
    k->max_shared = max_shared;
    k->can_specialize = bundle.size && make_unit(k, bundle, python);
    pj_lock();
    k->older = newest, newest = k;
    pj_unlock();
    return true;
}

static bool load_kernels(pj_module_kernel **kernels, pj_elements functions, int device,
                         pj_elements images, const char *python, pj_error *error) {
    void *library = NULL;
    for (size_t i = 0; functions.count; i++) {
        if (images.count && !load_image(pj_contents(pj_take(&images)), &library, error))
            return false;
        if (!(kernels[i] = calloc(1, sizeof **kernels))) return pj_fail(error, "out of memory");
        kernels[i]->library = library, kernels[i]->device = device;
        if (!load_kernel(kernels[i], pj_take(&functions), python, error))
            return free(kernels[i]), false;
    }
    return true;
}

pj_module_kernel **pj_gpu_code_load(pj_bytes built, int device, const char *python,
                                    char **problem) {
    pj_elements functions = pj_array(pj_field(built, "functions"));
    pj_module_kernel **kernels = calloc(functions.count + 1, sizeof *kernels);
    pj_error error = {"out of memory"};
    int mode = pj_cuda_relax_capture();
    bool is_loaded = kernels && load_kernels(kernels, functions, device,
                                             pj_array(pj_field(built, "images")), python, &error);
    pj_cuda_restore_capture(mode);
    if (is_loaded) return kernels;
    free(kernels);
    return pj_refuse(problem, "cannot load the module: %s", error.text), NULL;
}

/* A graph's instantiation in another library would otherwise call `find` after this one is gone. */
__attribute__((destructor)) static void withdraw(void) {
    for (pj_module_kernel *each = newest; each; each = each->older)
        each->kernel.is_withdrawn = true;
}

/* The program has no handle with which to ask for it. If the GPU has less, the launch says so. */
__attribute__((noinline, cold)) static void allow_shared(pj_module_kernel *k, int bytes) {
    pj_caller caller = pj_enter();
    int mode = pj_cuda_relax_capture();
    pj_lock();
    if (bytes > k->max_shared && pj_driver.cuKernelSetAttribute(PJ_FUNCTION_MAX_DYNAMIC_SHARED,
                                                                bytes, k->handle, k->device) == 0) {
        k->max_shared = bytes;
        k->kernel.attribute_changes++;
    }
    pj_unlock();
    pj_cuda_restore_capture(mode);
    pj_leave(caller);
}

__attribute__((noinline, cold)) static void warn_of_problem(pj_module_kernel *k) {
    pj_caller caller = pj_enter();
    k->has_warned = true;
    pj_warn("%s runs unspecialized: %s", k->counters->name, k->kernel.problem);
    pj_leave(caller);
}

#define GIVEN grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, arguments

static int issue(PJ_LAUNCH_PARAMETERS) { return launch_kernel(function, GIVEN, NULL); }

static int issue_cooperative(PJ_LAUNCH_PARAMETERS) {
    return launch_cooperative ? launch_cooperative(function, GIVEN) : ERROR_NOT_SUPPORTED;
}

int pj_gpu_code_launch(pj_module_kernel *k, pj_launch_config config, void **arguments) {
    if (config.shared_bytes > INT32_MAX) return ERROR_INVALID_VALUE;
    if ((int)config.shared_bytes > k->max_shared) allow_shared(k, config.shared_bytes);
    pj_launcher *launcher = k->is_cooperative ? issue_cooperative : issue;
    pj_launch_config spelled = config, own = config;
    pj_call generic = {launcher, NULL, &config, arguments};
    if (!k->can_specialize) {
        pj_count(k->counters, PJ_OTHER_LAUNCH, 1);
        return pj_issue(generic, k->handle);
    }
    if (!spelled.stream) spelled.stream = PJ_LEGACY_STREAM;
    pj_launch_kind kind = k->is_cooperative ? PJ_COOPERATIVE_LAUNCH : PJ_PLAIN_LAUNCH;
    pj_choice choice = pj_launch_choose(&k->kernel, &spelled, kind, arguments, &own);
    if (k->kernel.problem && !k->has_warned) warn_of_problem(k);
    return pj_issue_choice(&k->kernel, &choice, k->handle, generic,
                           (pj_call){launcher, NULL, &own, arguments}, spelled.stream, NULL);
}
